"""What is learned from a cohort before any layout, and shared by all of them."""

from collections.abc import Sequence
from contextlib import nullcontext
from operator import call
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfrna.cluster.graph import fuzzy_graph
from skfrna.cluster.neighbors import nearest_neighbors
from skfrna.cluster.structure import structure_score
from skfrna.cluster.views import METRICS, GeneScales, gene_scales, principal_axes, standardised, unit_rows
from skfrna.runtime import require_memory, run_tasks
from skfrna.runtime.blas import one_blas_thread

_NEIGHBOR_COUNTS = (10, 15, 25, 40)
_POOLED_METRICS = ("euclidean", "centred_cosine", "scaled_cosine")
# With fewer, the angle between two samples says little.
_MIN_GENES_FOR_ANGLES = 10
_WORTH_BLAS_THREADS = 1e10  # samples² × genes


class View(NamedTuple):
    """A cohort under one metric: its principal axes, and the samples' scores on them."""

    axes: np.ndarray
    scores: np.ndarray


class Survey(NamedTuple):
    """The genes' scales; per metric a view and a graph per neighbour count; and what the centred cohort shows."""

    scales: GeneScales
    views: list[View]
    view_graphs: list[dict[int, sparse.csr_array]]
    components: np.ndarray
    structure: float

    def graphs(self, counts: Sequence[int]) -> list[sparse.csr_array]:
        """Every view's graph at each of `counts`, ordered so that the first few already vary in both."""
        n_views = len(self.views)
        pairs = [(view, (view + shift) % len(counts)) for shift in range(len(counts)) for view in range(n_views)]
        return [self.view_graphs[view][counts[count]] for view, count in pairs]


def default_metrics(n_genes: int) -> list[str]:
    """The metrics that are pooled unless the user names some."""
    return list(_POOLED_METRICS if n_genes >= _MIN_GENES_FOR_ANGLES else _POOLED_METRICS[:1])


def default_neighbor_counts(n_samples: int) -> list[int]:
    """The neighbour counts that are pooled unless the user names some: none above a quarter of the cohort."""
    return sorted({min(count, max(n_samples // 4, 3)) for count in _NEIGHBOR_COUNTS})


def survey_cohort(values: np.ndarray, metrics: Sequence[str], counts: Sequence[int], n_jobs: int | None) -> Survey:
    """Survey `values` under each metric, with a graph for each neighbour count (at most the cohort's size)."""
    scales, others = gene_scales(values), [metric for metric in metrics if metric != "euclidean"]
    # The longest first, so that the workers finish together.
    tasks: list[Any] = [(_centred_view, values, scales)]
    tasks += [(_graphs, values, metric, scales, counts) for metric in metrics]
    tasks += [(_view, values, metric, scales) for metric in others]
    (centred, structure), *results = _run(tasks, values, len(metrics), counts, n_jobs)
    views = {"euclidean": centred, **dict(zip(others, results[len(metrics) :], strict=True))}
    return Survey(scales, [views[metric] for metric in metrics], results[: len(metrics)], centred.scores, structure)


def pooled_graph(graphs: Sequence[sparse.csr_array]) -> sparse.csr_array:
    """The sum of several graphs of the same samples."""
    return sum(graphs[1:], start=graphs[0])


def reference_graph(values: np.ndarray, n_jobs: int | None) -> sparse.csr_array:
    """The graph on which partitions are scored: one that follows no parameter of the model."""
    count, scales = min(default_neighbor_counts(len(values))[:2][-1], len(values)), gene_scales(values)
    tasks = [(_graphs, values, metric, scales, [count]) for metric in default_metrics(values.shape[1])]
    return pooled_graph([graphs[count] for graphs in _run(tasks, values, len(tasks), [count], n_jobs)])


def _run(
    tasks: Sequence[Any], values: np.ndarray, n_views: int, counts: Sequence[int], n_jobs: int | None
) -> list[Any]:
    graph_bytes = 24.0 * len(values) * (sum(counts) + 4 * max(counts))
    require_memory(n_views * (7.0 * values.size + graph_bytes), "The neighbour graphs", "Keep fewer genes.")
    with one_blas_thread() if len(values) * values.size < _WORTH_BLAS_THREADS else nullcontext():
        return run_tasks(call, tasks, n_jobs=n_jobs)


def _centred_view(values: np.ndarray, scales: GeneScales) -> tuple[View, float]:
    view = _view(values, "euclidean", scales)
    return view, structure_score(view.scores)


def _view(values: np.ndarray, metric: str, scales: GeneScales) -> View:
    view = standardised(values, metric, scales)
    axes = principal_axes(view)
    return View(axes, unit_rows(view @ axes) if METRICS[metric].compare == "angle" else view @ axes)


def _graphs(values: np.ndarray, metric: str, scales: GeneScales, counts: Sequence[int]) -> dict[int, sparse.csr_array]:
    view, compare = standardised(values, metric, scales), METRICS[metric].compare
    indices, distances = nearest_neighbors(unit_rows(view) if compare == "angle" else view, compare, max(counts) - 1)
    return {count: fuzzy_graph(indices[:, : count - 1], distances[:, : count - 1]) for count in counts}
