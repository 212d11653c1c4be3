"""Fit the low-rank models of a tissue's profiles, with the scales, weights and imputed values that they depend on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skfrna.preffect.blocks import map_blocks, row_blocks
from skfrna.preffect.input_counts import TissueCounts
from skfrna.preffect.linear.effects import CovariateDesign, combined, log_ratios
from skfrna.preffect.linear.low_rank import MAX_RANK, HiddenEntries, LowRank, choose_shrinkage
from skfrna.preffect.linear.model import Borrowed, Levels, predict_profiles
from skfrna.typing import BoolArray, FloatArray, IntArray

# Imputed values, scales and weights depend on the predictions, and those on them. More rounds change no error by 1%.
_ROUNDS = 3
# With no more missing values than a wide cohort holds out, two do, the first needs few components,
# and the last round's predictions can stand in for the missing values, which spares an iterative solver.
_FEW_MISSING, _ROUGH_RANK = 0.06, 48
# Enough to tell errors apart that differ by a few parts in a thousand.
_MOST_HELD_OUT = 30_000
# A gene's scale is drawn this far towards its total variance, or a well predicted gene would outweigh all others.
_SHARE_OF_TOTAL_VARIANCE = 0.1
# No gene is measured to better than about 5%.
_LEAST_VARIANCE = 0.003
# A sample's scatter is drawn towards 1 as by this many genes.
_PRIOR_GENES = 5
# Finer steps change the error by less than its noise.
_REFERENCE_SHARES = np.linspace(0, 1, 11)


class Tuning(NamedTuple):
    """The settings of a fit; `rank` and `penalty` are chosen where they are None."""

    rank: int | None
    penalty: float | None
    n_latent: int
    rng: np.random.Generator


@dataclass(frozen=True)
class Prior:
    """What a fit takes over from earlier samples, and the terms that it is `free` to fit. NaN marks no knowledge."""

    free: IntArray
    scale: FloatArray
    log_dispersion: FloatArray
    low_rank: LowRank | None = None
    borrowed: Borrowed | None = None


class Factors(NamedTuple):
    """Levels and low-rank models, with their `predicted` profiles of the samples being fitted."""

    levels: Levels
    low_rank: LowRank
    borrowed: Borrowed | None
    predicted: FloatArray


class Variances(NamedTuple):
    """Of each gene's log ratios: about their predictions, and about 0."""

    unexplained: FloatArray
    total: FloatArray


def tune_factors(
    levels: Levels, samples: TissueCounts, held_out: HiddenEntries, prior: Prior, tuning: Tuning
) -> tuple[Factors, Variances]:
    """Alternate between decomposing the profiles and imputing their missing values."""
    filled = levels.ratios(samples)
    missing = np.isnan(filled)
    filled[missing] = 0
    truth = _held_out_ratios(levels, samples, held_out, tuning.rng)
    squares = filled**2
    variance = total = _variances(squares, missing)
    few_missing = missing.mean() <= _FEW_MISSING
    for most_rank in [_ROUGH_RANK, MAX_RANK] if few_missing else [MAX_RANK] * _ROUNDS:
        levels = replace(levels, scale=_scale(variance, total, prior.scale))
        weights = _row_weights(squares, levels.scale, missing)
        levels, leverages = _centre(levels, filled, CovariateDesign(samples.design, prior.free), weights)
        profiles = levels.standardised(filled, samples.design)
        centre = np.vecdot(samples.design[truth.rows], levels.centre.T[truth.genes])
        targets = truth._replace(values=(truth.values - centre) / levels.scale[truth.genes])

        low_rank = LowRank.fit(profiles, weights, leverages, tuning.rank or most_rank, tuning.rng, prior.low_rank)
        low_rank = choose_shrinkage(low_rank, profiles, targets, tuning.rank, tuning.penalty)
        borrowed = prior.borrowed and _tune_borrowed(prior.borrowed, profiles, weights, leverages, targets, tuning)
        if not few_missing:
            profiles[missing] = np.nan
        if borrowed is not None:
            borrowed = _choose_share(borrowed, low_rank, profiles, samples, targets)

        factors = Factors(levels, low_rank, borrowed, predict_in_blocks(profiles, samples, low_rank, borrowed))
        np.copyto(filled, _as_ratios(factors.predicted, levels, samples), where=missing)
        profiles -= factors.predicted
        profiles *= levels.scale
        squares = np.square(profiles, out=profiles)
        squares[missing] = 0
        variance = _variances(squares, missing)
    return factors, Variances(variance, total)


def refit_factors(levels: Levels, samples: TissueCounts, tuned: Factors, prior: Prior, tuning: Tuning) -> Factors:
    """One more round, at the `tuned` weights, ranks and penalties."""
    assert tuned.low_rank.members is not None
    weights = tuned.low_rank.members.weights[-len(samples) :]
    filled = levels.ratios(samples)
    missing = np.isnan(filled)
    if missing.any():
        np.copyto(filled, _as_ratios(tuned.predicted, levels, samples), where=missing)
    levels, leverages = _centre(levels, filled, CovariateDesign(samples.design, prior.free), weights)
    profiles = levels.standardised(filled, samples.design)

    def like(model: LowRank, values: FloatArray, earlier: LowRank | None) -> LowRank:
        refitted = LowRank.fit(values, weights, leverages, len(model.axes), tuning.rng, earlier)
        return replace(refitted, penalty=model.penalty)

    low_rank, borrowed = like(tuned.low_rank, profiles, prior.low_rank), tuned.borrowed
    if borrowed is not None and prior.borrowed is not None:
        shared = profiles.take(borrowed.genes, axis=1)
        borrowed = replace(borrowed, low_rank=like(borrowed.low_rank, shared, prior.borrowed.low_rank))
    profiles[missing] = np.nan
    return Factors(levels, low_rank, borrowed, predict_in_blocks(profiles, samples, low_rank, borrowed))


