"""Whether a table's genes are its rows or its columns."""

import re
from collections.abc import Collection
from typing import Literal

from skfrna.cohort.names import first_few
from skfrna.exceptions import InputError, Option
from skfrna.io.matrix import Matrix
from skfrna.io.vocabulary import (
    GENE_HEADINGS,
    GENE_NAME,
    NAME_HEADINGS,
    PATIENT_HEADINGS,
    SAMPLE_HEADINGS,
    SAMPLE_NAME,
    SYMBOL_HEADINGS,
    heading,
)

Axis = Literal["rows", "columns"]

# Among this many names of genes a few are well known, and three that fit are no accident.
_NAMES_TO_JUDGE, _ENOUGH_MATCHES = 400, 3
# More than any bulk cohort has samples, against a number that a cohort may well have.
_SURELY_GENES, _LIKELY_SAMPLES = 15_000, 2_000


def find_gene_axis(matrix: Matrix, samples: Collection[str]) -> Axis:
    """``"rows"`` or ``"columns"``, by the strongest evidence that there is."""
    rows, columns = matrix.rows, matrix.columns
    if matrix.description(("codeclass", *SYMBOL_HEADINGS)) is not None:
        return "rows"
    if samples:
        in_rows, in_columns = (sum(name in samples for name in names) / len(names) for names in (rows, columns))
        # Samples numbered 1, 2, 3 also turn up among Entrez ids.
        if max(in_rows, in_columns) >= 0.5 and min(in_rows, in_columns) < 0.25:
            return "rows" if in_columns > in_rows else "columns"
    if look_like(GENE_NAME, rows) != look_like(GENE_NAME, columns):
        return "rows" if look_like(GENE_NAME, rows) else "columns"
    if look_like(SAMPLE_NAME, rows) != look_like(SAMPLE_NAME, columns):
        return "columns" if look_like(SAMPLE_NAME, rows) else "rows"
    if max(len(rows), len(columns)) >= _SURELY_GENES and min(len(rows), len(columns)) <= _LIKELY_SAMPLES:
        return "rows" if len(rows) > len(columns) else "columns"
    # Last, because some repositories head a column of genes "sample".
    if heading(matrix.corner) in GENE_HEADINGS + SAMPLE_HEADINGS + PATIENT_HEADINGS:
        return "rows" if heading(matrix.corner) in GENE_HEADINGS else "columns"
    raise InputError(
        f"cannot tell whether the genes are the rows ({first_few(rows, 3)}) or the columns "
        f"({first_few(columns, 3)}). Pass ",
        Option("genes_in", "rows"),
        " or ",
        Option("genes_in", "columns"),
        ", or write 'gene' or 'sample' above the row names.",
    )


def refuse_long_form(matrix: Matrix) -> None:
    """Raise a `ValueError` if each row is one gene in one sample, which would pass for repeats of a gene."""
    headings = {heading(matrix.corner), *matrix.described}
    of_genes = not headings.isdisjoint(GENE_HEADINGS)
    both = of_genes and not headings.isdisjoint(SAMPLE_HEADINGS + PATIENT_HEADINGS)
    # Samples or genes that are numbers stand among the values.
    few_columns = len(matrix.columns) == 1 or (
        len(matrix.columns) < 4 and not NAME_HEADINGS.isdisjoint(map(heading, matrix.columns))
    )
    if both or few_columns:
        distinct = len(set(matrix.rows))
        if distinct < len(matrix.rows) if both else distinct <= len(matrix.rows) / 2:
            raise ValueError(
                "the table seems to have a row for each gene in each sample. Pivot it to genes by samples."
            )


def look_like(pattern: re.Pattern[str], names: list[str]) -> bool:
    """Whether more names fit than a stray one, such as a sample called after a gene."""
    judged, found = names[:: max(len(names) // _NAMES_TO_JUDGE, 1)], 0
    for name in judged:
        found += pattern.fullmatch(name) is not None
        if found == _ENOUGH_MATCHES:
            return True
    return found > len(judged) / 2
