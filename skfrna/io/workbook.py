"""A sheet of an Excel workbook, as the text that the other readers parse."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from itertools import groupby

from skfrna.cohort.names import first_few
from skfrna.exceptions import InputError, Option
from skfrna.io.source import SMALLER_FILE, parsing
from skfrna.runtime import require_memory

Cells = Sequence[object]

# A cell takes some 30 bytes of XML, and up to four times that as a Python object and as text.
_MEMORY_PER_XML_BYTE = 4
# A separator, and the cell's place in Arrow and in the array of values.
_MEMORY_PER_CELL = 24
# A table starts within this many rows, below any title.
_TOP_ROWS = 50
# Even a clinical sheet of rare findings has a value in more than one of this many cells.
_MAX_SPARSENESS = 200
# Empty cells are passed over this many at a time.
_STRIDE = 256
_DOUBTFUL = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def workbook_text(data: bytes, sheet: str | None, sheet_option: str | None, separator: str) -> str:
    """The `sheet`, or the workbook's only table, as delimited text."""
    import openpyxl

    with parsing("an Excel workbook"):
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        require_memory(_MEMORY_PER_XML_BYTE * unpacked, "Unpacking and reading this workbook", SMALLER_FILE)
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for page in book.worksheets:
            # Some programs record a wrong size, to which openpyxl would cut or pad the sheet.
            page.reset_dimensions()
        visible = [page for page in book.worksheets if page.sheet_state == "visible"]
        tables = [page.title for page in visible if _holds_table(page.iter_rows(max_row=_TOP_ROWS, values_only=True))]
    if sheet is None and not tables:
        raise ValueError("the workbook has no table.")
    if sheet is None and len(tables) > 1:
        way_out = ("Choose one with ", Option(sheet_option), ".") if sheet_option else ("Save one on its own.",)
        raise InputError(f"the workbook has tables on the sheets {first_few(tables, 10)}. ", *way_out)
    if sheet is not None and sheet not in book.sheetnames:
        raise ValueError(f"the workbook has no sheet {sheet!r}, only {first_few(book.sheetnames, 10)}.")
    with parsing("an Excel workbook"):
        rows = _used_rows(book[sheet or tables[0]].iter_rows(values_only=True))
    columns = sorted({column for row in rows for column in row})
    size = f"{len(rows)} rows by {len(columns)} columns"
    if len(rows) * len(columns) > _MAX_SPARSENESS * sum(map(len, rows)):
        raise ValueError(f"the sheet's few cells are scattered over {size}. Delete those outside the table.")
    require_memory(_MEMORY_PER_CELL * len(rows) * len(columns), f"A sheet of {size}", SMALLER_FILE)
    # A number stored as text follows its typist's convention. Under semicolons the readers ask for that.
    cells = (cell for row in rows for cell in row.values())
    if separator == "," and any(isinstance(cell, str) and _DOUBTFUL.fullmatch(cell) for cell in cells):
        separator = ";"
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(map(row.get, columns) for row in rows)
    return text.getvalue()


def _holds_table(rows: Iterable[Cells]) -> bool:
    return any(len(row) - row.count(None) > 1 for row in rows)


def _used_rows(rows: Iterable[Cells]) -> list[dict[int, object]]:
    """Each row's values by column, with one empty row for each run of them: stray cells reach far beyond the data."""
    used: list[dict[int, object]] = []
    for filled, run in groupby(map(_values, rows), key=bool):
        used += run if filled else [{}]
    return used


def _values(row: Cells) -> dict[int, object]:
    stretches = ((start, row[start : start + _STRIDE]) for start in range(0, len(row), _STRIDE))
    filled = (enumerate(cells, start) for start, cells in stretches if cells.count(None) < len(cells))
    return {column: cell for cells in filled for column, cell in cells if cell is not None}
