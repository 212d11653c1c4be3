"""Spectral clustering of the runs' consensus and of the pooled neighbour graph."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.utils.extmath import randomized_svd

from skfrna.cluster.agreement import indicators, membership
from skfrna.cluster.consensus.kmeans import KMeansFit, k_means, k_means_from
from skfrna.cluster.graph.fuzzy import neighbour_sums
from skfrna.cluster.graph.views import unit_rows
from skfrna.typing import FloatArray, IntArray

# Eigenvectors are found in steps of this many, so that a usual cohort needs one solve.
VECTORS_AT_ONCE = 12
# A sample that more of the runs call noise has no place in their consensus.
_MOST_NOISE = 0.95
# Starts and Lloyd's steps. With a few spectral coordinates these reach the best partition nearly always.
_STARTS, _STEPS = 32, 20


class ConsensusSpectrum:
    """The leading eigenvectors of the degree-normalised consensus matrix, found through its sparse factor."""

    def __init__(self, run_labels: IntArray, n_vectors: int) -> None:
        self.clustered = np.mean(run_labels < 0, axis=0) <= _MOST_NOISE
        self.vectors = np.empty((0, 0))
        if self.clustered.any():
            members = membership(run_labels)[self.clustered]
            factor = sparse.diags_array((members @ members.sum(axis=0)) ** -0.5) @ members
            vectors, singular, _ = randomized_svd(factor, min(n_vectors, *factor.shape), n_iter=6, random_state=0)
            # Beyond the matrix's rank the vectors are arbitrary.
            self.vectors = vectors[:, singular > 1e-6]

    def cut(self, k: int) -> IntArray:
        """`k` clusters, or as many as the runs tell apart; -1 where the runs all but never cluster a sample."""
        labels = np.full(len(self.clustered), -1)
        if self.clustered.any():
            labels[self.clustered] = _best_fit(unit_rows(self.vectors[:, :k].copy())).labels
        return labels


class _Eigenpairs(NamedTuple):
    values: FloatArray
    vectors: FloatArray


class GraphSpectrum:
    """The same for a neighbour graph, which no seed changes. Vectors and cuts are found when first needed."""

    def __init__(self, graph: sparse.csr_array, n_starts: int = _STARTS) -> None:
        self.graph, self.n_starts = graph, n_starts
        self._solved: dict[int, _Eigenpairs] = {}
        self._fits: dict[int, KMeansFit] = {}

    def cut(self, k: int) -> IntArray:
        """The graph's own `k` clusters."""
        return self._fit(k).labels

    def eigengap(self, k: int) -> float:
        """How much harder the graph is to cut once more than it was to cut into `k`."""
        values = self._eigenpairs(k + 1).values
        return float(values[k - 1] - values[k]) if k < len(values) else 0.0

    def settle(self, k: int, start: IntArray | None = None) -> IntArray:
        """The graph's own `cut` or, if that is tighter, the clusters of `start` with each sample moved to its nearest.

        Spectral coordinates let a small cluster draw in samples with a few links to it, so the neighbours then vote.
        """
        fits = [self._fit(k)]
        if start is not None and start.max() + 1 == k:
            fits.append(k_means_from(self._points(k), start, _STEPS))
        settled = min(fits, key=lambda fit: fit.inertia).labels
        voted = neighbour_sums(self.graph, indicators(settled)).argmax(axis=1)
        return voted if len(np.unique(voted)) == k else settled

    def _fit(self, k: int) -> KMeansFit:
        if k not in self._fits:
            self._fits[k] = _best_fit(self._points(k), self.n_starts)
        return self._fits[k]

    def _points(self, k: int) -> FloatArray:
        return unit_rows(self._eigenpairs(k).vectors[:, :k].copy())

    def _eigenpairs(self, least: int) -> _Eigenpairs:
        size = min(-(-least // VECTORS_AT_ONCE) * VECTORS_AT_ONCE, self.graph.shape[0])
        if size not in self._solved:
            self._solved[size] = _leading_eigenpairs(self.graph, size)
        return self._solved[size]


def _best_fit(points: FloatArray, n_starts: int = _STARTS) -> KMeansFit:
    return k_means(points, points.shape[1], np.random.default_rng(0), _STEPS, n_starts)


def _leading_eigenpairs(graph: sparse.csr_array, n_vectors: int) -> _Eigenpairs:
    """The first eigenpairs of the degree-normalised graph.

    Each island has one with the eigenvalue 1. ARPACK can miss a repeated eigenvalue, so those are written down.
    """
    root = np.sqrt(graph.sum(axis=1, dtype=float))
    n_samples, islands = len(root), connected_components(graph, directed=False)[1]
    by_size = np.argsort(-np.bincount(islands), kind="stable")[:n_vectors]
    known = (islands[:, None] == by_size) * root[:, None]
    known /= np.linalg.norm(known, axis=0)
    n_more = n_vectors - known.shape[1]
    if not n_more:
        return _Eigenpairs(np.ones(n_vectors), known)
    weights = graph.data / (np.repeat(root, np.diff(graph.indptr)) * root[graph.indices])
    normalised = sparse.csr_array((weights, graph.indices, graph.indptr), shape=graph.shape)

    def deflated(columns: FloatArray) -> FloatArray:
        # The known vectors go from 1 to -2, below every other eigenvalue.
        return normalised @ columns - known @ (3 * known.T @ columns)

    # ARPACK needs room beside the vectors that it seeks, and has no lead until they are a small share.
    if n_samples <= 10 * n_vectors:
        values, more = np.linalg.eigh(deflated(np.eye(n_samples)))
    else:
        start = np.random.default_rng(0).standard_normal(n_samples)
        values, more = eigsh(LinearOperator(graph.shape, deflated, dtype=float), n_more, which="LA", v0=start, tol=1e-5)
    largest = np.argsort(-values, kind="stable")[:n_more]
    return _Eigenpairs(np.r_[np.ones(known.shape[1]), values[largest]], np.hstack([known, more[:, largest]]))
