"""The tables of the Broad Institute's repositories: GCT, and Firehose's two header rows."""

import re
from dataclasses import replace
from pathlib import Path

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.io.delimited import find_table
from skfrna.io.expression_file import ExpressionFile, ReadingOptions
from skfrna.io.matrix import stated_matrix
from skfrna.io.numbers import is_number, is_word
from skfrna.io.sheet import Sheet
from skfrna.io.suspects import MEASURES, best_measure
from skfrna.io.vocabulary import all_headings, heading, tidy_all

_GCT = re.compile(rb'\s*"?#1\.[23]"?[\s,;]+(\d+)[ \t,;]+(\d+)(?:[ \t,;]+(\d+)[ \t,;]+(\d+))?[^\r\n]*')


def read_gct(path: Path, data: bytes, options: ReadingOptions) -> ExpressionFile:
    """A GCT file: the names, one column that describes them (in version 1.3, as many as it says), and the samples."""
    start = _GCT.match(data)
    assert start is not None
    n_genes, n_samples, n_descriptions, n_traits = map(int, (start[1], start[2], start[3] or 1, start[4] or 0))
    lines = data[start.end() :].lstrip(b"\r\n")
    if n_traits:
        rows = lines.splitlines(keepends=True)
        traits = [re.split(rb"[\t,;]", row)[0].decode() for row in rows[1 : 1 + n_traits]]
        record("left out", "rows", traits, "the GCT file describes the samples in them")
        lines = b"".join(rows[:1] + rows[1 + n_traits :])
    sheet = find_table(lines)
    headed = [i for i, name in enumerate(sheet.header) if name or not i]
    described, values = headed[:-n_samples], headed[-n_samples:]
    first_column = "name" if start[3] is None else "id"
    names = next((i for i in described if heading(sheet.header[i]) == first_column), 0)
    beyond = [row.cells[i].strip() for row in sheet.first_rows for i in described if i > names + n_descriptions]
    announced = f"line 2 of the GCT file announces {n_genes} genes and {n_samples} samples, and the table has"
    if not described or heading(sheet.header[values[0]]) == "description" or any(map(is_number, beyond)):
        raise ValueError(f"{announced} {len(headed)} columns: {first_few(sheet.header)}.")
    matrix = stated_matrix(sheet, names, values, options.decimal)
    if len(matrix.rows) != n_genes:
        raise ValueError(f"{announced} {len(matrix.rows)} rows.")
    if options.genes_in == "columns":
        matrix = matrix.transposed()
    return ExpressionFile(path=path, matrix=matrix)


def read_firehose(path: Path, sheet: Sheet, options: ReadingOptions) -> ExpressionFile | None:
    """A table in MAGE-TAB's layout, as Firehose has it: a row of samples above a row of their measures."""
    labels = tidy_all(sheet.first_rows[0].cells) if sheet.first_rows else []
    if heading(sheet.header[0]) != "hybridizationref" or not any(map(is_word, labels[1:2])):
        return None
    measures = all_headings(labels)
    chosen = best_measure(measures)
    if chosen is None and len(set(measures[1:]) - {""}) > 1:
        raise ValueError(f"each sample has the measures {first_few(dict.fromkeys(labels[1:]))}. Keep one of them.")
    chosen = chosen or measures[1]
    values = [i for i, name in enumerate(measures) if i and name == chosen]
    unused = dict.fromkeys(label for label, name in zip(labels[1:], measures[1:], strict=True) if name != chosen)
    record("left out", "measures", unused, f"each sample's expression is its {labels[values[0]]!r}")
    matrix = stated_matrix(sheet.without_first_row(), 0, values, options.decimal)
    return ExpressionFile(path=path, matrix=replace(matrix, described={}), scale=MEASURES.get(chosen))
