"""PreffectImputer beside scVI and simple baselines.

python benchmarks/imputation.py            times and memory
python benchmarks/imputation.py accuracy   the tables of docs/denoising.md; needs SKFRNA_DATA, scvi-tools and R's sva
python benchmarks/imputation.py devices    CUDA against this machine's CPU
"""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from harness import Comparison, seconds, seconds_and_peak
from preffect_experiments import Row, print_table, real_panel
from scipy.spatial.distance import cdist, jensenshannon
from scipy.stats import chisquare
from sklearn.impute import KNNImputer
from sklearn.neighbors import kneighbors_graph

from skfrna import PreffectImputer, annotate
from skfrna.datasets import make_ffpe_cohort
from skfrna.metrics import jensen_shannon_divergence, kbet, median_relative_error
from skfrna.preffect import correlation_graph, join_tissues

SIZES = ((40, 300), (150, 2000), (600, 5000))
COHORTS = ("ccrcc_ffpe_rnalater", "sarcoma_ffpe_ff", "tcga_kirc_pairs", "sarcoma_mirna_two_runs")


def simulated(n_samples: int, n_genes: int) -> pd.DataFrame:
    study = make_ffpe_cohort(n_samples, n_genes, dropout=0, random_state=0)
    return annotate(study.counts, study.clinical[["batch"]])


def ours(**params: Any) -> PreffectImputer:
    return PreffectImputer(**{"random_state": 0, "device": "cpu"} | params)


def as_cells(counts: pd.DataFrame) -> Any:
    import anndata

    return anndata.AnnData(counts.fillna(0).to_numpy(np.float32))


def trained_scvi(counts: pd.DataFrame, epochs: int = 400) -> Any:
    """scVI at its defaults, which are 400 epochs at these sizes, with the NB likelihood."""
    import scvi

    for name in ("scvi", "lightning.pytorch"):
        logging.getLogger(name).setLevel(logging.ERROR)
    torch.manual_seed(0)
    cells = as_cells(counts)
    scvi.model.SCVI.setup_anndata(cells)
    model = scvi.model.SCVI(cells, gene_likelihood="nb")
    model.train(max_epochs=epochs, accelerator="cpu", enable_progress_bar=False)
    return model


def kbet_by_loop(points: np.ndarray, batch: np.ndarray, n_neighbors: int) -> float:
    shares = np.bincount(batch) / len(batch)
    mixes = [np.bincount(batch[row.indices], minlength=len(shares)) for row in kneighbors_graph(points, n_neighbors)]
    return float(np.mean([chisquare(mix, n_neighbors * shares).pvalue < 0.05 for mix in mixes]))


def comparisons(sizes: Any = SIZES) -> Iterator[Comparison]:
    trained_scvi(simulated(40, 100), 2)
    ours(graph="knn").fit_transform(simulated(40, 100))
    for n_samples, n_genes in sizes:
        X, size, model = simulated(n_samples, n_genes), f"{n_samples} × {n_genes}", ours()
        epochs = 400 if X.size < 5e4 else 100 if X.size < 5e5 else 20
        peers: list[Any] = []
        peer_time = seconds(lambda: peers.append(trained_scvi(X, epochs))) * 400 / epochs  # noqa: B023
        name = "scVI" if epochs == 400 else f"scVI (from {epochs} of its 400 epochs)"
        yield Comparison("PreffectImputer.fit", size, seconds(partial(model.fit, X)), name, peer_time)
        yield Comparison(
            "PreffectImputer.fit, knn graph", size, seconds(partial(ours(graph="knn").fit, X)), name, peer_time
        )
        new = X[:1] + 1
        yield Comparison(
            "PreffectImputer.transform",
            f"1 × {n_genes}",
            seconds(partial(model.transform, new), 5),
            "scVI",
            seconds(lambda: peers[0].get_normalized_expression(as_cells(new)), 5),  # noqa: B023
        )
        yield from metric_comparisons(X, size)


def metric_comparisons(X: pd.DataFrame, size: str) -> Iterator[Comparison]:
    counts, logs, batch = X.to_numpy(), np.log1p(X), X.index.codes[1]
    points = logs.to_numpy()[:, :20]
    for work, mine, name, peer in (
        (
            "median_relative_error",
            lambda: median_relative_error(counts, counts + 1),
            "pandas",
            lambda: ((X + 1 - X).abs() / X).where(X > 0).median(axis=None),
        ),
        (
            "jensen_shannon_divergence",
            lambda: jensen_shannon_divergence(counts, counts + 1),
            "scipy",
            lambda: jensenshannon(counts, counts + 1, axis=1),
        ),
        ("kbet", lambda: kbet(points, batch, 15), "scipy's χ² in a loop", lambda: kbet_by_loop(points, batch, 15)),
        (
            "correlation_graph",
            lambda: correlation_graph(X),
            "pandas",
            lambda: logs.T.corr().rank(ascending=False) <= 11,
        ),
    ):
        yield Comparison(work, size, seconds(mine, 2), name, seconds(peer, 2))


