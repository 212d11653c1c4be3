"""Cluster one layout, on its geometry's own distance."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.base import clone
from sklearn.cluster import cluster_optics_dbscan, cluster_optics_xi
from sklearn.utils.extmath import randomized_svd

from skfrna.cluster.consensus.density import Ordering, density_ordering, hdbscan_labels
from skfrna.cluster.embedding.geometry import GEOMETRIES, Geometry, GeometryName
from skfrna.runtime import require_memory
from skfrna.typing import FloatArray, IntArray, Model

ClustererName: TypeAlias = Literal["hdbscan", "dbscan", "optics", "agglomerative"]
Clusterer: TypeAlias = ClustererName | Model
CLUSTERERS: tuple[ClustererName, ...] = get_args(ClustererName)

# Up to here the distances of all pairs cost less than the layout did.
_MOST_LANDMARKS = 1500
# A layout's scale is arbitrary, so DBSCAN's radius is the one that makes this share of the samples core.
_CORE_SHARE = 0.75
# OPTICS' ξ. Layouts are so evenly dense that scikit-learn's 0.05 finds few of their valleys.
_STEEPNESS = 0.02


class RunSettings(NamedTuple):
    """How each run is made. `n_clusters` is for the agglomerative clusterer."""

    geometry: GeometryName
    clusterers: Sequence[Clusterer]
    min_cluster_size: int | None
    n_clusters: int | None


def cluster_layout(points: FloatArray, settings: RunSettings, seed: int) -> IntArray:
    """Clusterers × samples: labels from 0 without gaps, and -1 for noise.

    In a large cohort the built-in clusterers see a random sample of landmarks, and every other sample
    follows its nearest landmark: time and memory stay linear, and the consensus evens out the sampling.
    """
    n_samples, geometry, min_cluster_size = len(points), GEOMETRIES[settings.geometry], settings.min_cluster_size
    # A landmark sample must still hold a few members of the smallest cluster that was asked for.
    n_landmarks = min(n_samples, max(_MOST_LANDMARKS, 5 * n_samples // (min_cluster_size or n_samples)))
    landmarks, nearest = points, np.arange(n_samples)
    if n_landmarks < n_samples:
        landmarks = points[np.random.default_rng(seed).choice(n_samples, n_landmarks, replace=False)]
        chunks = np.array_split(points, n_samples // 500)
        nearest = np.concatenate([geometry.squared_chords(chunk, landmarks).argmin(axis=1) for chunk in chunks])
    size = np.sqrt(n_landmarks) if min_cluster_size is None else min_cluster_size * n_landmarks / n_samples
    layout = _Layout(landmarks, geometry, max(round(size), 2), min_cluster_size is not None, settings.n_clusters)
    labels = [
        getattr(layout, clusterer)()[nearest] if isinstance(clusterer, str) else _fit(clusterer, points, geometry, seed)
        for clusterer in settings.clusterers
    ]
    return np.array([np.unique(np.r_[-1, np.maximum(row, -1)], return_inverse=True)[1][1:] - 1 for row in labels])


class _Layout:
    """The built-in clusterers, with the work that they share done once."""

    def __init__(
        self, points: FloatArray, geometry: Geometry, min_size: int, strict: bool, n_clusters: int | None
    ) -> None:
        self.points, self.geometry, self.n_clusters = points, geometry, n_clusters
        self.min_size, self.min_samples = min_size, max(min_size // 2, 2)
        self.min_island = min_size if strict else min(max(self.min_samples, 5), min_size)

    @cached_property
    def chords(self) -> FloatArray:
        require_memory(12.0 * len(self.points) ** 2, "Clustering one layout", "Raise min_cluster_size.")
        return self.geometry.squared_chords(self.points, self.points)

    @cached_property
    def ordering(self) -> Ordering:
        ordering = density_ordering(self.chords, self.min_size, mutual=False)
        reachability, core = (self.geometry.arc(x) + 1e-9 for x in (ordering.reachability, ordering.core))
        reachability[0] = np.inf
        return ordering._replace(reachability=reachability, core=core)

    def hdbscan(self) -> IntArray:
        tree = density_ordering(self.chords, self.min_samples, mutual=True)
        return hdbscan_labels(tree.order, tree.reachability, self.min_size, self.min_island)

    def dbscan(self) -> IntArray:
        order, _, reachability, core = self.ordering
        eps = np.quantile(core, _CORE_SHARE)
        return cluster_optics_dbscan(reachability=reachability, core_distances=core, ordering=order, eps=eps)

    def optics(self) -> IntArray:
        order, predecessor, reachability, _ = self.ordering
        return cluster_optics_xi(
            reachability=reachability, predecessor=predecessor, ordering=order, min_samples=self.min_size, xi=_STEEPNESS
        )[0]

    def agglomerative(self) -> IntArray:
        tree = linkage(self.geometry.arc(squareform(self.chords, checks=False)), "ward")
        if self.n_clusters is not None:
            return fcluster(tree, self.n_clusters, "maxclust")
        # Cut where the merge height falls by the largest factor.
        heights = tree[::-1, 2][: max(len(self.points) // self.min_island, 3)] + 1e-9
        return fcluster(tree, np.argmax(heights[:-1] / heights[1:]) + 2, "maxclust")


def seeded_clone(estimator: Model, seed: int) -> Model:
    """A clone in which `seed` stands in for every ``random_state`` that is None."""
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed))


def _fit(estimator: Model, points: FloatArray, geometry: Geometry, seed: int) -> IntArray:
    """The labels from a user's estimator, which gets coordinates in the plane and distances elsewhere."""
    estimator, parameters = seeded_clone(estimator, seed), estimator.get_params()
    if not geometry.curvature and parameters.get("metric") != "precomputed":
        return np.asarray(estimator.fit_predict(points.astype(float)))
    require_memory(24.0 * len(points) ** 2, "The distances for the clusterer", "Use a built-in clusterer.")
    distances = geometry.arc(geometry.squared_chords(points, points)).astype(float)
    if "metric" in parameters and parameters.get("linkage") != "ward":
        return np.asarray(estimator.set_params(metric="precomputed").fit_predict(distances))
    return np.asarray(estimator.fit_predict(_flattened(distances)))


def _flattened(distances: FloatArray) -> FloatArray:
    """Classical scaling: coordinates whose straight distances come closest to `distances`."""
    products = -0.5 * distances**2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    left, sizes, right = randomized_svd(products, min(10, len(products)), random_state=0)
    positive = np.einsum("ij,ji->j", left, right) > 0
    return left[:, positive] * np.sqrt(sizes[positive])
