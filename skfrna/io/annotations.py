"""Read a clinical sheet."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.cohort.validation import check_choice
from skfrna.io.delimited import find_table
from skfrna.io.numbers import is_missing, is_number, parse_numbers
from skfrna.io.source import FilePath, as_utf8, read_bytes, reading
from skfrna.io.tools import GEO_START
from skfrna.io.vocabulary import (
    NAME_HEADINGS,
    PATIENT_HEADINGS,
    SAMPLE_HEADINGS,
    heading,
    is_row_numbers,
    is_summary,
    tidy,
    tidy_all,
)

Columns = dict[str, list[str]]

_CODE = re.compile(r"0\d+|\d{16,}")
# The usual column, told in one pass: a number on every line, and none of them a code.
_PLAIN_NUMBERS = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?\n)++")
# With more distinct numbers than a grade or a stage has, a column is a measurement.
_MAX_NUMBERED_LEVELS = 10


def read_annotations(
    path: FilePath,
    *,
    sample_column: str | None = None,
    samples: Iterable[Any] | None = None,
    columns: Iterable[str] | None = None,
    optional_columns: Iterable[str] = (),
    text_columns: Iterable[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a clinical sheet: CSV, TSV, their gzip forms, Excel, cBioPortal, or the traits of a GEO series matrix.

    Columns of numbers become numbers, and the others text. Labels that differ only in case or stray spaces
    become one level, under its commonest spelling. The column names that you pass match in any case.

    Parameters
    ----------
    path : path
    sample_column : str, optional
        The column of sample ids. By default the one that holds `samples`, or has a name such as ``sample_id``.
    samples : iterable, optional
        Ids known from the expression file, as evidence of the column. They select nothing.
    columns : iterable of str, optional
        Read only these columns, and give them these spellings.
    optional_columns : iterable of str
        More `columns`, which the sheet may lack.
    text_columns : iterable of str
        Columns to keep as text even if they hold numbers.
    decimal : {".", ","}, optional
        Needed only if every number with a mark is like ``1,234``.
    sheet : str, optional
        The sheet of a workbook with several tables.

    Returns
    -------
    DataFrame
        Indexed by sample id, as text, with NaN where a value is missing. Ready for :func:`skfrna.annotate`.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, or a measurement holds text such as ``>90``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "clinical.csv")
    ...     _ = path.write_text("age,Sample ID,batch\\n61,007,Run A\\n48,008,run a \\n")
    ...     read_annotations(path)
            age  batch
    sample
    007      61  Run A
    008      48  Run A
    """
    check_choice("decimal", decimal, (None, ".", ","))
    known = frozenset(() if samples is None else (tidy(str(name)) for name in samples))
    with reading(path):
        data = as_utf8(read_bytes(path), sheet)
        table, separator = (_geo_columns(data), ",") if GEO_START.match(data) else _sheet_columns(data, known)
        key = _find_sample_column(table, known) if sample_column is None else _find_column(sample_column, table)
        table = _sample_rows(table, key)
        index = pd.Index(table[key], name="sample")
        refuse_duplicates(index, f"sample ids in the column {key!r}")
        if columns is None:
            wanted = {name: name for name in table if name and name != key}
        else:
            wanted = {name: _find_column(name, table) for name in _listed(columns)}
        optional = {name: _match_column(name, table) for name in _listed(optional_columns)}
        wanted |= {name: found for name, found in optional.items() if found}
        text = {optional[name] if name in optional else _find_column(name, table) for name in _listed(text_columns)}
        numeric = [
            name for name in dict.fromkeys(wanted.values()) if name not in text and _is_numeric(name, table[name])
        ]
        numbers = _numbers(table, numeric, key, separator, decimal)
        result = {new: numbers[old] if old in numbers else _levels(table[old]) for new, old in wanted.items()}
    return pd.DataFrame(result, index)