def scaling(wide: Any = (1000, 20_000), tall: Any = (10_000, 1000)) -> Iterator[str]:
    for shape, graph in ((tall[0] // 4, tall[1]), None), (tall, None), (tall, "knn"), (wide, None):
        time, peak = seconds_and_peak(partial(ours(batch="batch", graph=graph).fit_transform, simulated(*shape)))
        yield f"PreffectImputer(graph={graph!r}).fit_transform, {shape[0]} × {shape[1]}: {time:.1f} s, {peak:.2f} GB"
    X, threads, times = simulated(wide[0] // 2, wide[1] // 4), torch.get_num_threads(), []
    for count in (1, 2):
        torch.set_num_threads(count)
        times.append(seconds(partial(ours().fit, X)))
    torch.set_num_threads(threads)
    yield f"PreffectImputer.fit, {len(X)} × {X.shape[1]}: two cores are {times[0] / times[1]:.2f}× one"


def devices() -> Iterator[Row]:
    for device in ("cpu", "cuda"):
        ours(device=device, graph="knn").fit_transform(simulated(60, 200))
    for shape, graph in [
        ((150, 2000), None),
        ((150, 2000), "knn"),
        ((1000, 20_000), None),
        ((2500, 2000), None),
        ((10_000, 2000), None),
        ((10_000, 2000), "knn"),
    ]:
        X, row = simulated(*shape), {"samples × genes": f"{shape[0]:,} × {shape[1]:,}", "graph": graph or "none"}
        for device in ("cpu", "cuda"):
            model = ours(batch="batch", graph=graph, device=device)
            row[f"fit, {device}"] = f"{seconds(partial(model.fit, X)):.1f} s"
            row[f"transform, {device}"] = f"{seconds(partial(model.transform, X)):.2f} s"
        yield row


def hide(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.mask(np.random.default_rng(0).random(counts.shape) < 0.1)


def log_frequencies(counts: Any, depth: float) -> np.ndarray:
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


def on_log_scale(fill: Any, masked: pd.DataFrame) -> pd.DataFrame:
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
            "linear path alone": ours(max_epochs=0).fit_transform(masked),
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


def thinned_reads() -> Iterator[Row]:
    for name in COHORTS:
        counts = real_panel(name, 2000)[0].to_numpy(int)
        kept = np.random.default_rng(0).binomial(counts, np.minimum(20 / counts.mean(axis=1, keepdims=True), 0.5))
        estimates = {
            "raw counts": kept,
            "low-rank shrinkage": shrink_to_low_rank(kept),
            "linear path alone": ours(max_epochs=0).fit_transform(kept),
            "PreffectImputer": ours().fit_transform(kept),
        }
        depth = 20 * counts.shape[1]
        yield {"cohort": f"`{name}`"} | {
            method: np.sqrt(np.mean((log_frequencies(each, depth) - log_frequencies(counts - kept, depth)) ** 2))
            for method, each in estimates.items()
        }


def combat_seq(counts: pd.DataFrame, batch: pd.Series) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "in"), np.column_stack([batch.factorize()[0], counts]))
        job = 'x <- as.matrix(read.table("in")); write(sva::ComBat_seq(t(x[, -1]), x[, 1]), "out", 1)'
        subprocess.run(["Rscript", "-e", job], cwd=folder, check=True, capture_output=True)
        return np.loadtxt(Path(folder, "out")).reshape(counts.shape)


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


def matched_normal_and_transfer() -> Iterator[Row]:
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
    if sys.argv[1:] == ["accuracy"]:
        for table in (hidden_counts, thinned_reads, preservation_pairs, matched_normal_and_transfer):
            print(f"\n## {table.__name__}\n")
            print_table(table())
    elif sys.argv[1:] == ["devices"]:
        print(f"{torch.cuda.get_device_name()}; {torch.get_num_threads()} threads; torch {torch.__version__}")
        print_table(devices())
    else:
        for line in (*comparisons(), *scaling()):
            print(line)
