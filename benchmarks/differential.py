"""differential_expression beside limma-voom with edgeR's TMM, on counts in five batches; gene_set_test beside romer."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, in_r, report

from skfrna import annotate, differential_expression, gene_set_test

SIZES = ((500, 20_000),)

R_SETUP = "library(edgeR); X <- t(X); design <- model.matrix(~ factor(samples[, 1]) + factor(samples[, 2]))"
R_TEST = "topTable(eBayes(lmFit(voom(calcNormFactors(DGEList(X)), design), design)), 2, number=Inf)"
# A tenth of romer's 9,999 rotations are timed.
R_SETS = R_SETUP + "; logs <- cpm(X, log=TRUE); index <- split(sets + 1, row(sets))"
R_SET_TEST = "romer(logs, index, design, contrast=2, nrot=999)"


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    means = np.outer(rng.lognormal(0, 0.4, n_samples), rng.lognormal(4, 2, n_genes))
    counts = pd.DataFrame(rng.poisson(rng.gamma(5, means / 5)), dtype=float).add_prefix("g")
    samples = pd.DataFrame({"group": rng.integers(2, size=n_samples), "batch": rng.integers(5, size=n_samples)})
    ours = partial(differential_expression, annotate(counts, samples), "group", reference=0)
    yield Case("`differential_expression`", ours, "R's limma-voom", in_r(R_SETUP, R_TEST, X=counts, samples=samples))

    positions = np.array([rng.choice(n_genes, 150, replace=False) for _ in range(50)])
    sets = {f"set{number}": counts.columns[genes] for number, genes in enumerate(positions)}
    ours = partial(gene_set_test, annotate(counts, samples), "group", sets, reference=0)
    romer = in_r(R_SETS, R_SET_TEST, 10, X=counts, samples=samples, sets=positions)
    yield Case("`gene_set_test`, 50 sets", ours, "R's romer", romer)


if __name__ == "__main__":
    report(cases, SIZES)
