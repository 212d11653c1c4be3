"""Partitions of the neighbour graph: their quality, their refinement and their islands."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import median_abs_deviation

from skfrna.cluster.agreement import indicators
from skfrna.cluster.graph import neighbour_sums
from skfrna.cluster.neighbors import squared_distances

# Modularity's usual resolution of 1 cuts even a smooth cloud into six or eight pieces.
_RESOLUTION = 0.6
_BALANCE = 0.5
_SHARPNESS = 6.0
_MOST_STEPS = 200
_BRIDGE = 0.03
_FAR_APART = 6.0  # standard deviations between two centres
_REACH = 2.0  # times the members' median squared distance from their centre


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
    # Clusters × samples, since numpy is slow along a short last axis.
    degree, belief = graph.sum(axis=1), np.ascontiguousarray(indicators(labels).T, np.float32)
    # Among many clusters, too mild a preference lets every belief fade to the same.
    sharpness = _SHARPNESS * max(1, math.log(len(belief), 10))
    for _ in range(_MOST_STEPS):
        support = np.divide(neighbour_sums(graph, belief.T).T, degree, order="C")
        # Without this, a large cluster would slowly absorb a small one.
        support -= _BALANCE * (belief * degree).sum(axis=1, keepdims=True) / degree.sum()
        odds = np.exp(sharpness * support)
        previous, belief = belief, odds / odds.sum(axis=0)
        if np.abs(belief - previous).max() < 1e-4:
            break
    return belief.argmax(axis=0)


def without_strays(components: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Move each sample that lies among the members of a cluster far from its own to that cluster.

    A sample close to the cohort's mean has no direction, so the cosine metrics can give it distant neighbours.
    """
    present, own = np.unique(labels, return_inverse=True)
    members = [components[own == c].astype(float) for c in range(len(present))]
    centres = np.array([np.median(points, axis=0) for points in members])
    apart = squared_distances(components, centres)
    nearest, moved = apart.argmin(axis=1), own.copy()
    for home, host in np.unique(np.c_[own, nearest][own != nearest], axis=0):
        axis, larger = centres[host] - centres[home], max(members[home], members[host], key=len)
        if axis @ axis > _FAR_APART * median_abs_deviation(larger @ axis, scale="normal"):
            among = apart[:, host] < _REACH * np.median(apart[own == host, host])
            moved[(own == home) & (nearest == host) & among] = host
    return present[moved] if len(np.unique(moved)) == len(present) else labels


def surrounded(graph: sparse.csr_array, labels: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Which samples' `counted` neighbours are in their own cluster, by a clear majority of all their neighbours."""
    own = indicators(labels)
    support = neighbour_sums(graph, own * counted[:, None])
    return 2 * (support * own).sum(axis=1) - support.sum(axis=1) > 0.5 * graph.sum(axis=1)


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
    return own.T @ neighbour_sums(graph, own)
