"""The runs of Bollon et al. (2022) on their own tools, umap-learn and hdbscan."""

import inspect
import warnings
from collections.abc import Sequence

import numpy as np

from skfrna.cluster.consensus.clusterers import RunSettings, cluster_layout
from skfrna.cluster.consensus.runs import Runs
from skfrna.cluster.embedding.geometry import GEOMETRIES, GeometryName
from skfrna.cluster.graph.cohort_views import CohortViews
from skfrna.cluster.graph.views import Distance, Metric
from skfrna.runtime import run_tasks
from skfrna.typing import FloatArray


def run_umap_learn(
    views: CohortViews,
    pairs: Sequence[tuple[Metric, int]],
    settings: RunSettings,
    n_runs: int,
    seed: int,
    n_jobs: int | None,
    progress: str | None = None,
) -> Runs:
    """Deal the runs out to the pairs of a metric and a neighbour count in turn. Run i has the seed ``seed + i``."""
    points = {metric: views.coordinates(metric) for metric in dict(pairs)}
    dealt = [pairs[run % len(pairs)] for run in range(n_runs)]
    tasks = [(*points[metric], count, settings, (seed + run) % 2**32) for run, (metric, count) in enumerate(dealt)]
    # umap-learn's kernels hold the GIL.
    runs = run_tasks(_run, tasks, n_jobs=n_jobs, progress=progress, prefer="processes")
    return Runs(*map(np.array, zip(*runs, strict=True)))


def _run(points: FloatArray, distance: Distance, n_neighbors: int, settings: RunSettings, seed: int) -> Runs:
    from hdbscan import HDBSCAN
    from umap import UMAP

    # From 0.6 on, the optimiser that the paper used has to be asked for.
    classic = {"compatibility_layout": True} if "compatibility_layout" in inspect.signature(UMAP).parameters else {}
    umap = UMAP(
        n_neighbors=min(n_neighbors, len(points) - 1),
        metric=distance,
        output_metric=GEOMETRIES[settings.geometry].metric,
        random_state=seed,
        n_jobs=1,
        **classic,
    )
    # Its remarks on a disconnected graph would come once for every run.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        layout = _on_surface(umap.fit_transform(points), settings.geometry)
    hdbscan = HDBSCAN(min_cluster_size=settings.min_cluster_size or max(round(np.sqrt(len(points))), 2))
    clusterers = [hdbscan if clusterer == "hdbscan" else clusterer for clusterer in settings.clusterers]
    # A sample that umap-learn cannot connect has no position, and abstains.
    placed = np.isfinite(layout).all(axis=1)
    labels = np.full((len(clusterers), len(points)), -1, np.int32)
    labels[:, placed] = cluster_layout(layout[placed], settings._replace(clusterers=clusterers), seed)
    return Runs(layout, labels)


def _on_surface(embedding: FloatArray, geometry: GeometryName) -> FloatArray:
    """umap-learn gives the sphere as a polar angle and a longitude, and the hyperboloid without its first axis."""
    a, b = embedding.T
    if geometry == "spherical":
        return np.column_stack([np.sin(a) * np.cos(b), np.sin(a) * np.sin(b), np.cos(a)])
    return np.column_stack([np.sqrt(1 + a**2 + b**2), a, b]) if geometry == "hyperbolic" else embedding
