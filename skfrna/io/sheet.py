"""Parse the rows of a text table with Arrow."""

import csv
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from skfrna.io.numbers import MISSING
from skfrna.runtime import require_memory


class Cells(NamedTuple):
    """A table's text columns by position, and all the others, in order, as one array."""

    text: dict[int, pa.ChunkedArray]
    numbers: np.ndarray


@dataclass
class Sheet:
    """A table in UTF-8 `data`, of which only the `header` and the `first_rows` have been parsed."""

    data: bytes
    separator: str
    header: list[str]
    header_start: int
    first_rows: list[list[str]]
    body_start: int

    def typed_body(self, text: Collection[int], number: pa.DataType, decimal: str) -> Cells:
        """The rows, on all cores. Raises `pyarrow.ArrowInvalid` unless all columns but `text` hold such numbers."""
        width = len(self.header)
        half = len(self.data) // 2
        middle = self.data[half : half + 65536]
        n_cells = len(self.data) * middle.count(self.separator.encode()) / len(middle)
        # Each cell is held once by Arrow and once by numpy.
        require_memory(16 * n_cells, "Reading this table", "Split the file by samples.")
        if n_cells < 2 * width**2 and (cells := self._wide_body(text, number, decimal)):
            return cells
        types = [pa.string() if i in text else number for i in range(width)]
        table = self._read(types, pyarrow.csv.ParseOptions(delimiter=self.separator), decimal, threads=True)
        return Cells(
            {i: table[i] for i in text}, stack_columns(table.select([i for i in range(width) if i not in text]))
        )

    def _wide_body(self, text: Collection[int], number: pa.DataType, decimal: str) -> Cells | None:
        """Parse all numbers as one column, since Arrow spends more on setting a column up than on a short one."""
        separator, width, n_text = self.separator.encode(), len(self.header), len(text)
        lines = list(filter(None, self.data[self.body_start :].splitlines()))
        if max(text) >= n_text or n_text == width or any(line.count(separator) != width - 1 for line in lines):
            return None
        rows = [line.split(separator, n_text) for line in lines]
        names = list(
            csv.reader((separator.join(row[:-1]).decode() + self.separator for row in rows), delimiter=self.separator)
        )
        if len(names) != len(rows) or any(len(row) != n_text + 1 for row in names):
            return None
        column = b"\n".join([*(row[-1] for row in rows), b""]).replace(separator, b"\n")
        parse = pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False)
        numbers = stack_columns(_read_csv(pa.py_buffer(column), [number], parse, decimal, threads=True))
        if numbers.size != len(rows) * (width - n_text):
            return None
        columns = {i: pa.chunked_array([[row[i] for row in names]], pa.string()) for i in text}
        return Cells(columns, numbers.reshape(len(rows), -1))

    def text_body(self) -> pa.Table:
        """The rows, as text."""
        uneven = []

        def note(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.separator, "").strip('"` \t\xa0'):
                uneven.append(row)
            return "error" if uneven else "skip"

        parse = pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True, invalid_row_handler=note)
        try:
            return self._read([pa.string()] * len(self.header), parse, ".", threads=False)
        except pa.ArrowInvalid as error:
            if not uneven:
                raise
            raise ValueError(
                f"the row {uneven[0].text[:60]!r} has {uneven[0].actual_columns} cells where the others have "
                f"{len(self.header)}. Look for a stray {self.separator!r} or quote, a note, or a file cut short."
            ) from error

    def _read(self, types: list[pa.DataType], parse: pyarrow.csv.ParseOptions, decimal: str, threads: bool) -> pa.Table:
        table = _read_csv(pa.py_buffer(self.data)[self.body_start :], types, parse, decimal, threads)
        if self.data.find(b'"', self.body_start) >= 0:
            text = pa.string()
            self._refuse_open_quotes([table[i] for i, kind in enumerate(types) if kind == text])
        return table

    def _refuse_open_quotes(self, columns: list[pa.ChunkedArray]) -> None:
        for column in columns:
            for cell in column.filter(pc.match_substring_regex(column, "[\r\n]")).to_pylist():
                if cell.count(self.separator) >= len(self.header) - 1:
                    raise ValueError(f"the quote before {cell[:40]!r} is not closed, and swallows the next rows.")


def _read_csv(
    body: pa.Buffer, types: list[pa.DataType], parse: pyarrow.csv.ParseOptions, decimal: str, threads: bool
) -> pa.Table:
    names = list(map(str, range(len(types))))
    # Each column of each block has a fixed cost, so wide tables get long blocks.
    block_size = min(max(1 << 20, 8192 * len(names)), 1 << 28)
    return pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(
            use_threads=threads and body.size > block_size, block_size=block_size, column_names=names
        ),
        parse,
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=MISSING, decimal_point=decimal
        ),
    )


def stack_columns(table: pa.Table) -> np.ndarray:
    """Columns of numbers as one array of floats, with NaN for nulls."""
    values = np.empty((table.num_rows, table.num_columns), order="F")
    batches = [batch for batch in table.to_batches() if batch.num_rows and values.size]
    starts = accumulate((batch.num_rows for batch in batches), initial=0)

    def fill(batch: pa.RecordBatch, start: int) -> None:
        values[start : start + batch.num_rows] = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        list((threads.map if len(batches) > 1 else map)(fill, batches, starts))
    return values
