"""What is learned from a cohort before any layout, and shared by all of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skfrna.cluster.graph import fuzzy_graph
from skfrna.cluster.neighbors import nearest_neighbors
from skfrna.cluster.views import METRICS, GeneScales, gene_scales, principal_axes, standardised, unit_rows
from skfrna.runtime import require_memory, run_tasks

_NEIGHBOR_COUNTS = (10, 15, 25, 40)
_POOLED_METRICS = ("euclidean", "centred_cosine", "scaled_cosine")
# With fewer, the angle between two samples says little.
_MIN_GENES_FOR_ANGLES = 10


class View(NamedTuple):
    """A cohort under one metric: principal axes, the samples' scores on them, and a graph per neighbour count."""

    axes: np.ndarray
    scores: np.ndarray
    graphs: dict[int, sparse.csr_array]


class Survey(NamedTuple):
    """The genes' scales, a view per metric, and the centred cohort's principal components."""

    scales: GeneScales
    views: list[View]
    components: np.ndarray

    def graphs(self, counts: Sequence[int]) -> list[sparse.csr_array]:
        """Every view's graph at each of `counts`, ordered so that the first few already vary in both."""
        n_views = len(self.views)
        pairs = [(view, (view + shift) % len(counts)) for shift in range(len(counts)) for view in range(n_views)]
        return [self.views[view].graphs[counts[count]] for view, count in pairs]


def default_metrics(n_genes: int) -> list[str]:
    """The metrics that are pooled unless the user names some."""
    return list(_POOLED_METRICS if n_genes >= _MIN_GENES_FOR_ANGLES else _POOLED_METRICS[:1])


def default_neighbor_counts(n_samples: int) -> list[int]:
    """The neighbour counts that are pooled unless the user names some: none above a quarter of the cohort."""
    return sorted({min(count, max(n_samples // 4, 3)) for count in _NEIGHBOR_COUNTS})


def survey_cohort(values: np.ndarray, metrics: Sequence[str], counts: Sequence[int], n_jobs: int | None) -> Survey:
    """Survey `values` under each metric, with a graph for each neighbour count (at most the cohort's size)."""
    graph_bytes = 24.0 * len(values) * (sum(counts) + 4 * max(counts))
    require_memory(len(metrics) * (7.0 * values.size + graph_bytes), "The neighbour graphs", "Keep fewer genes.")
    scales = gene_scales(values)
    views = run_tasks(_view, [(values, metric, scales, counts) for metric in metrics], n_jobs=n_jobs)
    if "euclidean" in metrics:
        return Survey(scales, views, views[list(metrics).index("euclidean")].scores)
    centred = standardised(values, "euclidean", scales)
    return Survey(scales, views, centred @ principal_axes(centred))


def pooled_graph(graphs: Sequence[sparse.csr_array]) -> sparse.csr_array:
    """The sum of several graphs of the same samples."""
    return sum(graphs[1:], start=graphs[0])


def reference_graph(values: np.ndarray, n_jobs: int | None) -> sparse.csr_array:
    """The graph on which partitions are scored: one that follows no parameter of the model."""
    counts = [min(default_neighbor_counts(len(values))[:2][-1], len(values))]
    return pooled_graph(survey_cohort(values, default_metrics(values.shape[1]), counts, n_jobs).graphs(counts))


def _view(values: np.ndarray, metric: str, scales: GeneScales, counts: Sequence[int]) -> View:
    compare = METRICS[metric].compare
    view = standardised(values, metric, scales)
    axes = principal_axes(view)
    scores = view @ axes
    if compare == "angle":
        view, scores = unit_rows(view), unit_rows(scores)
    indices, distances = nearest_neighbors(view, compare, max(counts) - 1)
    graphs = {count: fuzzy_graph(indices[:, : count - 1], distances[:, : count - 1]) for count in counts}
    return View(axes, scores, graphs)
