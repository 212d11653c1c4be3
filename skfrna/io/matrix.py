"""Tell a table's names, annotations and values apart."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.delimited import JUDGED_CELLS
from skfrna.io.numbers import MISSING, evident_decimal, is_missing, is_number, is_word, parse_numbers
from skfrna.io.sheet import MEMORY_PER_TEXT, Cells, Sheet, texts
from skfrna.io.source import refuse_undecoded
from skfrna.io.vocabulary import (
    ANNOTATION_HEADINGS,
    CHROMOSOME_HEADINGS,
    COORDINATE_HEADINGS,
    GENE_HEADINGS,
    GENE_NAME,
    NAME_HEADINGS,
    NO_NAME,
    PATIENT_HEADINGS,
    UNNAMED,
    all_headings,
    are_row_names,
    counts_rows,
    describes_genes,
    heading,
    is_row_numbers,
)
from skfrna.runtime import require_memory
from skfrna.typing import BoolArray, FloatArray

_ID = re.compile(".+ids?|entrez.*")
# A sample with words such as "ND" for fewer of its genes than this is an error to report, not an annotation.
_WORDS_IN_ANNOTATION = 0.9


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """Values as the file lays them out. `corner` heads the row names; `described` has the other text, by heading."""

    corner: str
    rows: list[str]
    columns: list[str]
    values: FloatArray
    described: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    # Further numbers for each row, such as the lengths of one sample's transcripts.
    measures: dict[str, FloatArray] = field(default_factory=dict)

    def with_rows(self, keep: BoolArray) -> Self:
        """Only the rows to `keep`."""
        if keep.all():
            return self
        rows = [name for name, kept in zip(self.rows, keep.tolist(), strict=True) if kept]
        described = {name: column.filter(keep) for name, column in self.described.items()}
        measures = {name: column[keep] for name, column in self.measures.items()}
        return replace(self, rows=rows, values=self.values[keep], described=described, measures=measures)

    def with_columns(self, positions: Sequence[int], names: list[str] | None = None) -> Self:
        """Only the columns at `positions`, under their own or new `names`."""
        values = self.values if len(positions) == len(self.columns) else self.values[:, list(positions)]
        return replace(self, columns=names or [self.columns[i] for i in positions], values=values)

    def transposed(self) -> "Matrix":
        """The columns as rows, of which nothing is described."""
        return Matrix(corner="", rows=self.columns, columns=self.rows, values=self.values.T)

    def description(self, headings: Sequence[str]) -> pa.ChunkedArray | None:
        """The text column under the first of `headings` that the table has."""
        return next((self.described[name] for name in headings if name in self.described), None)


def stated_matrix(sheet: Sheet, names: int, values: Sequence[int], decimal: str | None) -> Matrix:
    """The matrix in a table whose format says which column holds the `names`, and which the `values`."""
    others = set(range(len(sheet.header))).difference(values, [names])
    read = {sheet.header[i] for i in values}
    unread = [sheet.header[i] for i in sorted(others) if sheet.header[i] and sheet.header[i] not in read]
    record("left out", "columns", unread, "the format keeps its expression in other columns")
    return _laid_out(_cells(sheet, others | {names}, decimal), names, others)


def value_columns(sheet: Sheet, positions: Iterable[int], samples: Collection[str]) -> list[int] | None:
    """Those of a format's `positions` for samples that hold no text; None if someone has added a total or the like."""
    cells = {i: [row.cells[i].strip() for row in sheet.first_rows] for i in positions}
    values = [i for i in cells if any(map(is_number, cells[i])) or not any(map(is_word, cells[i]))]
    return None if any(describes_genes(sheet.header[i]) and sheet.header[i] not in samples for i in values) else values


def text_matrix(sheet: Sheet, samples: Collection[str], decimal: str | None, unwanted: Collection[str] = ()) -> Matrix:
    """The matrix in a text table. Columns of a file without a header have empty names."""
    if _is_data(sheet, samples):
        sheet = sheet.without_header()
    return find_matrix(_cells(sheet, {0} | headed_as_text(sheet.header, samples), decimal), samples, unwanted)


