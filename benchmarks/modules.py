"""WGCNATransformer beside R's WGCNA with OpenBLAS, on the same cores."""

import tempfile
from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import Comparison, r_seconds, seconds, seconds_and_peak

from skfrna.coexpression import WGCNATransformer, module_preservation

SIZES = ((40, 300), (150, 2000), (300, 6000))
LARGE = ((300, 20_000), (300, 60_000))

R_SETUP = 'suppressMessages(library(WGCNA)); colnames(X) <- paste0("g", seq_len(ncol(X)))'
R_FIT = """
fit <- pickSoftThreshold(X, powerVector=1:20, corFnc="{cor}", verbose=0)$fitIndices
power <- c(fit$Power[-sign(fit$slope) * fit$SFT.R.sq >= 0.9], 6)[1]
apart <- 1 - TOMsimilarity(adjacency(X, power=power, corFnc="{cor}"), verbose=0)
tree <- fastcluster::hclust(as.dist(apart), "average")
cut <- cutreeDynamic(tree, distM=apart, deepSplit=2, pamRespectsDendro=FALSE, minClusterSize=30, verbose=0)
signedKME(X, mergeCloseModules(X, cut, cutHeight=0.25, verbose=0)$newMEs)
"""
R_PRESERVATION = """
modulePreservation(list(a=list(data=X[1:20, ]), b=list(data=X[21:40, ])), list(a=c(labels)),
                   nPermutations={n}, savePermutedStatistics=FALSE, verbose=0)
"""
R_EDGES = """
TOM <- TOMsimilarity(adjacency(X, power={power}), verbose=0)
exportNetworkToCytoscape(TOM[labels == 1, labels == 1], threshold=0.1, nodeNames=colnames(X)[labels == 1])
"""


def simulate(n_samples: int, n_genes: int, missing: float = 0) -> pd.DataFrame:
    """Log expression in which 70% of the genes follow one of a number of programs, some strongly."""
    rng = np.random.default_rng(0)
    n_programs = max(round(n_genes**0.5 / 6), 2)
    values = rng.normal(size=(n_samples, n_programs))[:, rng.integers(n_programs, size=n_genes)]
    values *= rng.gamma(3, 0.35, n_genes) * (rng.uniform(size=n_genes) < 0.7)
    values += rng.normal(8, 1, values.shape)
    if missing:
        values[rng.uniform(size=values.shape) < missing] = np.nan
    return pd.DataFrame(values).add_prefix("g")


def compare_fit(work: str, X: pd.DataFrame, correlation: str = "pearson") -> Comparison:
    model = WGCNATransformer(correlation=correlation, n_jobs=-1)
    ours = seconds(lambda: model.fit(X), 2)
    theirs = r_seconds(R_SETUP, R_FIT.format(cor="cor" if correlation == "pearson" else "bicor"), X=X)
    return Comparison(work, _size(X), ours, "R WGCNA, step by step", theirs)


def compare_tables(X: pd.DataFrame) -> Iterator[Comparison]:
    model = WGCNATransformer(n_jobs=-1).fit(X)
    inputs = {"X": X, "labels": model.labels_[:, None]}
    # R cannot project a new sample: it works the eigengenes out again on the whole cohort.
    eigengenes = r_seconds(R_SETUP, "moduleEigengenes(X, c(labels), excludeGrey=TRUE)", **inputs)
    for rows in (X, X[:1]):
        ours = seconds(lambda rows=rows: model.transform(rows), 5)
        yield Comparison("WGCNATransformer.transform", _size(rows), ours, "R moduleEigengenes, cohort", eigengenes)

    traits = X.iloc[:, :5]
    work = "corAndPvalue(moduleEigengenes(X, c(labels), excludeGrey=TRUE)$eigengenes, X[, 1:5])"
    ours, theirs = seconds(lambda: model.trait_correlations(X, traits), 3), r_seconds(R_SETUP, work, **inputs)
    yield Comparison("trait_correlations", _size(X), ours, "R moduleEigengenes, corAndPvalue", theirs)

    ours = seconds(lambda: model.edge_list(X, "M1"), 2)
    theirs = r_seconds(R_SETUP, R_EDGES.format(power=model.power_), **inputs)
    yield Comparison("edge_list", _size(X), ours, "R TOMsimilarity, exportNetworkToCytoscape", theirs)


def compare_preservation(X: pd.DataFrame) -> Comparison:
    model = WGCNATransformer(n_jobs=-1).fit(X)
    ours = seconds(lambda: module_preservation(model, X[:20], X[20:40], random_state=0), 2)
    few, more = (r_seconds(R_SETUP, R_PRESERVATION.format(n=n), X=X, labels=model.labels_[:, None]) for n in (2, 8))
    peer = "R modulePreservation, extrapolated from 2 and 8"
    return Comparison("module_preservation, 200 permutations", _size(X[:20]), ours, peer, few + (more - few) * 33)


def comparisons() -> Iterator[Comparison]:
    panel, usual, large = (simulate(*size) for size in SIZES)
    for X in (panel, usual, large):
        yield compare_fit("WGCNATransformer.fit", X)
    yield compare_fit("WGCNATransformer.fit, 0.5% NaN", simulate(*SIZES[1], missing=0.005))
    yield compare_fit("WGCNATransformer.fit, bicor", usual, "bicor")
    yield from compare_tables(usual)
    yield compare_preservation(panel)


def scaling() -> Iterator[str]:
    WGCNATransformer().fit(simulate(*SIZES[0]))
    X = simulate(*SIZES[2])
    one, two = (seconds(lambda n=n: WGCNATransformer(n_jobs=n).fit(X), 2) for n in (1, 2))
    yield f"WGCNATransformer.fit, {_size(X)}: {one:.2f} s on one core, {two:.2f} s on two ({one / two:.2f}×)"
    with tempfile.TemporaryDirectory() as folder:
        model = WGCNATransformer(memory=folder, n_jobs=-1).fit(X)
        again = seconds(lambda: model.set_params(deep_split=3).fit(X))
    yield f"WGCNATransformer.fit, {_size(X)}, another deep_split with memory=: {again:.2f} s"
    for size in LARGE:
        X, model = simulate(*size), WGCNATransformer(n_jobs=-1)
        time, peak = seconds_and_peak(lambda model=model, X=X: model.fit(X))
        yield f"WGCNATransformer.fit, {_size(X)}: {time:.0f} s, {peak:.1f} GB, {model.blocks_.max()} block(s)"


def _size(X: pd.DataFrame) -> str:
    return f"{len(X):,} × {X.shape[1]:,}"


if __name__ == "__main__":
    for line in (*comparisons(), *scaling()):
        print(line)
