"""Join the columns of linked sheets, and find each sample's patient and kind of tissue."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.barcodes import normal_barcodes, patient_barcode
from skfrna.io.column_types import CellOptions, levels, typed_columns
from skfrna.io.links import Link, no_rows
from skfrna.io.source import reading
from skfrna.io.vocabulary import NAME_HEADINGS, PATIENT_HEADINGS, heading, level_key


class Source(NamedTuple):
    """A sheet that has a wanted column, and its spelling of the name."""

    link: Link
    column: str


def joined_columns(
    links: Sequence[Link],
    own: Link | None,
    samples: list[str],
    required: list[str] | None,
    optional: list[str],
    options: CellOptions,
) -> pd.DataFrame:
    """The `required` columns (None for all) and the `optional` ones. The expression's `own` sheet comes last.

    A column that the caller did not name cannot block the others.
    """
    every = [*links, *([own] if own else [])]
    _refuse_absent(links, samples)
    named = {*optional, *(required or [])}
    if required is None:
        for link in links:
            with reading(link.sheet.path):
                link.sheet.check(None)
        required = [name for link in every for name in link.sheet.columns if name and name != link.key]
    wanted = {name: _sources(name, links) or _sources(name, every) for name in [*required, *optional]}
    for name in required:
        if not wanted[name]:
            raise _no_column(name, every)
        _refuse_absent([source.link for source in wanted[name]], samples)
    for name in [name for name in wanted if name not in named and any(map(_rows_disagree, wanted[name]))]:
        sheet = wanted.pop(name)[0].link.sheet
        record("left out", "columns", [name], "a sample's rows differ in it", source=sheet.name)

    typed = {}
    for link in every:
        names = {column: name for name, sources in wanted.items() for holder, column in sources if holder is link}
        unnamed = [column for column, name in names.items() if name not in named]
        typed[id(link)] = _typed(link, names, samples, options, unnamed)
    index = pd.Index(samples, name="sample")
    columns = {
        name: _combined(name, [(link, typed[id(link)][column]) for link, column in sources], index)
        for name, sources in wanted.items()
    }
    return pd.DataFrame(columns, index)


def record_unused(links: Sequence[Link], read: Collection[str] | None) -> None:
    """Put on the record the sheets' rows of no sample, and their columns other than those `read` (None for all)."""
    for link in links:
        sheet, used = link.sheet, {row for rows in link.rows for row in rows}
        rows = [
            name or f"row {i + 1}"
            for i, name in enumerate(sheet.columns[link.key])
            if i not in used and any(sheet.row(i))
        ]
        record("left out", "rows", dict.fromkeys(rows), "no sample of the cohort has these ids", source=sheet.name)
        if read is not None:
            found = {link.key, *map(sheet.match, read)}
            columns = [name or "column 1" for name in sheet.columns if name not in found]
            unnamed = [name for name, _ in sheet.flaws if name not in sheet.columns]
            record("left out", "columns", columns + unnamed, "they were not asked for", "columns", sheet.name)


def _sources(name: str, links: Sequence[Link]) -> list[Source]:
    """The sheets that have the column `name`. Only those with the exact spelling, if any has it."""
    found = [(link, link.sheet.match(name)) for link in links]
    exact = [Source(link, name) for link, column in found if column == name]
    return exact or [Source(link, column) for link, column in found if column is not None]


def _no_column(name: str, links: Sequence[Link]) -> InputError:
    if not links:
        return InputError("Name the clinical sheet that holds the column ", f"{name!r} in ", Option("annotations"), ".")
    paths = " and ".join(str(link.sheet.path) for link in links)
    columns = dict.fromkeys(column for link in links for column in link.sheet.columns if column)
    return InputError(f"{paths}: there is no column {name!r}. The columns are {first_few(columns, 30)}.")


def _refuse_absent(links: Sequence[Link], samples: list[str]) -> None:
    """Raise an `InputError` if a sample has a row in none of the sheets."""
    absent = [name for i, name in enumerate(samples) if not any(link.rows[i] for link in links)]
    if links and absent:
        with reading(links[0].sheet.path):
            raise no_rows(links[0].sheet, links[0].key, absent, samples)


def _rows_disagree(source: Source) -> bool:
    """Whether rows under one id differ. Rows under several ids are a doubtful match, which is always refused."""
    sheet, ids = source.link.sheet, source.link.sheet.columns[source.link.key]
    repeats = [rows for rows in source.link.rows if len(rows) > 1 and len({ids[i] for i in rows}) == 1]
    return any(len(sheet.distinct_cells(source.column, rows)) > 1 for rows in repeats)


