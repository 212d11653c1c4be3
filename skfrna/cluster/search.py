"""The sweep over neighbour counts, geometries and clusterers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClusterMixin, TransformerMixin
from sklearn.metrics import adjusted_rand_score, homogeneity_score
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from skfrna.cluster.agreement import ambiguous_share, votes
from skfrna.cluster.consensus.clusterers import CLUSTERERS, Clusterer
from skfrna.cluster.consensus.resolution import ClusterCount, ConsensusRule, consensus_labels, separation
from skfrna.cluster.consensus.runs import run_ensemble
from skfrna.cluster.consensus.spectral import GraphSpectrum
from skfrna.cluster.consensus.structure import MIN_STRUCTURE
from skfrna.cluster.consensus_umap import ConsensusUMAPClusterer
from skfrna.cluster.embedding.geometry import GEOMETRIES, GeometryName
from skfrna.cluster.graph.cohort_views import sum_of
from skfrna.cluster.labels import check_labels
from skfrna.cluster.plan import FitPlan, Metrics, NeighborCounts, as_list, plan_sweep
from skfrna.cohort.validation import CohortEstimator
from skfrna.runtime import run_tasks
from skfrna.runtime.blas import one_blas_thread
from skfrna.schema import Record, Schema
from skfrna.typing import Cohort, IntArray, NameArray, PerSample, Seed


class ConsensusUMAPSearch(ClusterMixin, TransformerMixin, CohortEstimator):
    """The sweep of Bollon et al. (2022): a consensus for every neighbour count, geometry and clusterer.

    The neighbours are found once, and each layout serves all clusterers. With `y` the settings are ranked by
    their ARI with it, which is then optimistic; without, by the score of `ConsensusUMAPClusterer`.

    Parameters
    ----------
    n_neighbors : sequence of int, default=(10, 15, ..., 100)
        Counts above the cohort's size are cut to it.
    geometries : sequence of str, default=("euclidean", "spherical", "hyperbolic")
    clusterers : sequence of str or estimator, default=("hdbscan", "dbscan", "optics", "agglomerative")
    n_embeddings, metric, n_jobs, random_state, min_cluster_size, min_structure, verbose
        As in `ConsensusUMAPClusterer`. The metrics are pooled within each setting, not swept.
    n_clusters : int, "modal" or None, default="modal"
    refine : bool, default=False
        As in `ConsensusUMAPClusterer`; these two defaults give the paper's consensus.

    Attributes
    ----------
    results_ : DataFrame
        One row per setting: ``n_neighbors``, ``geometry``, ``clusterer``, ``n_clusters``, ``not_clustered`` (a
        count), ``stability`` (1 − PAC), ``score``, and with `y`, ``ari`` and ``homogeneity``.
    best_index_ : int
        The best row of `results_`.
    best_params_ : dict
    best_estimator_ : ConsensusUMAPClusterer
        Fitted with the best setting. It answers `predict`, `transform` and `score`.
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    setting_labels_ : ndarray of shape (n_settings, n_samples)
        The consensus labels behind each row of `results_`; -1 for samples outside the fit.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(90, n_features=20, random_state=0)
    >>> search = ConsensusUMAPSearch([15, 25], ["spherical"], n_embeddings=16, random_state=0).fit(X, y)
    >>> len(search.results_), search.n_clusters_, float(search.results_["ari"].max())
    (8, 3, 1.0)
    """

    _takes_logs = True
    _takes_missing = True
    _proof_of_fit = "n_clusters_"
    _schema = Schema(
        best_estimator="best_estimator_",
        best_index="best_index_",
        best_params="best_params_",
        labels="labels_",
        n_clusters="n_clusters_",
        result_columns="result_columns_",
        setting_labels="setting_labels_",
    )

    def __init__(
        self,
        n_neighbors: NeighborCounts = tuple(range(10, 101, 5)),
        geometries: Sequence[GeometryName] = tuple(GEOMETRIES),
        clusterers: Sequence[Clusterer] = CLUSTERERS,
        n_embeddings: int = 100,
        metric: Metrics = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        *,
        n_clusters: ClusterCount = "modal",
        min_cluster_size: int | None = None,
        refine: bool | Literal["auto"] = False,
        min_structure: float | None = MIN_STRUCTURE,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.geometries = geometries
        self.clusterers = clusterers
        self.n_embeddings = n_embeddings
        self.metric = metric
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.refine = refine
        self.min_structure = min_structure
        self.verbose = verbose

    @one_blas_thread()
    def fit(self, X: Cohort, y: PerSample | None = None, *, leave_out: PerSample | None = None) -> Self:
        """Run the sweep on `X`. Samples whose `y` is NaN are clustered, but do not count in the ARI.

        `leave_out` is as in `ConsensusUMAPClusterer.fit`.
        """
        geometries, clusterers = as_list("geometries", self.geometries), as_list("clusterers", self.clusterers)
        plan = plan_sweep(self, X, leave_out, geometries, clusterers)
        truth = None if y is None else check_labels(X, y, "y").codes[plan.samples.in_fit]
        if truth is not None and truth.max() < 0:
            raise ValueError("y holds no label: every value is missing.")
        settings, rows, labels = zip(*self._sweep(plan, truth), strict=True)

        self.result_columns_ = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        self.setting_labels_ = plan.samples.spread(np.array(labels, dtype=np.int32), -1)
        self.best_index_ = int(self._ranked().index[0])
        self.best_params_ = settings[self.best_index_]
        shared = ("n_embeddings", "metric", "n_jobs", "n_clusters", "min_cluster_size", "refine", "min_structure")
        parameters = {name: getattr(self, name) for name in shared} | self.best_params_
        self.best_estimator_ = ConsensusUMAPClusterer(**parameters, random_state=plan.seed)
        self.best_estimator_.fit(X, leave_out=leave_out)
        self.labels_, self.n_clusters_ = self.best_estimator_.labels_, self.best_estimator_.n_clusters_
        return self

    def fit_predict(self, X: Cohort, y: PerSample | None = None, *, leave_out: PerSample | None = None) -> IntArray:
        """Run the sweep, ranked by `y` if it is given, and return the best setting's labels."""
        return self.fit(X, y, leave_out=leave_out).labels_

    def predict(self, X: Cohort) -> IntArray:
        """The best setting's cluster for each sample."""
        return self._best().predict(X)

    def transform(self, X: Cohort) -> Cohort:
        """Each sample's probability of each of the best setting's clusters."""
        return self._best().transform(X)

    def score(self, X: Cohort, y: None = None) -> float:
        """The best setting's label-free score."""
        return self._best().score(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NameArray:
        """``cluster0``, ``cluster1``, …"""
        return self._best().get_feature_names_out(input_features)

    @property
    def results_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return pd.DataFrame(self.result_columns_)

    def best_by_method(self) -> pd.DataFrame:
        """The row of `results_` with the best neighbour count, for each clusterer and geometry."""
        method = ["clusterer", "geometry"]
        order = pd.MultiIndex.from_product([self.results_[name].unique() for name in method], names=method)
        return self._ranked().drop_duplicates(method).set_index(method).loc[order]

    def _forget_samples(self) -> None:
        self.__dict__.pop("labels_", None)
        self.__dict__.pop("setting_labels_", None)
        if hasattr(self, "best_estimator_"):
            self.best_estimator_._forget_samples()

    def _best(self) -> ConsensusUMAPClusterer:
        check_is_fitted(self)
        return self.best_estimator_

    def _ranked(self) -> pd.DataFrame:
        """`results_`, best first. Last come settings with no cluster, or not the number that was asked for."""
        table = pd.DataFrame(self.result_columns_)
        given = self.n_clusters not in (None, "modal")
        usable = table["n_clusters"] == self.n_clusters if given else table["n_clusters"] > 0
        merit = table["ari" if "ari" in table else "score"]
        return table.iloc[np.lexsort((-table["stability"], -merit, ~usable))]

    def _sweep(self, plan: FitPlan, truth: IntArray | None) -> Iterator[tuple[Record, Record, IntArray]]:
        """Each setting's parameters, row of results and labels."""
        reference, structure = plan.views.reference_graph(self.n_jobs), plan.test_structure().score
        for count in tqdm(plan.counts, "Sweeping", disable=not self.verbose):
            graphs = [plan.graphs[metric, count] for metric in plan.metrics]
            judge = partial(_judge, plan.rule, GraphSpectrum(sum_of(graphs)), structure, reference, truth)
            for settings in plan.run_settings:
                runs = run_ensemble(graphs, settings, self.n_embeddings, plan.seed, self.n_jobs)
                judged = run_tasks(judge, [(labels,) for labels in runs.labels.swapaxes(0, 1)], n_jobs=self.n_jobs)
                for clusterer, (figures, labels) in zip(settings.clusterers, judged, strict=True):
                    setting = {"n_neighbors": count, "geometry": settings.geometry, "clusterer": clusterer}
                    yield setting, {**setting, "clusterer": str(clusterer), **figures}, labels


@one_blas_thread()
def _judge(
    rule: ConsensusRule,
    spectrum: GraphSpectrum,
    structure: float,
    reference: sparse.csr_array,
    truth: IntArray | None,
    run_labels: IntArray,
) -> tuple[dict[str, float], IntArray]:
    """One setting's figures and consensus labels. "Not clustered" is a group of its own in the ARI."""
    labels = consensus_labels(run_labels, rule, spectrum, structure)
    figures = {
        "n_clusters": labels.max() + 1,
        "not_clustered": np.sum(labels < 0),
        "stability": 1 - ambiguous_share(votes(run_labels, labels)),
        "score": separation(reference, labels),
    }
    if truth is not None:
        pair = truth[truth >= 0], labels[truth >= 0]
        figures |= {"ari": adjusted_rand_score(*pair), "homogeneity": homogeneity_score(*pair)}
    return figures, labels
