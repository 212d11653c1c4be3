"""One tissue's fitted linear path: from counts to profiles, to their predictions, and back to a mean for each count."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skfrna.preffect.input_counts import TissueCounts
from skfrna.preffect.likelihood import CountDistribution
from skfrna.preffect.linear.dispersion import (
    LOG_MEAN_RANGE,
    GeneNoise,
    SampleNoise,
    Stopping,
    fit_sample_noise,
    inverse_dispersion,
)
from skfrna.preffect.linear.effects import (
    PSEUDO_COUNT,
    as_column,
    combined,
    expected_counts,
    library_size,
    log_ratios,
)
from skfrna.preffect.linear.low_rank import LowRank
from skfrna.preffect.recognition import Match
from skfrna.typing import FloatArray, IntArray

# No real log ratio comes near it, and beyond it the means would overflow.
_LARGEST_LOG_RATIO = 15
# The pseudo-count's pull is undone down to this mean count, and for a fall no further than threefold: a log ratio
# says little of how far a rare gene has fallen.
_LEAST_TYPICAL_COUNT, MOST_DOWNWARD_STRETCH = 0.02, 3
# The depth is no total, so one gene may exceed it, but not twentyfold.
_LARGEST_LOG_FREQUENCY = 3
# A very shallow library says little of its own dispersion, so a larger correction of its logarithms overshoots.
_MOST_LOG_SCALE = 5
# A larger adjustment would leave single precision.
_LARGEST_LOG_FACTOR = 30
# In standard deviations of a library's noise. What lies beyond is biology, such as an amplified gene, and is kept.
MAX_Z = 3


@dataclass(frozen=True)
class Levels:
    """From counts to standardised profiles. `baseline` and `centre` are terms × genes."""

    zero_inflated: bool
    typical_depth: float
    frequencies: FloatArray
    variation: FloatArray  # the squared coefficient of variation, beyond Poisson noise
    baseline: FloatArray  # log frequencies
    centre: FloatArray  # of the log ratios to the baseline
    scale: FloatArray

    def sized(self, samples: TissueCounts) -> TissueCounts:
        """`samples` with each one's library size in place of its total count."""
        total = np.where(samples.present, samples.depth, self.typical_depth)
        return replace(samples, depth=library_size(samples.counts, total, self.frequencies, self.variation))

    def ratios(self, samples: TissueCounts) -> FloatArray:
        """The log ratios of the counts to the baseline."""
        expected = expected_counts(samples.depth, samples.design, self.baseline)
        return log_ratios(samples.counts, expected, self.zero_inflated)

    def standardised(self, ratios: FloatArray, design: FloatArray) -> FloatArray:
        """The profiles that log `ratios` stand for."""
        profiles = ratios - combined(design, self.centre)
        profiles /= self.scale
        return profiles

    def deviation(self, predicted: FloatArray) -> FloatArray:
        """Predicted profiles as log fold changes, undoing the pseudo-count's pull at the typical depth."""
        typical_count = np.maximum(self.typical_depth * np.exp(self.baseline[0]), _LEAST_TYPICAL_COUNT)
        stretch = 1 + PSEUDO_COUNT / typical_count
        ratios = predicted * self.scale
        # A rise is log(1 + stretch * (exp(ratio) - 1)).
        deviation = ratios.clip(0, _LARGEST_LOG_RATIO)
        np.exp(deviation, out=deviation)
        deviation -= 1
        deviation *= stretch
        deviation += 1
        np.log(deviation, out=deviation)
        fall = ratios.clip(-_LARGEST_LOG_RATIO, 0, out=ratios)
        fall *= np.minimum(stretch, MOST_DOWNWARD_STRETCH)
        deviation += fall
        return deviation


@dataclass(frozen=True)
class Borrowed:
    """A second model of the `genes` that a reference cohort has too, and its `share` in their predictions."""

    genes: IntArray
    low_rank: LowRank
    share: float


class LinearPrediction(NamedTuple):
    """What the linear path makes of some rows. No count takes part in its own mean."""

    distribution: CountDistribution
    deviation: FloatArray  # the part of the log mean that depth and annotations do not explain
    residual: FloatArray  # of the standardised profile; NaN where the count is missing
    noise: SampleNoise


