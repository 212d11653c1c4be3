"""Empirical Bayes: each gene's variance is drawn towards that of all genes (Smyth 2004)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, fdtrc, polygamma

from skfrna.differential.least_squares import Fit
from skfrna.typing import FloatArray

# A gene that the design fits exactly would pull the mean of the log variances to minus infinity.
_SMALLEST_SHARE_OF_MEDIAN = 1e-5
# The spread of fewer variances says nothing.
_MIN_GENES = 3
# A prior this heavy leaves a gene's own variance no say, as an infinite one would.
_MAX_PRIOR_FREEDOM = 1e8
# Unequal weights give a stratum a share of about this order in an effect that the design gives it none in.
_NEGLIGIBLE_SHARE = 0.01


def moderate(fit: Fit) -> Fit:
    """`fit` with each gene's posterior variance in each stratum, and the degrees of freedom that it has."""
    variances, freedoms = fit.variance.copy(), fit.freedom.copy()
    for variance, freedom in zip(variances.T, freedoms.T, strict=True):
        known = freedom > 0
        if known.sum() >= _MIN_GENES and np.median(variance[known]) > 0:
            prior, prior_freedom = _prior(variance[known], freedom[known])
            variance[:] = (freedom * variance + prior_freedom * prior) / (freedom + prior_freedom)
            freedom[:] = np.minimum(freedom + prior_freedom, freedom[known].sum())
    return fit._replace(variance=variances, freedom=freedoms)


def t_test(fit: Fit, contrast: FloatArray, inflation: FloatArray | float) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each gene's effect, t and two-sided p-value, with Satterthwaite's degrees of freedom over the strata."""
    parts = fit.contrast_variance(contrast[None])[:, :, 0]
    parts *= _needed(fit.variance, parts / parts.sum(axis=1, keepdims=True))
    variance = parts.sum(axis=1)
    effect = np.where(np.isnan(variance), np.nan, fit.effects @ contrast)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = effect / np.sqrt(variance)
        freedom = variance**2 / np.sum(parts**2 / np.maximum(fit.freedom, 1), axis=1)
    return effect, t, _pvalue(t**2, 1, freedom, inflation)


def f_test(fit: Fit, inflation: FloatArray | float = 1) -> tuple[FloatArray, FloatArray]:
    """F and its p-value for all tested effects together, or for as many of them as a gene's data determine."""
    rank = fit.rank()
    precision, freedom = effect_precision(fit)
    f = np.einsum("gi,gij,gj->g", fit.effects, precision, fit.effects) / np.where(rank > 0, rank, np.nan)
    return f, _pvalue(f, rank, freedom, inflation)


def effect_precision(fit: Fit) -> tuple[FloatArray, FloatArray]:
    """Each gene's inverse covariance of the tested effects, NaN if it is unknown, and its degrees of freedom."""
    shares = np.einsum("gij,gsji->gs", np.linalg.inv(fit.covariance.sum(axis=1)), fit.covariance) / fit.effects.shape[1]
    variance = _needed(fit.variance, shares)
    largest = variance.max(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        # A stratum without any variance, as between exact copies, would leave the covariance singular.
        relative = np.fmax(variance / largest[:, None], np.finfo(np.float32).eps)
        precision = np.linalg.inv(np.einsum("gsij,gs->gij", fit.covariance, relative)) / largest[:, None, None]
    return precision, 1 / np.sum(np.maximum(shares, 0) / np.maximum(fit.freedom, 1), axis=1)


def _pvalue(f: FloatArray, rank: FloatArray | int, freedom: FloatArray, inflation: FloatArray | float) -> FloatArray:
    """F's upper tail. Fewer degrees of freedom make it heavier, but would lower the large p-values."""
    return np.maximum(fdtrc(rank, freedom, f), fdtrc(rank / inflation, freedom / inflation, f))


def _needed(variance: FloatArray, shares: FloatArray) -> FloatArray:
    """An unknown `variance` is no obstacle in a stratum that has next to no share in the effect."""
    return np.where(np.isnan(variance) & (shares < _NEGLIGIBLE_SHARE), 0, variance)


def _prior(variance: FloatArray, freedom: FloatArray) -> tuple[float, float]:
    """The prior's variance and degrees of freedom, from the mean and the variance of the log variances."""
    variance = np.maximum(variance, _SMALLEST_SHARE_OF_MEDIAN * np.median(variance))
    logs = np.log(variance) - digamma(freedom / 2) + np.log(freedom / 2)
    excess = logs.var(ddof=1) - polygamma(1, freedom / 2).mean()
    half = _MAX_PRIOR_FREEDOM / 2
    if excess > polygamma(1, half):
        half = brentq(lambda x: polygamma(1, x) - excess, 1 / half, half)
    return float(np.exp(logs.mean() + digamma(half) - np.log(half))), 2 * half
