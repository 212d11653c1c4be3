"""Failed libraries, told from their logs alone.

A library of next to no RNA has about the same level for every gene, however it was denoised and normalised. Such
libraries resemble one another, and would be found as a subtype. Raw counts tell more: with them, pass the verdicts of
`skfrna.preprocessing.failed_libraries` as ``leave_out``.
"""

from dataclasses import dataclass

import numpy as np

from skfrna.numerics.blocks import take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.typing import BoolArray, FloatArray, IntArray

# Fewer genes cannot measure a slope, and these samples give the genes' usual levels well enough.
_LEAST_GENES, _MOST_SAMPLES = 100, 200
# Genes' levels must differ by this share of their spread between samples, or the slopes on them are noise.
_LEAST_PROFILE = 0.6
# A suspect follows the cohort's profile at under this share of the usual slope.
_LOW_SLOPE = 0.6
# A real subtype can have a low slope too, but it has markers of its own. In real cohorts the suspects' mean profile
# kept 0.3 to 0.65 of the usual range where they were failed libraries, and nearly always over 0.7 where tumours.
_FLAT_RANGE = 0.68


@dataclass
class FlatRule:
    """The cohort's steadier genes, their usual levels, and the slope on those below which a library has failed."""

    genes: IntArray
    levels: FloatArray
    least_slope: float

    def marks(self, values: FloatArray) -> BoolArray:
        """Which samples are flat. One with too few of the genes is not."""
        steady = take_genes(values, self.genes)
        enough = (~np.isnan(steady)).sum(axis=1) >= _LEAST_GENES / 2
        return enough & (_slopes(steady, self.levels) < self.least_slope)


def learn_flat_rule(values: FloatArray, measured: BoolArray) -> FlatRule | None:
    """The rule that marks the cohort's failed libraries, or None if none of the `measured` ones has failed."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(measured))[:_MOST_SAMPLES]
    some = values[rows]
    genes = np.flatnonzero(np.ptp(some, axis=0) > 0)
    if len(genes) < _LEAST_GENES:
        return None
    by_gene = some.T[genes]
    by_gene.sort()
    low, levels, high = by_gene[:, [len(some) // 4, len(some) // 2, 3 * len(some) // 4]].T
    steady = high - low <= np.median(high - low)
    levels = levels[steady].astype(float)
    if levels.std() <= _LEAST_PROFILE * np.median((high - low)[steady]):
        return None
    slopes = _slopes(take_genes(values, genes[steady]), levels)[measured]
    rule = FlatRule(genes[steady], levels, float(_LOW_SLOPE * np.median(slopes)))
    suspect = slopes < rule.least_slope
    if not 0 < suspect.sum() < len(suspect) / 2:
        return None
    profiles = take_genes(values, genes)[measured]
    own, usual = gene_moments(profiles[suspect]).mean, gene_moments(profiles[~suspect]).mean
    # Among log ratios, a sample that is flat at about 0 is like their reference: normal tissue, say.
    if levels.min() < 0 and abs(np.nanmean(own)) < np.nanstd(usual):
        return None
    return rule if np.nanstd(own) < _FLAT_RANGE * np.nanstd(usual) else None


def _slopes(profiles: FloatArray, levels: FloatArray) -> FloatArray:
    """Each row's least-squares slope on `levels`, over the genes that it has."""
    present, terms = ~np.isnan(profiles), np.vander(levels - levels.mean(), 3, increasing=True)
    n, total, squares = (present @ terms).T
    own_total, products = (np.where(present, profiles, 0) @ terms[:, :2]).T
    spread = n * squares - total**2
    return (n * products - total * own_total) / np.where(spread > 0, spread, np.inf)
