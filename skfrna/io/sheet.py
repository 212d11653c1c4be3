"""The rows of a text table, parsed by Arrow."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from skfrna.io.numbers import MISSING, is_word
from skfrna.io.source import SMALLER_FILE
from skfrna.io.vocabulary import tidy_all
from skfrna.runtime import require_memory
from skfrna.typing import FloatArray

# A number is held once by Arrow and once by numpy; a short text is a Python object.
MEMORY_PER_NUMBER, MEMORY_PER_TEXT = 16, 64
# Arrow sets each column of each block up anew, so a block is long enough for this much of every column.
_BLOCK_BYTES_PER_COLUMN, _MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES = 1 << 13, 1 << 20, 1 << 28
# Enough of a file to tell how many bytes a cell takes.
_SAMPLED_BYTES = 1 << 16


class Row(NamedTuple):
    """A row's cells, and the offsets of its first byte and the next row's."""

    cells: list[str]
    start: int
    end: int


class Cells(NamedTuple):
    """A table's `text` columns by position, all the others as one array, and the marks by which to parse the text."""

    header: list[str]
    text: dict[int, pa.ChunkedArray]
    numbers: FloatArray
    separator: str
    decimal: str | None


@dataclass(frozen=True)
class Sheet:
    """A table in UTF-8 `data`, of which only the `top` row and the `first_rows` below it have been parsed."""

    data: bytes
    separator: str
    top: Row
    first_rows: list[Row]

    @property
    def header(self) -> list[str]:
        """The names of the columns."""
        return self.top.cells

    def with_header(self, names: list[str]) -> Self:
        """The same rows under other names."""
        return replace(self, top=self.top._replace(cells=names))

    def without_header(self) -> Self:
        """The table with its top row as the first of the rows, under empty names."""
        nameless = Row([""] * len(self.header), self.top.start, self.top.start)
        return replace(self, top=nameless, first_rows=[self.top, *self.first_rows])

    def without_first_row(self) -> Self:
        """The table less the row below its header."""
        return replace(self, top=self.top._replace(end=self.first_rows[0].end), first_rows=self.first_rows[1:])

    def typed_body(self, text: Collection[int], number: pa.DataType, decimal: str | None) -> Cells:
        """The rows, on all cores. Raises `pyarrow.ArrowInvalid` unless all columns but `text` hold such numbers."""
        self._require_memory(MEMORY_PER_NUMBER)
        positions = range(len(self.header))
        types = [pa.string() if i in text else number for i in positions]
        table = self._read(types, pyarrow.csv.ParseOptions(delimiter=self.separator), decimal or ".", threads=True)
        numbers = stack_columns(table.select([i for i in positions if i not in text]))
        return Cells(self.header, {i: table[i] for i in text}, numbers, self.separator, decimal)

    def text_body(self) -> pa.Table:
        """The rows, as text, without the comments and notes among them."""
        self._require_memory(MEMORY_PER_TEXT)
        uneven = []

        def judge(row: pyarrow.csv.InvalidRow) -> str:
            if not self._is_note(row.text):
                uneven.append(row)
            return "error" if uneven else "skip"

        parse = pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True, invalid_row_handler=judge)
        try:
            return self._read([pa.string()] * len(self.header), parse, ".", threads=False)
        except pa.ArrowInvalid as error:
            if not uneven:
                raise ValueError(f"the rows cannot be parsed ({' '.join(str(error).splitlines())}).") from error
            raise ValueError(
                f"the row {uneven[0].text[:60]!r} has {uneven[0].actual_columns} cells where the others have "
                f"{len(self.header)}. Look for a stray {self.separator!r} or quote, a note, or a file cut short."
            ) from error

    def text_columns(self) -> list[list[str]]:
        """Each column's tidy cells."""
        return [texts(column) for column in self.text_body().columns]

    def _is_note(self, line: str) -> bool:
        """Whether a line of another length is empty, a comment or a sentence, and so no damaged row."""
        if line.startswith("#") or not line.replace(self.separator, "").strip('"` \t\xa0'):
            return True
        return self.separator not in line and sum(map(is_word, line.split())) > 1

    def _require_memory(self, per_cell: int) -> None:
        half = len(self.data) // 2
        middle = self.data[half : half + _SAMPLED_BYTES]
        n_cells = len(self.data) * middle.count(self.separator.encode()) / len(middle)
        require_memory(per_cell * n_cells, "Reading this table", SMALLER_FILE)

    def _read(self, types: list[pa.DataType], parse: pyarrow.csv.ParseOptions, decimal: str, threads: bool) -> pa.Table:
        body = pa.py_buffer(self.data)[self.top.end :]
        names = list(map(str, range(len(types))))
        block_size = min(max(_MIN_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(names)), _MAX_BLOCK_BYTES)
        read = pyarrow.csv.ReadOptions(
            use_threads=threads and body.size > block_size, block_size=block_size, column_names=names
        )
        convert = pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=MISSING, decimal_point=decimal
        )
        table = pyarrow.csv.read_csv(pa.BufferReader(body), read, parse, convert)
        if self.data.find(b'"', self.top.end) >= 0:
            self._refuse_open_quotes([table[i] for i, kind in enumerate(types) if pa.types.is_string(kind)])
        return table

    def _refuse_open_quotes(self, columns: list[pa.ChunkedArray]) -> None:
        for column in columns:
            for cell in column.filter(pc.match_substring_regex(column, "[\r\n]")).to_pylist():
                if cell.count(self.separator) >= len(self.header) - 1:
                    raise ValueError(f"the quote before {cell[:40]!r} is not closed, and swallows the next rows.")


def texts(column: pa.ChunkedArray) -> list[str]:
    """The tidy cells of a text column."""
    return tidy_all(column.to_numpy().tolist())


def stack_columns(table: pa.Table) -> FloatArray:
    """Columns of numbers as one array of floats, with NaN for nulls."""
    values = np.empty((table.num_rows, table.num_columns), order="F")
    start = 0
    for batch in table.to_batches() if values.size else []:
        if batch.num_rows:
            values[start : start + batch.num_rows] = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        start += batch.num_rows
    return values
