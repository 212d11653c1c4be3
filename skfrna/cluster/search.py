"""The sweep over neighbour counts, geometries and clusterers."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClusterMixin, TransformerMixin
from sklearn.metrics import adjusted_rand_score, homogeneity_score
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from skfrna.cluster import parameters
from skfrna.cluster.agreement import ambiguous_share, votes
from skfrna.cluster.consensus.clusterers import CLUSTERERS, Clusterer
from skfrna.cluster.consensus.resolution import ClusterCount, Rule, consensus_labels, separation
from skfrna.cluster.consensus.runs import run_ensemble
from skfrna.cluster.consensus.spectral import GraphSpectrum
from skfrna.cluster.consensus.structure import MIN_STRUCTURE, judge_structure
from skfrna.cluster.consensus_umap import ConsensusUMAPClusterer
from skfrna.cluster.embedding.geometry import GEOMETRIES, GeometryName
from skfrna.cluster.graph.cohort_views import reference_graph, sum_of
from skfrna.cluster.labels import check_labels
from skfrna.cluster.plan import ChosenSamples, choose_samples
from skfrna.cohort.validation import CohortEstimator
from skfrna.runtime import run_tasks
from skfrna.runtime.blas import one_blas_thread
from skfrna.schema import Schema
from skfrna.typing import Cohort, IntArray, NameArray, PerSample, Seed

_PASSED_ON = ("n_embeddings", "metric", "n_jobs", "n_clusters", "min_cluster_size", "refine", "min_structure")


class _Outcome(NamedTuple):
    """One setting's parameters, row of results and labels."""

    setting: dict[str, object]
    row: dict[str, object]
    labels: IntArray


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
        n_neighbors: parameters.NeighborCounts = tuple(range(10, 101, 5)),
        geometries: Sequence[GeometryName] = tuple(GEOMETRIES),
        clusterers: Sequence[Clusterer] = CLUSTERERS,
        n_embeddings: int = 100,
        metric: parameters.Metrics = "auto",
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

    def fit(self, X: Cohort, y: PerSample | None = None, *, leave_out: PerSample | None = None) -> Self:
        """Run the sweep on `X`. Samples whose `y` is NaN are clustered, but do not count in the ARI.

        `leave_out` is as in `ConsensusUMAPClusterer.fit`.
        """
        samples = choose_samples(self, X, leave_out)
        truth = None if y is None else check_labels(X, y, "y").codes[samples.in_fit]
        if truth is not None and truth.max() < 0:
            raise ValueError("y holds no label: every value is missing.")
        seed = parameters.draw_seed(self.random_state)
        settings, rows, labels = zip(*self._sweep(X, samples, truth, seed), strict=True)

        self.result_columns_ = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        self.setting_labels_ = samples.spread(np.array(labels, dtype=np.int32), -1)
        self.best_index_ = int(self._ranked().index[0])
        self.best_params_ = settings[self.best_index_]
        shared = {name: getattr(self, name) for name in _PASSED_ON}
        self.best_estimator_ = ConsensusUMAPClusterer(**shared, **self.best_params_, random_state=seed)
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

    @one_blas_thread()
    def _sweep(self, X: Cohort, samples: ChosenSamples, truth: IntArray | None, seed: int) -> list[_Outcome]:
        n_samples, n_genes = int(samples.in_fit.sum()), samples.values.shape[1]
        clusterers = parameters.as_list("clusterers", self.clusterers)
        geometries = parameters.as_list("geometries", self.geometries)
        recipes = [parameters.run_recipe(self, geometry, clusterers, n_samples) for geometry in geometries]
        rule = parameters.consensus_rule(self, n_samples)
        counts = parameters.neighbor_counts(self.n_neighbors, n_samples)
        metrics = parameters.metric_names(self.metric, n_genes)
        views = samples.views(X, self.n_jobs)
        all_graphs, reference = views.graphs(metrics, counts, self.n_jobs), reference_graph(views, self.n_jobs)
        structure = judge_structure(views.narrow.scores, views.patients).score

        outcomes = []
        for count in tqdm(counts, "Sweeping", disable=not self.verbose):
            graphs = [all_graphs[metric, count] for metric in metrics]
            judge = partial(_judge, rule, GraphSpectrum(sum_of(graphs)), structure, reference, truth)
            for recipe in recipes:
                runs = run_ensemble(graphs, recipe, self.n_embeddings, seed, self.n_jobs)
                judged = run_tasks(judge, [(labels,) for labels in runs.labels.swapaxes(0, 1)], n_jobs=self.n_jobs)
                for clusterer, (figures, labels) in zip(clusterers, judged, strict=True):
                    setting = {"n_neighbors": count, "geometry": recipe.geometry, "clusterer": clusterer}
                    outcomes.append(_Outcome(setting, {**setting, "clusterer": str(clusterer), **figures}, labels))
        return outcomes


@one_blas_thread()
def _judge(
    rule: Rule,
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
