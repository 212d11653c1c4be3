"""The depth of each library, and making it the same in the groups that are compared."""

import numpy as np

from skfrna.cohort.depth import gene_means, library_sizes
from skfrna.differential.least_squares import Design, fit_genes
from skfrna.differential.moderation import effect_precision, f_test, moderate
from skfrna.differential.voom import log_cpm
from skfrna.numerics.blocks import gene_blocks, take_genes
from skfrna.preprocessing.size_factors import tmm_factors
from skfrna.typing import BoolArray, FloatArray, IntArray

# TMM leaves zeros out, which makes a shallow library look deeper. A gene that expects ten reads is seldom zero.
_MIN_EXPECTED = 10
# That should hold in all but the shallowest tenth of the libraries.
_SHALLOW = 0.1
# The trimmed mean of fewer genes is noisier than the total that it would correct.
_MIN_GENES = 30
# Enough genes to place their mode or median far more precisely than any one gene's value.
_ENOUGH_GENES = 2000
# A gene counts towards the mode as far as it lies within about this many standard errors of it.
_BANDWIDTH = 2
# The search for the mode stops at a step of under a ten-thousandth of a doubling.
_TOLERANCE, _MAX_STEPS = 1e-4, 100
# A gene of zeros has the t statistic of the depth. Depths that pass this test therefore make no gene fail it.
_ALPHA = 0.05
# Thinning to a quarter doubles the counting noise. Beyond that, the other groups are worth a fit of their own.
_LEAST_SHARE = 0.25


def effective_depths(counts: FloatArray, design: Design) -> tuple[FloatArray, FloatArray]:
    """Each sample's total count, corrected for its composition so that the typical gene has no tested effect.

    Also what that adds to every gene's tested effects, beyond the trimmed mean of M-values.
    """
    # Thinning may leave a library empty.
    depth = np.maximum(library_sizes(counts), 1)
    shares = np.concatenate([gene_means(counts[:, block] / depth[:, None]) for block in gene_blocks(counts)])
    shares /= shares.sum() or 1
    genes = np.flatnonzero(shares * np.quantile(depth, _SHALLOW) >= _MIN_EXPECTED)
    if len(genes) < _MIN_GENES:
        return depth, np.zeros(design.n_tested)
    reference = shares[genes] * np.median(depth)
    factors = tmm_factors(np.ascontiguousarray(take_genes(counts, genes)), depth * shares[genes].sum(), reference)
    # The shallowest libraries measure only the top genes, whose fold changes need not be typical: in FFPE they fall.
    genes = np.flatnonzero(shares * np.median(depth) >= _MIN_EXPECTED)
    mode = _commonest_effects(log_cpm(counts, at_every_level(genes, shares), depth * factors), design)
    factors *= np.exp2(design.terms[:, : design.n_tested] @ mode)
    return depth * factors / np.exp(np.log(factors).mean()), -mode


def shares_to_keep(depth: FloatArray, design: Design) -> FloatArray | None:
    """The share of each sample's reads that leaves depth unrelated to the tested terms; None if it is already.

    The log of a small count depends on the depth, whatever it is divided by. Where groups differ in depth, every
    rare gene would seem to differ too.
    """
    fit = fit_genes(np.log(depth)[:, None], design)
    _, pvalue = f_test(fit)
    if not pvalue[0] < _ALPHA:
        return None
    excess = design.terms[:, : design.n_tested] @ fit.effects[0]
    return np.exp(excess.min() - excess)


def in_deep_groups(kept: FloatArray, groups: IntArray) -> BoolArray:
    """Whether each sample's group is nearly as deep as the median one, by the shares that thinning has `kept`."""
    depths = (np.bincount(groups, -np.log(kept)) / np.bincount(groups))[groups]
    return depths >= np.median(depths) + np.log(_LEAST_SHARE)


def thin(counts: FloatArray, shares: FloatArray) -> FloatArray:
    """Keep each read with its sample's chance in `shares`, as a shallower run would have. NaN stays NaN."""
    known = np.nan_to_num(counts)
    totals = known.sum(axis=1)
    # The draws have a fixed seed and an order that the counts set, so that the table's order changes no result.
    genes = np.argsort(np.sqrt(totals) @ known)
    rng, thinned = np.random.default_rng(0), np.array(counts, order="C")
    for sample in np.argsort(totals):
        if shares[sample] < 1:
            fraction, whole = np.modf(known[sample, genes])
            thinned[sample, genes] = rng.binomial(whole.astype(np.int64), shares[sample]) + fraction * shares[sample]
    thinned[np.isnan(counts)] = np.nan
    return thinned


def at_every_level(genes: IntArray, levels: FloatArray) -> IntArray:
    """Some of the `genes`, of every level of expression, whatever the table's order."""
    return genes[np.argsort(levels[genes])][:: 1 + len(genes) // _ENOUGH_GENES]


def _commonest_effects(logs: FloatArray, design: Design) -> FloatArray:
    """The mode of the genes' effects that is nearest to zero, by mean shift.

    A trimmed mean is still pulled along where more genes rise than fall. All other genes then seem to fall a little,
    which a large cohort finds significant.
    """
    fit = moderate(fit_genes(logs, design))
    rank, precision = fit.rank(), effect_precision(fit)[0]
    usable = (rank == max(rank.max(), 1)) & np.isfinite(precision).all(axis=(1, 2))
    effects, precision = fit.effects[usable], precision[usable] / max(rank.max(), 1)
    mode = np.zeros(design.n_tested)
    for _ in range(_MAX_STEPS):
        distance = np.einsum("gi,gij,gj->g", effects - mode, precision, effects - mode)
        weights = np.exp(-distance / (2 * _BANDWIDTH**2)) * np.trace(precision, axis1=1, axis2=2)
        if not weights.any():
            break
        step = np.average(effects, axis=0, weights=weights) - mode
        mode += step
        if np.abs(step).max() < _TOLERANCE:
            break
    return mode
