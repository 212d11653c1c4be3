"""Choose each sheet's key, and find each sample's rows by it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.barcodes import barcode, shorter_barcodes
from skfrna.io.clinical import ClinicalSheet
from skfrna.io.numbers import is_no_id
from skfrna.io.source import reading
from skfrna.io.vocabulary import FILE_HEADINGS, PATIENT_HEADINGS, SAMPLE_HEADINGS, counts_rows


class Link(NamedTuple):
    """A `sheet`, its `key` column, and each sample's `rows` in it."""

    sheet: ClinicalSheet
    key: str
    rows: list[list[int]]
    by_patient: bool = False

    @property
    def n_matched(self) -> int:
        """How many samples have a row."""
        return sum(map(bool, self.rows))

    def ids(self, column: str) -> list[str]:
        """Each sample's id in `column`; empty if its rows are absent or disagree."""
        cells = self.sheet.columns[column]
        found = [{cells[i] for i in rows if not is_no_id(cells[i])} for rows in self.rows]
        return [given.pop() if len(given) == 1 else "" for given in found]


class Keys(NamedTuple):
    """What the sheets can be joined by: the `samples`' ids and `files`, and the columns that the user names."""

    samples: list[str]
    files: list[str]
    sample_column: str | None
    patient: str | None


def names_by_file(sheets: Sequence[ClinicalSheet], files: Collection[str]) -> dict[str, str]:
    """The sample that a sheet with both columns gives each of the `files`. Later aliquots of a sample are numbered."""
    names: dict[str, str] = {}
    for sheet in sheets:
        file_columns, id_columns = sheet.headed(FILE_HEADINGS), sheet.headed(SAMPLE_HEADINGS)
        if file_columns and id_columns:
            ids, listed = sheet.columns[id_columns[0]], sheet.rows_by_id(file_columns[0])
            names |= {
                file: ids[row] for file, [row, *more] in listed.items() if file in files and ids[row] and not more
            }
    seen: Counter[str] = Counter()
    for file, name in names.items():
        seen[name] += 1
        if seen[name] > 1:
            names[file] = f"{name} ({seen[name]})"
            record("renamed", "samples", [name], f"its further file {file} is called {names[file]!r}")
    return names


def link_sheets(sheets: Sequence[ClinicalSheet], own: Link | None, keys: Keys) -> list[Link]:
    """Link every sheet, the most certain first, since its ids may be another's key. `own` is the expression file's."""
    links: dict[int, Link] = {}
    while pending := [i for i in range(len(sheets)) if i not in links]:
        linked = [*links.values(), *([own] if own else [])]
        found = next_link([sheets[i] for i in pending], linked, keys)
        if found is None:
            sheet = sheets[pending[0]]
            with reading(sheet.path):
                stated = sheet.match(keys.sample_column)
                raise no_rows(sheet, sheet.sample_column() if stated is None else stated, keys.samples, keys.samples)
        links[next(i for i in pending if sheets[i] is found.sheet)] = found
    return [links[i] for i in range(len(sheets))]


def next_link(sheets: Sequence[ClinicalSheet], linked: Sequence[Link], keys: Keys) -> Link | None:
    """The link of one of the `sheets`, by a key of the best rank that finds any sample."""
    for rank, by_sheet in enumerate(zip(*(_ranked_links(sheet, linked, keys) for sheet in sheets), strict=True)):
        for candidates in by_sheet:
            links = [link for link in candidates if link.n_matched]
            if not links:
                continue
            # A sample that a sheet by sample lacks must not get the row of its patient's other sample.
            link = max(links, key=lambda link: (not link.by_patient, link.n_matched))
            if rank and link.sheet.is_running(link.key) and link.sheet.match(keys.sample_column) is None:
                links += _fitting_links(link.sheet, keys.samples)
            if rank and link.sheet.match(keys.sample_column) is None:
                links += [_respelt_link(link.sheet, key, keys.samples) for key in link.sheet.headed(SAMPLE_HEADINGS)]
            _refuse_disagreement(links, keys.samples)
            if rank:
                why = f"it joins the sheet, by {'patient' if link.by_patient else 'sample'}"
                record("assumed", "the key", [link.key], why, "sample_column", link.sheet.name)
            return link
    return None


def _ranked_links(sheet: ClinicalSheet, linked: Sequence[Link], keys: Keys) -> Iterator[list[Link]]:
    """The sheet's possible links, rank by rank. The headings decide the ranks, and the number of matches never does."""
    of_samples, of_either, of_patients = _id_columns(sheet, keys.patient)
    stated = sheet.match(keys.sample_column)
    if stated is not None:
        of_samples, of_either, of_patients = ([], [], [stated]) if stated in of_patients else ([stated], [], [])
    first = next(filter(sheet.is_varied, of_samples + of_either + of_patients), None)

    def links_by(columns: list[str], ids: list[str], *, by_patient: bool = False) -> list[Link]:
        # A running number matches by chance, so it never stands in for the ids that the headings put first.
        sure = [key for key in columns if first in (key, None) or not sheet.is_running(key)]
        return [_link(sheet, key, ids, by_patient=by_patient) for key in sure]

    by_file = [_link(sheet, key, keys.files) for key in sheet.headed(FILE_HEADINGS) if key in of_samples and keys.files]
    by_file = [link for link in by_file if all(len(rows) < 2 for rows in link.rows)]
    yield by_file + [_link(sheet, key, keys.samples) for key in of_samples]

    links = links_by(of_either, keys.samples)
    for other in linked:
        names, more_names, patients = _id_columns(other.sheet, keys.patient)
        for ids in map(other.ids, names + more_names):
            links += links_by(of_samples + of_either, ids)
        for ids in map(other.ids, patients):
            links += links_by(of_samples + of_either, ids, by_patient=True)
            links += [_link(sheet, key, ids, by_patient=True) for key in of_patients]
    yield links

    yield links_by(of_patients, keys.samples, by_patient=True)

    fitting = [] if stated is not None else _fitting_links(sheet, keys.samples)
    # Without a heading, a running number is a key only where nothing else can be.
    has_other_ids = of_samples or of_either or sheet.code_columns()
    yield [link for link in fitting if not (has_other_ids and sheet.is_running(link.key))]


