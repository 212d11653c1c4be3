"""The tables of genes, gene sets and modules. They show no term that fails the threshold."""

from collections.abc import Iterator

import pandas as pd

from skfrna.analysis.results import Results
from skfrna.plot.display import ALPHA
from skfrna.plot.text import format_number, format_pvalue, term_name
from skfrna.report.evidence import has_enough_events
from skfrna.report.tables.table import MOST_ROWS, Table, estimates, whole
from skfrna.report.words import percent, quoted

_TERMS_PER_MODULE = 2
_DIRECTIONS = {"up": "Rise", "down": "Fall", "mixed": "Do both"}


def gene_tables(study: Results) -> Iterator[Table]:
    """What differs in the comparison, the modules, and the gene sets that they are made of."""
    yield from _comparison(study, "comparison_genes", "Gene", "log2 fold change")
    yield from _comparison(study, "comparison_gene_sets", "Gene set", "Difference in score")
    if "modules" in study.tables:
        yield _modules(study)
    if "enrichment" in study.tables:
        yield _enrichment(study.tables["enrichment"])


def _comparison(study: Results, name: str, kind: str, effect: str) -> Iterator[Table]:
    if name not in study.tables:
        return
    found = study.tables[name].query(f"qvalue < {ALPHA}")
    by_level = [column for column in found if column.startswith("log_fold_change[")]
    effects = {f"{effect}, {column.removeprefix('log_fold_change[')[:-1]}": column for column in by_level}
    columns = {kind: list(found.index if kind == "Gene" else map(term_name, found.index))}
    for heading, column in (effects or {effect: "log_fold_change"}).items():
        columns[heading] = [format_number(value, 2 if kind == "Gene" else 3) for value in found[column]]
    columns["q"] = [*map(format_pvalue, found["qvalue"])]
    note = "".join(f"The comparison is {compared}. The surest come first." for compared in found["comparison"].head(1))
    yield Table.of(
        "comparison", f"{kind}s that differ by {quoted(study.settings.compare)}", columns, note, rest_in=name
    )


def _modules(study: Results) -> Table:
    modules, tests = study.tables["modules"], study.tables.get("module_survival")
    note = "A module's meta-gene sums up its genes, and the hub gene follows it most closely."
    if tests is not None and len(modules) > MOST_ROWS:
        modules = modules.iloc[(tests["qvalue"] >= ALPHA).to_numpy().argsort(kind="stable")]
        note += " Those that go with survival come first."
    columns = {
        "Module": modules.index,
        "Genes": whole(modules["n_genes"]),
        "Hub gene": modules["hub_gene"],
        "Variance explained": map(percent, modules["variance_explained"]),
    }
    if tests is not None and has_enough_events(study):
        tests = tests.loc[modules.index]
        columns["Hazard ratio per SD (95% CI)"] = estimates(tests, "hazard_ratio")
        columns["q"] = map(format_pvalue, tests["qvalue"])
    return Table.of("modules", "The modules", columns, note, rest_in="modules")


def _enrichment(table: pd.DataFrame) -> Table:
    found = table[table["qvalue"] < ALPHA].groupby("module").head(_TERMS_PER_MODULE)
    columns = {
        "Module": found["module"],
        "Gene set": map(term_name, found["term"]),
        "Shared genes": [f"{row.overlap:,} of {row.set_size:,}" for row in found.itertuples()],
        "As the meta-gene rises, they": found["direction"].map(_DIRECTIONS),
        "q": map(format_pvalue, found["qvalue"]),
    }
    note = (
        f"Up to {_TERMS_PER_MODULE} sets for each module, at q < {ALPHA}. A set's size counts only the genes analysed."
    )
    return Table.of("enrichment", "What the modules are made of", columns, note, rest_in="enrichment")
