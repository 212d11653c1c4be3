"""Each sample's depth, and each gene's level and response to the annotations: one small regression per gene."""

from typing import NamedTuple

import numpy as np

from skfrna.preffect.blocks import column_blocks, map_blocks
from skfrna.preffect.input_counts import TissueCounts
from skfrna.typing import FloatArray, IntArray

PSEUDO_COUNT = 1.0
# The precision of the prior on each effect. It only matters for a gene that a batch lacks or never counts.
_RIDGE = 0.1
# Keeps the equations solvable for a gene without any count.
_JITTER = 1e-3
# In log units: the linear approximation behind a Newton step holds about this far.
_LONGEST_STEP = 1.5
# Under ZINB, a zero where this many reads were expected is probably no measurement.
_SUSPECT_ZERO = 5.0
# A count further above its mean than this many standard deviations and reads is cut down to that, for the depth.
_WILD_DEVIATIONS, _WILD_READS = 8, 10
# The depth then moves by far less than its standard error.
_DEPTH_STEPS = 3
# Log frequencies beyond these would leave single precision.
_LOG_FREQUENCY_RANGE = (-40, 5)


class CovariateDesign(NamedTuple):
    """Samples × terms, the first being the intercept, and the positions of the terms that may be fitted."""

    matrix: FloatArray
    free: IntArray


def combined(design: FloatArray, effects: FloatArray) -> FloatArray:
    """``design @ effects`` in single precision; one row for all if there is only the intercept."""
    if design.shape[1] == 1:
        return effects.astype(np.float32)
    return (design @ effects).astype(np.float32, copy=False)


def as_column(values: FloatArray) -> FloatArray:
    """One value per sample, ready to meet the counts."""
    return values.astype(np.float32)[:, None]


def library_size(counts: FloatArray, total: FloatArray, frequencies: FloatArray, variation: FloatArray) -> FloatArray:
    """The depth that best explains each row, when each gene is NB with the squared coefficient of `variation`.

    The `total` follows the few largest genes, and would pass their noise on to all the others.
    """
    missing = np.isnan(counts)
    observed = (~missing).astype(np.float32) if missing.any() else 1
    spread = variation * frequencies
    ceiling = (1 + _WILD_DEVIATIONS * np.sqrt(variation)) * frequencies
    depth = as_column(total)
    weights, capped = np.empty_like(counts), np.empty_like(counts)
    for _ in range(_DEPTH_STEPS):
        np.multiply(depth, spread, out=weights)
        weights += 1
        np.divide(observed, weights, out=weights)
        np.multiply(depth, ceiling, out=capped)
        capped += _WILD_READS
        seen = np.vecdot(np.fmin(capped, counts, out=capped), weights)
        np.divide(seen, np.vecdot(weights, frequencies), out=depth[:, 0], where=seen > 0)
    return depth[:, 0]


def expected_counts(depth: FloatArray, design: FloatArray, effects: FloatArray) -> FloatArray:
    """The counts that depth and annotations alone predict."""
    return np.exp(combined(design, effects).clip(*_LOG_FREQUENCY_RANGE)) * as_column(depth)


def log_ratios(counts: FloatArray, expected: FloatArray, zero_inflated: bool) -> FloatArray:
    """Log of observed over expected, drawn towards 0 where reads are few. NaN marks what was not measured."""
    ratios = counts + PSEUDO_COUNT
    ratios /= expected + PSEUDO_COUNT
    np.log(ratios, out=ratios)
    if zero_inflated:
        ratios[(counts == 0) & (expected > _SUSPECT_ZERO)] = np.nan
    return ratios


def newton_update(
    effects: FloatArray, design: CovariateDesign, gradient: FloatArray, information: FloatArray
) -> FloatArray:
    """`effects` (terms × genes) after one penalised Newton step, from each count's gradient and information."""
    if not len(design.free):
        return effects
    terms = design.matrix[:, design.free].astype(np.float32)
    ridge = np.where(design.free > 0, _RIDGE, 0.0)
    products = (terms[:, :, None] * terms[:, None, :]).reshape(len(terms), -1)
    gradients = gradient.T @ terms - ridge * effects[design.free].T
    hessians = (information.T @ products).reshape(-1, len(ridge), len(ridge)) + np.diag(ridge + _JITTER)
    step = np.linalg.solve(hessians, gradients[:, :, None])[:, :, 0].T.astype(np.float32)
    # A step is linear in the rate, so a long one overshoots on the log scale.
    length = np.maximum(np.abs(terms @ step).max(axis=0), _LONGEST_STEP)
    reach = _LONGEST_STEP + np.log(length / _LONGEST_STEP)
    updated = effects.copy()
    updated[design.free] += step * reach / length
    return updated


def fit_baseline(
    samples: TissueCounts, free: IntArray, start: FloatArray, zero_inflated: bool, n_steps: int
) -> FloatArray:
    """The effects at which the log ratios average 0: a geometric mean that trusts shallow samples less."""
    design = CovariateDesign(samples.design.astype(np.float32), free)

    def fit_block(genes: slice) -> FloatArray:
        counts, effects = np.ascontiguousarray(samples.counts[:, genes]), start[:, genes]
        for _ in range(n_steps):
            expected = expected_counts(samples.depth, design.matrix, effects)
            ratios = log_ratios(counts, expected, zero_inflated)
            slope = expected / (expected + PSEUDO_COUNT)
            missing = np.isnan(ratios)
            ratios[missing] = slope[missing] = 0
            effects = newton_update(effects, design, ratios, slope)
        return effects

    return np.hstack(map_blocks(fit_block, column_blocks(*samples.counts.shape)))
