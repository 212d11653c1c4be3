"""Read a table of no known format, with its genes in rows or in columns."""

from dataclasses import replace
from pathlib import Path

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.io.expression_file import ExpressionFile, ReadingOptions
from skfrna.io.matrix import Matrix, text_matrix
from skfrna.io.nanostring import without_controls
from skfrna.io.numbers import is_number, is_word
from skfrna.io.orientation import find_gene_axis, look_like, refuse_long_form
from skfrna.io.parquet import parquet_matrix
from skfrna.io.sheet import Sheet
from skfrna.io.source import refuse_undecoded
from skfrna.io.suspects import MEASURES, one_measure, sample_columns
from skfrna.io.vocabulary import (
    ANNOTATION_HEADINGS,
    GENE_NAME,
    NAME_HEADINGS,
    counts_rows,
    find_traits,
    heading,
    tidy_all,
)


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
    refuse_long_form(matrix)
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
    genes_in = options.genes_in or ("rows" if scale else find_gene_axis(matrix, options.samples))
    if genes_in == "columns":
        _refuse_clinical_sheet(matrix)
        matrix = Matrix(corner="", rows=matrix.columns, columns=matrix.rows, values=matrix.values.T)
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
