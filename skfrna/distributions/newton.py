"""Maximum-likelihood fits of the six families, by one safeguarded Newton iteration."""

import math

import numpy as np

from skfrna.distributions.families import (
    DROPOUT,
    EXPONENTIAL,
    GAUSSIAN,
    MEAN,
    NB,
    POISSON,
    POISSON_THETA,
    SD,
    THETA,
    ZINB,
    ZIP,
)
from skfrna.distributions.likelihood import (
    COUNT,
    EXPOSURE,
    Expansion,
    Gene,
    Point,
    gather,
    gaussian_expansion,
    zinb_expansion,
)
from skfrna.distributions.special import inlined, kernel, vectorised

_LOG_POISSON_THETA = math.log(POISSON_THETA)
_MAX_EVALUATIONS = 200
_LONGEST_STEP = 2.0


@inlined
def _bounded(gradient: float, curvature: float, low: float, high: float) -> float:
    return min(max(gradient / (abs(curvature) + 1e-100), low), high)


@inlined
def _newton_step(expansion: Expansion, third: float, free_second: bool, free_third: bool) -> Point:
    """An uphill step that keeps the third coordinate positive.

    The LDL' factors split the problem into three of one dimension. Each is bounded, and turned uphill where it
    is convex, on its own: a parameter that heads for its boundary does not hold the others back.
    """
    _, (g0, g1, g2), (h00, h01, h02, h11, h12, h22) = expansion
    h00 = -abs(h00) - 1e-100
    l10 = l20 = l21 = step1 = step2 = 0.0
    if free_second:
        l10 = h01 / h00
        g1, h11, h12 = g1 - l10 * g0, -abs(h11 - l10 * h01) - 1e-100, h12 - l10 * h02
        step1 = _bounded(g1, h11, -_LONGEST_STEP, _LONGEST_STEP)
    if free_third:
        l20, l21 = h02 / h00, h12 / h11 if free_second else 0.0
        step2 = _bounded(g2 - l20 * g0 - l21 * g1, h22 - l20 * h02 - l21 * h12, -0.9 * third, max(third, 1.0))
    step1 -= l21 * step2
    step0 = _bounded(g0, h00, -_LONGEST_STEP, _LONGEST_STEP) - l10 * step1 - l20 * step2
    scale = _LONGEST_STEP / max(abs(step1), _LONGEST_STEP)
    return step0 * scale, step1 * scale, step2 * scale


@vectorised
def _climb(
    gene: Gene, family: int, point: Point, tolerance: float, centre: float, spread: float
) -> tuple[float, Point]:
    """The family's highest log-likelihood uphill of `point`, and where it lies."""
    free_second = family == NB or family == ZINB
    free_third = family == ZINB or family == ZIP or family == GAUSSIAN
    best, step, gain = -np.inf, (0.0, 0.0, 0.0), 0.0
    for _ in range(_MAX_EVALUATIONS):
        trial = (point[0] + step[0], point[1] + step[1], point[2] + step[2])
        found = gaussian_expansion(gene, trial, centre, spread) if family == GAUSSIAN else zinb_expansion(gene, trial)
        if found[0] > best + 0.01 * gain:
            best, point = found[0], trial
            step = _newton_step(found, point[2], free_second, free_third)
            gain = step[0] * found[1][0] + step[1] * found[1][1] + (step[2] * found[1][2] if free_third else 0.0)
        else:
            step, gain = (step[0] / 3, step[1] / 3, step[2] / 3), gain / 3
        if not gain > tolerance:
            break
    return best, point


@vectorised
def _moments(gene: Gene, n: int) -> tuple[float, float, float, float]:
    """Of the first `n` counts: the Poisson mean, a first guess of log θ, the Gaussian sd, and the counts' norm."""
    y, s = gene.table[COUNT], gene.table[EXPOSURE]
    total = depth = squares = depth_squares = norm = 0.0
    for i in range(n):
        total += y[i]
        depth += s[i]
    mean = total / depth
    for i in range(n):
        squares += (y[i] - mean * s[i]) ** 2
        depth_squares += s[i] * s[i]
        norm += y[i] * y[i]
    # Never so near the Poisson limit that the likelihood is flat.
    theta = mean * mean * depth_squares / max(squares - total, 0.3 * total)
    return mean, math.log(max(theta, 1e-8)), math.sqrt((squares + 0.1 * n) / depth_squares), math.sqrt(norm)


@kernel
def fit_genes(
    counts: np.ndarray, exposure: np.ndarray, order: np.ndarray, parameters: np.ndarray, log_likelihood: np.ndarray
) -> None:
    """Fit the families in `order` to each row of `counts`, into genes × families (× `PARAMETERS`) arrays.

    A family must come after those that it contains: it falls back on the best of them. Genes without a
    positive count are left as they are.
    """
    table, samples = np.empty((4, counts.shape[1])), np.empty(counts.shape[1], np.int64)
    for g in range(len(counts)):
        gene = gather(counts[g], exposure, table, samples)
        if gene.n_positive == 0:
            continue
        fits, scores = parameters[g], log_likelihood[g]
        mean, log_theta, sd, norm = _moments(gene, gene.n)
        positive_mean, positive_log_theta, _, _ = _moments(gene, gene.n_positive)
        loss = math.log(gene.n / gene.n_positive)
        # Rounding error in a log-likelihood grows with the counts.
        tolerance = 1e-8 + 1e-14 * norm
        for family in order:
            inner = -1
            if family == NB:
                inner = POISSON if scores[POISSON] >= scores[EXPONENTIAL] else EXPONENTIAL
            elif family == ZIP:
                inner = POISSON
            elif family == ZINB:
                inner = NB if scores[NB] >= scores[ZIP] else ZIP

            best, point = -np.inf, (0.0, 0.0, 0.0)
            for attempt in range(2):
                if family == GAUSSIAN:
                    start = (0.0, 0.0, 1.0)
                elif family == POISSON:
                    start = (math.log(mean), _LOG_POISSON_THETA, 0.0)
                elif family == EXPONENTIAL:
                    start = (math.log(mean), 0.0, 0.0)
                elif family == NB:
                    start = (math.log(fits[EXPONENTIAL, MEAN]), log_theta if attempt == 0 else 0.0, 0.0)
                elif loss == 0:
                    break
                elif family == ZIP:
                    start = (math.log(positive_mean), _LOG_POISSON_THETA, loss)
                elif attempt == 0:
                    start = (math.log(positive_mean), positive_log_theta, loss)
                else:
                    start = (math.log(fits[NB, MEAN]), min(math.log(fits[NB, THETA]), log_theta + 2), 0.05 * loss)
                score, end = _climb(gene, family, start, tolerance, mean, sd)
                if score > best:
                    best, point = score, end
                if family != NB and family != ZINB or best > scores[inner] + 10 * tolerance:
                    break

            if inner >= 0 and not best > scores[inner] + tolerance:
                scores[family] = scores[inner]
                for k in range(4):
                    fits[family, k] = fits[inner, k]
            elif family == GAUSSIAN:
                scores[family] = best
                fits[family, MEAN], fits[family, SD] = mean + point[0] * sd / point[2], sd / point[2]
            else:
                scores[family] = best
                fits[family, MEAN], fits[family, DROPOUT] = math.exp(point[0]), -math.expm1(-point[2])
                fits[family, THETA] = math.exp(point[1]) if point[1] < _LOG_POISSON_THETA else np.inf
