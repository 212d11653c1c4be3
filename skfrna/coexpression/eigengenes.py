"""A module's first principal component, the merging of modules whose components agree, and their test of chance."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh
from scipy.special import betainc, betaincinv

from skfrna.coexpression.tiles import Workers, gene_spans
from skfrna.coexpression.tree_cut import number_by_size

# As in R's moduleEigengenes.
_N_NEIGHBOURS = 10
# From this size on, iterating for one eigenvector beats reducing the whole matrix.
_ITERATE_FROM = 150
# Values up to which all the eigengenes take less time than starting threads.
_SMALL_COHORT = 500_000
# Gordon's bound is on the mean of a singular value, which seldom lies this far above its mean.
_MARGIN = 0.5


class Eigengene(NamedTuple):
    """Each standardised gene, ``(x - mean) / std``, is about its loading times the scores, which have variance 1."""

    scores: np.ndarray
    loadings: np.ndarray
    mean: np.ndarray
    std: np.ndarray


def eigengene(values: np.ndarray) -> Eigengene:
    """The first principal component of samples × varying genes, rising with their mean standardised expression."""
    if np.isnan(values).any():
        values = impute_from_neighbours(values)
    mean = values.mean(axis=0)
    standard = values - mean
    std = np.sqrt(np.einsum("ij,ij->j", standard, standard) / (len(values) - 1))
    standard /= std
    if len(values) <= values.shape[1]:
        scores = leading_eigenvector(standard @ standard.T)
    else:
        scores = standard @ leading_eigenvector(standard.T @ standard)
    scores = scores / scores.std(ddof=1)
    loadings = scores @ standard / (len(values) - 1)
    # Two opposed genes cancel exactly; the sign must not then be left to rounding or to their order.
    lean = loadings.sum() if abs(loadings.sum()) > 1e-9 else scores[np.argmax(np.abs(scores) > 1e-6)]
    return Eigengene(np.sign(lean) * scores, np.sign(lean) * loadings, mean, std)


class Eigengenes:
    """The eigengenes of sets of columns of `values`, each worked out once however often merging asks for it."""

    def __init__(self, values: np.ndarray, workers: Workers) -> None:
        self.values = values
        self._workers = workers if values.size > _SMALL_COHORT else Workers()
        self._known: dict[bytes, Eigengene] = {}

    def of(self, modules: Collection[np.ndarray]) -> list[Eigengene]:
        """One for each array of gene positions."""
        new = sorted((genes for genes in modules if genes.tobytes() not in self._known), key=len, reverse=True)
        found = self._workers.run(lambda genes: eigengene(self.values[:, genes]), [(g,) for g in new], "Meta-genes")
        self._known.update(zip((genes.tobytes() for genes in new), found, strict=True))
        return [self._known[genes.tobytes()] for genes in modules]


def leading_eigenvector(gram: np.ndarray) -> np.ndarray:
    """The unit eigenvector of a symmetric matrix's largest eigenvalue."""
    n = len(gram)
    if n < _ITERATE_FROM:
        return eigh(gram, subset_by_index=(n - 1, n - 1), check_finite=False)[1][:, 0]
    return eigsh(gram, 1, which="LA", v0=np.random.default_rng(0).normal(size=n))[1][:, 0]


def impute_from_neighbours(values: np.ndarray) -> np.ndarray:
    """Impute each missing value as the mean of the ten nearest genes in that sample (Troyanskaya et al. 2001)."""
    present = ~np.isnan(values.T)
    level = np.nanmean(values)
    genes, weights = np.where(present, values.T - level, 0), present.astype(float)
    squares = genes**2
    # Where no neighbour has a value R takes the sample's mean, and gives up on a sample with under a fifth.
    sample_means = genes.sum(axis=0) / np.maximum(weights.sum(axis=0), 1)
    gene_means = genes.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    filled = np.where(present, genes, np.where(5 * present.sum(axis=0) >= len(genes), sample_means, gene_means))
    n_neighbours = min(_N_NEIGHBOURS, len(genes) - 1)
    incomplete = np.flatnonzero(~present.all(axis=1))
    for span in gene_spans(len(incomplete)) if n_neighbours else []:
        rows = incomplete[span]
        distance = squares[rows] @ weights.T + weights[rows] @ squares.T - 2 * genes[rows] @ genes.T
        n_shared = weights[rows] @ weights.T
        distance = np.divide(distance, n_shared, out=np.full_like(distance, np.inf), where=n_shared > 0)
        distance[np.arange(len(rows)), rows] = np.inf
        nearest = np.argpartition(distance, n_neighbours - 1, axis=1)[:, :n_neighbours]
        row, sample = np.nonzero(~present[rows])
        donors = nearest[row], sample[:, None]
        n_donors = weights[donors].sum(axis=1)
        known = n_donors > 0
        filled[rows[row[known]], sample[known]] = genes[donors].sum(axis=1)[known] / n_donors[known]
    return filled.T + level


def module_members(labels: np.ndarray) -> list[np.ndarray]:
    """The gene positions of modules 1, 2 and so on."""
    return [np.flatnonzero(labels == module) for module in range(1, labels.max() + 1)]


def merge_modules(labels: np.ndarray, eigengenes: Eigengenes, threshold: float) -> np.ndarray:
    """Merge modules whose eigengenes cluster within 1 − correlation = `threshold`, until none do."""
    while labels.max() > 1:
        scores = np.array([module.scores for module in eigengenes.of(module_members(labels))])
        groups = fcluster(linkage(scores, "average", "correlation"), threshold, "distance")
        if groups.max() == labels.max():
            break
        # Each group takes its first module's number, so that modules of equal size keep their order.
        _, first = np.unique(groups, return_index=True)
        labels = number_by_size(np.concatenate([[0], first[groups - 1] + 1])[labels])
    return labels


def exceeds_chance(module: Eigengene, n_genes: int) -> bool:
    """Whether a module's genes share more variance than the best as many of `n_genes` independent genes would.

    The tree cut works on relative heights, so it finds branches in noise too. The genes' largest singular value is held
    against Gordon's bound for noise, which has two parts: what the choice of the genes gains for a fixed meta-gene, and
    what the choice of the meta-gene gains.
    """
    size, freedom = len(module.loadings), len(module.scores) - 1
    # An independent gene's squared correlation with any fixed profile is Beta(1/2, shape).
    shape = (freedom - 1) / 2
    least = betaincinv(0.5, shape, 1 - size / n_genes)
    best_genes = np.sqrt(n_genes * betainc(shape, 1.5, 1 - least))
    singular_value = np.sqrt(freedom * (module.loadings @ module.loadings))
    return bool(singular_value > best_genes + np.sqrt(freedom) + _MARGIN)