def _cells(sheet: Sheet, text: set[int], decimal: str | None) -> Cells:
    """The cells, with `text` and any column that is not plain numbers as text."""
    if not sheet.first_rows:
        raise ValueError(f"found no rows below the header {first_few(sheet.header)}.")
    first = sheet.first_rows[0].cells
    text = text | {i for i, cell in enumerate(first) if not is_number(cell.strip()) and cell not in MISSING}
    numeric = [i for i in range(len(first)) if i not in text][:JUDGED_CELLS]
    seen = [row.cells[i].strip() for row in sheet.first_rows for i in numeric]
    mark = decimal or ("." if sheet.separator == "," else evident_decimal(seen))
    # Whole numbers parse fastest, and are all that is safe while the decimal mark is unknown.
    kinds = [pa.float64()] if mark else []
    if not any(sign in "".join(seen) for sign in ".,e"):
        kinds.insert(0, pa.int64())
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            return sheet.typed_body(text, kind, mark)
    table = sheet.text_body()
    return Cells(sheet.header, dict(enumerate(table.columns)), np.empty((table.num_rows, 0)), sheet.separator, decimal)


def headed_as_text(header: list[str], samples: Collection[str]) -> set[int]:
    """The columns that may be names or coordinates, and so are first read as typed."""
    doubtful = NAME_HEADINGS | COORDINATE_HEADINGS
    return {i for i, name in enumerate(all_headings(header)) if name in doubtful and header[i] not in samples}


def _is_data(sheet: Sheet, samples: Collection[str]) -> bool:
    """Whether what was taken for the header is the first row of values."""
    names = [name for name in sheet.header if name]
    if not sheet.header[0] or not NAME_HEADINGS.isdisjoint(map(heading, sheet.header[:JUDGED_CELLS])):
        return False
    if GENE_NAME.fullmatch(sheet.header[0]) and not GENE_NAME.fullmatch(sheet.header[1]):
        return True
    below = sheet.first_rows[0].cells if sheet.first_rows else sheet.header
    numeric = [i for i, cell in enumerate(below[:JUDGED_CELLS]) if i and is_number(cell.strip())]
    if not numeric or any(is_word(sheet.header[i]) for i in numeric):
        return False
    return len(numeric) == 1 or not all(name in samples for name in names[1:])


def find_matrix(cells: Cells, samples: Collection[str], unwanted: Collection[str]) -> Matrix:
    """The names and values among `cells`. Columns with `unwanted` headings need not hold numbers."""
    header, text = cells.header, cells.text
    if not len(cells.numbers):
        raise ValueError("the table has no rows.")
    headings = {i: heading(header[i]) for i in sorted(text) if header[i] not in samples}
    shares = {i: _share_of_words(text[i]) for i in headings}
    label = _label_column(cells, headings, {i for i, share in shares.items() if share > 0.5}, samples)
    headings.pop(label, None)

    # X and Y stand among the chromosomes' numbers.
    mixed = [i for i, name in headings.items() if name in CHROMOSOME_HEADINGS or name in unwanted]
    words = {i for i in headings if shares[i] > _WORDS_IN_ANNOTATION} | {i for i in mixed if _has_words(text[i])}
    ids = {i for i, name in headings.items() if name in NAME_HEADINGS and _ID.fullmatch(name)}
    if 0 in headings and any(header) and (not header[0] or _numbers_rows(header[0], texts(text[0]))):
        ids.add(0)
    coordinates = _coordinates(headings, words | ids | {label})
    for columns, why in (
        (words - ids - coordinates, "text"),
        (ids, "ids or row numbers"),
        (coordinates, "coordinates"),
    ):
        record("left out", "columns", [header[i] or f"column {i + 1}" for i in sorted(columns)], f"they hold {why}")
    return _laid_out(cells, label, words | ids | coordinates)