def _typed(
    link: Link, columns: Collection[str], samples: list[str], options: CellOptions, unnamed: Collection[str] = ()
) -> pd.DataFrame:
    with reading(link.sheet.path):
        link.sheet.check([*columns, link.key] if columns else [])
        rows = dict(zip(samples, link.rows, strict=True))
        return typed_columns(link.sheet, link.key, rows, columns, options, unnamed)


def _combined(name: str, sources: list[tuple[Link, pd.Series]], index: pd.Index) -> pd.Series:
    """One column from the sheets that have it: each fills the others' missing values, and none may contradict them."""
    if not sources:
        return pd.Series(np.nan, index)
    first, column = sources[0]
    for link, other in sources[1:]:
        differ = column.notna() & other.notna() & (column.map(_text).map(level_key) != other.map(_text).map(level_key))
        # Each sheet may have ids of its own under such a heading.
        if differ.any() and heading(name) not in NAME_HEADINGS:
            sample = differ.idxmax()
            raise InputError(
                f"{first.sheet.path} and {link.sheet.path} differ in {name!r} for sample {sample!r}: "
                f"{first_few([column[sample], other[sample]])}. Correct one, or rename its column."
            )
        column = column.astype(object).where(column.notna(), other)
    if len(sources) > 1 and any(isinstance(cell, str) for cell in column) and heading(name) not in NAME_HEADINGS:
        return pd.Series(levels(name, [_text(cell) for cell in column]), index)
    return column.infer_objects()


def _text(cell: str | float) -> str:
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def find_patients(links: Sequence[Link], samples: list[str], options: CellOptions) -> tuple[str | None, list[str]]:
    """The name of the patient column, if there is one, and each sample's patient."""
    stated = options.patient
    sources = _sources(stated, links) if stated else _patient_columns(links)
    if stated and not sources:
        raise _no_column(stated, links)
    patients = pd.Series(np.nan, samples, object)
    for link, column in sources:
        named = _typed(link, [column], samples, options)[column]
        # Each sheet may have ids of its own for the same patients.
        pairs = pd.concat([patients, named], axis=1, ignore_index=True).dropna().drop_duplicates()
        if len(odd := pairs.index[pairs.duplicated(0, keep=False) | pairs.duplicated(1, keep=False)]):
            paths = f"{sources[0].link.sheet.path} and {link.sheet.path}"
            raise InputError(f"{paths} differ in which of {first_few(odd)} share a patient. Correct {column!r} in one.")
        patients = patients.where(patients.notna(), named)
    codes = pd.Series([patient_barcode(name) or np.nan for name in samples], samples, object)
    if not sources and codes.isna().any():
        return None, []
    column = sources[0].column if sources else "TCGA barcode"
    if not stated:
        record("assumed", "the patients from", [column], "it tells whose sample each is", "patient")
    patients = patients.where(patients.notna(), codes)
    record("assumed", "separate patients for the samples", patients.index[patients.isna()], "none is named", "patient")
    return column, [f"sample {name}" if pd.isna(patient) else patient for name, patient in patients.items()]


def _patient_columns(links: Sequence[Link]) -> list[Source]:
    for wanted in PATIENT_HEADINGS:
        found = [Source(link, name) for link in links for name in link.sheet.headed([wanted])]
        if found and not _may_be_labels(found[0]):
            return found
        columns = [column for _, column in found[:1]]
        record("assumed", "groups in", columns, "the column need not name the patients", "patient")
    return []


def _may_be_labels(source: Source) -> bool:
    """A bare "Case" also heads diagnoses, and a bare "Patient" the two levels of patients and controls."""
    cells = list(filter(None, source.link.sheet.columns[source.column]))
    two_levels = len(set(cells)) <= 2 and len(cells) > 2 * len(set(cells))
    return heading(source.column) == "case" or (heading(source.column) in ("patient", "subject") and two_levels)


def normal_samples(links: Sequence[Link], samples: list[str]) -> list[str]:
    """The samples that a TCGA barcode or the GDC's sample sheet shows to be normal tissue."""
    normal = set(normal_barcodes(samples))
    for link in links:
        if link.sheet.headed(["filename"]) and link.sheet.headed(["caseid"]):
            for column in link.sheet.headed(["tissuetype", "sampletype"]):
                tissues = zip(samples, link.ids(column), strict=True)
                normal.update(name for name, tissue in tissues if "normal" in tissue.lower())
    return [name for name in samples if name in normal]
