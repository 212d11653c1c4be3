"""How far counts scatter about predictions that have not seen them, by gene and by sample.

The variance of a count is ``mean * (1 + clumping) + mean**2 * dispersion * roughness``. Dispersion belongs to the
gene. Roughness and clumping belong to the sample: a degraded library strays further from the model, and a heavily
amplified one counts each molecule several times. All three are held as logarithms, and fitted by Fisher scoring.
"""

from math import ceil
from typing import NamedTuple, Self

import numpy as np

from skfrna.preffect.blocks import column_blocks, map_blocks
from skfrna.preffect.likelihood import CountDistribution
from skfrna.preffect.linear.effects import CovariateDesign, combined, newton_update
from skfrna.typing import FloatArray

# A gene's theta stays between 1e-3 and 1e4, where a count is all but Poisson.
LOG_DISPERSION_RANGE = (-9.2, 6.9)
_THETA_RANGE = (1e-6, 1e4)
# Log means beyond these would leave single precision once squared.
LOG_MEAN_RANGE = (-25, 40)
# The priors: one read in fifty is a duplicate, give or take a factor of 6, and roughness is 1 within a factor of 1.6.
_USUAL_LOG_CLUMPING, _CLUMPING_PRECISION = -4.0, 0.3
_ROUGHNESS_PRECISION = 4.0
# A log dispersion is drawn to the median as by one sample, or to an earlier fit's value as by twenty.
_MEDIAN_PRECISION, _EARLIER_PRECISION = 0.5, 10.0
# In log units: further than this, the information at the start of a step says little of its end.
_LONGEST_STEP = 1.5
# Each step is about a fifth of the one before, so after one this short a gene is within its standard error.
_SETTLED = 0.1
# Above this dispersion a gene is mostly zeros, and its log ratios understate it.
MOSTLY_ZEROS = 5
# These fix a sample's roughness within 5%.
_GENES_PER_SAMPLE_FIT = 1000
# A count further above its mean than this many standard deviations and reads is cut down to that, for the effects.
_WILD = 3


class GeneNoise(NamedTuple):
    """Per gene: the `effects` (terms × genes) that make predictions unbiased, log dispersion and dropout rate."""

    effects: FloatArray
    log_dispersion: FloatArray
    dropout: FloatArray | None


class SampleNoise(NamedTuple):
    """Per sample, as columns."""

    log_roughness: FloatArray
    log_clumping: FloatArray

    @classmethod
    def usual(cls, n_samples: int) -> Self:
        """The values of samples of which nothing is known."""
        zeros = np.zeros((n_samples, 1), np.float32)
        return cls(zeros, zeros + _USUAL_LOG_CLUMPING)


class Stopping(NamedTuple):
    """When the fit of a sample's noise ends. A model keeps this, since its outputs depend on it."""

    most_steps: int
    least_change: float  # in log units


# Well within the standard error of the roughness.
CONVERGED = Stopping(most_steps=60, least_change=0.02)


def inverse_dispersion(mean: FloatArray, log_dispersion: FloatArray, noise: SampleNoise) -> FloatArray:
    """Theta of each count."""
    total = np.exp(noise.log_clumping) / mean
    total += np.exp(log_dispersion) * np.exp(noise.log_roughness)
    np.divide(1, total, out=total)
    return total.clip(*_THETA_RANGE, out=total)


