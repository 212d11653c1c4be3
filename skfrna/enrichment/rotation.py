"""How gene sets score if their genes are no more changed than any others.

A gene's t is noise plus a true effect. The noise is correlated between genes, so it is drawn by rotating the residuals
(Langsrud 2005; Wu et al. 2010), by the same random direction for all genes. That allows any design, and never runs out
at three samples a group. The true effects are shuffled between the genes. Without them, a set would have to stand out
among thousands of changed genes as far as noise alone lets it stand out among unchanged ones.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from skfrna.differential.least_squares import Blocks, Design, fit_genes, mean_share
from skfrna.differential.models import GeneModels
from skfrna.numerics.blocks import gene_blocks, spread_evenly, take_genes
from skfrna.typing import FloatArray, IntArray

# The rotated residuals of 20,000 genes then take 20 MB. The first so many give NES its denominator, within 2%.
_ROTATIONS_AT_ONCE = 250
# A t counts as a true effect as far as it exceeds what 19 rotations in 20 give its rank. With the median in that
# place, 5.8% of the sets had p < 0.05 in random splits of tumours.
_BY_CHANCE = 0.95
# So many rotations place that bound, which is tabulated for these quantiles of |t|.
_BOUND_ROTATIONS, _LEVELS = 100, (np.arange(1000) + 0.5) / 1000
# A set's genes are ranked among a sample of all genes. One this large widens the null of 200 genes by under 2%.
_BACKGROUND = 5000
# One fold change gives a precise gene a larger t, so shuffled effects are scaled by tenths of the genes' precision.
_N_STRATA = 10


class RotatableResiduals(NamedTuple):
    """The rows × genes of one error stratum, in units of each gene's moderated standard deviation.

    With a unit direction (a, v), a gene of moderated t has the effect u = a t + v · `residuals`, and the moderated
    t u / √(1 + (t² - u²) / `freedom`). What is under the root is at least the prior's share of it, `least`.
    """

    residuals: FloatArray
    freedom: FloatArray
    least: FloatArray
    design: Design
    n_dimensions: float

    def rotate(self, n_rotations: int, rng: np.random.Generator) -> tuple[FloatArray, ...]:
        """For random unit directions: a, v · `residuals` as rotations × genes, `freedom` and `least`."""
        along, across = rng.standard_normal(n_rotations), rng.standard_normal((n_rotations, len(self.residuals)))
        # Only what the terms leave of v meets the residuals, and counts towards its length.
        variance = np.nan_to_num(fit_genes(across.T, self.design).variance[:, 0], nan=1)
        length = np.sqrt(along**2 + variance * self.n_dimensions)
        rotated = (across / length[:, None]).astype(np.float32) @ self.residuals
        return (along / length).astype(np.float32), rotated, self.freedom, self.least


def normal_scores(n_genes: int) -> FloatArray:
    """The quantiles of the normal distribution, from the highest rank to the lowest."""
    return -ndtri((np.arange(n_genes) + 0.5) / n_genes)


def null_sizes(
    models: GeneModels,
    stratum: int,
    positions: IntArray,
    t: FloatArray,
    found: sparse.csr_array,
    n_rotations: int,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """The sizes of the mean normal score, contrasts × rotations × sets, and the mean size of the enrichment score.

    `t` is contrasts × genes. The genes are in the order of their precision, and at `positions` among the `models`.
    The contrasts share the rotations of one error `stratum`, which cost most.
    """
    from skfrna.enrichment.null_scores import rotated_scores

    n_genes = t.shape[1]
    background = spread_evenly(np.arange(n_genes), _BACKGROUND)
    genes = np.r_[background, np.setdiff1d(found.indices, background)]
    space, found, by_rank = (
        _residuals(models, stratum, positions[genes]),
        found[:, genes],
        normal_scores(len(background)),
    )
    sets = found.indices.astype(np.uint32), found.indptr.astype(np.int64)
    quantiles = (np.abs(t).argsort().argsort() + 0.5) / n_genes
    # Rotated with the residuals, true effects would pass for correlated noise.
    by_chance = stdtrit(np.median(space.freedom), 0.5 + _LEVELS / 2)
    caps = np.interp(quantiles, _LEVELS, by_chance)
    noise = np.clip(t, -caps, caps)[:, genes].astype(np.float32, order="C")
    means, typical = np.empty((len(t), n_rotations, found.shape[0])), np.empty((len(t), found.shape[0]))
    for start in range(0, n_rotations, _ROTATIONS_AT_ONCE):
        n_drawn = min(_ROTATIONS_AT_ONCE, n_rotations - start)
        rotations = space.rotate(n_drawn, rng)
        if start == 0:
            bounds = [np.interp(quantiles[i], _LEVELS, _chance_bound(noise[i], *rotations)) for i in range(len(t))]
            true = list(map(_true_effects, t, bounds))
        for contrast, (scale, effects) in enumerate(true):
            shuffles = scale[genes], np.tile(rng.permutation(effects), 2), rng.integers(n_genes, size=n_drawn)
            mean, enrichment = rotated_scores(noise[contrast], rotations, shuffles, by_rank, sets, start == 0)
            means[contrast, start : start + n_drawn] = mean
            if start == 0:
                typical[contrast] = enrichment.mean(axis=0)
    return means, typical


def _chance_bound(noise: FloatArray, along: FloatArray, across: FloatArray, *prior: FloatArray) -> FloatArray:
    """At each of the `_LEVELS`, the quantile of the background's |t| that few rotations exceed."""
    from skfrna.enrichment.null_scores import rotated_t

    rotated = [rotated_t(noise, a, v, *prior) for a, v in zip(along[:_BOUND_ROTATIONS], across, strict=False)]
    sizes = np.sort(np.abs(rotated)[:, :_BACKGROUND])
    return np.quantile(sizes[:, (_LEVELS * sizes.shape[1]).astype(int)], _BY_CHANCE, axis=0)


