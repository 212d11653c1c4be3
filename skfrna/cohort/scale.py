"""The scale of a cohort's values, decided in one place."""

from itertools import product
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from skfrna.exceptions import InputError, Option, ScaleError
from skfrna.numerics.blocks import spread_evenly, take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.typing import Cohort, FloatArray

Scale: TypeAlias = Literal["counts", "log_counts", "linear", "log"]
StatedScale: TypeAlias = Literal["auto", "counts", "log_counts", "linear", "log"]

SCALES: tuple[Scale, ...] = get_args(Scale)
_LOG_SCALES = ("log", "log_counts")
MEANINGS: dict[Scale, str] = {
    "counts": "read counts",
    "log_counts": "logs of (count + 1), not corrected for depth",
    "linear": "TPM, FPKM or array intensities",
    "log": "normalised log expression",
}
# Fewer genes say too little about their scale to contradict the caller.
MIN_GENES_TO_JUDGE_SCALE = 50
# log2 of more reads than any gene has.
LARGEST_LOG_VALUE = 32
# PCR cycles are logarithms too, and a run ends by this one.
_LARGEST_CYCLE = 50
# Some genes of every sample tell, whatever the samples' order, and spare a copy of the matrix.
_CELLS_TO_JUDGE = 200_000
# The share of cells at either end that may be stray entries.
_STRAY = 0.001
# Unlogged expression spans decades, so its top is tens of times its mean. The top of logs is a few times theirs.
_TAIL = 16
# A value that this share of the cells have exactly is a floor, not a measurement.
_PILE = 0.01
# Under this count, one fraction in fifty is near a whole number by chance; of salmon's counts, over a fifth are whole.
_SMALL_COUNT, _WHOLE_SHARE = 100, 0.1
# The middle half of real libraries differ in depth by over 40%, and scaled arrays by about 10%.
_LEAST_DEPTH_RATIO, _SAMPLES_TO_JUDGE_DEPTH = 1.3, 8
# Centring makes about half of the values negative, and subtracting a background up to a third.
_CENTRED_SHARE = 0.4
_LOG_BASES = (2.0, float(np.e), 10.0)


def decide_scale(X: Cohort, scale: StatedScale = "auto", *, ask: bool = False) -> Scale:
    """The scale of `X`: the stated one if its values can be that, or else the one that they fit.

    Counts may be fractional, and ``log_counts`` may be to base 2, e or 10. From 50 genes up, an estimator that takes
    counts refuses logs, and the reverse. Where ``linear`` values have zeros or negatives, the smallest positive ones
    are mostly noise, so the floor lies above as large a share of them, up to half.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        Counts (fractional ones too), log2(count + 1), TPM, FPKM or intensities, or normalised logs.
    ask : bool, default=False
        Where the values fit several scales, whether to raise an error that lists them, or take the likeliest.

    Examples
    --------
    >>> decide_scale(np.log2([[1, 6, 91], [3, 12, 700]]) * 0.9)
    'log'
    >>> decide_scale(np.array([[0.5, 6.2, 910.0], [0.0, 12.9, 700.3]]), "linear")
    'linear'
    """
    if scale != "auto" and scale not in SCALES:
        raise InputError(Option("scale"), f" must be one of {', '.join(map(repr, ('auto', *SCALES)))}; got {scale!r}.")
    values = np.asarray(X)
    if scale == "auto":
        fitting = fitting_scales(values)
        if ask and len(fitting) > 1:
            raise InputError(f"The values ({_span(values)}) fit more than one scale. State it: ", *_choices(fitting))
        if ask and fitting == ("linear",):
            # Logs would raise the negative values to a floor, which is right for background and for nothing else.
            finding = f"The values ({_span(values)}) are neither counts nor logs. To have their logs taken, state "
            raise InputError(finding, *_choices(fitting))
        return fitting[0]
    if not can_be(values, scale):
        raise ScaleError(
            Option("scale", scale),
            f" states {MEANINGS[scale]}, which the values ({_span(values)}) cannot be. They fit ",
            *_choices(fitting_scales(values)),
        )
    return scale


