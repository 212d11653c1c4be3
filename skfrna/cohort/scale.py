"""The scale of a cohort's values, decided in one place."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from skfrna.exceptions import InputError, Option, ScaleError
from skfrna.numerics.blocks import spread_evenly
from skfrna.typing import Cohort, FloatArray

Scale: TypeAlias = Literal["counts", "log_counts", "linear", "log"]
StatedScale: TypeAlias = Literal["auto", "counts", "log_counts", "linear", "log"]

SCALES: tuple[Scale, ...] = get_args(Scale)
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
# A few samples tell, and spare a copy of the matrix.
_SAMPLES_TO_JUDGE = 32
# The share of cells at either end that may be stray entries.
_STRAY = 0.001
# Unlogged expression spans decades, so its top is tens of times its mean. The top of logs is a few times theirs.
_TAIL = 16
# A value that this share of the cells have exactly is a floor, not a measurement.
_PILE = 0.01
# Under this count, one fraction in fifty is near a whole number by chance; of salmon's counts, over a fifth are whole.
_SMALL_COUNT, _WHOLE_SHARE = 100, 0.1
# What takes logs of base 2, e and 10 to log2, and cells enough to tell them apart by their few small counts.
_TO_LOG2, _CELLS_TO_JUDGE_BASE = (1.0, float(np.log2(np.e)), float(np.log2(10))), 50_000


def decide_scale(X: Cohort, scale: StatedScale = "auto", *, ask: bool = False) -> Scale:
    """The scale of `X`: the stated one if its values can be that, or else the one that they fit.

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
    fitting = fitting_scales(values)
    if scale == "auto":
        if ask and len(fitting) > 1:
            raise InputError(f"The values ({_span(values)}) fit more than one scale. State it: ", *_choices(fitting))
        if ask and fitting == ("linear",):
            # Logs would raise the negative values to a floor, which is right for background and for nothing else.
            finding = f"The values ({_span(values)}) are neither counts nor logs. To have their logs taken, state "
            raise InputError(finding, *_choices(fitting))
        return fitting[0]
    if not can_be(values, scale, fitting):
        raise ScaleError(
            Option("scale", scale),
            f" states {MEANINGS[scale]}, which the values ({_span(values)}) cannot be. They fit ",
            *_choices(fitting),
        )
    return scale