def _listed(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _sheet_columns(data: bytes, samples: Collection[str]) -> tuple[Columns, str]:
    sheet = find_table(data)
    if not sheet.first_rows:
        raise ValueError(f"found no rows below the header {first_few(sheet.header)}.")
    headed = not NAME_HEADINGS.isdisjoint(map(heading, sheet.header))
    if not headed and any(name in samples or is_number(name) for name in sheet.header):
        raise ValueError(f"the first row, {first_few(sheet.header)}, is no header. Give each column a name.")
    cells = [tidy_all(column.to_numpy().tolist()) for column in sheet.text_body().columns]
    used = [i for i, name in enumerate(sheet.header) if name or any(cells[i])]
    if unnamed := [i + 1 for i in used[1:] if not sheet.header[i]]:
        raise ValueError(f"column {unnamed[0]} has values but no name in the header {first_few(sheet.header)}.")
    refuse_duplicates(pd.Index([sheet.header[i] for i in used]), "column names", "Keep one header row.")
    return {sheet.header[i]: cells[i] for i in used}, sheet.separator


def _geo_columns(data: bytes) -> Columns:
    """Each sample's accession, title, source and platform, and its ``name: value`` characteristics."""
    lines = [line.decode() for line in data.splitlines() if line.startswith(b"!Sample_")]
    rows = [(row[0].removeprefix("!Sample_"), list(map(tidy, row[1:]))) for row in csv.reader(lines, delimiter="\t")]
    table = {
        name: cells for name, cells in rows if name in ("geo_accession", "title", "source_name_ch1", "platform_id")
    }
    n_samples = len(table.get("geo_accession", ()))
    if not n_samples or any(len(cells) != n_samples for _, cells in rows):
        raise ValueError("the !Sample_ lines of the GEO series matrix are absent, or differ in length.")
    # A trait that some samples lack moves their later ones up a line, so each cell is read by its own name.
    for cells in (cells for name, cells in rows if name.startswith("characteristics")):
        for position, cell in enumerate(cells):
            name, colon, value = cell.partition(":")
            if cell:
                name, value = (name.strip(), value.strip()) if colon else ("characteristics", cell)
                column = table.setdefault(name, [""] * n_samples)
                column[position] = f"{column[position]}; {value}" if column[position] else value
    return table


def _find_column(name: str, table: Columns) -> str:
    if (found := _match_column(name, table)) is None:
        raise ValueError(f"there is no column {name!r}. The columns are {first_few(table, 20)}.")
    return found


def _match_column(name: str, table: Columns) -> str | None:
    if name in table:
        return name
    for simplify in (lambda text: tidy(text).casefold(), lambda text: re.sub(r"[\s_.]", "", text).casefold()):
        if len(found := [column for column in table if simplify(column) == simplify(str(name))]) == 1:
            return found[0]
    return None


def _find_sample_column(table: Columns, samples: Collection[str]) -> str:
    first = next(iter(table))
    order = (*SAMPLE_HEADINGS, "", "id", "name", *PATIENT_HEADINGS)
    named = sorted((name for name in table if heading(name) in order), key=lambda name: order.index(heading(name)))
    if len(table) > 1 and first in named and is_row_numbers(first, table[first]):
        named.remove(first)
    if samples:
        found = {name: len(set(table[name]).intersection(samples)) for name in (*named, *table)}
        if found[best := max(found, key=found.__getitem__)] > min(len(samples), len(table[best])) / 2:
            return best
    filled = {name: list(filter(None, table[name])) for name in named or table}
    # "Sample" may head the kind of tissue. A few repeats, though, are an error in the ids.
    if named := [name for name in named if len(set(filled[name])) > len(filled[name]) / 2] or named:
        return named[0]
    distinct = [name for name, cells in filled.items() if cells and len(set(cells)) == len(cells)]
    wordy = [name for name in distinct if not all(map(is_number, filled[name]))]
    if wordy == [first] or (len(wordy) == 1 and all(cell and " " not in cell for cell in table[wordy[0]])):
        return wordy[0]
    raise ValueError(
        f"cannot tell which of the columns {first_few(table, 10)} holds the sample ids. "
        "Pass sample_column=, or call it 'sample'."
    )


def _sample_rows(table: Columns, key: str) -> Columns:
    """`table` without its empty rows and totals."""
    keep: list[int] = []
    for position, (name, row) in enumerate(zip(table[key], zip(*table.values(), strict=True), strict=True)):
        if is_summary(name) or not any(row) or (not name and is_summary(row[0])):
            continue
        if not name:
            raise ValueError(f"the row {first_few(filter(None, row))} has no sample id in the column {key!r}.")
        keep.append(position)
    if not keep:
        raise ValueError("the table has no samples.")
    return table if len(keep) == len(table[key]) else {name: [cells[i] for i in keep] for name, cells in table.items()}


def _is_numeric(name: str, column: list[str]) -> bool:
    if _PLAIN_NUMBERS.fullmatch("\n".join([*column, ""])):
        return heading(name) not in NAME_HEADINGS
    cells = [cell for cell in column if not is_missing(cell, among_numbers=True)]
    numbers = [cell for cell in cells if _is_quantity(cell)]
    if not numbers or heading(name) in NAME_HEADINGS or any(map(_CODE.fullmatch, numbers)):
        return False
    if len(numbers) == len(cells):
        return True
    # Stray text in a measurement is an error; among a few whole numbers, as in stages 1, 2 and 2b, it is a level.
    levels = set(numbers)
    few = len(levels) <= _MAX_NUMBERED_LEVELS and (len(levels) < len(numbers) or max(map(len, levels)) == 1)
    failed = any(cell.startswith("#") for cell in cells)
    return len(numbers) >= len(cells) / 2 and (failed or not (few and all(map(str.isdigit, levels))))


def _is_quantity(cell: str) -> bool:
    """Whether a cell is a number or a percentage, and not a date such as 31.01.2024 or a list such as 1, 2."""
    return is_number(cell.removesuffix("%").rstrip()) and not re.search(r"[.,]\d\d?[.,]|[.,] ", cell)


def _numbers(table: Columns, names: list[str], key: str, separator: str, decimal: str | None) -> dict[str, np.ndarray]:
    """The columns `names` as numbers, under one decimal mark."""
    if not names:
        return {}
    cells = pc.utf8_rtrim(pa.chunked_array([list(chain(*(table[name] for name in names)))], pa.string()), "%")
    values, wrong = parse_numbers(cells, separator, decimal)
    if (wrong := wrong | np.isinf(values)).any():
        column, row = divmod(int(wrong.argmax()), len(table[key]))
        raise ValueError(
            f"the column {names[column]!r} holds numbers, but {table[names[column]][row]!r} for sample "
            f"{table[key][row]!r} is not one. Correct or empty it, or list the column in text_columns=."
        )
    columns = values.reshape(len(names), -1)
    whole = ((columns == np.floor(columns)) & (np.abs(columns) < 2**53)).all(axis=1)
    return {name: column.astype(int if w else float) for name, column, w in zip(names, columns, whole, strict=True)}


def _levels(cells: list[str]) -> np.ndarray:
    commonest: dict[str, str] = {}
    level: dict[str, Any] = {}
    for cell, _ in Counter(cells).most_common():
        key = unicodedata.normalize("NFKC", cell).casefold().removesuffix(".")
        level[cell] = np.nan if is_missing(cell, among_numbers=False) else commonest.setdefault(key, cell)
    return np.array([level[cell] for cell in cells], dtype=object)
