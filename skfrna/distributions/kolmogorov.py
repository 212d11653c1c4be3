"""The Kolmogorov–Smirnov distance for counts whose distribution differs from sample to sample.

Each count y spreads one unit evenly over [P(Y < y), P(Y ≤ y)] under its own sample's distribution. If the fit is
right, the pooled units are uniform on [0, 1], and D is the largest distance to that. With equal depths this is exactly
the largest distance between the empirical and the fitted distribution function on the integers.
"""

import numpy as np

from skfrna.distributions.probabilities import count_probabilities
from skfrna.distributions.special import kernel

# Probabilities become whole numbers of this many steps, so that an interval's end and its slope share one
# 64-bit word, which numpy sorts with SIMD.
_STEPS = 2**30


def ks_distance(counts: np.ndarray, exposure: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """D for each row of genes × samples `counts`, given one fit per gene; 0 for a gene without a fit."""
    log_p, cdf = count_probabilities(counts, exposure, parameters, cumulative=True)
    knots, sizes = np.empty((len(counts), 2 * counts.shape[1]), np.int64), np.empty(len(counts))
    _pack_knots(np.exp(log_p), cdf, knots, sizes)
    knots.sort(axis=1)
    distance = np.zeros(len(counts))
    _largest_distances(knots, sizes, distance)
    return distance


@kernel
def _pack_knots(mass: np.ndarray, cdf: np.ndarray, knots: np.ndarray, sizes: np.ndarray) -> None:
    n = mass.shape[1]
    for g in range(len(mass)):
        size = 0
        for i in range(n):
            measured = cdf[g, i] == cdf[g, i]
            size += measured
            end = np.int32(min(max(cdf[g, i] * _STEPS + 0.5, 1.0), _STEPS) if measured else 1.0)
            width = np.int32(min(max(mass[g, i] * _STEPS + 0.5, 1.0), end) if measured else 1.0)
            slope = np.float32(measured / width)
            knots[g, i] = (np.int64(end - width) << 32) | np.int64(np.float32(slope).view(np.uint32))
            knots[g, n + i] = (np.int64(end) << 32) | np.int64(np.float32(-slope).view(np.uint32))
        sizes[g] = size


@kernel
def _largest_distances(knots: np.ndarray, sizes: np.ndarray, distance: np.ndarray) -> None:
    for g in range(len(knots)):
        excess = slope = largest = 0.0
        uniform_slope, position = sizes[g] / _STEPS, 0
        for i in range(knots.shape[1]):
            knot = knots[g, i]
            excess += (slope - uniform_slope) * ((knot >> 32) - position)
            largest = max(largest, abs(excess))
            position = knot >> 32
            slope += float(np.uint32(knot & 0xFFFFFFFF).view(np.float32))
        distance[g] = largest / max(sizes[g], 1.0)
