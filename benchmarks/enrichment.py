"""Enrichment, drivers and chromosomes, beside loops over SciPy. There is a gene set for every third gene."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import Case, extrapolated, report
from scipy import stats

from skfrna.enrichment import chromosomal_linkage, chromosome_enrichment, driver_factors, enrich

SIZES = ((40, 300), (200, 5000), (600, 20_000))
RNG = np.random.default_rng(0)


def enrich_by_loop(modules: dict, sets: dict, n_genes: int) -> list:
    members, tests = [set(genes) for genes in sets.values()], []
    for module in map(set, modules.values()):
        shared, sizes = np.array([(len(both), len(each)) for each in members if (both := module & each)]).T
        tests.append(stats.false_discovery_control(stats.hypergeom.sf(shared - 1, n_genes, sizes, len(module))))
    return tests


def linkage_by_loop(X: pd.DataFrame, positions: pd.DataFrame, n_permutations: int) -> list[float]:
    groups = [genes for _, genes in positions.loc[X.columns].groupby("chromosome") if len(genes) > 1]
    likeness = np.concatenate([X[genes.index].corr().to_numpy()[np.triu_indices(len(genes), 1)] for genes in groups])

    def distances() -> np.ndarray:
        starts = [RNG.permutation(genes.start) for genes in groups]
        return np.concatenate([np.abs(each[:, None] - each)[np.triu_indices(len(each), 1)] for each in starts])

    return [stats.spearmanr(distances(), likeness).statistic for _ in range(n_permutations)]


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    genes = np.array([f"G{i}" for i in range(n_genes)], dtype=object)
    X, y = pd.DataFrame(RNG.normal(size=(n_samples, n_genes)), columns=genes), np.arange(n_samples) % 2 == 1
    sets = {f"{name} targets": RNG.choice(genes, int(RNG.lognormal(3.5, 1)) + 5).tolist() for name in genes[::3]}
    groups = np.array_split(RNG.permutation(genes)[: n_genes // 2], round(n_genes**0.5 / 6))
    modules = {f"M{i}": members.tolist() for i, members in enumerate(groups)}
    yield Case(
        "`enrich`", lambda: enrich(modules, sets, genes), "SciPy", lambda: enrich_by_loop(modules, sets, n_genes)
    )

    enriched = enrich(modules, sets, genes).head(n_genes // 30).assign(qvalue=0.0)

    def drivers_by_pandas() -> pd.DataFrame:
        table = enriched.assign(factor=enriched.term.str.split().str[0]).drop_duplicates(["module", "factor"])
        test = stats.ttest_ind(X.loc[y, table.factor], X.loc[~y, table.factor], equal_var=False)
        return table.assign(t=test.statistic, pvalue=test.pvalue).set_index(["module", "factor"])

    yield Case("`driver_factors`", lambda: driver_factors(enriched, {"a": (X, y)}), "SciPy, pandas", drivers_by_pandas)

    starts = RNG.integers(10**8, size=n_genes)
    positions = pd.DataFrame({"chromosome": RNG.integers(1, 23, n_genes), "start": starts, "end": starts + 999}, genes)
    yield Case(
        "`chromosome_enrichment`",
        lambda: chromosome_enrichment(modules, positions, genes),
        "SciPy, pandas",
        lambda: enrich_by_loop(modules, positions.groupby("chromosome").groups, n_genes),
    )
    module = X[modules["M0"]]
    peer = extrapolated(lambda: linkage_by_loop(module, positions, 333), 3)
    yield Case("`chromosomal_linkage`", lambda: chromosomal_linkage(module, positions), "SciPy loop*", peer)


if __name__ == "__main__":
    report(cases, SIZES)
