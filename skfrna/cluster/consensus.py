"""From the runs' labels to one set of clusters."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from skfrna.cluster.agreement import membership
from skfrna.cluster.kmeans import k_means
from skfrna.cluster.partition import best_merges, islands, refined, separation, surrounded, without_strays
from skfrna.cluster.structure import SMALLEST_GROUP, splinter, structure_score
from skfrna.cluster.views import unit_rows

# An eigenvalue of the normalised consensus matrix is about the share of runs that make one split.
_SURE_SPLIT, _POSSIBLE_SPLIT, _ANY_SPLIT = 0.9, 0.2, 0.05
# Between those, a split gains or loses this much separation per unit by which it exceeds an even case.
_SAY_OF_RUNS, _EVEN_SPLIT = 0.005, 0.65
_MOST_NOISE = 0.95
_K_MEANS_ROUNDS = 4


class Rule(NamedTuple):
    """The parameters of `ConsensusUMAPClusterer` that govern this step."""

    n_clusters: int | str | None
    refine: bool
    min_structure: float | None
    min_cluster_size: int | None = None


class Evidence(NamedTuple):
    """What the data say apart from the runs: the pooled graph, principal components and their structure score."""

    graph: sparse.csr_array
    components: np.ndarray
    structure: float


def consensus_labels(run_labels: np.ndarray, rule: Rule, evidence: Evidence) -> np.ndarray:
    """Each sample's cluster, the largest first, or -1 where the runs all but never cluster it."""
    given = rule.n_clusters not in (None, "modal")
    unstructured = rule.min_structure is not None and evidence.structure < rule.min_structure
    if rule.n_clusters == 1 or (unstructured and not given):
        return np.zeros(run_labels.shape[1], np.intp)
    clustered = np.mean(run_labels < 0, axis=0) <= _MOST_NOISE
    if not clustered.any():
        return np.full(run_labels.shape[1], -1)
    if rule.n_clusters is None and rule.min_structure is not None:
        # A few odd samples pass the test for the whole cohort, and the runs would then tear the plain rest.
        odd = splinter(evidence.components)
        if odd.any() and structure_score(evidence.components[~odd]) < rule.min_structure:
            return odd * (1 if odd.sum() >= (rule.min_cluster_size or SMALLEST_GROUP) else -1)
    found = run_labels.max(axis=1) + 1
    modal = int(np.bincount(found[found > 0]).argmax())
    wanted = int(rule.n_clusters) if given else modal  # type: ignore[arg-type]
    vectors, eigenvalues = _spectrum(run_labels, clustered, max(wanted, 2 * modal))
    if rule.n_clusters is None:
        labels = _best_partition(vectors, eigenvalues, clustered, rule, evidence)
    else:
        labels = _spectral_labels(vectors[:, :wanted], clustered)
        if rule.refine:
            settled = refined(evidence.graph, labels)
            labels = settled if len(np.unique(settled[clustered])) == len(np.unique(labels[clustered])) else labels
    if rule.refine:
        labels[clustered] = without_strays(evidence.components[clustered], labels[clustered])
        clustered |= surrounded(evidence.graph, labels, clustered)
    return largest_first(np.where(clustered, labels, -1))


def largest_first(labels: np.ndarray) -> np.ndarray:
    """Number the clusters from 0 by falling size, and those of one size by their first sample."""
    names, firsts, inverse, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.lexsort((firsts, -sizes, names < 0)))
    return np.where(labels < 0, -1, ranks[inverse])


def _spectrum(run_labels: np.ndarray, clustered: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The first eigenpairs of the degree-normalised consensus matrix, through its sparse factor."""
    members = membership(run_labels)[clustered]
    factor = sparse.diags_array((members @ members.sum(axis=0)) ** -0.5) @ members
    vectors, singular, _ = randomized_svd(factor, min(size, *factor.shape), n_iter=6, random_state=0)
    # Beyond the matrix's rank the vectors are arbitrary.
    return vectors[:, singular > 1e-6], singular[singular > 1e-6] ** 2


def _spectral_labels(vectors: np.ndarray, clustered: np.ndarray) -> np.ndarray:
    rng, points = np.random.default_rng(0), unit_rows(vectors.copy())
    fits = [k_means(points, vectors.shape[1], rng, 20) for _ in range(_K_MEANS_ROUNDS)]
    best = min(fits, key=lambda fit: fit.inertia.min())
    labels = np.full(len(clustered), -1)
    labels[clustered] = best.labels[best.inertia.argmin()]
    return labels


def _best_partition(
    vectors: np.ndarray, eigenvalues: np.ndarray, clustered: np.ndarray, rule: Rule, evidence: Evidence
) -> np.ndarray:
    """Make the splits that nearly all runs make; on the others the graph, which has no seed, has most say."""
    least = min(int(np.sum(eigenvalues > _ANY_SPLIT)), 2)
    fewest, most = (max(int(np.sum(eigenvalues > share)), least) for share in (_SURE_SPLIT, _POSSIBLE_SPLIT))
    graph, candidates = evidence.graph, list[np.ndarray]()
    quality = partial(separation, graph)
    for k in range(most, fewest - 1, -1):
        starts = [_spectral_labels(vectors[:, :k], clustered)]
        if candidates and candidates[-1].max() >= 2:
            # The spectral step can settle on a poor cut that merging two finer clusters avoids.
            starts += best_merges(graph, candidates[-1])
        distinct = {labels.tobytes(): labels for labels in map(largest_first, starts)}.values()
        settled = [largest_first(refined(graph, labels)) if rule.refine else labels for labels in distinct]
        candidates.append(max(settled, key=quality))
    support = _SAY_OF_RUNS * np.cumsum(eigenvalues - _EVEN_SPLIT)
    labels = max(candidates, key=lambda labels: quality(labels) + support[labels.max()])
    return labels if rule.min_structure is None else _mend_islands(labels, rule.min_structure, evidence)


def _mend_islands(labels: np.ndarray, min_structure: float, evidence: Evidence) -> np.ndarray:
    """UMAP tears a well-separated group as it does a whole cohort, so each must pass the same test."""
    island_of, labels = islands(evidence.graph, labels), labels.copy()
    for island in np.flatnonzero(np.bincount(island_of) > 1) if island_of.any() else ():
        inside = np.isin(labels, np.flatnonzero(island_of == island))
        if inside.sum() < SMALLEST_GROUP or structure_score(evidence.components[inside]) < min_structure:
            labels[inside] = labels[inside].min()
    return labels