def fitting_scales(X: Cohort) -> tuple[Scale, ...]:
    """The scales that the values of `X` look like, the likeliest first.

    >>> fitting_scales(np.array([[0.5, 6.2, 910.0], [0.0, 12.9, 700.3]]))
    ('counts', 'linear')
    """
    values = np.asarray(X)
    some = np.ascontiguousarray(values[:: 1 + len(values) // _SAMPLES_TO_JUDGE], dtype=float)
    if not (some > 0).any():
        some = np.asarray(values, dtype=float)
    negative = _has_negative(values)
    positive = some[(some > 0) & np.isfinite(some)]
    if not len(positive):
        return ("log",) if negative else ("counts",)
    top = np.quantile(positive, 1 - _STRAY, method="lower" if len(positive) > MIN_GENES_TO_JUDGE_SCALE else "higher")
    if negative:
        # Background subtraction leaves intensities a little below zero. Centred values reach as far down as up.
        lopsided = top > -2 * np.nanquantile(some, _STRAY)
        return ("linear",) if top > _LARGEST_CYCLE and lopsided else ("log",)
    if np.array_equal(positive, np.floor(positive)):
        return _scales_of_whole_numbers(some, positive, top)
    return _scales_of_fractions(some, positive, top)


def can_be(values: FloatArray, scale: Scale, fitting: tuple[Scale, ...] | None = None) -> bool:
    """Whether a caller who states `scale` may be right: the values need not look like it, but must not rule it out."""
    if scale in ("counts", "log_counts") and _has_negative(values):
        return False
    if values.shape[1] < MIN_GENES_TO_JUDGE_SCALE:
        return True
    return is_logarithmic(scale) in map(is_logarithmic, fitting or fitting_scales(values))


def is_logarithmic(scale: Scale) -> bool:
    """Whether values on `scale` are logarithms."""
    return scale in ("log", "log_counts")


def holds_logs(X: Cohort, scale: StatedScale = "auto") -> bool:
    """Whether the values of `X` are logarithms, for a method that needs to know no more. It never asks."""
    return is_logarithmic(decide_scale(X, scale))


def linear_floor(values: FloatArray) -> float:
    """The level below which linear values are background, and are raised to it before their log is taken.

    The more values are zero or negative, the more of the smallest positive ones are noise, whose logs would vary most
    and mean least. So it lies above as large a share of the positive values, and at most at their median.
    """
    some = values[:: 1 + len(values) // _SAMPLES_TO_JUDGE]
    if not (some > 0).any():
        return 1.0
    undetected = float(np.mean(some <= 0))
    floor = np.quantile(some[some > 0], min(undetected, 0.5)) if undetected else values[values > 0].min()
    # Rounded down to two digits, since a report states it.
    step = 10 ** (np.floor(np.log10(floor)) - 1)
    return float(f"{np.floor(floor / step) * step:.2g}")


def to_counts_or_logs(values: FloatArray, scale: Scale, floor: float | None = None) -> FloatArray:
    """Counts for ``counts`` and ``log_counts``; logs for ``log``, and for ``linear`` values raised to `floor`.

    ``log_counts`` are to base 2, unless whole counts show that the base is e or 10.

    >>> to_counts_or_logs(np.array([[0.0, 1.585, 3.4594]]), "log_counts")
    array([[ 0.,  2., 10.]])
    """
    if scale == "linear":
        return np.log2(np.maximum(values, linear_floor(values) if floor is None else floor))
    if scale != "log_counts":
        return values
    return counts_behind(values, factor_to_log2(values))


def factor_to_log2(log_counts: FloatArray) -> float:
    """What to multiply logs of (count + 1) by to have them to base 2."""
    some = np.asarray(log_counts[:: 1 + len(log_counts) // _SAMPLES_TO_JUDGE], dtype=float)
    return _unit_of_logged_whole_numbers(some[some > 0]) or 1.0


def counts_behind(log_counts: FloatArray, to_log2: float) -> FloatArray:
    """The counts of samples × genes `log_counts`, whose `factor_to_log2` is given."""
    counts = np.exp2(log_counts * to_log2) - 1
    whole = np.round(counts)
    # A file's logs are rounded, commonly to four decimals. That must not leave whole counts fractional.
    near = np.abs(counts - whole) <= 1e-4 * to_log2 * (counts + 1)
    # Any large value is that near, so a sample's small ones show whether it held whole counts at all.
    small = (counts > 0) & (counts < _SMALL_COUNT)
    held_whole = (near & small).sum(axis=-1, keepdims=True) >= _WHOLE_SHARE * small.sum(axis=-1, keepdims=True)
    return np.where(near & held_whole, whole, counts)


def _scales_of_whole_numbers(some: FloatArray, positive: FloatArray, top: float) -> tuple[Scale, ...]:
    if top <= LARGEST_LOG_VALUE and top < _TAIL * positive.mean() and some.shape[1] >= MIN_GENES_TO_JUDGE_SCALE:
        # Counts vary between samples by their mean at least, and rounded logs by far less.
        steps = np.diff(some, axis=0)
        steady = np.nansum(steps**2) / 2 < 0.75 * np.nansum(some[1:])
        return ("log", "counts") if steady else ("counts", "log")
    # Rounded intensities rest on a floor above zero, and rounded TPM add up to a million.
    floored = _is_floored(some) and np.nanmin(some) > 1 and some.shape[1] >= MIN_GENES_TO_JUDGE_SCALE
    per_million = np.allclose(np.nansum(some, axis=1), 1e6, rtol=0.01)
    return ("counts", "linear") if floored or per_million or _is_levelled(some) else ("counts",)


def _scales_of_fractions(some: FloatArray, positive: FloatArray, top: float) -> tuple[Scale, ...]:
    tailless = top < _TAIL * positive.mean()
    if top > LARGEST_LOG_VALUE:
        return ("counts", "linear", "log") if tailless and top <= _LARGEST_CYCLE else ("counts", "linear")
    to_log2 = _unit_of_logged_whole_numbers(positive)
    if to_log2 is not None:
        return _scales_of_logged_whole_numbers(some * to_log2)
    if 2 * np.sum(positive != np.floor(positive)) <= len(positive):
        # Mostly whole: a shallow library with its gaps filled.
        return ("counts", "linear")
    # Logs of expression average more than a half, unless most genes are barely above a pseudocount.
    if tailless and positive.mean() > 0.5:
        if _are_ratios(some):
            return ("log", "linear")
        # Normalised logs do not leave the middle half of the samples a factor of two apart.
        raw = np.mean((some == 0).any(axis=1)) > 0.5 and _spread_of_totals(np.exp2(some) - 1) > 2
        return ("log", "log_counts") if raw else ("log",)
    totals = np.nansum(np.expm1(np.minimum(some, LARGEST_LOG_VALUE)), axis=1)
    if np.allclose(totals, 1e4, rtol=0.01):
        # scanpy's log1p of counts per 10,000.
        return ("log",)
    proportions = np.allclose(np.nansum(some, axis=1), 1)
    return ("log", "counts", "linear") if tailless and not proportions else ("counts", "linear", "log")


def _scales_of_logged_whole_numbers(some: FloatArray) -> tuple[Scale, ...]:
    """Logs of counts, unless they are those of rounded intensities."""
    if np.nanmin(some) < 2:
        return ("log",) if _is_levelled(np.exp2(some) - 1) else ("log_counts",)
    # The smallest counts are absent: the genes were filtered, or the intensities floored.
    return ("log",) if _is_floored(some) or _is_levelled(np.exp2(some)) else ("log", "log_counts")


def _unit_of_logged_whole_numbers(positive: FloatArray) -> float | None:
    """The factor that takes the cells to log2, if most are the log2, natural log or log10 of a whole number."""
    # Whole logs and a floor may be so by chance.
    telling = positive[(positive != np.floor(positive)) & (positive > positive.min(initial=np.inf))]
    telling = spread_evenly(telling, _CELLS_TO_JUDGE_BASE)
    return next((unit for unit in _TO_LOG2 if _are_logs_of_whole_numbers(telling * unit, unit)), None)


def _are_logs_of_whole_numbers(telling: FloatArray, unit: float) -> bool:
    """Whether most cells are log2 of a whole number, at any precision that a file may have rounded them to."""
    for rounding in unit * np.array([5.1e-3, 5.1e-4, 5.1e-5, 1e-6]):
        # Only where whole numbers lie so far apart that at most one cell in five is that near to one by chance.
        logs = telling[telling < -np.log2(10 * rounding * np.log(2))]
        near = np.abs(logs - np.log2(np.round(np.exp2(logs)))) <= rounding
        if len(logs) >= MIN_GENES_TO_JUDGE_SCALE and near.mean() > 0.5:
            return True
    return False


def _are_ratios(some: FloatArray) -> bool:
    """Whether the values lie about one and above zero, as a two-colour array's do before their logs are taken."""
    low, high = np.nanquantile(some, [0.25, 0.75])
    return bool(some.shape[1] >= MIN_GENES_TO_JUDGE_SCALE and np.nanmin(some) > 0 and 0.5 < low < 1 < high < 2)


def _is_levelled(linear: FloatArray) -> bool:
    """Whether values that are hardly ever zero have much the same total in every sample, as scaled arrays do."""
    if len(linear) < 8 or linear.shape[1] < MIN_GENES_TO_JUDGE_SCALE or np.mean(linear == 0) > _PILE:
        return False
    # The middle half of real libraries differ in depth by 40% or more; of scaled arrays, by about 10%.
    return bool(_spread_of_totals(linear) < 1.2 and np.nanmax(linear) > _TAIL * np.nanmean(linear))


def _spread_of_totals(linear: FloatArray) -> float:
    """The upper quartile of the samples' totals over the lower."""
    low, high = np.quantile(np.nansum(linear, axis=1), [0.25, 0.75])
    return float(high / low) if low > 0 else np.inf


def _is_floored(some: FloatArray) -> bool:
    return bool(np.mean(some == np.nanmin(some)) > _PILE)


def _has_negative(values: FloatArray) -> bool:
    return bool(values.size and np.fmin.reduce(values, axis=None) < 0)


def _span(values: FloatArray) -> str:
    return f"{np.nanmin(values):.3g} to {np.nanmax(values):.3g}"


def _choices(scales: tuple[Scale, ...]) -> list[str | Option]:
    parts: list[str | Option] = []
    for scale in scales:
        parts += [Option("scale", scale), f" for {MEANINGS[scale]}", ", or "]
    return [*parts[:-1], "."]
