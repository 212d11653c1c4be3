"""Decide what a clinical sheet's cells mean: ids, numbers or labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skfrna.cohort.groups import MOST_CODES
from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.clinical import ClinicalSheet
from skfrna.io.numbers import is_missing, is_no_id, is_number, parse_numbers
from skfrna.io.vocabulary import NAME_HEADINGS, PATIENT_HEADINGS, heading, level_key
from skfrna.typing import NameArray

# A leading zero, or more digits than a float holds.
_CODE = re.compile(r"0\d+|\d{16,}")
_LARGEST_EXACT_INTEGER = 2**53


class CellOptions(NamedTuple):
    """What the user states about the cells: the columns of `text`, that of the `patient`, and the `decimal` mark."""

    text: list[str]
    patient: str | None
    decimal: str | None


def typed_columns(
    sheet: ClinicalSheet,
    key: str,
    rows: Mapping[str, Sequence[int]],
    columns: Iterable[str],
    options: CellOptions,
    unnamed: Collection[str] = (),
) -> pd.DataFrame:
    """The `columns` for the samples whose `rows` the column `key` gives.

    Cells that leave a doubt are a question, but in the columns that the user left `unnamed` they stay as typed.
    """
    samples, text, patient = list(rows), set(map(sheet.match, options.text)), sheet.match(options.patient)
    typed: dict[str, NameArray] = {}
    numeric: dict[str, list[str]] = {}
    for name in columns:
        cells = sheet.cells_by_sample(name, rows, key)
        names = name == patient or heading(name) in NAME_HEADINGS - {"case"}
        ids = name == patient or (names and (heading(name) in PATIENT_HEADINGS or heading(name).endswith("id")))
        numbers = not names and name not in text and _is_numeric(cells)
        doubt = _doubt_of_numbers(cells, samples, options.decimal) if numbers else _doubt_of_case(cells, ids=ids)
        if doubt and name in unnamed:
            record("assumed", "labels in", [name], f"it {doubt[0]}", "text_columns", sheet.name)
        elif doubt and name not in text:
            raise _question(name, *doubt)
        if not ids and (doubt or not numbers):
            typed[name] = levels(name, cells)
            continue
        unknown = set(filter(is_no_id, set(cells)))
        why = f"they stand among the {'ids' if ids else 'numbers'} of {name!r}"
        record("assumed", "missing values", sorted(unknown - {""}), why, source=sheet.name)
        if ids:
            typed[name] = np.array([np.nan if cell in unknown else cell for cell in cells], object)
        else:
            numeric[name] = cells
    if numeric:
        typed |= _numbers(numeric, samples, sheet.separator, options.decimal)
    return pd.DataFrame(typed, samples)


def _question(column: str, finding: str | Option, *further: str | Option) -> InputError:
    way_out = (". Correct the cells, or keep them as typed by listing the column in ", Option("text_columns"), ".")
    return InputError(f"the column {column!r} {finding}", *way_out, *further)


def _is_numeric(column: list[str]) -> bool:
    cells = [cell for cell in column if not is_missing(cell, among_numbers=True)]
    numbers = [cell for cell in cells if _is_quantity(cell)]
    if not numbers or any(map(_CODE.fullmatch, numbers)):
        return False
    if len(numbers) == len(cells):
        return True
    if _are_codes(cells):
        return False
    # Stray text in a measurement is an error; among a few whole numbers, as in stages 1, 2 and 2b, it is a level.
    distinct = set(numbers)
    few = len(distinct) <= MOST_CODES and (len(distinct) < len(numbers) or max(map(len, distinct)) == 1)
    failed = any(cell.startswith("#") for cell in cells)
    return len(numbers) >= len(cells) / 2 and (failed or not (few and all(map(str.isdigit, distinct))))


def _are_codes(cells: list[str]) -> bool:
    """Whether cells of one width mix digits and capitals in more ways than a slip would, as TCGA's sites do."""
    distinct = set(cells)
    mixed = [cell for cell in distinct if not cell.isdigit() and not cell.isalpha()]
    plain = all(cell.isalnum() and cell == cell.upper() for cell in distinct)
    return plain and len(set(map(len, distinct))) == 1 and len(mixed) > 2


def _is_quantity(cell: str) -> bool:
    """Whether a cell is a number or a percentage, and not a date such as 31.01.2024 or a list such as 1, 2."""
    return is_number(cell.removesuffix("%").rstrip()) and not re.search(r"[.,]\d\d?[.,]|[.,] ", cell)


def _doubt_of_numbers(cells: list[str], samples: list[str], decimal: str | None) -> tuple[str | Option, ...]:
    """Why a column of numbers may not be one, and any further way out; empty if there is no doubt."""
    for sample, cell in zip(samples, cells, strict=True):
        if not (_is_quantity(cell) or is_missing(cell, among_numbers=True)):
            return (f"holds numbers, but {cell!r} for sample {sample!r} is not one",)
    distinct = set(cells)
    twins = sorted(cell for cell in distinct if re.fullmatch(r"\d+[.,][1-9]", cell) and f"{cell}0" in distinct)
    if twins and decimal is None:
        finding = f"has {twins[0]!r} and '{twins[0]}0', which are two labels or one number"
        return finding, " If they are numbers, pass ", Option("decimal", twins[0][-2]), "."
    return ()


def _doubt_of_case(cells: list[str], *, ids: bool) -> tuple[str | Option, ...]:
    """Which ids or short labels differ in case alone, as genotypes do; empty if none does."""
    alike = _grouped(filterfalse(is_no_id, cells) if ids else map(level_key, filter(None, cells)), str.casefold)
    return next(((f"has {first_few(group)}, which differ only in case",) for group in alike if len(group) > 1), ())


def _grouped(cells: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    """The distinct `cells` that share a `key`, the commonest first."""
    groups = defaultdict(list)
    for cell, _ in Counter(cells).most_common():
        groups[key(cell)].append(cell)
    return list(groups.values())


def _numbers(
    columns: Mapping[str, list[str]], samples: Sequence[str], separator: str, decimal: str | None
) -> dict[str, NameArray]:
    """The `columns` as numbers, under one decimal mark."""
    cells = pa.chunked_array([list(chain(*columns.values()))], pa.string())
    values, wrong = parse_numbers(pc.utf8_rtrim(cells, "%"), separator, decimal)
    if wrong.any():
        column, row = divmod(int(wrong.argmax()), len(samples))
        name = list(columns)[column]
        raise _question(name, f"holds numbers, but {columns[name][row]!r} for sample {samples[row]!r} is not one")
    table = values.reshape(len(columns), -1)
    whole = ((table == np.floor(table)) & (np.abs(table) < _LARGEST_EXACT_INTEGER)).all(axis=1)
    return {name: row.astype(int if exact else float) for name, row, exact in zip(columns, table, whole, strict=True)}


def levels(name: str, cells: list[str]) -> NameArray:
    """The `cells` of the column `name` under the commonest spelling of each label, with NaN where they are missing."""
    level: dict[str, str] = {}
    for spellings in _grouped((cell for cell in cells if not is_missing(cell, among_numbers=False)), level_key):
        level |= dict.fromkeys(spellings, spellings[0])
        record("merged", "labels", spellings[1:], f"they are spellings of {spellings[0]!r} in the column {name!r}")
    return np.array([level.get(cell, np.nan) for cell in cells], dtype=object)
