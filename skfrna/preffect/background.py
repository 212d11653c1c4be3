"""Reads that a batch adds to every sample, as contamination does.

Any other batch effect multiplies a gene's counts and leaves its coefficient of variation alone. Added reads lower
that coefficient by as much as they raise the mean, and flatten the biology, so no factor can undo them.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from skfrna.numerics.moments import gene_moments
from skfrna.typing import BoolArray, FloatArray

# With fewer, a coefficient of variation or a correlation across genes is too noisy to be plain evidence.
_LEAST_SAMPLES, _LEAST_GENES = 20, 30
# These fix such a correlation within 0.01.
_GENES_TO_TEST = 1000
# Of the change in log mean with the change in log coefficient of variation, across genes.
_TELLING_CORRELATION = -0.9
# Of the lowest count: a smaller background is within the error of its estimate.
_LEAST_SHARE = 0.4
# A gene's variation is its own, and no counting noise, where its variance is this many times Poisson's.
_LEAST_OVERDISPERSION = 4
# Poisson noise alone makes the coefficient fall with the square root of the mean, a slope of -0.5.
_TELLING_SLOPE = -0.6
# A background must be this many times its own scatter, or it may be nothing but that.
_LEAST_SIGNAL = 4
# Where a gene hardly varies, its lowest count is nearly its mean and would magnify any error more than tenfold.
_LEAST_ROOM = 0.1


class Background(NamedTuple):
    """Batches × genes, as counts or, for a batch whose `depth_power` is 1, as shares of the sample's depth."""

    levels: FloatArray
    depth_power: FloatArray

    def of(self, membership: BoolArray, depth: FloatArray) -> FloatArray:
        """The added reads of each sample; a column of zeros if no batch has any."""
        if not self.levels.size:
            return np.zeros((len(depth), 1))
        return (membership[:, : len(self.levels)] * depth[:, None] ** self.depth_power) @ self.levels


class _Summary(NamedTuple):
    mean: FloatArray
    variation: FloatArray
    counted: BoolArray  # whether the gene has enough reads for its variation to be more than Poisson noise


def find_background(counts: FloatArray, membership: BoolArray, depth: FloatArray) -> Background:
    """The background of each batch that plainly has one; `membership` is samples × batches."""
    groups = [np.flatnonzero(column & (depth > 0)) for column in membership.T]
    large = [batch for batch, rows in enumerate(groups) if len(rows) >= _LEAST_SAMPLES]
    levels, powers = np.zeros((len(groups), counts.shape[1])), np.zeros(len(groups))
    strongest = np.full(len(groups), _TELLING_CORRELATION)
    some = slice(None, None, ceil(counts.shape[1] / _GENES_TO_TEST))
    for power in (0, 1) if len(large) > 1 else ():
        unit = depth[:, None] ** power
        summaries = {batch: _summarise(counts[groups[batch], some], unit[groups[batch]]) for batch in large}
        cleanest = max(large, key=lambda batch: _typical_variation(summaries[batch]))
        for batch, summary in summaries.items():
            correlation = _correlation(summary, summaries[cleanest])
            if correlation < strongest[batch]:
                level = _level(*(counts[groups[each]] / unit[groups[each]] for each in (batch, cleanest)))
                strongest[batch], powers[batch], levels[batch] = correlation, power, level
    return Background(levels, powers) if levels.any() else Background(levels[:0], powers[:0])


def _summarise(counts: FloatArray, unit: FloatArray) -> _Summary:
    n, mean, variance = gene_moments(counts / unit)
    with np.errstate(invalid="ignore", divide="ignore"):
        variation = np.sqrt(variance) / mean
    counted = (n >= _LEAST_SAMPLES) & (variation**2 * mean * unit.mean() > _LEAST_OVERDISPERSION)
    return _Summary(mean, variation, counted)


def _typical_variation(batch: _Summary) -> float:
    return float(np.log(batch.variation[batch.counted]).mean()) if batch.counted.any() else -np.inf


def _correlation(batch: _Summary, cleanest: _Summary) -> float:
    genes = cleanest.counted & (batch.variation > 0)
    if genes.sum() < _LEAST_GENES:
        return 0.0
    spreads = np.cov(
        np.log(batch.mean[genes] / cleanest.mean[genes]), np.log(batch.variation[genes] / cleanest.variation[genes])
    )
    if spreads[0, 1] >= _TELLING_SLOPE * spreads[0, 0]:
        return 0.0
    return float(spreads[0, 1] / np.sqrt(spreads[0, 0] * spreads[1, 1]))


def _level(batch: FloatArray, cleanest: FloatArray) -> FloatArray:
    """What must go for the lowest count to be the same share of the mean as in the cleanest batch."""
    (lowest, quartile), (clean_lowest, clean_quartile) = _low_end(batch), _low_end(cleanest)
    mean, clean_mean = gene_moments(batch).mean, gene_moments(cleanest).mean
    share = np.divide(clean_lowest, clean_mean, out=np.zeros_like(lowest), where=clean_mean > 0)
    level = (lowest - share * mean) / np.maximum(1 - share, _LEAST_ROOM)
    affected = (level > _LEAST_SHARE * lowest) & ~np.isnan(clean_mean)
    # Genes that are off show the background's own scatter. That goes too, or it would pass for a large fold change.
    off = affected & (clean_quartile == 0)
    scatter = np.median((quartile - lowest)[off]) if off.any() else 0
    return np.where(affected & (level > _LEAST_SIGNAL * scatter), level + scatter, 0)


def _low_end(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each gene's lowest value and first quartile."""
    ordered = np.sort(values, axis=0)
    return ordered[0], ordered[(~np.isnan(values)).sum(axis=0) // 4, np.arange(values.shape[1])]
