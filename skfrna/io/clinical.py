"""A clinical sheet as columns of text: its header, its ids and its rows."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.delimited import find_table
from skfrna.io.gdc import gdc_sheet
from skfrna.io.geo import series_traits
from skfrna.io.h5ad import read_h5ad, text_columns
from skfrna.io.numbers import is_missing, is_number, parse_numbers
from skfrna.io.parquet import parquet_columns
from skfrna.io.signatures import Kind, read_file
from skfrna.io.source import refuse_undecoded
from skfrna.io.vocabulary import (
    GENE_HEADINGS,
    GENE_NAME,
    NAME_HEADINGS,
    PATIENT_HEADINGS,
    SAMPLE_HEADINGS,
    SAMPLE_OR_PATIENT,
    are_row_names,
    heading,
    is_row_numbers,
    is_summary,
    level_key,
    look_like,
    tidy,
)
from skfrna.typing import FilePath

# From the strictest. The last drops the prefix of the GDC's "demographic.vital_status".
_SIMPLIFICATIONS = (
    lambda name: tidy(name).casefold(),
    lambda name: re.sub(r"[\s_.]", "", name).casefold(),
    lambda name: re.sub(r"(?i)^[a-z_]+\.(?=[a-z])|[\s_.]", "", name).casefold(),
)


@dataclass(frozen=True)
class ClinicalSheet:
    """The `columns` of the sheet at `path`. Those in `flaws` cannot be used, for the reason given."""

    path: FilePath
    columns: dict[str, list[str]]
    separator: str = ","
    flaws: tuple[tuple[str, str], ...] = ()
    # Whether the format makes the first column the ids, as h5ad does.
    indexed: bool = False

    @property
    def name(self) -> str:
        """The file's name, for the record."""
        return Path(self.path).name

    def match(self, name: str | None) -> str | None:
        """The column that a user means by `name`, in whatever case and spacing."""
        if name is None or name in self.columns:
            return name
        for simplify in _SIMPLIFICATIONS:
            found = [column for column in self.columns if simplify(column) == simplify(str(name))]
            if len(found) == 1:
                return found[0]
        return None

    def find(self, name: str) -> str:
        """`match`, or a `ValueError` that lists the columns."""
        found = self.match(name)
        if found is None:
            raise ValueError(f"there is no column {name!r}. The columns are {first_few(self.columns, 20)}.")
        return found

    def check(self, used: Collection[str] | None) -> None:
        """Raise a `ValueError` if one of the `used` columns has a flaw; None stands for all."""
        for column, flaw in self.flaws:
            if used is None or column in used:
                raise ValueError(flaw)
        refuse_undecoded(self.columns if used is None else ())

    def headed(self, headings: Sequence[str]) -> list[str]:
        """The columns with one of the `headings`, in their order."""
        found = [name for name in self.columns if heading(name) in headings]
        return sorted(found, key=lambda name: headings.index(heading(name)))

    def neutral_ids(self) -> list[str]:
        """The columns of ids whose heading does not say whose. Whole numbers under none may be R's row names."""
        unheaded = [name for name in self.headed(("",)) if self.indexed or not are_row_names(self.columns[name])]
        titles = self.headed(("title",)) if self.headed(("geoaccession",)) else []
        return unheaded + self.headed(("id", "name")) + titles

    def code_columns(self) -> list[str]:
        """The columns that could be ids under any heading: mostly distinct, and not all numbers."""
        varied = filter(self.is_varied, self.columns)
        return [name for name in varied if not all(map(is_number, filter(None, self.columns[name])))]

    def is_varied(self, column: str) -> bool:
        """Whether most cells of a column are distinct. A few repeats are an error in the ids."""
        filled = list(filter(None, self.columns[column]))
        return len(set(filled)) > len(filled) / 2

    def is_running(self, column: str) -> bool:
        """Whether a column may be a running number, sorted or filtered: whole numbers with few gaps between them."""
        cells = self.columns[column]
        return are_row_names(cells) and max(map(int, filter(None, cells)), default=0) <= 2 * len(cells)

    def sample_column(self) -> str:
        """The column that is headed as ids, or is the only one of distinct codes."""
        if self.indexed:
            return next(iter(self.columns))
        named = self.headed(SAMPLE_HEADINGS) + self.neutral_ids() + self.headed(PATIENT_HEADINGS)
        if named:
            # "Sample" may head the kind of tissue.
            return max(named, key=self.is_varied)
        codes = [name for name in self.code_columns() if max(map(len, self.rows_by_id(name).values())) == 1]
        if "" in self.columns and "" not in codes and not is_row_numbers("", self.columns[""]):
            codes.append("")
        first = next(iter(self.columns))
        if len(codes) == 1 and (codes[0] == first or all(cell and " " not in cell for cell in self.columns[codes[0]])):
            return codes[0]
        raise InputError(
            f"cannot tell which of the columns {first_few(self.columns, 10)} holds the sample ids. Pass ",
            Option("sample_column"),
            ", or call it 'sample'.",
        )

    def row(self, position: int) -> list[str]:
        """The cells of one row."""
        return [cells[position] for cells in self.columns.values()]

    def rows_by_id(self, key: str) -> dict[str, list[int]]:
        """The rows of each id in the column `key`."""
        rows: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns[key]):
            if name:
                rows.setdefault(name, []).append(position)
        return rows

    def distinct_cells(self, column: str, rows: Sequence[int]) -> list[str]:
        """The first spelling of each value that the `rows` have in `column`."""
        cells = [self.columns[column][i] for i in reversed(rows)]
        return list({level_key(cell): cell for cell in cells if not is_missing(cell, among_numbers=False)}.values())

    def cells_by_sample(self, column: str, rows: Mapping[str, Sequence[int]], key: str) -> list[str]:
        """Each sample's cell of `column`. Its `rows`, found by the column `key`, must not disagree."""
        chosen = []
        for sample, positions in rows.items():
            filled = self.distinct_cells(column, positions)
            if len(filled) > 1:
                raise ValueError(
                    f"Duplicate sample ids in the column {key!r}: the rows for {sample!r} differ in {column!r} "
                    f"({first_few(filled)}). Keep one row, or do not use that column."
                )
            chosen.append(filled[0] if filled else "")
        refuse_undecoded(chosen)
        return chosen


