"""NBDistributionSelector beside statsmodels, edgeR and scipy, and the generators beside scipy."""

import contextlib
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import psutil
import statsmodels.api as sm
from harness import Comparison, r_seconds, seconds, seconds_and_peak
from scipy import stats

from skfrna import NBDistributionSelector, datasets

SIZES = [(40, 300), (100, 15_000), (500, 30_000)]
LARGE = (1000, 60_000)
STATSMODELS = [sm.Poisson, sm.NegativeBinomial, sm.ZeroInflatedPoisson, sm.ZeroInflatedNegativeBinomialP]
STATSMODELS_GENES = 60
# The slower peers get this many counts, and their time is scaled up.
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


def comparisons() -> Iterator[Comparison]:
    NBDistributionSelector().fit(simulate(20, 20))
    for n_samples, n_genes in SIZES:
        counts, size = simulate(n_samples, n_genes), f"{n_samples} × {n_genes:,}"
        repeats = 3 if counts.size < SAMPLED_COUNTS else 1
        exposure, model = counts.sum(axis=1) / counts.sum(axis=1).mean(), NBDistributionSelector()
        ours = seconds(partial(model.fit, counts), repeats)

        few = counts[:, model.support_][:, :STATSMODELS_GENES]
        peer = seconds(partial(statsmodels_fits, few, exposure)) * n_genes / few.shape[1]
        yield Comparison("Six families, with KS", size, ours, f"statsmodels, four (from {few.shape[1]} genes)", peer)

        part = counts[:, : SAMPLED_COUNTS // n_samples]
        scale = n_genes / part.shape[1]
        sampled = f" (from {part.shape[1]:,} genes)" if scale > 1 else ""
        setup = "library(edgeR); y <- DGEList(counts); estimateDisp(y[1:20, ])"
        peer = scale * r_seconds(setup, "estimateDisp(y)", counts=part.T)
        yield Comparison("Six families, with KS", size, ours, f"edgeR estimateDisp, NB only{sampled}", peer)
        frame = pd.DataFrame(part, dtype=np.float32).add_prefix("G")
        ours = scale * seconds(partial(NBDistributionSelector().fit, frame), repeats)
        yield Comparison(f"The same on a float32 DataFrame{sampled}", size, ours, "edgeR estimateDisp", peer)

        yield from fitted_nb(part, f"{n_samples} × {part.shape[1]:,}")
        peer = seconds(partial(stats.nbinom.rvs, 1, 1 / 101, size=part.shape), repeats)
        ours = seconds(partial(datasets.make_nb_counts, *part.shape), repeats)
        yield Comparison("make_nb_counts", f"{n_samples} × {part.shape[1]:,}", ours, "scipy nbinom.rvs, no truth", peer)


def fitted_nb(counts: np.ndarray, size: str) -> Iterator[Comparison]:
    model = NBDistributionSelector(["nb"]).fit(counts)
    mean, theta = model.parameters_.nb.to_numpy().T
    theta, mean_depth = np.minimum(theta, 1e8), model.library_sizes_.mean()

    def chance(rows: np.ndarray) -> np.ndarray:
        return theta / (theta + np.outer(rows.sum(axis=1) / mean_depth, mean))

    def scipy_score(rows: np.ndarray) -> float:
        return stats.nbinom.logpmf(rows, theta, chance(rows)).sum()

    for label, rows in ((size, counts), (f"1 × {counts.shape[1]:,}", counts[:1])):
        ours, peer = seconds(partial(model.score, rows), 3), seconds(partial(scipy_score, rows), 3)
        yield Comparison("score", label, ours, "scipy nbinom.logpmf", peer)
    ours, peer = seconds(partial(model.sample, len(counts))), seconds(lambda: stats.nbinom.rvs(theta, chance(counts)))
    yield Comparison("sample", size, ours, "scipy nbinom.rvs", peer)


def scaling() -> Iterator[str]:
    NBDistributionSelector().fit(simulate(20, 20))
    n_samples, n_genes = LARGE
    for shape in (LARGE, (n_samples // 4, n_genes), (n_samples, n_genes // 4)):
        counts = simulate(*shape)
        held = psutil.Process().memory_info().rss - counts.nbytes
        time, peak = seconds_and_peak(partial(NBDistributionSelector().fit, counts))
        yield (
            f"NBDistributionSelector, {shape[0]:,} × {shape[1]:,}: {time:.3g} s, {time / counts.size * 1e9:.0f} ns a "
            f"count; peak memory {(peak * 1e9 - held) / counts.nbytes:.1f}× the input, which is included"
        )
    gain = time / seconds(partial(NBDistributionSelector(n_jobs=2).fit, counts))
    yield f"NBDistributionSelector, {shape[0]:,} × {shape[1]:,}: two cores give {gain:.2f}×"


if __name__ == "__main__":
    for line in (*comparisons(), *scaling()):
        print(line)
