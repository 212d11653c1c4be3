"""Subtypes from the consensus of many UMAP embeddings."""

from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.base import ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skfrna.cluster import agreement
from skfrna.cluster.consensus.clusterers import Clusterer
from skfrna.cluster.consensus.gaps import gap_tests
from skfrna.cluster.consensus.resolution import LEVELS, MARGIN, ClusterCount, choose_k, cut_at, separation
from skfrna.cluster.consensus.structure import MIN_STRUCTURE, StructureTest
from skfrna.cluster.embedding.geometry import GeometryName
from skfrna.cluster.failed_libraries import FlatRule
from skfrna.cluster.plan import Engine, FitPlan, Metrics, NeighborCounts, plan_fit
from skfrna.cluster.predict import (
    ClusterClassifier,
    ComponentProjection,
    LearnedAxes,
    Novelty,
    Placement,
    learn_axes,
    learn_classifier,
    place,
)
from skfrna.cluster.resamples import cluster_resamples, mean_jaccard
from skfrna.cluster.samples import ChosenSamples, check_expression
from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import as_output, first_few, gene_names
from skfrna.cohort.validation import CohortEstimator, check_number
from skfrna.decisions import record
from skfrna.runtime import meanwhile, require_memory, worker_count
from skfrna.runtime.blas import one_blas_thread
from skfrna.schema import Part, Schema
from skfrna.typing import Cohort, FloatArray, IntArray, NameArray, PerSample, Seed

_PER_SAMPLE = Schema(
    labels="labels_",
    level_labels="level_labels_",
    in_fit="in_fit_",
    embeddings="embeddings_",
    run_labels="run_labels_",
    resample_labels="resample_labels_",
    resample_levels="resample_levels_",
    confidence="confidence_",
    gradient_position="gradient_position_",
)


def _part(attribute: str, kind: type) -> Part:
    """A record that is saved under the names of its fields."""
    return Part(attribute, kind, Schema({name: name for name in kind.__annotations__}))


