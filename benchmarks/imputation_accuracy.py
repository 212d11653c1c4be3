"""The accuracy tables of the denoising pages. Needs SKFRNA_DATA, scvi-tools and R's sva.

python benchmarks/imputation_accuracy.py [names of the functions that give a table, such as thinned_reads]
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from ffpe_twins import combat_seq
from imputation import ours, trained_scvi
from preffect_experiments import Row, print_table, real_panel
from scipy.spatial.distance import cdist
from sklearn.impute import KNNImputer

from skfrna import annotate
from skfrna.datasets import make_subtype_cohort
from skfrna.metrics import median_relative_error
from skfrna.preffect import join_tissues

COHORTS = ("ccrcc_ffpe_rnalater", "sarcoma_ffpe_ff", "tcga_kirc_pairs", "sarcoma_mirna_two_runs")


def hide(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.mask(np.random.default_rng(0).random(counts.shape) < 0.1)


def log_frequencies(counts: pd.DataFrame | np.ndarray, depth: float) -> np.ndarray:
    counts = np.asarray(counts, dtype=float)
    return np.log1p(depth * counts / counts.sum(axis=1, keepdims=True))


def sample_covariance_fill(scores: np.ndarray) -> np.ndarray:
    """Each gene's gaps as their conditional mean, under one Gaussian across the samples."""
    filled = np.nan_to_num(scores)
    for _ in range(4):
        kernel = filled @ filled.T
        kernel[np.diag_indices_from(kernel)] *= 1.1
        for column, gaps in zip(filled.T, np.isnan(scores).T, strict=True):
            column[gaps] = kernel[gaps][:, ~gaps] @ np.linalg.solve(kernel[~gaps][:, ~gaps], column[~gaps])
    return filled


def on_log_scale(fill: Callable[[np.ndarray], np.ndarray], masked: pd.DataFrame) -> pd.DataFrame:
    """Run an imputer of standardised log expression, and return counts."""
    size = masked.sum(axis=1) / (masked.notna() * masked.mean()).sum(axis=1)
    logs = np.log1p(masked.div(size, axis=0))
    centre, spread = logs.mean(), logs.std(ddof=0) + 0.1
    filled = pd.DataFrame(fill(((logs - centre) / spread).to_numpy()), masked.index, masked.columns)
    return np.expm1(filled * spread + centre).clip(lower=0).mul(size, axis=0)


def scvi_counts(counts: pd.DataFrame) -> np.ndarray:
    """scVI's posterior mean counts. It takes no mask, so it sees gaps as zeros."""
    frequencies = trained_scvi(counts).get_normalized_expression(n_samples=25, return_numpy=True)
    return frequencies * counts.sum(axis=1).to_numpy()[:, None]


def hidden_counts() -> Iterator[Row]:
    for name in COHORTS:
        counts = real_panel(name, 2000)[0]
        masked = hide(counts)
        estimates = {
            "gene mean": on_log_scale(np.nan_to_num, masked),
            "scVI": scvi_counts(masked),
            "nearest neighbours": on_log_scale(KNNImputer().fit_transform, masked),
            "linear Gaussian": on_log_scale(sample_covariance_fill, masked),
            "PreffectImputer": ours().fit_transform(masked),
        }
        yield {"cohort": f"`{name}`"} | {
            method: median_relative_error(counts, each, masked.isna()) for method, each in estimates.items()
        }


def shrink_to_low_rank(counts: np.ndarray, rank: int = 15) -> np.ndarray:
    """The Gamma-Poisson posterior about a truncated SVD, with moment estimates of the dispersions."""
    size = counts.mean(axis=1, keepdims=True) / counts.mean()
    logs = np.log1p(counts / size)
    centre = logs.mean(axis=0)
    axes = np.linalg.svd(logs - centre, full_matrices=False).Vh[:rank]
    prior = size * np.maximum(np.expm1((logs - centre) @ axes.T @ axes + centre), 0.05)
    dispersion = np.maximum(((counts - prior) ** 2 - prior).sum(axis=0) / (prior**2).sum(axis=0), 0.01)
    return prior * (1 + dispersion * counts) / (1 + dispersion * prior)


def errors_of_log_frequencies(kept: np.ndarray, held_out: np.ndarray, rows: slice | np.ndarray) -> Row:
    estimates = {
        "raw counts": kept,
        "low-rank shrinkage": shrink_to_low_rank(kept),
        "PreffectImputer": ours().fit_transform(kept),
    }
    depth = 20 * kept.shape[1]
    return {
        method: np.sqrt(np.mean((log_frequencies(each, depth) - log_frequencies(held_out, depth))[rows] ** 2))
        for method, each in estimates.items()
    }


def thinned_reads() -> Iterator[Row]:
    for name in COHORTS:
        counts = real_panel(name, 2000)[0].to_numpy(int)
        kept = np.random.default_rng(0).binomial(counts, np.minimum(20 / counts.mean(axis=1, keepdims=True), 0.5))
        yield {"cohort": f"`{name}`"} | errors_of_log_frequencies(kept, counts - kept, slice(None))


