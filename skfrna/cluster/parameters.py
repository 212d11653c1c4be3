"""The parameters that `ConsensusUMAPClusterer` and `ConsensusUMAPSearch` have in common."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skfrna.cluster.clusterers import CLUSTERERS
from skfrna.cluster.consensus import Rule
from skfrna.cluster.ensemble import Recipe
from skfrna.cluster.geometry import GEOMETRIES
from skfrna.cluster.survey import default_metrics, default_neighbor_counts
from skfrna.cluster.views import METRICS
from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import first_few
from skfrna.cohort.validation import check_choice, check_cohort, check_number

SMALLEST_COHORT = 5
# Among fewer genes, a gap or two is already half of them.
_MIN_GENES_TO_JUDGE_GAPS = 10
# On 20 genes four samples in five get the cluster that all their genes give; on 10, two in three.
_MIN_GENES_TO_PLACE = 20


def check_expression(estimator: Any, X: Any, *, reset: bool) -> np.ndarray:
    """The values of `X`. A sample may have gaps: in a fit up to half, and later all but a few genes."""
    smallest = SMALLEST_COHORT if reset else 1
    values = check_cohort(estimator, X, reset=reset, min_samples=smallest, dtype=[np.float64, np.float32])
    present = ~np.isnan(values)
    if (empty := ~present.any(axis=1)).any():
        raise ValueError(f"Every gene is NaN in samples {first_few(sample_ids(X)[empty])}.")
    n_genes = present.any(axis=0).sum()
    if reset and n_genes >= _MIN_GENES_TO_JUDGE_GAPS and (scant := 2 * present.sum(axis=1) < n_genes).any():
        raise ValueError(
            f"Samples {first_few(sample_ids(X)[scant])} lack more than half of the {n_genes} measured genes, and would "
            "cluster by their gaps. Keep the genes that the samples share, or fit without them and use predict."
        )
    known = np.count_nonzero(getattr(estimator, "gene_deviations_", ()))
    needed = min(_MIN_GENES_TO_PLACE, known // 2) if known >= _MIN_GENES_TO_JUDGE_GAPS else 0
    if (scant := present.sum(axis=1) < needed).any():
        raise ValueError(
            f"Samples {first_few(sample_ids(X)[scant])} have fewer than {needed} of the model's {known} genes, "
            "so their cluster would be a guess. Leave them out."
        )
    return values


def as_list(name: str, value: Any) -> list[Any]:
    """A parameter that takes one value or several, as a list."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise ValueError(f"{name} must not be empty.")
    return values


def neighbor_counts(n_neighbors: Any, n_samples: int) -> list[int]:
    """The distinct neighbour counts asked for, none above the cohort's size."""
    if isinstance(n_neighbors, str) and n_neighbors == "auto":
        return default_neighbor_counts(n_samples)
    counts = as_list("n_neighbors", n_neighbors)
    for count in counts:
        check_number("n_neighbors", count, 2, whole=True)
    return list(dict.fromkeys(min(int(count), n_samples) for count in counts))


def metric_names(metric: Any, n_genes: int) -> list[str]:
    """The distinct metrics asked for."""
    if isinstance(metric, str) and metric == "auto":
        return default_metrics(n_genes)
    metrics = as_list("metric", metric)
    for name in metrics:
        check_choice("metric", name, METRICS)
    return list(dict.fromkeys(map(str, metrics)))


def consensus_rule(estimator: Any, n_samples: int) -> Rule:
    """The validated parameters of the consensus step."""
    if isinstance(estimator.n_clusters, str):
        check_choice("n_clusters, unless None or a number,", estimator.n_clusters, ["modal"])
    elif estimator.n_clusters is not None:
        check_number("n_clusters", estimator.n_clusters, 1, n_samples, whole=True)
    check_choice("refine", estimator.refine, [True, False, np.True_, np.False_])
    if estimator.min_structure is not None:
        check_number("min_structure", estimator.min_structure, 0)
    return Rule(estimator.n_clusters, estimator.refine, estimator.min_structure, estimator.min_cluster_size)


def run_recipe(estimator: Any, geometry: Any, clusterers: list[Any], n_samples: int) -> Recipe:
    """The validated parameters of each run."""
    check_number("n_embeddings", estimator.n_embeddings, 1, whole=True)
    check_choice("geometry", geometry, GEOMETRIES)
    for clusterer in clusterers:
        if not hasattr(clusterer, "fit_predict") or isinstance(clusterer, type):
            check_choice("clusterer, unless an estimator with fit_predict,", clusterer, CLUSTERERS)
    if estimator.min_cluster_size is not None:
        check_number("min_cluster_size", estimator.min_cluster_size, 2, n_samples, whole=True)
    n_clusters = None if isinstance(estimator.n_clusters, str) else estimator.n_clusters
    return Recipe(geometry, clusterers, estimator.min_cluster_size, n_clusters)


def draw_seed(random_state: Any) -> int:
    """One integer from which every run's stream follows. An integer stands for itself."""
    generator = check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int((np.random.RandomState() if random_state is None else generator).randint(2**31 - 1))