class ConsensusUMAPClusterer(ClusterMixin, TransformerMixin, CohortEstimator):
    """Find subtypes by consensus clustering of UMAP embeddings, settled by spectral clustering of their graph.

    It takes log expression of five samples or more. In a fit, missing values are taken as their gene's mean, and each
    sample needs half of the genes. The samples of one patient (the annotation ``patient``, or else near copies) count
    once as evidence. A new sample needs 20 of the model's genes, or half of a smaller panel, and no training sample is
    used to place it. A model saved by 0.2 never predicts -1, and its probabilities are not calibrated.

    Parameters
    ----------
    n_embeddings : int, default=32
        The number of runs. Blocks of eight are dealt out to each pair of a metric and a neighbour count. With `refine`
        the labels hardly depend on it. Without, more runs give steadier labels: Bollon et al. (2022) take 100.
    n_neighbors : int, sequence of int or "auto", default="auto"
        UMAP's neighbour counts, cut to the cohort's size. "auto" pools 10, 20 and 40, with none above a
        quarter of the cohort.
    geometry : {"euclidean", "spherical", "hyperbolic"}, default="euclidean"
        The surface that the samples are laid out on.
    clusterer : {"hdbscan", "dbscan", "optics", "agglomerative"} or estimator, default="hdbscan"
        What clusters each embedding, on the geometry's own distance. With m = `min_cluster_size`, "hdbscan" takes
        leaves of m samples with ``min_samples`` m/2 and, unless m is given, isolated groups from m/2; "dbscan" has
        ``min_samples`` m and the radius that makes three quarters of the samples core; "optics" has ξ = 0.02; and
        "agglomerative" is Ward's linkage, cut at `n_clusters` or where the merge height falls most. Beyond 1,500
        samples these cluster random landmarks, and the rest follow the nearest. An estimator sees every sample: in the
        plane as coordinates, and elsewhere as n × n distances if it has a ``metric``, or else their classical scaling.
    n_clusters : int, "modal" or None, default=None
        None takes the number that best separates the neighbour graph. "modal" takes the runs' most frequent number,
        as Bollon et al. (2022) do. A number overrides both, and the test for structure.
    metric : str, sequence of str or "auto", default="auto"
        "auto" pools four views of the variable genes' principal components: "wide_balanced", "narrow_balanced_angle",
        "narrow" and "wide_angle"; with fewer than ten genes it is "euclidean". These compare all genes: "euclidean",
        "centred_cosine" (cosine of centred genes), "scaled_cosine" (of standardised genes), "cosine", "correlation"
        and "manhattan".
    n_jobs : int, optional
        The number of threads, or of workers under ``joblib.parallel_config``.
    random_state : int, RandomState or None
    n_resamples : int, default=10
        The subsets of 80% of the patients that are clustered afresh, for `clusters_`, `confidence_` and the consensus
        matrix. With 0, or without `refine`, these describe the runs, which differ in their seeds and not in their
        patients, and so agree far more.
    min_cluster_size : int, optional
        The smallest cluster that the choice of k accepts, and that a run makes. By default a run's is the square
        root of the cohort's size.
    refine : bool or "auto", default="auto"
        Settle the consensus on the neighbour graph. The labels then hardly depend on the seed, the geometry or the
        clusterer. "auto" does so unless `engine` is "umap-learn".
    min_structure : float or None, default=2.0
        A cohort whose `structure_` is lower is one cluster. At 2, about 3% of cohorts without subtypes pass. None
        skips this rule.
    engine : {"skfrna", "umap-learn"}, default="skfrna"
        "umap-learn" runs the paper's own loop on umap-learn and hdbscan, which takes far longer. What is left at
        "auto" or None is then the paper's: Euclidean distance, 15 neighbours and the modal number of clusters.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each sample's cluster, 0 being the largest in the fit. -1 marks a failed library, a sample that was left out
        and is unlike the others or, without `refine`, one that over 95% of the runs call noise.
    n_clusters_ : int
    in_fit_ : ndarray of bool
        False for the samples in `leave_out`, and for failed libraries, whose genes all have about the same level.
    confidence_ : ndarray of shape (n_samples,)
        From 0 to 1: the share of a sample's companions in a resample that have its label, averaged over the
        resamples. For a sample that was placed after the fit, the probability of its cluster.
    clusters_ : DataFrame
        Each cluster's ``size`` and mean ``confidence``. Its ``stability`` is its mean Jaccard index with its best
        match in the resamples, each of which chooses its own k (Hennig 2007): above 0.75 is stable, and 0.5 or less
        is not. It is ``distinct`` if a gap separates it from its ``nearest`` cluster (``distinct_pvalue`` < 0.05);
        otherwise it is a region of a continuum, or too small to tell. Models saved before 0.5 lack these three.
    consensus_matrix_ : ndarray of shape (n_samples, n_samples)
        Of the resamples that hold both of two samples, the share that put them together when cut into `n_clusters_`
        (Monti et al. 2003). Without resamples, the share of runs that do. It is computed each time it is read.
    pac_ : float
        The proportion of ambiguous clustering: the pairs that are together in over 10% and under 90% of the resamples.
    resolutions_ : DataFrame
        The evidence for each k of `labels_at`: the graph's ``separation`` and ``eigengap``, whose sum chooses k; the
        ``stability`` of the least stable cluster and ``pac``, with every resample cut into k; the size of the
        ``smallest`` cluster, and whether this k is the one ``chosen``.
    structure_, structure_pvalue_ : float
        The evidence against one population or one gradient, as a normal deviate and as a p-value.
    is_gradient_ : bool
        Whether the cohort has no clusters and varies mainly along one axis, such as tumour purity.
    gradient_position_ : ndarray of shape (n_samples,) or None
        If so, each sample's place along it, from 0 to 1; NaN outside the fit.
    embeddings_ : ndarray of shape (n_embeddings, n_samples, 2 or 3)
        (x, y) in the plane, unit vectors on the sphere, (t, x, y) on the hyperboloid; NaN outside the fit.
    run_labels_, run_votes_ : ndarray of shape (n_embeddings, n_samples)
        Each run's own clusters, and those renamed as the reported cluster that most of their samples have. -1 is noise.
    resample_labels_ : ndarray of shape (n_resamples, n_samples)
        Each resample's own clusters; -1 for the samples that it does not hold. Absent without resamples.
    consensus_votes_ : ndarray of shape (n_resamples, n_samples)
        The same, cut into `n_clusters_`. Without resamples, `run_votes_`.
    metrics_, n_neighbors_ : list
        What was pooled.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs([50, 30, 20], n_features=20, random_state=0)
    >>> model = ConsensusUMAPClusterer(n_embeddings=24, random_state=0).fit(X)
    >>> model.clusters_["size"].tolist(), len(set(model.labels_at(2)))
    ([50, 30, 20], 2)
    >>> model.predict([X[0] + 0.1, -X[0]]).tolist() == [model.labels_[0], -1]
    True
    """

    _takes_logs = True
    _takes_missing = True
    _proof_of_fit = "classifier_"
    _schema = Schema(
        _PER_SAMPLE,
        n_clusters="n_clusters_",
        separations="separations_",
        eigengaps="eigengaps_",
        structure="structure_",
        nearest_clusters="nearest_clusters_",
        gap_pvalues="gap_pvalues_",
        is_gradient="is_gradient_",
        metrics="metrics_",
        n_neighbors="n_neighbors_",
        flat_rule=_part("flat_rule_", FlatRule),
        projection=_part("projection_", ComponentProjection),
        novelty=_part("novelty_", Novelty),
        classifier=_part("classifier_", ClusterClassifier),
    )

    def __init__(
        self,
        n_embeddings: int = 32,
        n_neighbors: NeighborCounts = "auto",
        geometry: GeometryName = "euclidean",
        clusterer: Clusterer = "hdbscan",
        n_clusters: ClusterCount = None,
        metric: Metrics = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        *,
        n_resamples: int = 10,
        min_cluster_size: int | None = None,
        refine: bool | Literal["auto"] = "auto",
        min_structure: float | None = MIN_STRUCTURE,
        engine: Engine = "skfrna",
        verbose: bool = False,
    ) -> None:
        self.n_embeddings = n_embeddings
        self.n_neighbors = n_neighbors
        self.geometry = geometry
        self.clusterer = clusterer
        self.n_clusters = n_clusters
        self.metric = metric
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.n_resamples = n_resamples
        self.min_cluster_size = min_cluster_size
        self.refine = refine
        self.min_structure = min_structure
        self.engine = engine
        self.verbose = verbose

    @one_blas_thread()
    def fit(self, X: Cohort, y: None = None, *, leave_out: PerSample | None = None) -> Self:
        """Find the clusters of `X`.

        `leave_out` is True for the samples, such as very shallow libraries, that must not shape the clusters. They
        get a cluster or -1 afterwards, as new samples would.
        """
        check_number("n_resamples", self.n_resamples, 0, whole=True)
        plan = plan_fit(self, X, leave_out)
        samples, views = plan.samples, plan.views
        if samples.flat_rule:
            failed = sample_ids(X)[samples.flat_rule.marks(samples.values)]
            record("left out", "samples", failed, "they look like failed libraries, and get no subtype")
        with meanwhile(partial(learn_axes, views), in_parallel=worker_count(self.n_jobs) > 1) as learned_axes:
            runs = plan.run(self.n_embeddings, plan.seed, self.n_jobs, "Embedding" if self.verbose else None)
            verdict = plan.test_structure()
            axes = learned_axes()
        run_labels = runs.labels[:, 0]
        labels, levels = self._cut(run_labels, plan, verdict)

        self.n_clusters_, self.in_fit_ = int(labels.max() + 1), samples.in_fit
        self.metrics_, self.n_neighbors_ = plan.metrics, plan.counts
        self.embeddings_ = samples.spread(runs.embeddings, np.nan, axis=1)
        self.run_labels_ = samples.spread(run_labels, -1)
        self.labels_, self.level_labels_ = samples.spread(labels, -1), samples.spread(levels, -1)
        spectrum, ks = plan.spectrum, levels.max(axis=1) + 1
        if plan.rule.refine and self.n_resamples:
            found = cluster_resamples(plan, run_labels, ks.tolist(), verdict.score, self.n_resamples, self.n_jobs)
            found = samples.spread(found, -1)
            self.resample_labels_, self.resample_levels_ = found[0], found[1:]
        repeats = self._votes(self.labels_) if self._is_resampled else self.run_labels_
        self.confidence_ = agreement.confidence(repeats, self.labels_)
        self.nearest_clusters_, self.gap_pvalues_ = gap_tests(views.narrow.scores, labels, views.patients)
        self.separations_ = np.array([separation(spectrum.graph, spectrum.cut(k)) for k in ks])
        self.eigengaps_ = np.array([spectrum.eigengap(k) for k in ks])
        self._record_verdict(verdict, plan)
        self.flat_rule_, self.projection_, self.novelty_ = samples.flat_rule, axes.projection, axes.novelty
        classifier = learn_classifier(axes.features, labels, axes.folds)
        self._place_left_out(samples, axes, classifier)
        self.classifier_ = classifier
        return self

    def labels_at(self, k: int) -> IntArray:
        """Each training sample's cluster if there are `k` of them, without a refit.

        The index of `resolutions_` lists the values of `k`: 2 to 10 or more, if the cohort can be cut so finely.
        """
        levels = self._levels()
        check_number("k", k, 1, whole=True)
        if k == self.n_clusters_:
            return self.labels_.copy()
        if k == 1:
            return np.minimum(self.labels_, 0)
        if k not in levels:
            raise ValueError(f"This fit has the clusters for k in {list(levels)}. Refit with n_clusters={k}.")
        return levels[k].astype(np.intp)

    def predict(self, X: Cohort) -> IntArray:
        """Each sample's most probable cluster, or -1 if it is unlike the training cohort."""
        features, unlike = self._place(X)
        return np.where(unlike, -1, self.classifier_.logits(features).argmax(axis=1))

    def transform(self, X: Cohort) -> Cohort:
        """Each sample's probability of each cluster, if it is of the training cohort's kind: see `predict`."""
        features = self._place(X).features
        return as_output(self, X, self.classifier_.probabilities(features))

    @one_blas_thread()
    def score(self, X: Cohort, y: None = None) -> float:
        """How well the clusters separate the samples of `X`, without labels: higher is better, one cluster is 0.

        It is half the chance that two samples are in different clusters, less that chance for two neighbours.
        The neighbours are found within `X` and in one way for all models, so that their scores compare.
        """
        labels = self.classifier_.logits(self._place(X).features).argmax(axis=1)
        if not np.ptp(labels):
            return 0.0
        values = check_expression(self, X, reset=False)
        views = ChosenSamples(values, np.ones(len(values), bool), None).views(X, self.n_jobs)
        return separation(views.reference_graph(self.n_jobs), labels)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NameArray:
        """``cluster0``, ``cluster1``, …"""
        gene_names(self, input_features)
        return np.array([f"cluster{label}" for label in range(self.n_clusters_)], dtype=object)

    @property
    def structure_pvalue_(self) -> float:
        check_is_fitted(self)
        return float(ndtr(-self.structure_))

    @property
    def run_votes_(self) -> IntArray:
        self._check_has_samples()
        return agreement.votes(self.run_labels_, self.labels_)

    @property
    def consensus_votes_(self) -> IntArray:
        self._check_has_samples()
        return self._votes(self.labels_)

    @property
    def pac_(self) -> float:
        return agreement.ambiguous_share(self.consensus_votes_)

    @property
    def consensus_matrix_(self) -> FloatArray:
        self._check_has_samples()
        require_memory(16.0 * len(self.labels_) ** 2, "consensus_matrix_", "Read confidence_ instead.")
        if self._is_resampled:
            return np.nan_to_num(agreement.vote_matrix(self.consensus_votes_))
        return agreement.consensus_matrix(self.run_labels_)

    @property
    def clusters_(self) -> pd.DataFrame:
        self._check_has_samples()
        own = agreement.indicators(self.labels_)
        sizes = own.sum(axis=0)
        columns = {
            "size": sizes.astype(int),
            "stability": self._stability(self.labels_, getattr(self, "resample_labels_", None)),
            "confidence": self.confidence_ @ own / sizes,
        }
        if hasattr(self, "gap_pvalues_"):
            pvalues = self.gap_pvalues_
            columns |= {"distinct": pvalues < 0.05, "distinct_pvalue": pvalues, "nearest": self.nearest_clusters_}
        return pd.DataFrame(columns).rename_axis("cluster")

    @property
    def resolutions_(self) -> pd.DataFrame:
        levels, rows = self._levels(AttributeError), []
        for labels in levels.values():
            least_stable, pac = self._stability(labels).min(), agreement.ambiguous_share(self._votes(labels))
            rows.append((least_stable, pac, np.bincount(labels[labels >= 0]).min()))
        table = pd.DataFrame(rows, pd.Index(list(levels), name="k"), ["stability", "pac", "smallest"])
        table.insert(0, "separation", self.separations_)
        table.insert(1, "eigengap", self.eigengaps_)
        return table.assign(chosen=table.index == self.n_clusters_)

    @property
    def _is_resampled(self) -> bool:
        return hasattr(self, "resample_labels_")

    def _votes(self, labels: IntArray) -> IntArray:
        """Repeats × samples, to hold against `labels`: the resamples cut into as many clusters, or the runs' votes."""
        if not self._is_resampled:
            return agreement.votes(self.run_labels_, labels)
        if not labels.max():
            return np.minimum(self.resample_labels_, 0)
        return self.resample_levels_[self.level_labels_.max(axis=1).tolist().index(labels.max())]

    def _stability(self, labels: IntArray, resamples: IntArray | None = None) -> FloatArray:
        if not self._is_resampled:
            return agreement.stability(self._votes(labels), labels)
        return mean_jaccard(labels, self._votes(labels) if resamples is None else resamples)

    def _forget_samples(self) -> None:
        for attribute in _PER_SAMPLE.attributes:
            self.__dict__.pop(attribute, None)

    def _cut(self, run_labels: IntArray, plan: FitPlan, verdict: StructureTest) -> tuple[IntArray, IntArray]:
        """The labels to report, and levels × samples labels for every k from 2 that the cohort can be cut into."""
        chosen, n_samples = choose_k(run_labels, plan.rule, plan.spectrum, verdict.score), run_labels.shape[1]
        ks = range(min(chosen, 1), min(max(LEVELS, chosen + MARGIN), n_samples) + 1)
        cuts = dict(zip(ks, cut_at(ks, run_labels, plan.rule, plan.spectrum), strict=True))
        labels = cuts[chosen]
        if labels.max() < 0:
            raise ValueError(
                f"The clusterer {self.clusterer!r} called every sample noise in nearly every run. "
                "Loosen its parameters, or lower min_cluster_size."
            )
        if self.n_clusters not in (None, "modal", labels.max() + 1):
            raise ValueError(
                f"n_clusters={self.n_clusters}, but the runs tell only {labels.max() + 1} groups of samples apart. "
                'Lower min_cluster_size, or use clusterer="agglomerative", which cuts each run into n_clusters.'
            )
        levels = [cut for k, cut in cuts.items() if 1 < k == cut.max() + 1]
        return labels, np.array(levels, np.int32).reshape(len(levels), n_samples)

    def _record_verdict(self, verdict: StructureTest, plan: FitPlan) -> None:
        self.structure_ = verdict.score
        threshold = MIN_STRUCTURE if self.min_structure is None else self.min_structure
        self.is_gradient_ = bool(verdict.has_gradient and verdict.score < threshold)
        self.gradient_position_ = None
        if self.is_gradient_:
            along = plan.views.narrow.scores[:, 0].astype(float)
            self.gradient_position_ = plan.samples.spread((along - along.min()) / np.ptp(along), np.nan)

    def _place_left_out(self, samples: ChosenSamples, axes: LearnedAxes, classifier: ClusterClassifier) -> None:
        """Give the samples outside the fit their cluster at every k, if they are like those in it."""
        rows = np.flatnonzero(~samples.in_fit)
        rows = rows[axes.projection.can_place(samples.values[rows])]
        if not len(rows):
            return
        features, unlike = self._placement(samples.values[rows])
        rows, features = rows[~unlike], features[~unlike]
        chances = classifier.probabilities(features)
        self.labels_[rows], self.confidence_[rows] = chances.argmax(axis=1), chances.max(axis=1)
        for level in self.level_labels_ if len(rows) else []:
            level[rows] = learn_classifier(axes.features, level[samples.in_fit], []).logits(features).argmax(axis=1)

    def _place(self, X: Cohort) -> Placement:
        values, projection = check_expression(self, X, reset=False), self.projection_
        scant = ~projection.can_place(values)
        if scant.any():
            raise ValueError(
                f"Samples {first_few(sample_ids(X)[scant])} have fewer than {projection.genes_needed} of "
                f"the model's {len(projection.genes)} genes, so their cluster would be a guess. Leave them out."
            )
        return self._placement(values)

    def _placement(self, values: FloatArray) -> Placement:
        features, unlike = place(values, self.projection_, self.novelty_)
        return Placement(features, unlike | self.flat_rule_.marks(values) if self.flat_rule_ else unlike)

    def _levels(self, error: type[Exception] = ValueError) -> dict[int, IntArray]:
        self._check_has_samples(error)
        if not hasattr(self, "level_labels_"):
            raise error("This model was saved by skfrna 0.2, which kept one number of clusters. Refit it for others.")
        return {int(labels.max()) + 1: labels for labels in self.level_labels_}

    def _check_has_samples(self, error: type[Exception] = AttributeError) -> None:
        check_is_fitted(self)
        if not hasattr(self, "labels_"):
            raise error("This model was made for sharing, and holds nothing about its training samples.")