@dataclass(frozen=True)
class LinearModel:
    """The linear path of one tissue."""

    levels: Levels
    low_rank: LowRank
    borrowed: Borrowed | None
    genes: GeneNoise
    stopping: Stopping
    log_depth: float  # rates are estimated for the log counts of a library this deep; 0 gives posterior means
    typical_ratios: FloatArray  # of each gene's denoised counts to their means
    most_roughness: float  # a shallow library's scatter beyond this is noise
    basis: FloatArray  # the latent space: orthonormal directions among the standardised deviations

    def predict(self, samples: TissueCounts) -> LinearPrediction:
        """A distribution for each count of `samples`, which are `Levels.sized`."""
        profiles = self.levels.standardised(self.levels.ratios(samples), samples.design)
        predicted = predict_profiles(profiles, samples.match, self.low_rank, self.borrowed)
        deviation = self.levels.deviation(predicted)
        mean = mean_counts(samples, deviation, self.genes.effects)
        noise = fit_sample_noise(samples.counts, mean, self.genes, self.stopping)
        theta = inverse_dispersion(mean, self.genes.log_dispersion, noise)
        profiles -= predicted
        return LinearPrediction(CountDistribution(mean, theta, self.genes.dropout), deviation, profiles, noise)

    def denoised(self, samples: TissueCounts, distribution: CountDistribution) -> FloatArray:
        """Each rate's estimate for the log scale, given its count."""
        log_scale = as_column(np.minimum(self.log_depth / samples.depth, _MOST_LOG_SCALE))
        rates, missing = distribution.rates(samples.counts, log_scale), np.isnan(samples.counts)
        if missing.any():
            # A skewed gene's mean is above most of its values, so after logs a filled value would stand out as high.
            rates *= np.where(missing, self.typical_ratios, 1)
        return rates

    def factors(self, terms: FloatArray) -> FloatArray:
        """The factor on each gene that a row of `terms` of the design stands for."""
        logs = (terms @ self.genes.effects).astype(np.float32)
        return np.exp(logs.clip(-_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR, out=logs), out=logs)

    def without_excess_noise(
        self, samples: TissueCounts, noise: SampleNoise, mean: FloatArray, rates: FloatArray
    ) -> FloatArray:
        """`rates`, drawn towards their `mean` in the shallow libraries that scatter far about it.

        A deep library that strays far is an unusual tumour. The shallower it is, the more of its excess is noise.
        """
        roughness = np.exp(noise.log_roughness)
        shortfall = as_column(np.maximum(1 - samples.depth / self.levels.typical_depth, 0))
        excess = shortfall * np.maximum(roughness - self.most_roughness, 0)
        noisy = np.flatnonzero(excess)
        if not len(noisy):
            return rates
        removed = np.log(rates[noisy] / mean[noisy]) * (excess / roughness)[noisy]
        limit = MAX_Z * np.sqrt(excess[noisy] * np.exp(np.median(self.genes.log_dispersion)))
        quieter = rates.copy()
        quieter[noisy] *= np.exp(-removed.clip(-limit, limit) * ~np.isnan(samples.counts[noisy]))
        return quieter

    def latent(self, deviation: FloatArray) -> FloatArray:
        """The coordinates of log fold changes in the latent space."""
        return (deviation / self.levels.scale).astype(self.basis.dtype, copy=False) @ self.basis.T

    def with_terms(self, n_terms: int) -> Self:
        """The model with further batches, which have no effect yet."""
        padding = [(0, n_terms - len(self.genes.effects)), (0, 0)]
        levels = replace(
            self.levels, baseline=np.pad(self.levels.baseline, padding), centre=np.pad(self.levels.centre, padding)
        )
        return replace(self, levels=levels, genes=self.genes._replace(effects=np.pad(self.genes.effects, padding)))

    def with_low_ranks(self, change: Callable[[LowRank], LowRank]) -> Self:
        """The model with `change` made to its own low-rank model and to the borrowed one."""
        borrowed = self.borrowed and replace(self.borrowed, low_rank=change(self.borrowed.low_rank))
        return replace(self, low_rank=change(self.low_rank), borrowed=borrowed)

    def in_double_precision(self) -> Self:
        """The same model, whose result for a row does not depend on how many rows are beside it."""
        return replace(self.with_low_ranks(LowRank.in_double_precision), basis=self.basis.astype(float))


def predict_profiles(profiles: FloatArray, match: Match, low_rank: LowRank, borrowed: Borrowed | None) -> FloatArray:
    """Each entry as the row's other genes and the other samples predict it."""
    predicted = low_rank.predict(profiles, match)
    if borrowed is not None:
        with_reference = borrowed.low_rank.predict(profiles.take(borrowed.genes, axis=1), match)
        predicted[:, borrowed.genes] += borrowed.share * (with_reference - predicted[:, borrowed.genes])
    return predicted


def mean_counts(samples: TissueCounts, deviation: FloatArray, effects: FloatArray) -> FloatArray:
    """The counts that depth, annotations and `deviation` predict."""
    log_mean = deviation + combined(samples.design, effects)
    np.minimum(log_mean, _LARGEST_LOG_FREQUENCY, out=log_mean)
    log_mean += np.log(as_column(samples.depth))
    np.maximum(log_mean, LOG_MEAN_RANGE[0], out=log_mean)
    return np.exp(log_mean, out=log_mean)
