"""Read a table of no known format, with its genes in rows or in columns."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.expression_file import Axis, ExpressionFile, ReadingOptions
from skfrna.io.matrix import Matrix, text_matrix
from skfrna.io.nanostring import without_controls
from skfrna.io.numbers import is_number, is_word
from skfrna.io.parquet import parquet_matrix
from skfrna.io.sheet import Sheet
from skfrna.io.source import refuse_undecoded
from skfrna.io.suspects import MEASURES, one_measure, sample_columns
from skfrna.io.vocabulary import (
    ANNOTATION_HEADINGS,
    GENE_HEADINGS,
    GENE_NAME,
    NAME_HEADINGS,
    SAMPLE_NAME,
    SAMPLE_OR_PATIENT,
    SYMBOL_HEADINGS,
    counts_rows,
    find_traits,
    heading,
    look_like,
    tidy_all,
)

# More than any bulk cohort has samples, against a number that a cohort may well have.
_SURELY_GENES, _LIKELY_SAMPLES = 15_000, 2_000


def read_plain_table(path: Path, table: Sheet | bytes, options: ReadingOptions) -> ExpressionFile:
    """The expression in a text table or a workbook's sheet, or in the bytes of a Parquet file."""
    samples = (options.samples | options.include) - options.exclude
    # The headings that the user or the clinical sheet shows to hold no expression.
    unwanted = {*map(heading, options.exclude), *(options.traits & ANNOTATION_HEADINGS)}
    if isinstance(table, Sheet):
        matrix = text_matrix(_under_one_header(table), samples, options.decimal, unwanted)
    else:
        matrix = parquet_matrix(table, samples, options.decimal, unwanted)
    return _plain_file(path, matrix, options)


def _under_one_header(sheet: Sheet) -> Sheet:
    """The table less the rows of units, groups or measures below its header. Measures tell repeated names apart."""
    while len(sheet.first_rows) > 1:
        label, *cells = tidy_all(sheet.first_rows[0].cells)
        if any(map(is_number, cells)) or not any(map(is_word, cells)):
            break
        if label and heading(label) not in NAME_HEADINGS | ANNOTATION_HEADINGS and not find_traits([label]):
            break
        record("left out", "rows", [label or cells[0]], "they hold text below the header")
        corner, *names = sheet.header
        sheet = sheet.without_first_row()
        if len(set(names)) < len(names) and not MEASURES.keys().isdisjoint(map(heading, cells)):
            sheet = sheet.with_header([corner, *map(" ".join, zip(names, cells, strict=True))])
    return sheet


def _plain_file(path: Path, matrix: Matrix, options: ReadingOptions) -> ExpressionFile:
    if not matrix.values.size:
        raise ValueError("the table has no values.")
    _refuse_long_form(matrix)
    file = ExpressionFile(path=path, matrix=matrix, is_plain=True)
    if matrix.columns == [""]:
        return file
    if not any(matrix.columns):
        raise ValueError(
            f"the file has no header: its first row, {matrix.rows[0]!r}, holds only numbers. Add a row of names, or if "
            "these numbers are names, write 'gene' or 'sample' above the row names."
        )
    matrix, scale = one_measure(matrix, options)
    excluded = {name for name in options.exclude if heading(name) in matrix.described}
    genes_in = options.genes_in or ("rows" if scale else _gene_axis(matrix, options.samples))
    if genes_in == "columns":
        _refuse_clinical_sheet(matrix)
        matrix = matrix.transposed()
    elif not matrix.corner and len(matrix.rows) > 2 and counts_rows(matrix.rows):
        raise ValueError("the rows have numbers in place of gene names. If these are ids, write 'gene' above them.")
    excluded |= options.exclude.intersection(matrix.columns)
    record("left out", "samples", sorted(excluded), "as you asked", "exclude")
    matrix = sample_columns(matrix, options) if any(matrix.columns) else matrix
    refuse_undecoded(matrix.columns)
    return without_controls(replace(file, matrix=matrix, scale=scale, excluded=frozenset(excluded)), {})


def _refuse_clinical_sheet(matrix: Matrix) -> None:
    """Raise a `ValueError` if a table with samples in rows has no fewer traits than other columns."""
    text = sorted(set(matrix.described) - NAME_HEADINGS)
    if len(text) + 2 * len(find_traits(matrix.columns)) >= len(matrix.columns) and not look_like(
        GENE_NAME, matrix.columns
    ):
        names = first_few([*text, *matrix.columns])
        raise ValueError(f"this is a clinical sheet, with the columns {names}, not an expression table.")


def _gene_axis(matrix: Matrix, samples: Collection[str]) -> Axis:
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
    if heading(matrix.corner) in GENE_HEADINGS + SAMPLE_OR_PATIENT:
        return "rows" if heading(matrix.corner) in GENE_HEADINGS else "columns"
    raise InputError(
        f"cannot tell whether the genes are the rows ({first_few(rows, 3)}) or the columns "
        f"({first_few(columns, 3)}). Pass ",
        Option("genes_in", "rows"),
        " or ",
        Option("genes_in", "columns"),
        ", or write 'gene' or 'sample' above the row names.",
    )


def _refuse_long_form(matrix: Matrix) -> None:
    """Raise a `ValueError` if each row is one gene in one sample, which would pass for repeats of a gene."""
    headings = {heading(matrix.corner), *matrix.described}
    of_genes = not headings.isdisjoint(GENE_HEADINGS)
    both = of_genes and not headings.isdisjoint(SAMPLE_OR_PATIENT)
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