def _held_out_ratios(
    levels: Levels, samples: TissueCounts, held_out: HiddenEntries, rng: np.random.Generator
) -> HiddenEntries:
    """The log ratios of some of the counts `held_out`, in the order of their rows."""
    chosen = np.sort(rng.permutation(np.flatnonzero(~np.isnan(held_out.values)))[:_MOST_HELD_OUT])
    rows, genes, counts = held_out.rows[chosen], held_out.genes[chosen], held_out.values[chosen]
    expected = samples.depth[rows] * np.exp(np.vecdot(samples.design[rows], levels.baseline.T[genes]))
    ratios = log_ratios(counts, expected, levels.zero_inflated)
    measured = ~np.isnan(ratios)
    return HiddenEntries(rows[measured], genes[measured], ratios[measured])


def _variances(squares: FloatArray, missing: BoolArray) -> FloatArray:
    """Each gene's mean of `squares`, with one sample's worth of the typical gene's."""
    sums, n_observed = squares.sum(axis=0), len(missing) - missing.sum(axis=0, dtype=np.float32)
    return (sums + np.median(sums / n_observed.clip(1))) / (n_observed + 1) + _LEAST_VARIANCE


def _scale(variance: FloatArray, total: FloatArray, known: FloatArray) -> FloatArray:
    """Each gene's standard deviation about its prediction, unless it is `known`."""
    typical = np.median(variance / total) * total
    own = np.sqrt(variance + _SHARE_OF_TOTAL_VARIANCE * (typical - variance))
    return np.where(np.isnan(known), own, known)


def _row_weights(squares: FloatArray, scale: FloatArray, missing: BoolArray) -> FloatArray:
    """One over each sample's scatter. The cap is for shallow samples, whose log ratios are quiet but say little."""
    n_observed = missing.shape[1] - missing.sum(axis=1, dtype=np.float32)
    scatter = np.sqrt((squares @ scale**-2 + _PRIOR_GENES) / (n_observed + _PRIOR_GENES))
    return 1 / scatter.clip(np.median(scatter) / 2)


def _centre(
    levels: Levels, ratios: FloatArray, design: CovariateDesign, weights: FloatArray
) -> tuple[Levels, FloatArray]:
    """`levels` with the free terms regressed out of `ratios`, and each sample's leverage on that regression."""
    terms = design.matrix[:, design.free] * weights[:, None].astype(float)
    # The batches add up to the intercept, to single precision.
    solver = np.linalg.pinv(terms, rtol=1e-6)
    centre = levels.centre.copy()
    centre[design.free] = 0
    weighted = solver * weights
    centre[design.free] = weighted.astype(np.float32) @ ratios - weighted @ design.matrix @ centre
    return replace(levels, centre=centre), np.vecdot(terms, solver.T).astype(np.float32)


def _tune_borrowed(
    earlier: Borrowed,
    profiles: FloatArray,
    weights: FloatArray,
    leverages: FloatArray,
    targets: HiddenEntries,
    tuning: Tuning,
) -> Borrowed:
    """The model of the reference cohort together with `profiles`, on the genes that both have."""
    shared = profiles.take(earlier.genes, axis=1)
    low_rank = LowRank.fit(shared, weights, leverages, tuning.rank or MAX_RANK, tuning.rng, earlier.low_rank)
    low_rank = choose_shrinkage(low_rank, shared, _among(targets, earlier.genes), tuning.rank, tuning.penalty)
    return replace(earlier, low_rank=low_rank)


def _choose_share(
    borrowed: Borrowed, low_rank: LowRank, profiles: FloatArray, samples: TissueCounts, targets: HiddenEntries
) -> Borrowed:
    """`borrowed` with the share that gives the least absolute error, so that an unfit reference does no harm."""
    rows, genes, truth = _among(targets, borrowed.genes)
    alone = predict_in_blocks(profiles, samples, low_rank, None)[rows, borrowed.genes[genes]]
    together = predict_in_blocks(profiles.take(borrowed.genes, axis=1), samples, borrowed.low_rank, None)[rows, genes]
    errors = [np.abs(alone + share * (together - alone) - truth).sum() for share in _REFERENCE_SHARES]
    return replace(borrowed, share=float(_REFERENCE_SHARES[np.argmin(errors)]))


def _among(targets: HiddenEntries, genes: IntArray) -> HiddenEntries:
    """The `targets` in the ascending `genes`, numbered by their place among those."""
    inside = np.isin(targets.genes, genes)
    return HiddenEntries(targets.rows[inside], np.searchsorted(genes, targets.genes[inside]), targets.values[inside])


def predict_in_blocks(
    profiles: FloatArray, samples: TissueCounts, low_rank: LowRank, borrowed: Borrowed | None
) -> FloatArray:
    def predict_block(rows: slice) -> FloatArray:
        return predict_profiles(profiles[rows], samples.match.take(rows), low_rank, borrowed)

    return np.vstack(map_blocks(predict_block, row_blocks(*profiles.shape)))


def _as_ratios(profiles: FloatArray, levels: Levels, samples: TissueCounts) -> FloatArray:
    return profiles * levels.scale + combined(samples.design, levels.centre)