def read_sheet(path: FilePath, sheet: str | None, sheet_option: str, samples: Collection[str] = ()) -> ClinicalSheet:
    """The sheet in a text table, a workbook, a Parquet file, an h5ad's ``obs`` or a GEO series matrix."""
    kinds = (Kind.GEO_SERIES, Kind.H5AD, Kind.PARQUET)
    kind, data = read_file(path, "a clinical sheet", kinds, sheet, sheet_option=sheet_option)
    if kind is Kind.GEO_SERIES:
        return ClinicalSheet(path, series_traits(data))
    if kind is Kind.H5AD:
        return ClinicalSheet(path, text_columns(read_h5ad(data).obs), indexed=True)
    if kind is Kind.PARQUET:
        columns = parquet_columns(data)
        return _sheet(path, [column[0] for column in columns], [column[1:] for column in columns], ",")
    table = find_table(data)
    if not table.first_rows:
        raise ValueError(f"found no rows below the header {first_few(table.header)}.")
    first_cells = [row.cells[0] for row in table.first_rows]
    headed = not NAME_HEADINGS.isdisjoint(map(heading, table.header))
    of_samples = not set(SAMPLE_OR_PATIENT).isdisjoint(map(heading, table.header))
    numeric = all(map(is_number, table.first_rows[0].cells[1:]))
    if not of_samples and (
        heading(table.header[0]) in GENE_HEADINGS or (numeric and look_like(GENE_NAME, first_cells))
    ):
        raise ValueError(f"this is a table of genes, such as {first_few(first_cells[:3])}, not a clinical sheet.")
    if not headed and any(name in samples or is_number(name) for name in table.header):
        raise ValueError(f"the first row, {first_few(table.header)}, is no header. Give each column a name.")
    return _sheet(path, table.header, table.text_columns(), table.separator)


def _sheet(path: FilePath, header: list[str], cells: list[list[str]], separator: str) -> ClinicalSheet:
    used = [i for i, name in enumerate(header) if name or any(cells[i])]
    if not used or not cells[used[0]]:
        raise ValueError("the table has no samples.")
    filled = [row for row, texts in enumerate(zip(*cells, strict=True)) if any(texts)]
    if filled and _is_total(cells, filled[-1]):
        label = next(column[filled[-1]] for column in cells if column[filled[-1]])
        record("left out", "rows", [label], "it is the sum of the others", source=Path(path).name)
        cells = [column[: filled[-1]] for column in cells]
    unnamed = [i for i in used[1:] if not header[i]]
    kept = [i for i in used if i not in unnamed]
    repeated = [name for name, count in Counter(header[i] for i in kept).items() if count > 1]
    flaws = [
        (f"column {i + 1}", f"column {i + 1} has values but no name in the header {first_few(header)}.")
        for i in unnamed
    ]
    flaws += [(name, f"Duplicate column names: {name!r}. Keep one header row.") for name in repeated]
    return ClinicalSheet(path, gdc_sheet({header[i]: cells[i] for i in kept}), separator=separator, flaws=tuple(flaws))


def _is_total(columns: list[list[str]], row: int) -> bool:
    """Whether a `row` is called a total, and in some column is the sum of the numbers above it."""
    if not is_summary(next(cells[row] for cells in columns if cells[row])):
        return False
    for cells, mark in product(columns, ".,"):
        *above, total = parse_numbers(pa.chunked_array([cells[: row + 1]], pa.string()), "", mark)[0]
        if len(above) > 1 and total and np.isclose(np.nansum(above), total):
            return True
    return False