def _coordinates(headings: dict[int, str], text: set[int]) -> set[int]:
    """The coordinates that stand in one block with a chromosome, and with no columns but `text` between them."""
    placed = {i for i, name in headings.items() if name in COORDINATE_HEADINGS}
    found: set[int] = set()
    for _, run in groupby(enumerate(sorted(placed | text)), key=lambda pair: pair[1] - pair[0]):
        block = placed.intersection(i for _, i in run)
        if len(block) > 1 and any(headings[i] in CHROMOSOME_HEADINGS for i in block):
            found |= block
    return found


def _laid_out(cells: Cells, label: int, others: set[int]) -> Matrix:
    """The matrix whose names are in the column `label`, and whose values are in all columns but the `others`."""
    header, text, values = cells.header, cells.text, cells.numbers
    headings = {i: heading(header[i]) for i in sorted(others)}
    rows = _row_names(text[label], [text[i] for i, name in headings.items() if name in (*GENE_HEADINGS, "name")])
    kept = [i for i in range(len(header)) if i not in others and i != label]
    if not kept:
        raise ValueError(f"found no column of numbers among {first_few(header)}.")
    unparsed = [i for i in kept if i in text]
    if unparsed:
        was_text = np.isin(kept, unparsed)
        values = np.empty((len(rows), len(kept)), order="F")
        values[:, ~was_text] = cells.numbers
        values[:, was_text] = _parsed(cells, unparsed, rows)
    described = {headings[i]: text[i] for i in reversed(headings)}
    columns = [header[i] for i in kept]
    matrix = Matrix(corner=header[label], rows=rows, columns=columns, values=values, described=described)
    return _without_notes(_without_blanks(matrix))


def _row_names(names: pa.ChunkedArray, spares: list[pa.ChunkedArray]) -> list[str]:
    """The `names`, with another id where one is lacking, as cBioPortal gives some genes only an Entrez id."""
    rows = texts(names)
    lacking = [i for i, name in enumerate(rows) if name.lower() in NO_NAME] if spares else []
    for spare in reversed(spares) if lacking else []:
        for i, other in zip(lacking, texts(spare.take(lacking)), strict=True):
            if other.lower() not in NO_NAME and other != "0":
                rows[i] = other
    record(
        "assumed", "gene names", [rows[i] for i in lacking if rows[i].lower() not in NO_NAME], "the rows have no other"
    )
    return rows


