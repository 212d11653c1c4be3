"""The enrichment scores of rotated samples. Compiled, it takes a quarter of the time that sorting in NumPy does."""

import numpy as np

from skfrna.runtime.kernels import compiled
from skfrna.typing import FloatArray, IntArray

# Genes are ranked by a counting sort. With this many bins a rank is off by under a thousandth of the genes.
_BINS = 4096
# Half of the bins lie within this t of zero, where nearly all null statistics are.
_BULK = 2


@compiled(fastmath=True, error_model="numpy")
def rotated_scores(
    t: FloatArray,
    along: FloatArray,
    across: FloatArray,
    freedom: FloatArray,
    least: FloatArray,
    members: IntArray,
    owners: IntArray,
    sizes: IntArray,
) -> FloatArray:
    """Rotations × sets: the absolute enrichment score, where the genes `members` are in the sets `owners`.

    `across` is rotations × genes, the rotated residuals. See `RotatableResiduals` for the other terms.
    """
    n_genes, n_sets = len(t), len(sizes)
    one, bulk, half = np.float32(1), np.float32(_BULK), np.float32((_BINS - 1) / 2)
    weights, bins = np.empty(n_genes, np.float32), np.empty(n_genes, np.uint32)
    in_order = np.empty(len(members), np.uint32)
    falls = 1 / (n_genes - sizes)
    scores = np.zeros((len(along), n_sets))
    for rotation in range(len(along)):
        for gene in range(n_genes):
            effect = along[rotation] * t[gene] + across[rotation, gene]
            rotated = effect / np.sqrt(max(one + (t[gene] * t[gene] - effect * effect) / freedom[gene], least[gene]))
            weights[gene] = abs(rotated)
            bins[gene] = min(np.uint32(half - half * rotated / (abs(rotated) + bulk)), np.uint32(_BINS - 1))
        counts = np.zeros(_BINS, np.uint32)
        for gene in range(n_genes):
            counts[bins[gene]] += 1
        ranks = counts.cumsum() - (counts + 1) / 2

        ends, totals = np.zeros(_BINS, np.uint32), np.zeros(n_sets)
        for entry in range(len(members)):
            ends[bins[members[entry]]] += 1
            totals[owners[entry]] += weights[members[entry]]
        ends = ends.cumsum().astype(np.uint32)
        for entry in range(len(members)):
            place = bins[members[entry]]
            ends[place] -= 1
            in_order[ends[place]] = entry

        rises, risen, extreme = 1 / totals, np.zeros(n_sets), scores[rotation]
        for position in in_order:
            gene, owner = members[position], owners[position]
            # A member is no step down, so it gives back the one that the ranks count for it.
            before = risen[owner] - ranks[bins[gene]] * falls[owner]
            rise = weights[gene] * rises[owner]
            extreme[owner] = max(extreme[owner], max(before + rise, -before))
            risen[owner] += rise + falls[owner]
    return scores
