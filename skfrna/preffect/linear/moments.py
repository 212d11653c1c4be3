"""Where a first fit starts: each gene's frequency, variation and dropout rate, by the method of moments."""

import numpy as np

from skfrna.preffect.blocks import column_blocks, map_blocks
from skfrna.preffect.input_counts import TissueCounts
from skfrna.preffect.linear.effects import as_column
from skfrna.preffect.linear.model import Levels
from skfrna.typing import FloatArray

# No gene is steadier than 14%, or it would set the depth alone; the upper end is that of the dispersion.
_VARIATION_RANGE = (0.02, 1e3)
# EM could not leave 0 or 1.
_DROPOUT_RANGE = (1e-3, 0.99)
_DROPOUT_ROUNDS = 10
# Above this dispersion, a cohort's variance falls well short of the true one.
_HEAVY_TAIL = 2
_TINY = 1e-6


def mean_levels(samples: TissueCounts, zero_inflated: bool) -> Levels:
    """Levels that know only each gene's mean frequency, and its variation about that."""
    n_genes, depth = samples.counts.shape[1], as_column(samples.depth)
    # A gene without reads is given half a read in the whole cohort.
    least_frequency = 0.5 / max(float(samples.depth.sum()), n_genes)

    def moments(genes: slice) -> FloatArray:
        counts, observed = np.fmax(samples.counts[:, genes], 0), ~np.isnan(samples.counts[:, genes])
        frequencies = (counts / depth).sum(axis=0) / observed.sum(axis=0, dtype=np.float32).clip(1)
        frequencies[frequencies == 0] = least_frequency
        expected = depth * frequencies
        # The weights even out deep samples, and discount those with under a read.
        weights = observed / (expected + 1) ** 2
        excess = (((counts - expected) ** 2 - expected) * weights).sum(axis=0)
        return np.stack([frequencies, excess / (expected**2 * weights).sum(axis=0).clip(_TINY)])

    frequencies, variation = np.hstack(map_blocks(moments, column_blocks(*samples.counts.shape)))
    baseline = np.zeros((samples.design.shape[1], n_genes), np.float32)
    baseline[0] = np.log(frequencies)
    return Levels(
        zero_inflated=zero_inflated,
        typical_depth=float(np.median(samples.depth)),
        frequencies=frequencies,
        variation=variation.clip(*_VARIATION_RANGE),
        baseline=baseline,
        centre=np.zeros_like(baseline),
        scale=np.ones(n_genes, np.float32),
    )


def dropout_rates(samples: TissueCounts, levels: Levels) -> FloatArray:
    """The ZINB dropout rate that gives each gene its share of zeros, mean and variation. EM is slow from elsewhere."""
    zeros = (samples.counts == 0).sum(axis=0) / (~np.isnan(samples.counts)).sum(axis=0).clip(1)
    mean = levels.typical_depth * levels.frequencies
    rates = [np.zeros_like(zeros)]
    for _ in range(_DROPOUT_ROUNDS):
        dispersion = dispersion_without_dropout(levels.variation, rates[-1]).clip(_VARIATION_RANGE[0])
        natural = np.exp(-np.log1p(dispersion * mean / (1 - rates[-1])) / dispersion)
        rates.append(((zeros - natural) / (1 - natural).clip(_TINY)).clip(*_DROPOUT_RANGE))
    # Each further round would turn more of a heavy tail's shortfall into dropout.
    return np.where(dispersion < _HEAVY_TAIL, rates[-1], rates[1]).astype(np.float32)


def dispersion_without_dropout(variation: FloatArray, dropout: FloatArray | float) -> FloatArray:
    """The part of a ZINB's squared coefficient of `variation` that is the NB's."""
    return (1 + variation) * (1 - dropout) - 1