def fit_sample_noise(
    counts: FloatArray, mean: FloatArray, genes: GeneNoise, stopping: Stopping = CONVERGED
) -> SampleNoise:
    """Each row's most probable roughness and clumping, from that row alone."""
    some = slice(None, None, ceil(counts.shape[1] / _GENES_PER_SAMPLE_FIT))
    counts, mean = np.ascontiguousarray(counts[:, some]), np.ascontiguousarray(mean[:, some])
    log_dispersion = genes.log_dispersion[some].copy()
    dropout = None if genes.dropout is None else genes.dropout[some]
    values, fitted = np.fmax(counts, 0), SampleNoise.usual(len(counts))
    complete = dropout is None and not np.isnan(counts).any()
    rows = np.arange(len(counts))
    for _ in range(stopping.most_steps):
        noise = SampleNoise(fitted.log_roughness[rows], fitted.log_clumping[rows])
        model = CountDistribution(mean, inverse_dispersion(mean, log_dispersion, noise), dropout)
        score, information = _scores(model, values, None if complete else model.informative(counts[rows]))
        # Each parameter answers for its share of the excess variance.
        clumped = np.exp(noise.log_clumping) * model.theta
        clumped /= mean
        np.minimum(clumped, 1, out=clumped)
        roughness = _sample_step(score, information, 1 - clumped, noise.log_roughness, _ROUGHNESS_PRECISION)
        excess = noise.log_clumping - _USUAL_LOG_CLUMPING
        clumping = _sample_step(score, information, clumped, excess, _CLUMPING_PRECISION)
        fitted.log_roughness[rows] += roughness
        fitted.log_clumping[rows] += clumping
        # Poor libraries take many more steps than the rest, which are set aside meanwhile.
        share = clumped.mean(axis=1, keepdims=True)
        change = np.maximum(np.abs(roughness), np.abs(clumping) * np.sqrt(share))[:, 0]
        moving = change >= stopping.least_change
        if not moving.any():
            break
        if not moving.all():
            rows, mean, values = rows[moving], mean[moving], values[moving]
    return fitted


def fit_gene_noise(
    counts: FloatArray,
    offset: FloatArray,
    design: CovariateDesign,
    noise: SampleNoise,
    start: GeneNoise,
    *,
    n_steps: int,
    earlier: FloatArray | None = None,
) -> GeneNoise:
    """Raise the likelihood of `counts`, whose log means are ``offset + design @ effects``, in at most `n_steps`.

    Log dispersions are drawn a little towards their median, or firmly towards `earlier` values that are not NaN.
    """
    earlier = np.full_like(start.log_dispersion, np.nan) if earlier is None else earlier
    unknown, has_reads = np.isnan(earlier), np.fmax.reduce(counts, axis=0) > 0
    precision = np.where(unknown, _MEDIAN_PRECISION, _EARLIER_PRECISION).astype(np.float32)
    design = CovariateDesign(design.matrix.astype(np.float32), design.free)
    effects, log_dispersion = start.effects.copy(), start.log_dispersion.copy()
    dropout = None if start.dropout is None else start.dropout.copy()

    def step(part: slice) -> FloatArray:
        """Update a `part` of the moving genes, and say how far each has moved."""
        genes = moving[part]
        block, before = counts.take(genes, axis=1), GeneNoise(effects[:, genes], log_dispersion[genes], None)
        values, mean = np.fmax(block, 0), offset.take(genes, axis=1) + combined(design.matrix, before.effects)
        np.exp(mean.clip(*LOG_MEAN_RANGE, out=mean), out=mean)
        theta = inverse_dispersion(mean, before.log_dispersion, noise)
        model = CountDistribution(mean, theta, None if dropout is None else dropout[genes])
        weight = None if dropout is None and not np.isnan(block).any() else model.informative(block)
        score, information = _scores(model, values, weight)
        share = np.exp(before.log_dispersion) * np.exp(noise.log_roughness)
        share *= theta
        np.minimum(share, 1, out=share)
        gradient = np.einsum("ij,ij->j", score, share) - precision[genes] * (before.log_dispersion - centre[genes])
        information *= share
        change = gradient / (np.einsum("ij,ij->j", information, share) + precision[genes])
        change = change.clip(-_LONGEST_STEP, _LONGEST_STEP)
        log_dispersion[genes] = (before.log_dispersion + change).clip(*LOG_DISPERSION_RANGE)
        if dropout is not None and weight is not None:
            n_observed = (~np.isnan(block)).sum(axis=0, dtype=np.float32)
            dropout[genes] = _dropout_rate(n_observed - weight.sum(axis=0), n_observed)
        stepped = newton_update(before.effects, design, *mean_scores(model, values, weight))
        effects[:, genes] = np.where(has_reads[genes], stepped, before.effects)
        return np.maximum(np.abs(change), np.abs(effects[:, genes] - before.effects).max(axis=0))

    moving = np.arange(counts.shape[1])
    for _ in range(n_steps):
        centre = np.where(unknown, np.median(log_dispersion), earlier)
        moved = np.concatenate(map_blocks(step, column_blocks(len(counts), len(moving))))
        # The steps for a gene of mostly zeros, and those of EM for dropout rates, are short long before they arrive.
        slow = (log_dispersion[moving] > np.log(MOSTLY_ZEROS)) | (dropout is not None)
        moving = moving[(moved > _SETTLED) | slow]
        if not len(moving):
            break
    # The model knows nothing of a gene without reads, so a later count of it should stand.
    log_dispersion[unknown & ~has_reads] = LOG_DISPERSION_RANGE[1]
    return GeneNoise(effects, log_dispersion, dropout)