def _true_effects(t: FloatArray, bound: FloatArray) -> tuple[FloatArray, FloatArray]:
    """What `t` has beyond its `bound`: the usual size of that at each gene's precision, and the gene's multiple."""
    effects = np.sign(t) * np.sqrt(np.maximum(t**2 - bound**2, 0))
    strata = np.arange(len(t)) * _N_STRATA // len(t)
    scale = np.sqrt(np.bincount(strata, effects**2)[strata] / np.bincount(strata)[strata])
    return scale.astype(np.float32), (effects / np.where(scale > 0, scale, 1)).astype(np.float32)


def _residuals(models: GeneModels, stratum: int, genes: IntArray) -> RotatableResiduals:
    """The residuals of `genes`, which are positions among the models, in one error stratum."""
    terms, codes, n_tested, correlation = models.design
    patients, design = Blocks(np.ones((len(terms), 1)), codes), Design(terms, codes, n_tested)
    if stratum:
        mean_terms = patients.members @ terms / np.bincount(codes)[:, None]
        design = Design(mean_terms, np.zeros(len(mean_terms), int), n_tested)
    whitened = np.empty((len(design.terms), len(genes)), np.float32, order="F")
    for block in gene_blocks(whitened):
        residuals = take_genes(models.residuals, genes[block])
        is_missing = np.isnan(residuals)
        weights = np.ones_like(residuals) if models.weights is None else take_genes(models.weights, genes[block])
        residuals[is_missing] = weights[is_missing] = 0
        if correlation is not None:
            totals = patients.members @ weights
            means = patients.means(residuals, weights, totals)
            residuals = means if stratum else residuals - means[codes]
            weights = totals * mean_share(patients.members @ ~is_missing, correlation) if stratum else weights
        whitened[:, block] = residuals * np.sqrt(weights)

    own, moderated = models.fit, models.moderated
    squares = np.nan_to_num(own.variance * own.freedom / moderated.variance)[genes, stratum]
    lengths = np.einsum("ij,ij->j", whitened, whitened)
    whitened *= np.sqrt(np.divide(squares, lengths, out=np.zeros_like(squares), where=lengths > 0), dtype=np.float32)
    freedom = np.maximum(moderated.freedom[genes, stratum], 1)
    return RotatableResiduals(
        residuals=whitened,
        freedom=freedom.astype(np.float32),
        least=np.maximum(1 - squares / freedom, np.finfo(np.float32).eps).astype(np.float32),
        design=design,
        n_dimensions=float(own.freedom[genes, stratum].max()),
    )
