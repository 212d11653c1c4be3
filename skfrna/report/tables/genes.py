"""The tables of genes, gene sets and modules. They show no term that fails the threshold."""

from collections.abc import Iterator

import pandas as pd

from skfrna.analysis.results import Results
from skfrna.plot.display import ALPHA
from skfrna.plot.text import format_number, format_pvalue, term_name
from skfrna.report.summary.genes import (
    NOT_PRESERVED,
    PRESERVED,
    closest_population,
    hub_genes,
    module_hazards,
    module_pathways,
    ranked_modules,
)
from skfrna.report.tables.table import Table, estimates, whole
from skfrna.report.words import gene_names, hazard_name, quoted, sentence_case

_HUBS_NAMED, _PATHWAYS_NAMED, _LEADING_GENES_NAMED = 3, 2, 5


def gene_tables(study: Results) -> Iterator[Table]:
    """What differs in each comparison, and the modules."""
    for name, table_of in {"comparison_genes": _genes, "comparison_gene_sets": _gene_sets}.items():
        if name in study.tables:
            for comparison, tests in study.tables[name].groupby("comparison", sort=False):
                yield table_of(study, str(comparison), tests.query(f"qvalue < {ALPHA}").dropna(axis=1, how="all"))
    if "modules" in study.tables:
        yield _modules(study)


def _genes(study: Results, comparison: str, found: pd.DataFrame) -> Table:
    columns = {"Gene": gene_names(study, found.index)} | _effects(found, "log_fold_change", "log2 fold change")
    columns["q"] = [*map(format_pvalue, found.get("qvalue", []))]
    return Table.of("comparison", f"Genes that differ: {comparison}", columns, rest_in="comparison_genes")


def _gene_sets(study: Results, comparison: str, found: pd.DataFrame) -> Table:
    columns = {"Gene set": [*map(term_name, found.index)]} | _effects(found, "nes", "NES")
    columns["q"] = [*map(format_pvalue, found.get("qvalue", []))]
    edges = (genes.split(";")[:_LEADING_GENES_NAMED] for genes in found.get("leading_edge", []))
    columns["Top of the leading edge"] = [", ".join(gene_names(study, genes)) for genes in edges]
    note = "NES is the normalised enrichment score. The p-values come from rotating samples, not from shuffling genes."
    return Table.of("comparison", f"Gene sets that differ: {comparison}", columns, note, rest_in="comparison_gene_sets")


def _effects(found: pd.DataFrame, effect: str, heading: str) -> dict[str, list[str]]:
    """The column `effect`, or one for each level of an F test."""
    by_level = {f"{heading}, {name[len(effect) + 1 : -1]}": name for name in found if name.startswith(f"{effect}[")}
    return {
        title: [*map(format_number, found.get(name, []))] for title, name in (by_level or {heading: effect}).items()
    }


def _modules(study: Results) -> Table:
    names = ranked_modules(study)
    modules, tests = study.tables["modules"].loc[names], module_hazards(study)
    columns = {
        "Module": names,
        "Genes": whole(modules["n_genes"]),
        "Hub genes": [", ".join(hub_genes(study, name, _HUBS_NAMED)) for name in names],
    }
    note = "A module's meta-gene sums up its genes, and its hub genes follow that most closely."
    described = {
        "Enriched for": ["; ".join(module_pathways(study, name, _PATHWAYS_NAMED)) for name in names],
        "Correlates with the score for": [closest_population(study, name) for name in names],
    }
    columns |= {heading: [cell or "–" for cell in cells] for heading, cells in described.items() if any(cells)}
    if "Enriched for" in columns:
        note += f" Enrichment is at q < {ALPHA}, among the genes analysed."
    if tests is not None:
        columns[f"{sentence_case(hazard_name(study))} per SD (95% CI)"] = estimates(tests.loc[names], "hazard_ratio")
        columns["q"] = [*map(format_pvalue, tests.loc[names, "qvalue"])]
    if "module_preservation" in study.tables:
        for cohort, z in study.tables["module_preservation"]["z_summary"].unstack("cohort").loc[names].items():
            columns[f"Zsummary in {quoted(cohort)}"] = [format_number(value, 1) for value in z]
        note += (
            f" A Zsummary above {PRESERVED} is strong evidence of preservation, and one under {NOT_PRESERVED} is none."
        )
    return Table.of("modules", "The modules", columns, note, rest_in="modules")
