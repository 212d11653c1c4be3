"""UMAP's fuzzy neighbour graph."""

import numpy as np
from scipy import sparse

_BISECTIONS = 24


def fuzzy_graph(indices: np.ndarray, distances: np.ndarray) -> sparse.csr_array:
    """The symmetric graph of samples whose nearest other samples are given, nearest first.

    UMAP counts a sample among its own neighbours, so ``n_neighbors`` is one more than the columns here.
    """
    n_samples, n_others = indices.shape
    nearest = np.where(distances > 0, distances, distances[:, -1:]).min(axis=1, keepdims=True)
    beyond = np.maximum(distances - nearest, 0)
    unit = distances.mean(axis=1, keepdims=True)
    beyond = (beyond / np.where(unit > 0, unit, 1)).astype(np.float32)
    # Each sample's bandwidth makes its weights sum to log2(n_neighbors); bisect on its logarithm.
    log_bandwidth, step = np.full((n_samples, 1), np.log(1e-3), np.float32), 8.0
    for _ in range(_BISECTIONS):
        total = np.exp(-beyond / np.exp(log_bandwidth + step)).sum(axis=1, keepdims=True)
        log_bandwidth[total < np.log2(n_others + 1)] += step
        step /= 2
    weights = np.exp(-beyond / np.exp(log_bandwidth))
    weights[weights < 1e-6] = 0
    starts = np.arange(n_samples + 1) * n_others
    directed = sparse.csr_array((weights.ravel(), indices.flatten(), starts), shape=(n_samples, n_samples))
    return (directed + directed.T - directed.multiply(directed.T)).tocsr()