def typical_ratios(counts: FloatArray, mean: FloatArray, genes: GeneNoise, noise: SampleNoise) -> FloatArray:
    """Each gene's typical ratio of a denoised count to its mean, which is well under 1 for a skewed gene.

    It is the geometric mean after clipping to the quartiles: nearly as robust as the median, and less noisy.
    """

    def of_block(columns: slice) -> FloatArray:
        prior = np.ascontiguousarray(mean[:, columns])
        dropout = None if genes.dropout is None else genes.dropout[columns]
        model = CountDistribution(prior, inverse_dispersion(prior, genes.log_dispersion[columns], noise), dropout)
        missing = np.isnan(counts[:, columns])
        logs = np.log(model.rates(counts[:, columns]) / prior)
        logs[missing] = np.inf
        n_observed = len(missing) - missing.sum(axis=0)
        ranks = np.stack([n_observed // 4, n_observed - 1 - n_observed // 4], axis=1)
        low, high = np.take_along_axis(np.sort(logs.T.copy()), ranks, axis=1).T
        total = logs.clip(low, high).sum(axis=0, where=~missing)
        return np.exp(total / n_observed.clip(1), dtype=np.float32)

    return np.concatenate(map_blocks(of_block, column_blocks(*counts.shape)))


def _scores(model: CountDistribution, counts: FloatArray, weight: FloatArray | None) -> tuple[FloatArray, FloatArray]:
    """Each count's derivative by its log dispersion, and a safe estimate of its information."""
    score = model.dispersion_score(counts)
    # The Gaussian limit is too little for heavy tails and the squared score too little for light ones.
    information = model.mean + model.theta
    np.divide(model.mean, information, out=information)
    information *= information
    np.maximum(information, np.abs(score), out=information)
    information *= 0.5
    if weight is not None:
        score *= weight
        information *= weight
    return score, information


def _sample_step(
    score: FloatArray, information: FloatArray, share: FloatArray, excess: FloatArray, precision: float
) -> FloatArray:
    """One step for a parameter that lies `excess` above its prior mean."""
    gradient = np.vecdot(score, share)[:, None] - precision * excess
    # With the share in place of its square, the two parameters' steps together cannot overshoot.
    step = gradient / (np.vecdot(information, share)[:, None] + precision)
    return step.clip(-_LONGEST_STEP, _LONGEST_STEP)


def _dropout_rate(n_dropped: FloatArray, n_observed: FloatArray) -> FloatArray:
    """With one sample's worth of a rate of 1%, and short of 0 and 1, which EM could never leave."""
    return ((n_dropped + 0.01) / (n_observed + 1)).clip(1e-6, 0.99)


def mean_scores(
    model: CountDistribution, counts: FloatArray, weight: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Each count's derivative by its log mean, and its information."""
    spread = model.mean / model.theta
    inflation = spread + 1
    # A count far beyond the NB's tail would otherwise set the level for every other sample.
    ceiling = np.sqrt(model.mean * inflation)
    ceiling += inflation
    ceiling *= _WILD
    excess = np.minimum(counts - model.mean, ceiling, out=ceiling)
    weight = np.divide(1 if weight is None else weight, inflation, out=inflation)
    excess *= weight
    weight *= model.mean
    return excess, weight
