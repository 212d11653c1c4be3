"""The input contract and preprocessing, beside pandas, scikit-learn and R."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, in_r, report, seconds
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skfrna
from skfrna.datasets import make_ffpe_cohort
from skfrna.preprocessing import sample_qc

SIZES = ((40, 300), (200, 10_000), (1000, 20_000))


def qc_by_pandas(counts: pd.DataFrame) -> tuple[pd.Series, ...]:
    depth = counts.sum(axis=1)
    top = counts.apply(lambda sample: sample.nlargest(50).sum(), axis=1) / depth
    logs = np.log2(counts[counts.mean().nlargest(1000).index].div(depth, axis=0) * depth.median() + 1)
    return depth, (counts > 0).sum(axis=1), top, (logs - logs.median()).std(axis=1)


def normalising(counts: pd.DataFrame, logs: pd.DataFrame) -> Iterator[Case]:
    batch = counts.index.codes[1][:, None]
    for estimator, X, package, call in [
        (skfrna.GeneFilter(), counts, "edgeR", "X[rowMeans(cpm(X) >= 1) >= 0.2, ]"),
        (skfrna.CountNormalizer(), counts, "edgeR", "cpm(calcNormFactors(DGEList(X)), log = TRUE)"),
        (skfrna.QuantileNormalizer(), logs, "limma", "normalizeQuantiles(X)"),
        (skfrna.ComBat("batch"), logs, "sva", "ComBat(X, c(batch))"),
    ]:
        peer = in_r(f"library({package})", call, X=X.to_numpy().T, batch=batch)
        yield Case(f"`{type(estimator).__name__}`", lambda e=estimator, X=X: e.fit_transform(X), package, peer)
    yield Case("`sample_qc`", lambda: sample_qc(counts), "pandas", lambda: qc_by_pandas(counts))


def mapping(counts: pd.DataFrame) -> Iterator[Case]:
    X = counts.set_axis([f"ENSG{i:011d}.1" for i in range(counts.shape[1])], axis=1)
    table = pd.Series([f"G{i - (i % 50 == 1)}" for i in range(X.shape[1])], X.columns.str[:15])

    def by_pandas(X: pd.DataFrame) -> pd.DataFrame:
        return X.T.groupby(X.columns.str.replace(r"\..*", "", regex=True).map(table), sort=False).sum().T

    mapper, one = skfrna.GeneMapper(table).fit(X), X[:1]
    yield Case("`GeneMapper`", lambda: mapper.fit_transform(X), "pandas groupby", lambda: by_pandas(X))
    yield Case("`GeneMapper`, one sample", lambda: mapper.transform(one), "pandas groupby", lambda: by_pandas(one))


def aligning(logs: pd.DataFrame) -> Iterator[Case]:
    other = logs.sample(frac=0.9, axis=1, random_state=0)
    aligner, one = skfrna.GeneAligner().fit(logs), other[:1]
    reindex = FunctionTransformer(lambda X: X.reindex(columns=logs.columns)).fit(other)
    name = "pandas reindex as a scikit-learn step"
    yield Case("`GeneAligner.transform`", lambda: aligner.transform(other), name, lambda: reindex.transform(other))
    yield Case("`GeneAligner`, one sample", lambda: aligner.transform(one), name, lambda: reindex.transform(one))
    yield Case("`GeneAligner.fit`", lambda: aligner.fit(logs), "StandardScaler", lambda: StandardScaler().fit(logs))
    yield Case("`adapt`", lambda: skfrna.adapt(aligner, other), "StandardScaler", lambda: StandardScaler().fit(other))


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    cohort = make_ffpe_cohort(n_samples, n_genes, dropout=0, random_state=1)
    table, y = cohort.clinical[["batch", "grade"]].sample(frac=1, random_state=0), cohort.clinical.relapsed
    counts = skfrna.annotate(cohort.counts, table)
    logs = np.log2(counts + 1)
    yield Case(
        "`annotate`",
        lambda: skfrna.annotate(cohort.counts, table),
        "pandas set_index",
        lambda: cohort.counts.set_index(pd.MultiIndex.from_frame(table.loc[cohort.counts.index].reset_index())),
    )
    yield Case(
        "`AnnotationKFold`",
        lambda: list(skfrna.AnnotationKFold("batch").split(counts, y)),
        "StratifiedGroupKFold",
        lambda: list(StratifiedGroupKFold(3).split(counts, y, cohort.clinical.batch)),
    )
    yield from aligning(logs)
    yield from mapping(counts)
    yield from normalising(counts, logs)


def limits() -> Iterator[str]:
    """What the memory and the processor allow."""
    values = np.random.default_rng(0).uniform(1, 2, SIZES[-1])
    works = values.copy, values.max, partial(np.log, values, out=values.copy())
    copy, read, log = (f"{seconds(work) / values.size * 1e9:.1f} ns" for work in works)
    yield f"Per value of the largest matrix, a copy takes {copy}, a read {read} and a logarithm {log}."


if __name__ == "__main__":
    report(cases, SIZES, limits)
