"""NBDistributionSelector beside statsmodels, edgeR and scipy."""

import contextlib
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import statsmodels.api as sm
from harness import Case, duration, extrapolated, in_r, report, seconds, seconds_and_peak
from scipy import stats

from skfrna import NBDistributionSelector

SIZES = [(40, 300), (100, 15_000), (500, 30_000)]
LARGE = (1000, 60_000)
STATSMODELS = [sm.Poisson, sm.NegativeBinomial, sm.ZeroInflatedPoisson, sm.ZeroInflatedNegativeBinomialP]
STATSMODELS_GENES = 60
# edgeR gets this many counts, and its time is scaled up.
SAMPLED_COUNTS = 1_500_000


def simulate(n_samples: int, n_genes: int) -> np.ndarray:
    """NB counts at unequal depths; about a sixth are zero, as in FFPE cohorts."""
    rng = np.random.default_rng(0)
    depth, mean, theta = (
        rng.lognormal(0, 0.5, n_samples),
        rng.lognormal(3.5, 2.8, n_genes),
        rng.lognormal(0.3, 1, n_genes),
    )
    counts = np.empty((n_samples, n_genes))
    for row, size in zip(counts, depth, strict=True):
        row[:] = rng.negative_binomial(theta, theta / (theta + size * mean))
    return counts


def statsmodels_fits(counts: np.ndarray, exposure: np.ndarray) -> None:
    with warnings.catch_warnings(action="ignore"):
        for y in counts.T:
            for model in STATSMODELS:
                with contextlib.suppress(np.linalg.LinAlgError):
                    model(y, np.ones(len(y)), exposure=exposure).fit(disp=0, maxiter=200)


def fitted_nb(counts: np.ndarray) -> Iterator[Case]:
    model = NBDistributionSelector(["nb"]).fit(counts)
    mean, theta = model.parameters_.nb.to_numpy().T
    theta, mean_depth = np.minimum(theta, 1e8), model.library_sizes_.mean()

    def chance(rows: np.ndarray) -> np.ndarray:
        return theta / (theta + np.outer(rows.sum(axis=1) / mean_depth, mean))

    def scipy_score(rows: np.ndarray) -> float:
        return stats.nbinom.logpmf(rows, theta, chance(rows)).sum()

    for work, rows in (("`score`", counts), ("`score`, one sample", counts[:1])):
        yield Case(work, partial(model.score, rows), "nbinom.logpmf", partial(scipy_score, rows))
    yield Case(
        "`sample`", lambda: model.sample(len(counts)), "nbinom.rvs", lambda: stats.nbinom.rvs(theta, chance(counts))
    )


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    counts = simulate(n_samples, n_genes)
    fit, exposure = partial(NBDistributionSelector().fit, counts), counts.sum(axis=1) / counts.sum(axis=1).mean()
    few = counts[:, counts.any(axis=0)][:, :STATSMODELS_GENES]
    peer = extrapolated(partial(statsmodels_fits, few, exposure), n_genes / STATSMODELS_GENES)
    yield Case("`fit`: six families, with KS", fit, "statsmodels, four families*", peer)
    part = counts[:, : SAMPLED_COUNTS // n_samples]
    setup = "library(edgeR); y <- DGEList(counts); estimateDisp(y[1:20, ])"
    yield Case(
        "The same", fit, "edgeR, NB only*", in_r(setup, "estimateDisp(y)", n_genes / part.shape[1], counts=part.T)
    )
    yield from fitted_nb(counts)


def scaling() -> Iterator[str]:
    n_samples, n_genes = LARGE
    for shape in (LARGE, (n_samples // 4, n_genes), (n_samples, n_genes // 4)):
        counts = simulate(*shape)
        time, peak = seconds_and_peak(partial(NBDistributionSelector().fit, counts))
        yield f"- `fit`, {shape[0]:,} × {shape[1]:,}: {duration(time)}, {peak:,.0f} MB."
    yield f"- A second core gives {time / seconds(partial(NBDistributionSelector(n_jobs=2).fit, counts)):.1f}×."


if __name__ == "__main__":
    report(cases, SIZES, scaling)
