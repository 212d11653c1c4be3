"""How many clusters there are, and each sample's cluster at any number of them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from skfrna.cluster.agreement import indicators
from skfrna.cluster.consensus.spectral import VECTORS_AT_ONCE, ConsensusSpectrum, GraphSpectrum
from skfrna.cluster.graph.fuzzy import neighbour_sums
from skfrna.typing import IntArray

ClusterCount: TypeAlias = int | Literal["modal"] | None

# Modularity's usual resolution of 1 cuts even a smooth cloud into six or eight pieces. Half of it does best on the
# labelled cohorts, and on 13 of their 14 subsets that leave one out.
RESOLUTION = 0.5
# More clusters than this are asked for by number.
_MOST_CLUSTERS = 3 * VECTORS_AT_ONCE
# A best k this close to the largest one tried may not be the best.
MARGIN = 2
# A cohort is cut at least this finely, as ConsensusClusterPlus' users usually do.
LEVELS = 10


class ConsensusRule(NamedTuple):
    """The parameters of `ConsensusUMAPClusterer` that govern this step."""

    n_clusters: ClusterCount
    refine: bool
    min_structure: float | None
    min_cluster_size: int | None


def choose_k(run_labels: IntArray, rule: ConsensusRule, spectrum: GraphSpectrum, structure: float) -> int:
    """The number of clusters to report, given the score of the test for `structure`; 0 if the runs have none."""
    if rule.n_clusters is not None and rule.n_clusters != "modal":
        return int(rule.n_clusters)
    if rule.min_structure is not None and structure < rule.min_structure:
        return 1
    if rule.n_clusters is None:
        return best_separated_k(spectrum, rule.min_cluster_size or 2)
    found = run_labels.max(axis=1) + 1
    return int(np.bincount(found[found > 0], minlength=1).argmax())


def best_separated_k(spectrum: GraphSpectrum, min_size: int) -> int:
    """The k at which the graph's own clusters have the highest `separation` plus eigengap.

    Separation alone would cut a large subtype up, since a small one beside it earns little; the eigengap does not
    heed their sizes. The answer is 1 if no k has large enough clusters.

    The runs have no say, because any figure of theirs changes a little with the seed, and k would now and then.
    """
    most = min(_MOST_CLUSTERS, spectrum.graph.shape[0] // min_size)
    best, highest = 1, -np.inf
    for k in range(2, most + 1):
        if k > max(VECTORS_AT_ONCE - 1, best + 2 * MARGIN):
            break
        labels = spectrum.cut(k)
        score = separation(spectrum.graph, labels) + spectrum.eigengap(k)
        if score > highest and np.bincount(labels, minlength=k).min() >= min_size:
            best, highest = k, score
    return best


def cut_at(ks: Sequence[int], run_labels: IntArray, rule: ConsensusRule, spectrum: GraphSpectrum) -> list[IntArray]:
    """For each of `ks`, each sample's cluster, the largest first. There are fewer if no more can be told apart."""
    consensus = ConsensusSpectrum(run_labels, max(*ks, VECTORS_AT_ONCE))
    return [_cut(k, consensus, spectrum if rule.refine else None) for k in ks]


def consensus_labels(run_labels: IntArray, rule: ConsensusRule, spectrum: GraphSpectrum, structure: float) -> IntArray:
    """Each sample's cluster at the number of them that `rule` leads to."""
    return cut_at([choose_k(run_labels, rule, spectrum, structure)], run_labels, rule, spectrum)[0]


def separation(graph: sparse.csr_array, labels: IntArray) -> float:
    """Half the chance that two samples are in different clusters, less that chance for two neighbours.

    This is modularity, shifted so that one cluster scores 0; splitting off a few samples scores little more.
    A sample that is not clustered earns nothing.
    """
    own = indicators(labels)
    links = own.T @ neighbour_sums(graph, own) / graph.data.sum()
    shares = links.sum(axis=0)
    return float(RESOLUTION * (shares.sum() ** 2 - shares @ shares) - (links.sum() - links.trace()))


def largest_first(labels: IntArray) -> IntArray:
    """Number the clusters from 0 by falling size, and those of one size by their first sample."""
    names, firsts, inverse, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.lexsort((firsts, -sizes, names < 0)))
    return np.where(labels < 0, -1, ranks[inverse])


def _cut(k: int, consensus: ConsensusSpectrum, graph: GraphSpectrum | None) -> IntArray:
    if k < 2:
        return np.full(len(consensus.clustered), k - 1)
    labels = largest_first(consensus.cut(k))
    if graph is None or labels.max() < 0:
        return labels
    return largest_first(graph.settle(k, labels))
