"""Parquet files, through Arrow."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from skfrna.decisions import record
from skfrna.io.matrix import Matrix, find_matrix, headed_as_text
from skfrna.io.sheet import MEMORY_PER_NUMBER, MEMORY_PER_TEXT, Cells, stack_columns, texts
from skfrna.io.source import SMALLER_FILE, parsing
from skfrna.io.vocabulary import tidy_all
from skfrna.runtime import require_memory

_WORK = "Unpacking and reading this Parquet file"


def parquet_matrix(data: bytes, samples: Collection[str], decimal: str | None, unwanted: Collection[str]) -> Matrix:
    """The matrix in a Parquet file."""
    with parsing("a Parquet file"):
        table, index = _read(data)
        record("left out", "columns", [table.column_names[i] for i in index[1:]], "they are in the table's row index")
        table = table.select(index[:1] + sorted(set(range(table.num_columns)) - set(index)))
        header, types = _header(table), table.schema.types
        number_types = {kind for kind in set(types) if pa.types.is_integer(kind) or pa.types.is_floating(kind)}
        as_text = headed_as_text(header, samples) | ({0} if index else set())
        text = {i: _as_text(table[i]) for i, kind in enumerate(types) if i in as_text or kind not in number_types}
        numbers = stack_columns(table.select([i for i in range(len(header)) if i not in text]))
    return find_matrix(Cells(header, text, numbers, ",", decimal), samples, unwanted)


def parquet_columns(data: bytes) -> list[list[str]]:
    """The columns of a Parquet file as text, each with its heading first."""
    with parsing("a Parquet file"):
        table, index = _read(data)
        table = table.select(index + sorted(set(range(table.num_columns)) - set(index)))
        return [[name, *texts(_as_text(column))] for name, column in zip(_header(table), table.columns, strict=True)]


def _read(data: bytes) -> tuple[pa.Table, list[int]]:
    """The table, and the positions of pandas' index, which it puts last: the ids, then any annotations."""
    import pyarrow.parquet

    sizes = pyarrow.parquet.read_metadata(pa.BufferReader(data))
    stored = sum(sizes.row_group(i).total_byte_size for i in range(sizes.num_row_groups))
    require_memory(MEMORY_PER_NUMBER * sizes.num_rows * sizes.num_columns + stored, _WORK, SMALLER_FILE)
    # Repeated text stays packed until its size is known.
    columns = (sizes.schema.column(i) for i in range(sizes.num_columns))
    text = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
    table = pyarrow.parquet.ParquetFile(pa.BufferReader(data), metadata=sizes, read_dictionary=text).read()
    names = table.column_names
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return table, [names.index(name) for name in index if name in names]


def _header(table: pa.Table) -> list[str]:
    first, *others = tidy_all(table.column_names)
    return [re.sub(r"__index_level_\d+__", "", first), *others]


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    size = MEMORY_PER_TEXT * len(column)
    for chunk in column.chunks if pa.types.is_dictionary(column.type) else []:
        size += pc.sum(pc.binary_length(chunk.dictionary.cast(pa.string())).take(chunk.indices)).as_py() or 0
    require_memory(size, _WORK, SMALLER_FILE)
    text = column.cast(pa.string()).fill_null("")
    text.validate(full=True)
    return text
