"""GSEA's running sum over ranked genes, whose extreme is the enrichment score (Subramanian et al. 2005)."""

import numpy as np

from skfrna.typing import FloatArray, IntArray


def running_sum(ranks: IntArray, weights: FloatArray, n_genes: int) -> FloatArray:
    """Members × 2: the sum just before and just after each member of a set, given their ascending `ranks` from 0.

    It rises by a member's share of the `weights`, and falls by equal steps at the other genes.

    >>> running_sum(np.array([0, 2]), np.array([3.0, 1.0]), 6)
    array([[0.  , 0.75],
           [0.5 , 0.75]])
    """
    steps = weights / (weights.sum() or 1)
    after = steps.cumsum() - (ranks - np.arange(len(ranks))) / (n_genes - len(ranks))
    return np.column_stack([after - steps, after])


def enrichment_score(sums: FloatArray) -> tuple[float, slice]:
    """The extreme of a `running_sum`, and its leading edge: the members from that end of the ranking up to it."""
    highest, lowest = int(sums[:, 1].argmax()), int(sums[:, 0].argmin())
    if sums[highest, 1] >= -sums[lowest, 0]:
        return sums[highest, 1], slice(highest + 1)
    return sums[lowest, 0], slice(None, lowest - 1 if lowest else None, -1)