def fitting_scales(X: Cohort) -> tuple[Scale, ...]:
    """The scales that the values of `X` look like, the likeliest first.

    >>> fitting_scales(np.array([[0.5, 6.2, 910.0], [0.0, 12.9, 700.3]]))
    ('counts', 'linear')
    """
    values = np.asarray(X)
    some = _some_genes(values)
    negative = _has_negative(values)
    positive = some[(some > 0) & np.isfinite(some)]
    if not len(positive):
        return ("log",) if negative else ("counts",)
    method: Literal["lower", "higher"] = "lower" if len(positive) > MIN_GENES_TO_JUDGE_SCALE else "higher"
    top = float(np.quantile(positive, 1 - _STRAY, method=method))
    if negative and top <= _LARGEST_CYCLE:
        return ("log",)
    if negative:
        # The z-scores of unlogged values have a tail as long as intensities have.
        return ("log", "linear") if np.sum(some < 0) > _CENTRED_SHARE * np.sum(~np.isnan(some)) else ("linear",)
    tailless = bool(top < _TAIL * positive.mean())
    if np.array_equal(positive, np.floor(positive)):
        return _scales_of_whole_numbers(values, some, may_be_logs=tailless and top <= LARGEST_LOG_VALUE)
    if top > LARGEST_LOG_VALUE:
        return ("counts", "linear", "log") if tailless and top <= _LARGEST_CYCLE else ("counts", "linear")
    return _scales_of_small_fractions(values, some, tailless=tailless)


def can_be(values: FloatArray, scale: Scale) -> bool:
    """Whether a caller who states `scale` may be right: the values need not look like it, but must not rule it out."""
    if scale in ("counts", "log_counts") and _has_negative(values):
        return False
    # The samples' largest values settle nearly every case, so each step of a Pipeline can afford to ask.
    tops = np.fmax.reduce(values, axis=1, initial=0)
    is_log = scale in _LOG_SCALES
    plain = (tops <= LARGEST_LOG_VALUE).all() if is_log else np.median(tops) > _LARGEST_CYCLE
    if plain or values.shape[1] < MIN_GENES_TO_JUDGE_SCALE:
        return True
    return any((other in _LOG_SCALES) == is_log for other in fitting_scales(values))


def linear_floor(values: FloatArray) -> float:
    """The level below which linear values are background, and are raised to it before their log is taken.

    The more values are zero or negative, the more of the smallest positive ones are noise, whose logs would vary most
    and mean least. So it lies above as large a share of the positive values, and at most at their median.
    """
    some = _some_genes(values)
    if not (some > 0).any():
        return 1.0
    undetected = float(np.mean(some <= 0))
    floor = np.quantile(some[some > 0], min(undetected, 0.5)) if undetected else values[values > 0].min()
    # Rounded down to two digits, since a report states it.
    step = 10 ** (np.floor(np.log10(floor)) - 1)
    return float(f"{np.floor(floor / step) * step:.2g}")


def to_counts_or_logs(
    values: FloatArray, scale: Scale, floor: float | None = None, base: float | None = None
) -> FloatArray:
    """Counts for ``counts`` and ``log_counts``; logs for ``log``, and for ``linear`` values raised to `floor`.

    ``log_counts`` are to `base`: by default 2, unless whole counts show that it is e or 10.

    >>> to_counts_or_logs(np.array([[0.0, 1.585, 3.4594]]), "log_counts")
    array([[ 0.,  2., 10.]])
    """
    if scale == "linear":
        return np.log2(np.maximum(values, linear_floor(values) if floor is None else floor))
    if scale != "log_counts":
        return values
    to_log2 = np.log2(base or log_base(values))
    # Values that are no logs must not overflow before they are refused.
    counts = np.exp2(np.minimum(values * to_log2, 2 * LARGEST_LOG_VALUE)) - 1
    whole = np.round(counts)
    # A file's logs are rounded, commonly to four decimals. That must not leave whole counts fractional.
    near = np.abs(counts - whole) <= 1e-4 * to_log2 * (counts + 1)
    # Any large value is that near, so a sample's small ones show whether it held whole counts at all.
    small = (counts > 0) & (counts < _SMALL_COUNT)
    held_whole = (near & small).sum(axis=-1, keepdims=True) >= _WHOLE_SHARE * small.sum(axis=-1, keepdims=True)
    return np.where(near & held_whole, whole, counts)


def log_base(log_counts: FloatArray) -> float:
    """The base of logs of (count + 1): 2, unless whole counts show that it is e or 10."""
    return _base_of_logged_whole_numbers(_some_genes(log_counts)) or 2.0


