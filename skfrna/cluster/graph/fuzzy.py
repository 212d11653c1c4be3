"""UMAP's fuzzy neighbour graph."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from scipy import sparse

from skfrna.cluster.embedding.lanes import WIDTH, load, spread, store
from skfrna.cluster.graph.neighbors import Neighbors
from skfrna.runtime.kernels import compiled
from skfrna.typing import FloatArray, IntArray


def fuzzy_graph(neighbors: Sequence[Neighbors], counts: Sequence[int]) -> sparse.csr_array:
    """The sum of the symmetric graphs of each of `neighbors` at each of `counts`.

    UMAP counts a sample among its own neighbours, so a count is one more than the columns that it takes.
    """
    neighbors = [each.first(max(counts) - 1) for each in neighbors]
    indices = np.hstack([each.indices for each in neighbors])
    halves = np.hstack([sum(_half_weights(*each, count - 1) for count in counts) for each in neighbors])
    n_samples, n_others = indices.shape
    starts = np.arange(n_samples + 1, dtype=np.int32) * n_others
    directed = sparse.csr_array((halves.ravel(), indices.ravel(), starts), shape=(n_samples, n_samples))
    return directed + directed.T


@compiled()
def _half_weights(indices: IntArray, distances: FloatArray, n_others: int) -> FloatArray:
    """The fuzzy union of an edge's two directions is a + b - ab. Each takes half of the product."""
    weights, n_others = np.zeros(indices.shape, np.float32), min(n_others, indices.shape[1])
    for i in range(len(indices)):
        _fill_weights(distances[i, :n_others], weights[i])
    halves = np.zeros_like(weights)
    for i in range(len(indices)):
        for rank in range(n_others):
            j, back = indices[i, rank], np.float32(0)
            for other in range(n_others):
                if indices[j, other] == i:
                    back = weights[j, other]
                    break
            halves[i, rank] = weights[i, rank] * (1 - back / 2)
    return halves


@njit
def _fill_weights(distances: FloatArray, weights: FloatArray) -> None:
    """Weights that fall from 1 at the nearest distance above zero, at the rate that makes their sum log2(count)."""
    nearest, target = distances[np.argmax(distances > 0)], np.log2(len(distances) + 1)
    # umap-learn's least bandwidth is a thousandth of the mean distance.
    rate, fastest = 0.0, 1000 / max(distances.mean(), 1e-30)
    while True:
        total = slope = 0.0
        for rank, distance in enumerate(distances):
            beyond = max(distance - nearest, 0)
            weights[rank] = np.exp(np.float32(-rate * beyond))
            total += weights[rank]
            slope += weights[rank] * beyond
        if total < target * (1 + 1e-4) or rate == fastest or not slope:
            return
        # The sum's logarithm is convex in the rate, so Newton's steps never overshoot.
        rate = min(rate + np.log(total / target) * total / slope, fastest)


def neighbour_sums(graph: sparse.csr_array, columns: FloatArray) -> FloatArray:
    """``graph @ columns`` in float32; for a few columns, several times faster than SciPy's product."""
    padded = np.zeros((len(columns), -(-columns.shape[1] // WIDTH) * WIDTH), np.float32)
    padded[:, : columns.shape[1]] = columns
    sums = np.empty_like(padded)
    _multiply(graph.indptr, graph.indices, graph.data, padded, sums)
    return sums[:, : columns.shape[1]]


@compiled()
def _multiply(starts: IntArray, indices: IntArray, weights: FloatArray, columns: FloatArray, sums: FloatArray) -> None:
    n_groups = columns.shape[1] // WIDTH
    for row in range(len(sums)):
        for group in range(n_groups):
            total = spread(0)
            for edge in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
                total = total + weights[edge] * load(columns, indices[edge] * n_groups + group)
            store(sums, row * n_groups + group, total)
