"""WGCNATransformer beside R's WGCNA with OpenBLAS, on the same cores."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, duration, in_r, report, seconds_and_peak

from skfrna.coexpression import WGCNATransformer

SIZES = ((400, 5000),)
TRANSCRIPTOME = (300, 15_000)

R_SETUP = 'suppressMessages(library(WGCNA)); colnames(X) <- paste0("g", seq_len(ncol(X)))'
R_FIT = """
fit <- pickSoftThreshold(X, powerVector=1:20, verbose=0)$fitIndices
power <- c(fit$Power[-sign(fit$slope) * fit$SFT.R.sq >= 0.9], 6)[1]
apart <- 1 - TOMsimilarity(adjacency(X, power=power), verbose=0)
tree <- fastcluster::hclust(as.dist(apart), "average")
cut <- cutreeDynamic(tree, distM=apart, deepSplit=2, pamRespectsDendro=FALSE, minClusterSize=30, verbose=0)
signedKME(X, mergeCloseModules(X, cut, cutHeight=0.25, verbose=0)$newMEs)
"""


def simulate(n_samples: int, n_genes: int) -> pd.DataFrame:
    """Log expression in which 70% of the genes follow one of a number of programs, some strongly."""
    rng = np.random.default_rng(0)
    n_programs = max(round(n_genes**0.5 / 6), 2)
    values = rng.normal(size=(n_samples, n_programs))[:, rng.integers(n_programs, size=n_genes)]
    values *= rng.gamma(3, 0.35, n_genes) * (rng.uniform(size=n_genes) < 0.7)
    values += rng.normal(8, 1, values.shape)
    return pd.DataFrame(values).add_prefix("g")


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    X, model = simulate(n_samples, n_genes), WGCNATransformer(n_jobs=-1, min_kme=0)
    yield Case("`WGCNATransformer.fit`", partial(model.fit, X), "R's WGCNA, step by step", in_r(R_SETUP, R_FIT, X=X))


def transcriptome() -> Iterator[str]:
    time, peak = seconds_and_peak(partial(WGCNATransformer(n_jobs=-1).fit, simulate(*TRANSCRIPTOME)))
    yield f"- `fit`, {TRANSCRIPTOME[0]} × {TRANSCRIPTOME[1]:,}: {duration(time)}, {peak:,.0f} MB."


if __name__ == "__main__":
    report(cases, SIZES, transcriptome)
