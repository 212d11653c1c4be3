"""The scores of gene sets in rotated samples. Compiled, they need no comparison sort, which would take most time."""

import numpy as np

from skfrna.runtime.kernels import compiled
from skfrna.typing import FloatArray, IntArray

# Genes are ranked by a counting sort. With this many bins a rank is off by under a thousandth of the genes.
_BINS = 4096
# Half of the bins lie within this t of zero, where nearly all null statistics are.
_BULK = 2


@compiled(fastmath=True, error_model="numpy")
def rotated_t(
    effects: FloatArray, along: float, across: FloatArray, freedom: FloatArray, least: FloatArray
) -> FloatArray:
    """Each gene's moderated t after one rotation, whose residuals are `across`. See `RotatableResiduals`."""
    t = np.empty_like(effects)
    for gene in range(len(effects)):
        effect = along * effects[gene] + across[gene]
        t[gene] = effect / np.sqrt(max(np.float32(1) + (effects[gene] ** 2 - effect**2) / freedom[gene], least[gene]))
    return t


@compiled(fastmath=True, error_model="numpy")
def rotated_scores(
    effects: FloatArray,
    rotations: tuple[FloatArray, FloatArray, FloatArray, FloatArray],
    shuffles: tuple[FloatArray, FloatArray, IntArray],
    normal_scores: FloatArray,
    sets: tuple[IntArray, IntArray],
    with_enrichment: bool,
) -> tuple[FloatArray, FloatArray]:
    """Rotations × sets: the size of the mean of the `normal_scores` by rank, and if wanted of the enrichment score.

    To each of the `rotations` of the `effects` is added one of the `shuffles`: each gene's scale times its value in a
    pool, which holds all genes twice and is read from that rotation's offset on. The first genes, one for each normal
    score, are the background that gives the ranks. The `sets` are runs of members, and the bounds between them.
    """
    (along, across, freedom, least), (scale, pool, offsets), (members, bounds) = rotations, shuffles, sets
    n_genes, n_background, n_sets = len(effects), len(normal_scores), len(bounds) - 1
    bulk, half = np.float32(_BULK), np.float32((_BINS - 1) / 2)
    weights, bins = np.empty(n_genes, np.float32), np.empty(n_genes, np.uint32)
    means, extremes = np.zeros((len(along), n_sets)), np.zeros((len(along), n_sets))
    for rotation in range(len(along)):
        noise = rotated_t(effects, along[rotation], across[rotation], freedom, least)
        shuffled = pool[offsets[rotation] :]
        for gene in range(n_genes):
            t = noise[gene] + scale[gene] * shuffled[gene]
            weights[gene] = abs(t)
            bins[gene] = min(np.uint32(half - half * t / (abs(t) + bulk)), np.uint32(_BINS - 1))
        counts = np.zeros(_BINS, np.int64)
        for gene in range(n_background):
            counts[bins[gene]] += 1
        ranks = np.maximum(counts.cumsum() - counts // 2 - 1, 0)
        scores = normal_scores[ranks]
        for owner in range(n_sets):
            total = 0.0
            for member in members[bounds[owner] : bounds[owner + 1]]:
                total += scores[bins[member]]
            means[rotation, owner] = abs(total) / (bounds[owner + 1] - bounds[owner])
        if with_enrichment:
            extremes[rotation] = _enrichment_scores(
                weights, bins, ranks / n_background, len(pool) // 2, members, bounds
            )
    return means, extremes


@compiled(fastmath=True, error_model="numpy")
def _enrichment_scores(
    weights: FloatArray, bins: IntArray, quantiles: FloatArray, n_genes: int, members: IntArray, bounds: IntArray
) -> FloatArray:
    """The size of each set's enrichment score, from one walk down the members of all sets."""
    n_sets = len(bounds) - 1
    counts, totals = np.zeros(_BINS, np.int64), np.zeros(n_sets)
    for member in members:
        counts[bins[member]] += 1
    ends, in_order = counts.cumsum(), np.empty((len(members), 2), np.uint32)
    for owner in range(n_sets):
        for member in members[bounds[owner] : bounds[owner + 1]]:
            totals[owner] += weights[member]
            ends[bins[member]] -= 1
            in_order[ends[bins[member]], 0], in_order[ends[bins[member]], 1] = member, owner

    rises, falls = 1 / totals, 1 / (n_genes - np.diff(bounds))
    ranks = quantiles * n_genes
    risen, extremes = np.zeros(n_sets), np.zeros(n_sets)
    for entry in range(len(members)):
        member, owner = in_order[entry, 0], in_order[entry, 1]
        before, rise = risen[owner] - ranks[bins[member]] * falls[owner], weights[member] * rises[owner]
        extremes[owner] = max(extremes[owner], max(before + rise, -before))
        # A member is no step down, so it gives back the one that the ranks count for it.
        risen[owner] += rise + falls[owner]
    return extremes