def shallow_libraries() -> Iterator[Row]:
    """A quarter of each cohort's deep libraries, thinned to 0.4 to 4 reads a gene, against the reads held out."""
    for name in COHORTS:
        counts = real_panel(name, 2000)[0].to_numpy(int)
        counts, rng = counts[counts.mean(axis=1) > 50], np.random.default_rng(0)
        shallow = np.arange(len(counts)) % 4 == 0
        reads = np.where(shallow, 0.4 * 10 ** rng.random(len(counts)), 20)
        kept = rng.binomial(counts, (reads / counts.mean(axis=1))[:, None])
        yield {"cohort": f"`{name}`"} | errors_of_log_frequencies(kept, counts - kept, shallow)


def networks() -> Iterator[Row]:
    """The error of the default and of forced networks, over that of the linear path alone."""
    settings = {"default": "auto", "networks": 200}
    for name in (*COHORTS, "lusc_tcga_raw"):
        counts = real_panel(name, 300)[0]
        masked = hide(counts)
        linear, *others = (
            median_relative_error(counts, ours(max_epochs=epochs).fit_transform(masked), masked.isna())
            for epochs in (0, *settings.values())
        )
        yield {"cohort": f"`{name}`"} | dict(zip(settings, np.divide(others, linear), strict=True))
    for shape in (1000, 50), (200, 2000):
        cohort = make_subtype_cohort(*shape, random_state=3)
        truth = log_frequencies(cohort.rates, 1e5)
        fits = (ours(max_epochs=epochs, output="expected") for epochs in (0, *settings.values()))
        linear, *others = (np.std(log_frequencies(each.fit_transform(cohort.counts), 1e5) - truth) for each in fits)
        yield {"cohort": f"simulated, {shape}"} | dict(zip(settings, np.divide(others, linear), strict=True))


def preservation_pairs() -> Iterator[Row]:
    for name in COHORTS[:2]:
        counts, meta = real_panel(name, 2000)
        fixed, specimen = (meta.preservation == "FFPE").to_numpy(), (meta.patient + meta.tissue).to_numpy()
        twins, row = specimen[fixed, None] == specimen[~fixed], {"cohort": f"`{name}`"}
        for method, values in {
            "raw counts": counts,
            "ComBat-seq": combat_seq(counts, meta.preservation),
            "PreffectImputer": ours(batch="preservation").fit_transform(annotate(counts, meta)),
        }.items():
            logs = log_frequencies(values, 1e5)
            distances = cdist(logs[fixed], logs[~fixed])
            row[method] = distances[twins].mean() / distances[~twins].mean()
        yield row


def reference_cohorts() -> Iterator[Row]:
    lung = real_panel("lusc_tcga_raw", 2000)[0]
    small, others = lung[:30], lung[30:]
    elsewhere = (others * np.random.default_rng(0).lognormal(0, 0.5, lung.shape[1]) / 5).round()
    masked = hide(small)
    for setting, reference in {
        "none": None,
        "471 other tumours": others,
        "those in another batch, without a third of the genes": elsewhere.drop(columns=lung.columns[::3]),
        "those with each gene shuffled": others.apply(np.random.default_rng(0).permutation),
    }.items():
        filled = ours(reference_cohort=reference).fit_transform(masked)
        yield {"reference": setting, "error": median_relative_error(small, filled, masked.isna())}


def context() -> Iterator[Row]:
    counts, meta = real_panel("tcga_kirc_pairs", 2000)
    wide = join_tissues(annotate(counts, meta))
    tumour, normal = wide.filter(like="tumour:"), wide.filter(like="normal:")
    masked = hide(tumour)
    for setting, estimate in {
        "tumours alone": ours().fit_transform(masked),
        "tumours, `knn` graph": ours(graph="knn").fit_transform(masked),
        "tumours with matched normal": ours(tissues=["tumour", "normal"]).fit_transform(masked.join(normal)),
    }.items():
        yield {"setting": setting, "error": median_relative_error(tumour, estimate.to_numpy(), masked.isna())}
    small = (counts[:20] * np.random.default_rng(0).lognormal(0, 0.3, counts.shape[1])).round()
    masked, model = hide(small), ours(warm_start=True).fit(counts[20:])
    for setting, estimate in {
        "20 samples, model of the other 118": model.transform(masked),
        "20 samples, that model fine-tuned": model.fit_transform(masked),
        "20 samples alone": ours().fit_transform(masked),
    }.items():
        yield {"setting": setting, "error": median_relative_error(small, estimate, masked.isna())}


if __name__ == "__main__":
    makers = hidden_counts, thinned_reads, shallow_libraries, networks, preservation_pairs, reference_cohorts, context
    tables = {each.__name__: each for each in makers}
    for chosen in sys.argv[1:] or tables:
        print(f"\n## {chosen}\n")
        print_table(tables[chosen]())
