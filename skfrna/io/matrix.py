"""Tell a table's names, annotations and values apart."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skfrna.cohort.names import first_few
from skfrna.io.numbers import evident_decimal, is_number, is_word, parse_numbers
from skfrna.io.sheet import Cells, Sheet
from skfrna.io.vocabulary import (
    ANNOTATION_HEADINGS,
    GENE_NAME,
    NAME_HEADINGS,
    PATIENT_HEADINGS,
    all_headings,
    heading,
    is_row_numbers,
    tidy_all,
)
from skfrna.runtime import require_memory

_MIN_ROWS_TO_TELL_TOTAL = 10
_NOT_VALUES = NAME_HEADINGS | ANNOTATION_HEADINGS


class Matrix(NamedTuple):
    """Values as the file lays them out. `corner` heads the row names; `left_out` are the other headings."""

    corner: str
    rows: list[str]
    columns: list[str]
    values: np.ndarray
    left_out: frozenset[str] = frozenset()


def text_matrix(sheet: Sheet, samples: Collection[str], decimal: str | None) -> Matrix:
    """The matrix in a text table. Columns of a file without a header have empty names."""
    if _is_data(sheet, samples):
        first_rows, header = [sheet.header, *sheet.first_rows], [""] * len(sheet.header)
        sheet = replace(sheet, header=header, first_rows=first_rows, body_start=sheet.header_start)
    if not sheet.first_rows:
        raise ValueError(f"found no rows below the header {first_few(sheet.header)}.")
    first = sheet.first_rows[0]
    wordy = {
        i for i, cell in enumerate(first) if not cell.lstrip("-").replace(".", "").isdigit() and is_word(cell.strip())
    }
    text = {0} | wordy | headed_as_text(sheet.header, samples)
    numeric = [i for i in range(min(len(first), len(text) + 10)) if i not in text]
    seen = [row[i].strip() for row in sheet.first_rows for i in numeric]
    mark = decimal or ("." if sheet.separator == "," else evident_decimal(seen))
    # Whole numbers parse fastest, and are all that is safe while the decimal mark is unknown.
    kinds = [pa.float64()] if mark else []
    if not any(sign in "".join(seen) for sign in ".,e"):
        kinds.insert(0, pa.int64())
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            return find_matrix(sheet.header, sheet.typed_body(text, kind, mark or "."), samples, sheet.separator, mark)
    table = sheet.text_body()
    cells = Cells(dict(enumerate(table.columns)), np.empty((table.num_rows, 0)))
    return find_matrix(sheet.header, cells, samples, sheet.separator, decimal)


def headed_as_text(header: list[str], samples: Collection[str]) -> set[int]:
    """The columns whose heading says that they are names or annotations, even if they hold numbers."""
    return {i for i, name in enumerate(all_headings(header)) if name in _NOT_VALUES and header[i] not in samples}


def _is_data(sheet: Sheet, samples: Collection[str]) -> bool:
    """Whether what was taken for the header is the first row of values."""
    names = [name for name in sheet.header if name]
    if not sheet.header[0] or not NAME_HEADINGS.isdisjoint(map(heading, sheet.header[:8])):
        return False
    if GENE_NAME.fullmatch(sheet.header[0]) and not GENE_NAME.fullmatch(sheet.header[1]):
        return True
    below = sheet.first_rows[0] if sheet.first_rows else sheet.header
    numeric = [i for i, cell in enumerate(below[:50]) if i and is_number(cell.strip())]
    if not numeric or any(is_word(sheet.header[i]) for i in numeric):
        return False
    return len(numeric) == 1 or not all(name in samples for name in names[1:])


def find_matrix(
    header: list[str], cells: Cells, samples: Collection[str], separator: str, decimal: str | None
) -> Matrix:
    """The names and values among `cells`."""
    text, values = cells
    if not len(values):
        raise ValueError("the table has no rows.")
    headings = {i: "" if header[i] in samples else heading(header[i]) for i in sorted(text)}
    # Enough rows to tell words from numbers, and fewer if there are many columns to tell.
    judged = pa.array(np.arange(0, len(values), max(len(values) // (40 if len(text) < 100 else 10), 1)))
    shares = {i: _share_of_words(column.take(judged)) for i, column in text.items() if header[i] not in samples}
    wordy = {i for i, share in shares.items() if share > 0.5}
    first = _names(text[0]) if 0 in text else []
    label = _label_column(header, first, headings, wordy, samples)
    # A sample with words such as "ND" for most of its genes is an error to report, not an annotation.
    left_out = {label, *(i for i, name in headings.items() if name in _NOT_VALUES or shares.get(i, 0) > 0.9)}
    if 0 in text and not header[0] and any(header):
        left_out.add(0)
    rows = _names(text[label]) if label else first
    for spare in (i for i, name in headings.items() if i != label and name in NAME_HEADINGS and "" in rows):
        # cBioPortal gives some genes an Entrez id and no symbol.
        rows = [name or other for name, other in zip(rows, _names(text[spare]), strict=True)]
    kept = [i for i in range(len(header)) if i not in left_out]
    if not kept:
        raise ValueError(f"found no column of numbers among {first_few(header)}.")
    if unparsed := {i: text[i] for i in headings if i not in left_out}:
        was_text = np.isin(kept, list(unparsed))
        values = np.empty((len(rows), len(kept)), order="F")
        values[:, ~was_text] = cells.numbers
        values[:, was_text] = _parsed(unparsed, rows, header, separator, decimal)
    others = frozenset(headings[i] for i in left_out if i != label)
    return _without_footer(_without_blanks(Matrix(header[label], rows, [header[i] for i in kept], values, others)))


def _names(column: pa.ChunkedArray) -> list[str]:
    return tidy_all(column.to_numpy().tolist())


def _share_of_words(column: pa.ChunkedArray) -> float:
    cells = [cell.strip(' "') for cell in column.to_numpy()]
    words = sum(map(is_word, cells))
    return words / max(words + sum(map(is_number, cells)), 1)


def _label_column(
    header: list[str], first: list[str], headings: dict[int, str], wordy: set[int], samples: Collection[str]
) -> int:
    """The position of the row names. `first` is column 0, if it is text."""
    named = sorted(i for i in headings if headings[i] in NAME_HEADINGS)
    named.sort(key=lambda i: headings[i] in PATIENT_HEADINGS)
    candidates = named + sorted(i for i in wordy if headings[i] not in ANNOTATION_HEADINGS)
    if headings.get(0) in ANNOTATION_HEADINGS:
        first = []
    if is_row_numbers(header[0], first) and (others := [i for i in candidates if i]):
        return others[0]
    # The first column, unless it has an unknown heading and a better one follows.
    distinct_words = 0 in wordy and wordy.isdisjoint(named) and len(set(first)) > len(first) / 2
    if any(first) and (not header[0] or distinct_words or (not candidates and first[0] in samples)):
        return 0
    if candidates:
        return candidates[0]
    raise ValueError(
        f"found no column of gene or sample names among {first_few(header)}. "
        "If the names are numbers, head their column 'gene' or 'sample'."
    )


def _parsed(
    columns: dict[int, pa.ChunkedArray], rows: list[str], header: list[str], separator: str, decimal: str | None
) -> np.ndarray:
    require_memory(64.0 * len(rows) * len(columns), "Reading this table cell by cell", "Save it with plain numbers.")
    cells = pa.chunked_array([chunk for column in columns.values() for chunk in column.chunks])
    values, wrong = parse_numbers(cells, separator, decimal)
    if wrong.any():
        first = int(wrong.argmax())
        column, row = divmod(first, len(rows))
        raise ValueError(
            f"{cells[first].as_py()[:40]!r} in row {rows[row]!r}, column {header[list(columns)[column]]!r} is not a "
            f"number, one of {wrong.sum()}. Correct or empty such cells, and keep one header row."
        )
    return values.reshape(len(columns), len(rows)).T


def _without_blanks(matrix: Matrix) -> Matrix:
    """`matrix` without the rows and columns that have neither a name nor a value."""
    rows, columns, values = matrix.rows, matrix.columns, matrix.values
    if "" in rows:
        keep = np.array(rows, dtype=object) != ""
        if (stray := np.flatnonzero(~keep)[~np.isnan(values[~keep]).all(axis=1)]).size:
            place = f"after {rows[stray[0] - 1]!r}" if stray[0] else "below the header"
            raise ValueError(f"the row {place} has values but no name.")
        rows, values = [name for name in rows if name], values[keep]
    if "" in columns:
        used = [i for i, name in enumerate(columns) if name or not np.isnan(values[:, i]).all()]
        columns, values = [columns[i] for i in used], values[:, used]
        if any(columns) and "" in columns:
            raise ValueError(f"column {columns.index('') + 1} of the values has no name in the header.")
    return matrix._replace(rows=rows, columns=columns, values=values)


def _without_footer(matrix: Matrix) -> Matrix:
    """`matrix` without the notes below the table, or a last row that sums the others, whatever it is called."""
    rows, values, end = matrix.rows, matrix.values, len(matrix.rows)
    while end and " " in rows[end - 1] and np.isnan(values[end - 1]).all():
        end -= 1
    if end > _MIN_ROWS_TO_TELL_TOTAL and values.shape[1] > 1:
        last, total = values[end - 1, :20], np.nansum(values[: end - 1, :20], axis=0)
        end -= bool(np.count_nonzero(total) > 1 and np.allclose(last, total, rtol=1e-6))
    return matrix._replace(rows=rows[:end], values=values[:end])
