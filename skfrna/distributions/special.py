"""Special functions without branches or library calls, so that a loop over counts compiles to SIMD."""

import math

import numpy as np
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from skfrna.runtime.kernels import compiled

_HELPER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Inlined into the loops. Reordering their arithmetic would undo the guards against cancellation.
inlined = njit(forceinline=True, fastmath={"contract"}, **_HELPER)
# A loop over counts, whose sums may be reordered into lanes.
vectorised = njit(fastmath={"contract", "reassoc", "nsz"}, **_HELPER)
# Called from Python.
kernel = compiled(error_model="numpy", fastmath=False)

NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)

_LOG_2 = math.log(2)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ATANH_SERIES = 2 / np.arange(19.0, 0, -2)
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])
_MILLS_PIVOT = 5.0


def _mills_series() -> np.ndarray:
    """Coefficients of (x + pivot) × Mills' ratio, which is smooth in t = (x − pivot) / (x + pivot)."""

    def smooth(t: np.ndarray) -> np.ndarray:
        x = _MILLS_PIVOT * (1 + t) / (1 - t)
        return (x + _MILLS_PIVOT) * erfcx(x / math.sqrt(2)) * math.sqrt(math.pi / 2)

    return Chebyshev.interpolate(smooth, 20).convert(kind=Polynomial).coef[::-1].copy()


_MILLS_SERIES = _mills_series()


@inlined
def _log_near(x: float, x_less_one: float) -> float:
    bits = np.float64(x).view(np.int64)
    power = (bits - _ROOT_HALF_BITS) >> 52
    excess = x_less_one if power == 0 else np.int64(bits - (power << 52)).view(np.float64) - 1.0
    ratio = excess / (2.0 + excess)
    series = 0.0
    for i in range(10):
        series = series * (ratio * ratio) + _ATANH_SERIES[i]
    return ratio * series + np.float64(np.int32(power)) * _LOG_2


@inlined
def log(x: float) -> float:
    """The logarithm of a positive, finite `x`."""
    return _log_near(x, x - 1.0)


@inlined
def log1p(x: float) -> float:
    """log(1 + x), exact for a small `x`."""
    return _log_near(1.0 + x, x)


@inlined
def exp(x: float) -> float:
    """The exponential of `x` below 700; about 1e-304 where it would underflow."""
    x = x if x > -700.0 else -700.0
    power = np.floor(x * (1 / _LOG_2) + 0.5)
    rest = x - power * _LOG_2
    series = 0.0
    for i in range(13):
        series = series * rest + _EXP_SERIES[i]
    return series * np.int64((np.int32(power) + 1023) << 52).view(np.float64)


@inlined
def mills_ratio(x: float) -> float:
    """The normal distribution's upper tail over its density, for `x` of 0 or more."""
    inverse = 1.0 / (x + _MILLS_PIVOT)
    t = (x - _MILLS_PIVOT) * inverse
    series = 0.0
    for i in range(21):
        series = series * t + _MILLS_SERIES[i]
    return series * inverse


@inlined
def normal_cdf(z: float) -> float:
    """The standard normal distribution function."""
    tail = NORMAL_PEAK * exp(-0.5 * z * z) * mills_ratio(abs(z))
    return tail if z < 0 else 1.0 - tail


@inlined
def _stirling_rest(z: float) -> tuple[float, float, float, float]:
    """Γ(z + 6) / Γ(z), and what log Γ, digamma and trigamma add to the leading terms of their series at z + 6."""
    u, du = z * (z + 5.0), 2.0 * z + 5.0
    product = u * (u + 4.0) * (u + 6.0)
    slope = (3.0 * u + 20.0) * u + 24.0
    inverse = 1.0 / (product * (z + 6.0))
    r, per_product = inverse * product, inverse * (z + 6.0)
    r2 = r * r
    first = slope * du * per_product
    second = ((6.0 * u + 20.0) * du * du + 2.0 * slope) * per_product
    return (
        product,
        r * (1 / 12 - r2 * (1 / 360 - r2 * (1 / 1260 - r2 * (1 / 1680 - r2 * (1 / 1188))))),
        -0.5 * r - r2 * (1 / 12 - r2 * (1 / 120 - r2 * (1 / 252 - r2 * (1 / 240)))) - first,
        r2 * (0.5 + r * (1 / 6 - r2 * (1 / 30 - r2 * (1 / 42)))) + first * first - second,
    )


@inlined
def log_rising(y: float, theta: float) -> tuple[float, float, float]:
    """log(Γ(y + θ) / (Γ(θ) θ^y)), and the rise of digamma and of trigamma from θ to y + θ.

    No two large terms cancel, so the results hold up to the Poisson limit. At θ = 1 the first is log(y!).
    """
    product, rest, rest1, rest2 = _stirling_rest(y + theta)
    base_product, base, base1, base2 = _stirling_rest(theta)
    shifted = theta + 6.0
    growth = y * (1.0 / shifted)
    log_growth = log1p(growth)
    value = (y + shifted - 0.5) * log_growth + y * (log1p(6.0 / theta) - 1.0)
    return (
        value + (rest - base) - log(product * (1.0 / base_product)),
        log_growth + (rest1 - base1),
        (rest2 - base2) - growth / (y + shifted),
    )
