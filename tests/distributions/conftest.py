from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats


def _cdf(family, fit, y, exposure):
    mean, dropout = fit["mean"] * exposure, fit.get("dropout", 0)
    theta = 1 if family == "exponential" else fit.get("theta", np.inf)
    if family == "gaussian":
        cdf = stats.norm.cdf(y + 0.5, mean, fit["sd"] * exposure)
    else:
        cdf = stats.poisson.cdf(y, mean) if theta == np.inf else stats.nbinom.cdf(y, theta, theta / (theta + mean))
    return np.where(y < 0, 0, dropout + (1 - dropout) * cdf)


def _log_pmf(family, fit, y, exposure):
    mean, dropout = fit["mean"] * exposure, fit.get("dropout", 0)
    theta = 1 if family == "exponential" else fit.get("theta", np.inf)
    with np.errstate(divide="ignore"):
        if family == "gaussian":
            sd = fit["sd"] * exposure
            near, far = (stats.norm.logsf((np.abs(y - mean) + half) / sd) for half in (-0.5, 0.5))
            return np.where(y == 0, stats.norm.logcdf(0.5, mean, sd), near + np.log(-np.expm1(far - near)))
        base = stats.poisson(mean) if theta == np.inf else stats.nbinom(theta, theta / (theta + mean))
        return np.logaddexp(np.log1p(-dropout) + base.logpmf(y), np.log(dropout * (y == 0)))


@pytest.fixture(scope="session")
def scipy_family():
    """Each family's cdf and log_pmf from scipy, given its name, its parameters, counts and relative depths."""
    return SimpleNamespace(cdf=_cdf, log_pmf=_log_pmf)


@pytest.fixture(scope="session")
def simulate():
    """NB counts at unequal depths, with a wide range of means and dispersions."""

    def draw(n_samples, n_genes, dropout=0.0, seed=0):
        rng = np.random.default_rng(seed)
        mean = np.outer(rng.lognormal(0, 0.5, n_samples), rng.lognormal(3, 1.8, n_genes))
        theta = rng.lognormal(0.5, 1, n_genes)
        return rng.negative_binomial(theta, theta / (theta + mean)) * (rng.random(mean.shape) >= dropout)

    return draw
