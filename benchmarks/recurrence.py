"""Preprocessing, the classifier and the statistics around it, against R, statsmodels and plain loops."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Comparison, r_seconds, seconds
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import skfrna
from skfrna.datasets import make_ffpe_cohort
from skfrna.enrichment import enrich
from skfrna.metrics import auc_interval, delong_test
from skfrna.prognosis import gene_performance, gene_removal_curve

RNG = np.random.default_rng(0)


def preprocessing(n_samples: int, n_genes: int) -> Iterator[Comparison]:
    cohort, size = make_ffpe_cohort(n_samples, n_genes, dropout=0, random_state=1), f"{n_samples} × {n_genes:,}"
    counts = skfrna.annotate(cohort.counts, cohort.clinical[["batch"]])
    logs, batch = np.log2(counts + 1), pd.factorize(cohort.clinical.batch)[0][:, None]
    cases = [
        (skfrna.GeneFilter(), counts, "edgeR", "X[rowMeans(cpm(X) >= 1) >= 0.2, ]"),
        (skfrna.CountNormalizer(), counts, "edgeR", "cpm(calcNormFactors(DGEList(X)), log = TRUE)"),
        (skfrna.QuantileNormalizer(), logs, "limma", "normalizeQuantiles(X)"),
        (skfrna.ComBat("batch"), logs, "sva", "ComBat(X, c(batch))"),
    ]
    for estimator, X, package, call in cases:
        peer = r_seconds(f"library({package})", call, X=X.to_numpy().T, batch=batch)
        yield Comparison(type(estimator).__name__, size, seconds(partial(estimator.fit_transform, X), 3), package, peer)


def classifier(n_samples: int, n_modules: int) -> Iterator[Comparison]:
    X, size = pd.DataFrame(RNG.normal(size=(n_samples, n_modules))).add_prefix("M"), f"{n_samples} × {n_modules}"
    y = (X.iloc[:, :3].sum(axis=1) + RNG.normal(0, 2, n_samples) > 0).to_numpy()
    ours, peer = skfrna.MetaGeneClassifier(), make_pipeline(SelectKBest(k=3), StandardScaler(), LogisticRegression())

    def with_intervals() -> object:
        best = np.argsort(stats.ttest_ind(X[y], X[~y], equal_var=False).pvalue)[:3]
        return sm.Logit(y, sm.add_constant(X.iloc[:, best])).fit(disp=0).conf_int()

    name, time = min(
        {"scikit-learn": seconds(lambda: peer.fit(X, y), 9), "statsmodels": seconds(with_intervals, 9)}.items(),
        key=lambda item: item[1],
    )
    yield Comparison("MetaGeneClassifier.fit", size, seconds(lambda: ours.fit(X, y), 9), name, time)
    times = [seconds(partial(model.predict_proba, X[:1]), 9) for model in (ours, peer)]
    yield Comparison("MetaGeneClassifier, one sample", size, times[0], "scikit-learn", times[1])


def delong(n_samples: int) -> Iterator[Comparison]:
    y = np.arange(n_samples) % 2
    a, b = RNG.normal(y, 1, (2, n_samples))
    setup = 'library(pROC); curve <- function(k) roc(X[, 1], X[, k], direction = "<", quiet = TRUE)'
    for work, ours, call in [
        ("auc_interval", partial(auc_interval, y, a), "ci.auc(curve(2))"),
        ("delong_test", partial(delong_test, y, a, b), 'roc.test(curve(2), curve(3), method = "delong")'),
    ]:
        peer = r_seconds(setup, f"for (i in 1:20) {call}", X=np.c_[y, a, b]) / 20
        yield Comparison(work, f"{n_samples:,}", seconds(ours, 9), "pROC", peer)


def robustness(n_samples: int, n_genes: int) -> Iterator[Comparison]:
    y, size = np.arange(n_samples) % 2, f"{n_samples} × {n_genes}"
    X = pd.DataFrame(RNG.normal(RNG.normal(y)[:, None], 1.5, (n_samples, n_genes))).add_prefix("g")
    model = make_pipeline(skfrna.WGCNATransformer(modules={"M": list(X)}), skfrna.MetaGeneClassifier()).fit(X, y)
    values = scale(X)

    def gene_aucs() -> list[float]:
        return [roc_auc_score(y, gene) for gene in values.T]

    def removal() -> list[float]:
        order = np.argsort(gene_aucs())[::-1]
        return [roc_auc_score(y, PCA(1).fit_transform(values[:, order[k:]])) for k in range(min(101, n_genes))]

    for function, peer in [(gene_removal_curve, removal), (gene_performance, gene_aucs)]:
        yield Comparison(
            function.__name__, size, seconds(partial(function, model, X, y), 3), "scikit-learn loop", seconds(peer)
        )


def enrichment(n_sets: int, n_modules: int) -> Iterator[Comparison]:
    genes = np.array([f"G{i}" for i in range(15_000)], dtype=object)
    sets = {f"set{i}": RNG.choice(genes, int(RNG.lognormal(3.5, 1)) + 5).tolist() for i in range(n_sets)}
    modules = {f"M{i}": RNG.choice(genes, RNG.integers(30, 600)).tolist() for i in range(n_modules)}

    def loop() -> None:
        members = [set(genes) for genes in sets.values()]
        for module in map(set, modules.values()):
            pairs = [(len(shared), len(each)) for each in members if (shared := module & each)]
            stats.false_discovery_control([stats.hypergeom.sf(a - 1, len(genes), k, len(module)) for a, k in pairs])

    ours = seconds(lambda: enrich(modules, sets, genes), 3)
    yield Comparison("enrich", f"{n_sets:,} sets × {n_modules}", ours, "scipy loop", seconds(loop))


def comparisons() -> Iterator[Comparison]:
    for size in [(40, 300), (200, 10_000), (1000, 20_000)]:
        yield from preprocessing(*size)
    for size in [(40, 5), (300, 30), (3000, 60)]:
        yield from classifier(*size)
        yield from delong(size[0])
    for size in [(40, 30), (200, 300), (1000, 600)]:
        yield from robustness(*size)
    for size in [(50, 3), (5000, 30)]:
        yield from enrichment(*size)


if __name__ == "__main__":
    print(*comparisons(), sep="\n")
