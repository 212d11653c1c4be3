"""The input and the parameters that `ConsensusUMAPClusterer` and `ConsensusUMAPSearch` have in common."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.utils import check_random_state

from skfrna.cluster.consensus.clusterers import CLUSTERERS, Clusterer
from skfrna.cluster.consensus.resolution import Rule
from skfrna.cluster.consensus.runs import RunSettings
from skfrna.cluster.embedding.geometry import GEOMETRIES, GeometryName
from skfrna.cluster.graph.cohort_views import default_metrics, default_neighbor_counts
from skfrna.cluster.graph.views import METRICS, Metric
from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import first_few
from skfrna.cohort.outcomes import per_sample
from skfrna.cohort.validation import check_choice, check_cohort, check_number
from skfrna.exceptions import InputError
from skfrna.typing import BoolArray, Cohort, FloatArray, IntArray, Model, PerSample, Seed

Engine: TypeAlias = Literal["skfrna", "umap-learn"]
NeighborCounts: TypeAlias = int | Sequence[int] | Literal["auto"]
Metrics: TypeAlias = Metric | Sequence[Metric] | Literal["auto"]

# The fewest samples that a graph of three neighbours and five folds can be made of.
SMALLEST_COHORT = 5
# umap-learn's own default.
_UMAP_NEIGHBORS = 15
# Among fewer genes, missing or equal values are no sign of a failed sample.
MIN_GENES_TO_JUDGE_SAMPLES = 10
# On 20 genes four samples in five get the cluster that all their genes give; on 10, two in three.
_MIN_GENES_TO_PLACE = 20


def check_expression(estimator: Model, X: Cohort, *, reset: bool) -> FloatArray:
    """The values of `X`, in which each sample has some gene."""
    smallest = SMALLEST_COHORT if reset else 1
    values = check_cohort(estimator, X, reset=reset, min_samples=smallest, dtype=[np.float64, np.float32])
    empty = np.isnan(values).all(axis=1)
    if empty.any() and not reset:
        raise ValueError(f"Every gene is NaN in samples {first_few(sample_ids(X)[empty])}.")
    return values


def check_leave_out(X: Cohort, values: FloatArray, leave_out: PerSample | None) -> BoolArray:
    """Which samples the caller wants fitted. Each of them needs half of the genes that are measured."""
    wanted = np.ones(len(values), bool)
    if leave_out is not None:
        marks = np.asarray(per_sample(leave_out, X, "leave_out"))
        if marks.dtype != bool:
            raise ValueError(f"leave_out must be True or False for each sample; got values of type {marks.dtype}.")
        wanted = ~marks
    if wanted.sum() < SMALLEST_COHORT:
        raise InputError(f"leave_out leaves {wanted.sum()} samples to fit; at least {SMALLEST_COHORT} are needed.")
    missing = np.isnan(values)
    empty, scant = wanted & missing.all(axis=1), wanted & mostly_missing(missing)
    if empty.any():
        raise ValueError(f"Every gene is NaN in samples {first_few(sample_ids(X)[empty])}.")
    if scant.any():
        n_genes = np.sum(~missing.all(axis=0))
        raise ValueError(
            f"Samples {first_few(sample_ids(X)[scant])} lack more than half of the {n_genes} measured genes, and would "
            "cluster by their missing values. Keep the genes that the samples share, or leave these samples out."
        )
    return wanted


def mostly_missing(missing: BoolArray) -> BoolArray:
    """Which samples lack more than half of the genes that any sample has."""
    n_genes = np.sum(~missing.all(axis=0))
    return (2 * np.sum(~missing, axis=1) < n_genes) & (n_genes >= MIN_GENES_TO_JUDGE_SAMPLES)


def genes_needed(n_genes: int) -> int:
    """How many of a model's genes a sample must have to be placed."""
    return min(_MIN_GENES_TO_PLACE, n_genes // 2) if n_genes >= MIN_GENES_TO_JUDGE_SAMPLES else 0


def can_be_placed(values: FloatArray, genes: IntArray) -> BoolArray:
    """Which samples have enough of a model's `genes`."""
    return (~np.isnan(values))[:, genes].sum(axis=1) >= genes_needed(len(genes))


def as_list(name: str, value: object) -> list[Any]:
    """A parameter that takes one value or several, as a list. The caller checks what they are."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise ValueError(f"{name} must not be empty.")
    return values


def neighbor_counts(n_neighbors: NeighborCounts, n_samples: int, engine: Engine = "skfrna") -> list[int]:
    """The distinct neighbour counts asked for, none above the cohort's size."""
    if isinstance(n_neighbors, str) and n_neighbors == "auto":
        return default_neighbor_counts(n_samples) if engine == "skfrna" else [min(_UMAP_NEIGHBORS, n_samples)]
    counts: list[int] = as_list("n_neighbors", n_neighbors)
    for count in counts:
        check_number("n_neighbors", count, 2, whole=True)
    return list(dict.fromkeys(min(int(count), n_samples) for count in counts))


def metric_names(metric: Metrics, n_genes: int, engine: Engine = "skfrna") -> list[Metric]:
    """The distinct metrics asked for."""
    if isinstance(metric, str) and metric == "auto":
        return default_metrics(n_genes) if engine == "skfrna" else ["euclidean"]
    metrics: list[str] = as_list("metric", metric)
    for name in metrics:
        check_choice("metric", name, METRICS)
    return list(dict.fromkeys(METRICS[METRICS.index(name)] for name in metrics))


def consensus_rule(estimator: Model, n_samples: int, engine: Engine = "skfrna") -> Rule:
    """The validated parameters of the consensus step."""
    n_clusters, refine = estimator.n_clusters, estimator.refine
    if isinstance(n_clusters, str):
        check_choice("n_clusters, unless None or a number,", n_clusters, ["modal"])
    elif n_clusters is not None:
        check_number("n_clusters", n_clusters, 1, n_samples, whole=True)
    check_choice("refine", bool(refine) if isinstance(refine, np.bool_) else refine, [True, False, "auto"])
    if estimator.min_structure is not None:
        check_number("min_structure", estimator.min_structure, 0)
    return Rule(
        n_clusters="modal" if n_clusters is None and engine == "umap-learn" else n_clusters,
        refine=engine == "skfrna" if isinstance(refine, str) else bool(refine),
        min_structure=estimator.min_structure,
        min_cluster_size=estimator.min_cluster_size,
    )


def run_recipe(estimator: Model, geometry: GeometryName, clusterers: list[Clusterer], n_samples: int) -> RunSettings:
    """The validated parameters of each run."""
    check_number("n_embeddings", estimator.n_embeddings, 1, whole=True)
    check_choice("geometry", geometry, GEOMETRIES)
    for clusterer in clusterers:
        if not hasattr(clusterer, "fit_predict") or isinstance(clusterer, type):
            check_choice("clusterer, unless an estimator with fit_predict,", clusterer, CLUSTERERS)
    if estimator.min_cluster_size is not None:
        check_number("min_cluster_size", estimator.min_cluster_size, 2, n_samples, whole=True)
    n_clusters = None if isinstance(estimator.n_clusters, str) else estimator.n_clusters
    return RunSettings(geometry, clusterers, estimator.min_cluster_size, n_clusters)


def draw_seed(random_state: Seed) -> int:
    """One integer from which every run's stream follows. An integer stands for itself."""
    generator = check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int((np.random.RandomState() if random_state is None else generator).randint(2**31 - 1))
