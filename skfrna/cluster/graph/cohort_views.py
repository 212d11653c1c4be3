"""A cohort's views and their neighbour graphs, which are learned before any layout and shared by all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import call

import numpy as np
from scipy import sparse

from skfrna.cluster.graph.fuzzy import fuzzy_graph
from skfrna.cluster.graph.neighbors import Neighbors, nearest_neighbors
from skfrna.cluster.graph.views import (
    COMPONENT_METRICS,
    MIN_GENES_FOR_PROFILE,
    Components,
    Distance,
    GeneChoice,
    GeneScales,
    Metric,
    all_genes,
    balanced,
    components_near,
    gene_scales,
    principal_components,
    unit_rows,
    variable_genes,
)
from skfrna.runtime import require_memory, run_tasks
from skfrna.typing import FloatArray, IntArray

# Small counts see rare subtypes and large ones weak subtypes. No count wins on every cohort.
_NEIGHBOR_COUNTS = (10, 20, 40)
# A patient with a larger share of the samples is a group in its own right, whose samples may be neighbours.
_LARGEST_PATIENT = 1 / 8


@dataclass(frozen=True, kw_only=True)
class CohortViews:
    """A cohort's variable genes and their principal components."""

    values: FloatArray
    patients: IntArray
    scales: GeneScales
    wide_genes: GeneChoice
    wide: Components
    narrow: Components

    def coordinates(self, metric: Metric) -> tuple[FloatArray, Distance]:
        """A new matrix of the samples as `metric` sees them, and the distance between its rows."""
        match metric:
            case "wide_balanced":
                return balanced(self.wide.scores), "euclidean"
            case "narrow_balanced_angle":
                return unit_rows(balanced(self.narrow.scores)), "euclidean"
            case "narrow":
                return self.narrow.scores.copy(), "euclidean"
            case "wide_angle":
                return unit_rows(self.wide.scores.copy()), "euclidean"
            case "euclidean" | "manhattan":
                return all_genes(metric, self.values, self.scales), metric
            case _:
                return unit_rows(all_genes(metric, self.values, self.scales)), "cosine"

    def graphs(
        self, metrics: Sequence[Metric], counts: Sequence[int], n_jobs: int | None
    ) -> dict[tuple[Metric, int], sparse.csr_array]:
        """The graph for each metric and neighbour count, ordered so that the first few already vary in both."""
        neighbors = dict(zip(metrics, self._neighbors(metrics, counts, n_jobs), strict=True))
        shifts = range(len(counts))
        pairs = [(metric, counts[(i + shift) % len(counts)]) for shift in shifts for i, metric in enumerate(metrics)]
        return {(metric, count): fuzzy_graph([neighbors[metric]], [count]) for metric, count in pairs}

    def pooled_graph(self, metrics: Sequence[Metric], counts: Sequence[int], n_jobs: int | None) -> sparse.csr_array:
        """The sum of those graphs."""
        return fuzzy_graph(self._neighbors(metrics, counts, n_jobs), counts)

    def reference_graph(self, n_jobs: int | None) -> sparse.csr_array:
        """The graph on which partitions are scored: one that follows no parameter of the model."""
        n_samples, n_genes = self.values.shape
        return self.pooled_graph(default_metrics(n_genes), default_neighbor_counts(n_samples), n_jobs)

    def of_subset(self, rows: IntArray) -> "CohortViews":
        """The views of some samples, with their own choice of genes and their own components."""
        values = self.values[rows]
        scales = gene_scales(values)
        wide_genes, narrow_genes = variable_genes(scales)
        return CohortViews(
            values=values,
            patients=self.patients[rows],
            scales=scales,
            wide_genes=wide_genes,
            wide=components_near(wide_genes.centred(values), self.wide.scores[rows]),
            narrow=components_near(narrow_genes.centred(values), self.narrow.scores[rows]),
        )

    def _neighbors(self, metrics: Sequence[Metric], counts: Sequence[int], n_jobs: int | None) -> list[Neighbors]:
        n_whole = sum(metric not in COMPONENT_METRICS for metric in metrics)
        graph_bytes = 24.0 * len(self.values) * (sum(counts) + 4 * max(counts))
        needed = 7.0 * n_whole * self.values.size + len(metrics) * graph_bytes
        require_memory(needed, "The neighbour graphs", "Keep fewer genes.")
        return run_tasks(self._neighbors_by, [(metric, max(counts)) for metric in metrics], n_jobs=n_jobs)

    def _neighbors_by(self, metric: Metric, count: int) -> Neighbors:
        # A patient's replicates would be each other's neighbours, and every patient an island.
        largest = np.bincount(self.patients).max()
        apart = largest <= _LARGEST_PATIENT * len(self.patients)
        owners = self.patients if apart else np.arange(len(self.patients))
        n_others = min(count - 1, len(owners) - (largest if apart else 1))
        return nearest_neighbors(*self.coordinates(metric), n_others, owners)


def view_cohort(values: FloatArray, find_patients: Callable[[], IntArray], n_jobs: int | None) -> CohortViews:
    """Choose the genes and find their components, while `find_patients` runs on another core."""
    scales = gene_scales(values)
    wide_genes, narrow_genes = variable_genes(scales)
    tasks = [(_components, values, wide_genes), (find_patients,), (_components, values, narrow_genes)]
    wide, patients, narrow = run_tasks(call, tasks, n_jobs=n_jobs)
    return CohortViews(values=values, patients=patients, scales=scales, wide_genes=wide_genes, wide=wide, narrow=narrow)


def default_metrics(n_genes: int) -> list[Metric]:
    """The metrics that are pooled unless the user names some."""
    return list(COMPONENT_METRICS) if n_genes >= MIN_GENES_FOR_PROFILE else ["euclidean"]


def default_neighbor_counts(n_samples: int) -> list[int]:
    """The neighbour counts that are pooled unless the user names some: none above a quarter of the cohort."""
    return sorted({min(count, max(n_samples // 4, 3), n_samples) for count in _NEIGHBOR_COUNTS})


def sum_of(graphs: Sequence[sparse.csr_array]) -> sparse.csr_array:
    """The pooled graph, from the graphs that are at hand."""
    # A copy even of one graph, which the layouts read on other threads while SciPy may sort this in place.
    return sum(graphs[1:], start=graphs[0].copy())


def _components(values: FloatArray, genes: GeneChoice) -> Components:
    return principal_components(genes.centred(values))