def _some_genes(values: FloatArray) -> FloatArray:
    n_genes = max(_CELLS_TO_JUDGE // max(len(values), 1), MIN_GENES_TO_JUDGE_SCALE)
    some = take_genes(values, spread_evenly(np.arange(values.shape[1]), n_genes))
    return some if (some > 0).any() else np.asarray(values, dtype=float)


def _scales_of_whole_numbers(values: FloatArray, some: FloatArray, *, may_be_logs: bool) -> tuple[Scale, ...]:
    many_genes = values.shape[1] >= MIN_GENES_TO_JUDGE_SCALE
    if many_genes and may_be_logs:
        # Counts vary between samples by their mean at least, and rounded logs by far less.
        _, mean, variance = gene_moments(some)
        return ("log", "counts") if 0 < np.nansum(variance) < 0.75 * np.nansum(mean) else ("counts", "log")
    has_tail = np.nanmax(some) > _TAIL * np.nanmean(some)
    intensities = many_genes and (_is_floored(some) or (has_tail and _is_levelled(np.log2(some + 1))))
    return ("counts", "linear") if intensities or _adds_up_to(values, 1e6) else ("counts",)


def _scales_of_small_fractions(values: FloatArray, some: FloatArray, *, tailless: bool) -> tuple[Scale, ...]:
    base = _base_of_logged_whole_numbers(some)
    if base is not None:
        logs = some * np.log2(base)
        if _is_floored(logs) or _is_levelled(logs):
            return ("log",)
        # Without the smallest counts, these may be filtered genes or rounded intensities.
        return ("log_counts",) if np.nanmin(logs) < 2 else ("log", "log_counts")
    positive = some[some > 0]
    if 2 * np.sum(positive != np.floor(positive)) <= len(positive):
        # Mostly whole: a shallow library with its missing values filled.
        return ("counts", "linear")
    # Logs of expression average more than a half, unless most genes are barely above a pseudocount.
    if tailless and positive.mean() > 0.5:
        if _are_ratios(some):
            return ("log", "linear")
        # Normalised logs do not leave the middle half of the samples a factor of two apart.
        return ("log", "log_counts") if np.nanmin(some) == 0 and _depth_ratio(some) > 2 else ("log",)
    if _adds_up_to(np.expm1(np.minimum(values, LARGEST_LOG_VALUE)), 1e4):
        # scanpy's log1p of counts per 10,000.
        return ("log",)
    return ("log", "counts", "linear") if tailless and not _adds_up_to(values, 1) else ("counts", "linear", "log")


def _base_of_logged_whole_numbers(some: FloatArray) -> float | None:
    """The base, if most cells are the log2, natural log or log10 of a whole number, at any precision of a file."""
    positive = some[some > 0]
    # Whole logs and a floor may be so by chance.
    telling = positive[(positive != np.floor(positive)) & (positive > positive.min(initial=np.inf))]
    for base, precision in product(_LOG_BASES, (5.1e-3, 5.1e-4, 5.1e-5, 1e-6)):
        logs, rounding = telling * np.log2(base), precision * np.log2(base)
        # Only where whole numbers lie so far apart that at most one cell in five is that near to one by chance.
        logs = logs[logs < -np.log2(10 * rounding * np.log(2))]
        near = np.abs(logs - np.log2(np.round(np.exp2(logs)))) <= rounding
        if len(logs) >= MIN_GENES_TO_JUDGE_SCALE and near.mean() > 0.5:
            return base
    return None


def _are_ratios(some: FloatArray) -> bool:
    """Whether the values lie about one and above zero, as a two-colour array's do before their logs are taken."""
    low, high = np.nanquantile(some, [0.25, 0.75])
    return bool(some.shape[1] >= MIN_GENES_TO_JUDGE_SCALE and np.nanmin(some) > 0 and 0.5 < low < 1 < high < 2)


def _is_levelled(logs: FloatArray) -> bool:
    """Whether values that are hardly ever zero are at much the same level in every sample, as scaled arrays are."""
    has_zeros = np.mean(logs == 0) > _PILE
    return len(logs) >= _SAMPLES_TO_JUDGE_DEPTH and not has_zeros and _depth_ratio(logs) < _LEAST_DEPTH_RATIO


def _depth_ratio(logs: FloatArray) -> float:
    """The upper quartile of the samples' depths over the lower, by the median of ratios in the upper half of genes."""
    mean = gene_moments(logs).mean
    expressed = mean >= np.nanmedian(mean)
    depths = pd.DataFrame(logs[:, expressed] - mean[expressed]).median(axis=1)
    return float(np.exp2(depths.quantile(0.75) - depths.quantile(0.25)))


def _is_floored(some: FloatArray) -> bool:
    """Whether many values rest on a floor above the smallest counts, as thresholded intensities do."""
    lowest = np.nanmin(some)
    return bool(lowest > 1 and np.mean(some == lowest) > _PILE)


def _adds_up_to(values: FloatArray, total: float) -> bool:
    return all(np.isclose(np.nansum(sample), total, rtol=0.01) for sample in values)


def _has_negative(values: FloatArray) -> bool:
    return bool(values.size and np.fmin.reduce(values, axis=None) < 0)


def _span(values: FloatArray) -> str:
    return f"{np.nanmin(values):.3g} to {np.nanmax(values):.3g}"


def _choices(scales: tuple[Scale, ...]) -> list[str | Option]:
    parts: list[str | Option] = []
    for scale in scales:
        parts += [Option("scale", scale), f" for {MEANINGS[scale]}", ", or "]
    return [*parts[:-1], "."]
