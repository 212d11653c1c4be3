"""Partitions of the neighbour graph: their quality, their refinement and their islands."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skfrna.cluster.agreement import indicators

# Modularity's usual resolution of 1 cuts even a smooth cloud into six or eight pieces.
_RESOLUTION = 0.6
_BALANCE = 0.5
_SHARPNESS = 6.0
_MOST_STEPS = 200
_BRIDGE = 0.03


def separation(graph: sparse.csr_array, labels: np.ndarray) -> float:
    """0.6 × the chance that two samples are in different clusters, less that chance for two neighbours.

    This is modularity, shifted so that one cluster scores 0; splitting off a few samples scores little more.
    A sample that is not clustered earns nothing.
    """
    links = _links(graph, labels) / graph.sum()
    shares = links.sum(axis=0)
    return float(_RESOLUTION * (shares.sum() ** 2 - shares @ shares) - (links.sum() - links.trace()))


def refined(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Let each sample lean toward its neighbours' clusters until nothing moves (a mean-field Potts model).

    Consensuses that differ in their borderline samples settle on the same labels. A cluster may vanish.
    """
    degree, belief = graph.sum(axis=1), indicators(labels)
    for _ in range(_MOST_STEPS):
        # Without the second term, a large cluster would slowly absorb a small one.
        support = graph @ belief / degree[:, None] - _BALANCE * (degree @ belief) / degree.sum()
        odds = np.exp(_SHARPNESS * support)
        previous, belief = belief, odds / odds.sum(axis=1, keepdims=True)
        if np.abs(belief - previous).max() < 1e-4:
            break
    return belief.argmax(axis=1)


def best_merges(graph: sparse.csr_array, labels: np.ndarray) -> list[np.ndarray]:
    """The two ways to merge a pair of clusters that leave the highest `separation`."""
    links = _links(graph, labels) / graph.sum()
    shares, (first, second) = links.sum(axis=0), np.triu_indices(len(links), 1)
    gains = links[first, second] - _RESOLUTION * shares[first] * shares[second]
    return [np.where(labels == second[pair], first[pair], labels) for pair in np.argsort(-gains, kind="stable")[:2]]


def islands(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """For each cluster, its island: clusters on different islands have next to no neighbours in common."""
    links = _links(graph, labels)
    return connected_components(links > _BRIDGE * links.sum(axis=1, keepdims=True), directed=False)[1]


def _links(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    own = indicators(labels)
    return own.T @ (graph @ own)