def _share_of_words(column: pa.ChunkedArray) -> float:
    """The share of words among the cells that are words or numbers; 1 if there are only marks such as ``-``."""
    judged = column.take(np.arange(0, len(column), max(len(column) // JUDGED_CELLS, 1)))
    cells = texts(judged)
    if not any(is_word(cell) or is_number(cell) for cell in cells):
        cells = texts(pa.chunked_array([pc.unique(column)]))
    words, numbers = sum(map(is_word, cells)), sum(map(is_number, cells))
    if words or numbers:
        return words / (words + numbers)
    return float(any(is_missing(cell, among_numbers=True) and cell not in MISSING for cell in cells))


def _has_words(column: pa.ChunkedArray) -> bool:
    return not all(is_number(cell) or cell in MISSING for cell in texts(pa.chunked_array([pc.unique(column)])))


def _label_column(cells: Cells, headings: dict[int, str], wordy: set[int], samples: Collection[str]) -> int:
    """The position of the row names."""
    header, text = cells.header, cells.text
    # Numbers under "Case", or repeated ones under "Patient", are the values of a sample of that name.
    headed = {i: name for i, name in headings.items() if name in NAME_HEADINGS}
    distinct = {i for i, name in headed.items() if name != "case" and len(pc.unique(text[i])) == len(text[i])}
    sure = {0} | wordy | distinct
    named = [i for i, name in headed.items() if i in sure or name in GENE_HEADINGS or _ID.fullmatch(name)]
    named.sort(key=lambda i: headings[i] in PATIENT_HEADINGS)
    # A class repeats and a name does not, so the columns of few words come last.
    unheaded = [i for i in sorted(wordy) if i not in named and headings[i] not in ANNOTATION_HEADINGS]
    repetitive = {i for i in unheaded if len(pc.unique(text[i])) <= len(text[i]) / 2}
    candidates = named + sorted(unheaded, key=repetitive.__contains__)
    first = texts(text[0]) if 0 in text and headings.get(0) not in ANNOTATION_HEADINGS else []
    others = [i for i in candidates if i]
    if others and first and _is_beside_names(header[0], first, headings[others[0]], samples):
        return others[0]
    # The first column, unless it has an unknown heading and a better one follows.
    distinct_words = 0 in wordy and wordy.isdisjoint(named) and 0 not in repetitive
    if any(first) and (not header[0] or distinct_words or (not candidates and first[0] in samples)):
        return 0
    if candidates:
        return candidates[0]
    raise ValueError(
        f"found no column of gene or sample names among {first_few(header)}. "
        "If the names are numbers, head their column 'gene' or 'sample'."
    )


def _is_beside_names(name: str, cells: list[str], next_heading: str, samples: Collection[str]) -> bool:
    """Whether the first column is row numbers, and the names stand under `next_heading`."""
    if is_row_numbers(name, cells):
        return True
    if next_heading not in GENE_HEADINGS or cells[0] in samples:
        return False
    return heading(name) == "id" and counts_rows(cells) if name else are_row_names(cells)


def _numbers_rows(name: str, cells: list[str]) -> bool:
    """Whether a first column under the heading `name` holds row numbers."""
    return counts_rows(cells) or (name in UNNAMED and are_row_names(cells) and len(set(cells)) == len(cells))


def _parsed(cells: Cells, columns: list[int], rows: list[str]) -> FloatArray:
    n_cells = len(rows) * len(columns)
    require_memory(MEMORY_PER_TEXT * n_cells, "Reading this table cell by cell", "Save it with plain numbers.")
    text = pa.chunked_array([chunk for i in columns for chunk in cells.text[i].chunks])
    values, wrong = parse_numbers(text, cells.separator, cells.decimal)
    if wrong.any():
        first = int(wrong.argmax())
        column, row = divmod(first, len(rows))
        refuse_undecoded([text[first].as_py()])
        raise InputError(
            f"{text[first].as_py()[:40]!r} in row {rows[row]!r}, column {cells.header[columns[column]]!r} is not a "
            f"number, one of {wrong.sum()}. Correct or empty such cells, keep one header row, or name the column in ",
            Option("exclude"),
            ".",
        )
    return values.reshape(len(columns), len(rows)).T


def _without_blanks(matrix: Matrix) -> Matrix:
    """`matrix` without the rows and columns that have neither a name nor a value."""
    if "" in matrix.rows:
        named = np.array(matrix.rows, dtype=object) != ""
        stray = np.flatnonzero(~named)[~np.isnan(matrix.values[~named]).all(axis=1)]
        if stray.size:
            place = f"after {matrix.rows[stray[0] - 1]!r}" if stray[0] else "below the header"
            raise ValueError(f"the row {place} has values but no name.")
        matrix = matrix.with_rows(named)
    if "" in matrix.columns:
        used = [i for i, name in enumerate(matrix.columns) if name or not np.isnan(matrix.values[:, i]).all()]
        matrix = matrix.with_columns(used)
        if any(matrix.columns) and "" in matrix.columns:
            raise ValueError(f"column {matrix.columns.index('') + 1} of the values has no name in the header.")
    return matrix


def _without_notes(matrix: Matrix) -> Matrix:
    """`matrix` without the sentences below the table."""
    end = len(matrix.rows)
    while end and " " in matrix.rows[end - 1] and np.isnan(matrix.values[end - 1]).all():
        end -= 1
    record("left out", "rows", matrix.rows[end:], "they are notes below the table")
    return matrix.with_rows(np.arange(len(matrix.rows)) < end)
