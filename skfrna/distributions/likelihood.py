"""One gene's log-likelihood, with its gradient and Hessian in three coordinates."""

import math
from typing import NamedTuple

import numpy as np

from skfrna.distributions.special import NORMAL_PEAK, exp, inlined, log, log1p, log_rising, mills_ratio, vectorised

Point = tuple[float, float, float]
# The log-likelihood, its gradient, and its Hessian as (00, 01, 02, 11, 12, 22).
Expansion = tuple[float, Point, tuple[float, float, float, float, float, float]]

# The rows of a gene's table. CONSTANT is what no parameter changes: y log(exposure) − log(y!).
COUNT, EXPOSURE, CONSTANT, LOG_PROBABILITY = range(4)
# Below this half-width, in standard deviations, a bin's probability is proportional to its width.
_NARROW_BIN = 1e-5


class Gene(NamedTuple):
    """One gene's `n` measured counts, the `n_positive` non-zero ones first, in the columns of `table`."""

    table: np.ndarray
    n_positive: int
    n: int


@vectorised
def gather(counts: np.ndarray, exposure: np.ndarray, table: np.ndarray, samples: np.ndarray) -> Gene:
    """Lay a gene out in `table`, without NaN and empty samples; `samples` receives each column's sample."""
    n = 0
    for i in range(len(counts)):
        samples[n] = i
        n += (counts[i] > 0) & (exposure[i] > 0)
    n_positive = n
    for i in range(len(counts)):
        if counts[i] == 0 and exposure[i] > 0:
            samples[n] = i
            n += 1
    y, s, constant = table[COUNT], table[EXPOSURE], table[CONSTANT]
    for i in range(n):
        y[i], s[i] = counts[samples[i]], exposure[samples[i]]
    for i in range(n_positive):
        constant[i] = y[i] * log(s[i]) - log_rising(y[i], 1.0)[0]
    return Gene(table, n_positive, n)


@inlined
def _mean_terms(y: float, mu: float, theta: float) -> tuple[float, float, float, float, float, float]:
    """−(y + θ) log(1 + μ/θ), and the NB's derivatives in log μ and log θ bar those of the gamma functions."""
    odds = mu * (1.0 / theta)
    log_sum, p = log1p(odds), 1.0 / (1.0 + odds)
    q, residual = odds * p, (y - mu) * p
    return (
        -(y + theta) * log_sum,
        residual,
        -theta * log_sum - residual,
        -(y + theta) * q * p,
        residual * q,
        theta * (q - log_sum) - residual * q,
    )


@vectorised
def zinb_expansion(gene: Gene, point: Point) -> Expansion:
    """The ZINB at (log mean, log θ, −log(1 − dropout)). Fills the gene's LOG_PROBABILITY row."""
    table, n_positive, n = gene
    log_mean, log_theta, loss = point
    mean, theta, dropout = math.exp(log_mean), math.exp(log_theta), -math.expm1(-loss)
    total = g0 = g1 = h00 = h01 = h02 = h11 = h12 = h22 = 0.0
    y, s, constant, log_p = table[COUNT], table[EXPOSURE], table[CONSTANT], table[LOG_PROBABILITY]
    for i in range(n_positive):
        rising, digamma, trigamma = log_rising(y[i], theta)
        value, d0, d1, d00, d01, d11 = _mean_terms(y[i], mean * s[i], theta)
        value += constant[i] + y[i] * log_mean + rising - loss
        log_p[i] = value
        total += value
        g0 += d0
        g1 += d1 + theta * digamma
        h00 += d00
        h01 += d01
        h11 += d11 + theta * (digamma + theta * trigamma)

    g2 = -float(n_positive)
    s, log_p = s[n_positive:n], log_p[n_positive:n]
    for i in range(len(s)):
        value, d0, d1, d00, d01, d11 = _mean_terms(0.0, mean * s[i], theta)
        sampled = (1.0 - dropout) * exp(value)
        per_zero = 1.0 / (dropout + sampled)
        # The chance that this zero is no dropout, and the derivative in the third coordinate.
        real, d2 = sampled * per_zero, per_zero - 1.0
        inflated = log(dropout + sampled)
        value = inflated if loss > 0 else value
        log_p[i] = value
        total += value
        g0 += real * d0
        g1 += real * d1
        g2 += d2
        h00 += real * (d00 + (1.0 - real) * d0 * d0)
        h01 += real * (d01 + (1.0 - real) * d0 * d1)
        h11 += real * (d11 + (1.0 - real) * d1 * d1)
        h02 -= real * per_zero * d0
        h12 -= real * per_zero * d1
        h22 -= d2 * per_zero
    return total, (g0, g1, g2), (h00, h01, h02, h11, h12, h22)


@vectorised
def gaussian_expansion(gene: Gene, point: Point, centre: float, spread: float) -> Expansion:
    """The binned Gaussian at ((mean − centre) / sd, unused, spread / sd), in which it is concave.

    A count takes the unit-wide bin around it, and zero all that lies below ½. Fills the LOG_PROBABILITY row.
    """
    shift, _, sharpness = point
    y, s, log_p = gene.table[COUNT], gene.table[EXPOSURE], gene.table[LOG_PROBABILITY]
    total = g0 = g2 = h00 = h02 = h22 = 0.0
    per_sd, per_sharpness = sharpness / spread, 1.0 / sharpness
    for i in range(gene.n):
        zero, unit = y[i] == 0, per_sd / s[i]
        z, half = (y[i] - centre * s[i]) * unit - shift, 0.5 * unit
        widened = half if zero | (half > _NARROW_BIN) else _NARROW_BIN
        # Mirrored into the upper tail, and scaled by the density at the bin's nearer edge: nothing underflows.
        side = -1.0 if zero | (z < 0) else 1.0
        low = side * z - widened
        high = abs(low) + 40.0 if zero else low + 2.0 * widened
        near = low if low > 0 else 0.0
        at_low = NORMAL_PEAK * exp(0.5 * (near - low) * (near + low))
        at_high = NORMAL_PEAK * exp(0.5 * (near - high) * (near + high))
        tail = at_low * mills_ratio(abs(low))
        mass = (tail if low > 0 else 1.0 - tail) - at_high * mills_ratio(high)
        value = log(mass * half / widened) - 0.5 * near * near
        log_p[i] = value
        total += value
        per_mass = 1.0 / mass
        at_low, at_high = at_low * per_mass, at_high * per_mass
        low_rate, high_rate = (low + side * shift) * per_sharpness, (high + side * shift) * per_sharpness
        d0, d2 = side * (at_low - at_high), at_high * high_rate - at_low * low_rate
        g0 += d0
        g2 += d2
        h00 += at_low * low - at_high * high - d0 * d0
        h02 += side * (at_high * high * high_rate - at_low * low * low_rate) - d0 * d2
        h22 += at_low * low * low_rate * low_rate - at_high * high * high_rate * high_rate - d2 * d2
    return total, (g0, 0.0, g2), (h00, 0.0, h02, 0.0, 0.0, h22)
