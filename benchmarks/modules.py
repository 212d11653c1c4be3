"""WGCNATransformer beside R's WGCNA with OpenBLAS, on the same cores."""

import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, Estimate, duration, in_r, report, seconds, seconds_and_peak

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


def fitting(work: str, X: pd.DataFrame, correlation: str = "pearson") -> Case:
    model = WGCNATransformer(correlation=correlation, n_jobs=-1)
    peer = in_r(R_SETUP, R_FIT.format(cor="cor" if correlation == "pearson" else "bicor"), X=X)
    return Case(work, lambda: model.fit(X), "R, step by step", peer)


def preservation(model: WGCNATransformer, X: pd.DataFrame) -> Case:
    few, more = (in_r(R_SETUP, R_PRESERVATION.format(n=n), X=X, labels=model.labels_[:, None]) for n in (2, 8))
    peer = Estimate(lambda: 33 * more.seconds() - 32 * few.seconds())
    ours = partial(module_preservation, model, X[:20], X[20:40], random_state=0)
    return Case("`module_preservation`, 200 permutations of 20 samples", ours, "R modulePreservation*", peer)


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    X = simulate(n_samples, n_genes)
    yield fitting("`fit`", X)
    if n_genes <= SIZES[1][1]:
        yield fitting("`fit`, 0.5% NaN", simulate(n_samples, n_genes, missing=0.005))
        yield fitting("`fit`, bicor", X, "bicor")
    model = WGCNATransformer(n_jobs=-1).fit(X)
    r = partial(in_r, R_SETUP, X=X, labels=model.labels_[:, None])
    # R cannot project a new sample: it works the eigengenes out again on the whole cohort.
    eigengenes = "moduleEigengenes(X, c(labels), excludeGrey=TRUE)"
    for work, rows in (("`transform`", X), ("`transform`, one sample", X[:1])):
        yield Case(work, partial(model.transform, rows), "R moduleEigengenes", r(eigengenes))
    peer = r(f"corAndPvalue({eigengenes}$eigengenes, X[, 1:5])")
    yield Case("`trait_correlations`", partial(model.trait_correlations, X, X.iloc[:, :5]), "R corAndPvalue", peer)
    peer = r(R_EDGES.format(power=model.power_))
    yield Case("`edge_list`", lambda: model.edge_list(X, "M1"), "R exportNetworkToCytoscape", peer)
    if n_genes == SIZES[0][1]:
        yield preservation(model, X)


def scaling() -> Iterator[str]:
    X = simulate(*SIZES[2])
    one, two = (min(seconds(partial(WGCNATransformer(n_jobs=n).fit, X)) for _ in range(3)) for n in (1, 2))
    yield f"- A second core gives {one / two:.1f}× at {X.shape[1]:,} genes."
    with tempfile.TemporaryDirectory() as folder:
        model = WGCNATransformer(memory=folder, n_jobs=-1).fit(X)
        again = seconds(lambda: model.set_params(deep_split=3).fit(X))
    yield f"- With `memory=`, another `deep_split` there takes {duration(again)}."
    for size in LARGE:
        X, model = simulate(*size), WGCNATransformer(n_jobs=-1)
        time, peak = seconds_and_peak(partial(model.fit, X))
        yield f"- `fit`, {size[0]} × {size[1]:,}, in {model.blocks_.max()} block(s): {duration(time)}, {peak:,.0f} MB."


if __name__ == "__main__":
    report(cases, SIZES, scaling)