def _id_columns(sheet: ClinicalSheet, patient: str | None) -> tuple[list[str], list[str], list[str]]:
    """The columns that are headed as the ids of samples, of samples or patients, and of patients."""
    stated = sheet.match(patient)
    of_patients = list(dict.fromkeys([*([] if stated is None else [stated]), *sheet.headed(PATIENT_HEADINGS)]))
    of_samples = [name for name in sheet.headed(SAMPLE_HEADINGS + FILE_HEADINGS) if name != stated]
    return of_samples, [name for name in sheet.neutral_ids() if name != stated], of_patients


def _fitting_links(sheet: ClinicalSheet, samples: list[str]) -> list[Link]:
    """The links by any column that holds most samples, unless it only counts the rows."""
    filled = {key: list(filter(None, cells)) for key, cells in sheet.columns.items()}
    links = [_link(sheet, key, samples) for key, cells in filled.items() if cells and not counts_rows(cells)]
    return [link for link in links if link.n_matched > min(len(samples), len(sheet.columns[link.key])) / 2]


def _respelt_link(sheet: ClinicalSheet, key: str, samples: list[str]) -> Link:
    """How `key` would join but for letter case and R's renaming. It is no key, but none may contradict it."""
    rows: dict[str, list[int]] = {}
    for name, own in sheet.rows_by_id(key).items():
        rows.setdefault(_r_name(name).casefold(), []).extend(own)
    return Link(sheet, key, [rows.get(_r_name(name).casefold(), []) for name in samples])


def _refuse_disagreement(links: list[Link], samples: list[str]) -> None:
    """Raise an `InputError` if two of the `links` give a sample different rows."""
    for one, other in combinations(links, 2):
        for sample, rows, other_rows in zip(samples, one.rows, other.rows, strict=True):
            if rows and other_rows and set(rows).isdisjoint(other_rows):
                raise InputError(
                    f"{one.sheet.path}: the sample {sample!r} has one row by the column {one.key!r}, and another by "
                    f"{other.key!r}{' as its patient' if other.by_patient else ''}. Name the column of sample ids in ",
                    Option("sample_column"),
                    ", or that of the patients in ",
                    Option("patient"),
                    ".",
                )


def _link(sheet: ClinicalSheet, key: str, ids: list[str], *, by_patient: bool = False) -> Link:
    """The rows of the `ids` in the column `key`. TCGA barcodes match at any length."""
    exact = sheet.rows_by_id(key)
    if not any(name not in exact and barcode(name) for name in ids):
        return Link(sheet, key, [exact.get(name, []) for name in ids], by_patient)
    whole: dict[str, list[int]] = {}
    longer: dict[str, list[int]] = {}
    for name, rows in exact.items():
        code = barcode(name)
        whole.setdefault(code, []).extend(rows)
        for start in shorter_barcodes(code):
            longer.setdefault(start, []).extend(rows)

    def rows_of(name: str) -> list[int]:
        code = barcode(name)
        closest = next((whole[start] for start in shorter_barcodes(code) if start in whole), [])
        return exact.get(name) or (whole.get(code) if code else None) or longer.get(code) or closest

    return Link(sheet, key, list(map(rows_of, ids)), by_patient)


def no_rows(sheet: ClinicalSheet, key: str, absent: Sequence[str], samples: Sequence[str]) -> InputError:
    """The error for samples that are `absent` from a sheet's column `key`."""
    ids = list(sheet.rows_by_id(key))
    spare = {_r_name(name): name for name in ids if name not in samples}
    renamed = next((name for name in absent if _r_name(name) in spare), None)
    hint = ""
    if renamed:
        hint = f"R renames ids, unless check.names = FALSE: {renamed!r} may be {spare[_r_name(renamed)]!r}. "
    return InputError(
        f"{len(absent)} of the {len(samples)} samples have no row: {first_few(absent)}. Its ids, in the column "
        f"{key!r}, are {first_few(ids)}. {hint}Correct the ids, name another column in ",
        Option("sample_column"),
        ", add rows (an unknown outcome may stay empty), or leave the samples out with ",
        Option("exclude"),
        ".",
    )


def _r_name(name: str) -> str:
    """The column name that R makes of `name`.

    >>> _r_name("101"), _r_name("A-1")
    ('X101', 'A.1')
    """
    return re.sub(r"[^\w.]", ".", name if name[0].isalpha() or name[0] == "." else f"X{name}")
