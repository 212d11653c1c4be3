"""The sheets of the GDC, NCI's Genomic Data Commons, with one diagnosis and one visit for each case."""

import pandas as pd

from skfrna.decisions import record
from skfrna.io.numbers import is_missing
from skfrna.io.vocabulary import heading

# As `heading` gives them. Older exports do not name a column's table.
_CASE = ("casessubmitterid", "casesubmitterid")
_IS_PRIMARY = ("diagnosesdiagnosisisprimarydisease", "diagnosisisprimarydisease")
_VISIT_DAY = ("followupsdaystofollowup", "daystofollowup")


def gdc_sheet(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """The `columns` of the GDC's sample sheet, ``clinical.tsv`` or ``follow_up.tsv``; any other sheet's unchanged."""
    names = {heading(name): name for name in columns}
    if {"filename", "caseid", "sampleid"} <= names.keys():
        return _without_pools(columns, names["sampleid"])
    case, primary, day = (
        next((names[name] for name in headings if name in names), None) for headings in (_CASE, _IS_PRIMARY, _VISIT_DAY)
    )
    if case is None or not (primary or day):
        return columns
    table = pd.DataFrame(columns, dtype=object)
    if primary:
        table = _primary_diagnoses(table, case, primary)
    if day:
        table = _last_visits(table, case, day)
    return table.to_dict("list")


def _without_pools(columns: dict[str, list[str]], sample: str) -> dict[str, list[str]]:
    """A library that pools samples lists each one's id, case and type, joined by commas. It takes the first id."""
    columns = {name: list(cells) for name, cells in columns.items()}
    pools = {row: ids for row, ids in enumerate(columns[sample]) if "," in ids}
    for row, ids in pools.items():
        for name, cells in columns.items():
            parts = [part.strip() for part in cells[row].split(",")]
            # A pool of several cases, or of tumour and normal tissue, stays as it is listed.
            if name == sample or (len(parts) == ids.count(",") + 1 and len(set(parts)) == 1):
                cells[row] = parts[0]
    record("renamed", "samples", pools.values(), "a pool of the GDC's samples goes by its first id")
    return columns


def _primary_diagnoses(table: pd.DataFrame, case: str, flag: str) -> pd.DataFrame:
    """The rows of each case's primary disease; all of them if none is marked so."""
    is_primary = table[flag].str.lower() == "true"
    other = ~is_primary & is_primary.groupby(table[case]).transform("any")
    record("left out", "other diagnoses of", table[case][other].unique(), "the GDC marks one as the primary disease")
    return table[~other]


def _last_visits(table: pd.DataFrame, case: str, day: str) -> pd.DataFrame:
    """`table` less the other rows' cells, in each column that the case's last visit fills.

    The GDC gives a recurrence or a test a row of its own, often with no day of follow-up: its own columns stay.
    """
    filled = table.apply(_is_filled)
    # pandas writes whole numbers with ".0", and R with an exponent. Any other mark may be one for thousands.
    unread = table[day][filled[day] & ~table[day].str.fullmatch(r"-?[0-9]+(\.0|(\.[0-9]+)?[eE][-+]?[0-9]+)?")]
    if len(unread):
        raise ValueError(f"{unread.iloc[0]!r} in the column {day!r} is not a plain, whole number of days.")
    days = table[day].where(filled[day]).astype(float)
    cases = table[case].to_numpy()
    last_day = days.groupby(cases).transform("max")
    known_at_last = filled.mul(days == last_day, axis=0).groupby(cases).transform("any")
    # What all of a case's rows share, such as its ids, stays in each.
    changes = table.groupby(cases).transform("nunique") > 1
    earlier = (days != last_day) & last_day.notna()
    record("left out", "earlier visits of", table[case][earlier].unique(), "the last visit ends the follow-up")
    return table.mask((known_at_last & changes).mul(earlier, axis=0), "")


def _is_filled(cells: pd.Series) -> pd.Series:
    return cells.isin([cell for cell in cells.unique() if not is_missing(cell, among_numbers=True)])
