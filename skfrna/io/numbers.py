"""Numbers as people write them: decimal commas, thousands marks, words for missing values."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfrna.cohort.outcome_words import means_unknown
from skfrna.exceptions import InputError, Option
from skfrna.typing import BoolArray, FloatArray

DecimalMark = Literal[".", ","]

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "<NA>")
_MISSING_LABEL = frozenset(
    [word.lower() for word in MISSING]
    + ["[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "'--"]
    + ["[discrepancy]", "[pending]"]
)
# Among labels these can be levels, as "-" is for a receptor's status.
_MISSING_NUMBER = _MISSING_LABEL.union(
    ["-", "--", ".", "?", "n.a.", "none", "unknown", "unk", "missing"],
    ["not available", "not applicable", "not known", "not reported"],
)

_THOUSANDS = " \xa0\u202f\u2009'\u2019"
_NUMBER_LIKE = rf"[-+−]?[.,]?[0-9][0-9.,{_THOUSANDS}]*([eE][-+]?[0-9]+)?"
_NUMBER = re.compile(_NUMBER_LIKE)


def is_number(cell: str) -> bool:
    """Whether a cell is a number under some convention."""
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str, *, among_numbers: bool) -> bool:
    """Whether a cell stands for no value."""
    return cell.lower() in (_MISSING_NUMBER if among_numbers else _MISSING_LABEL)


def is_no_id(cell: str) -> bool:
    """Whether a cell among ids names nobody: it is missing as among numbers, or unknown as among outcomes."""
    # Two letters may be a patient's initials.
    return is_missing(cell, among_numbers=True) or (len(cell) > 2 and means_unknown(cell.lower()))


def is_word(cell: str) -> bool:
    """Whether a cell is text, rather than a number, a missing value or a failed calculation."""
    failed = cell.startswith("#") or cell.lower().lstrip("+-") in ("inf", "infinity")
    return not (is_number(cell) or is_missing(cell, among_numbers=True) or failed)


def _syntax(decimal: str) -> str:
    marks = _THOUSANDS + ("," if decimal == "." else ".")
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{marks}][0-9]{{3}})+)"
    return f"^[-+−]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?$"


def evident_decimal(cells: Iterable[str]) -> str | None:
    """The decimal mark, if one of `cells` is a number with it and none with the other."""
    for cell in cells:
        if "." in cell or "," in cell:
            fitting = [mark for mark in ".," if re.match(_syntax(mark), cell)]
            if len(fitting) == 1:
                return fitting[0]
    return None


def parse_numbers(cells: pa.ChunkedArray, separator: str, decimal: str | None) -> tuple[FloatArray, BoolArray]:
    """The value of each text cell (NaN if missing), and a mask of the cells that are no number."""
    cells = pc.utf8_trim(pc.utf8_trim_whitespace(pc.fill_null(cells, "")), '"\xa0\u200b')
    missing = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(_MISSING_NUMBER))).to_numpy()
    if decimal == "." or (decimal is None and separator == ","):
        with suppress(pa.ArrowInvalid):
            values = pc.cast(pc.if_else(missing, "nan", cells), pa.float64()).to_numpy()
            return values, ~(np.isfinite(values) | missing)
    decimal = decimal or _find_decimal(cells, separator)
    plain = pc.if_else(pc.match_substring_regex(cells, _syntax(decimal)), cells, "nan")
    for old, new in [*((mark, "") for mark in _THOUSANDS + ("," if decimal == "." else ".")), (",", "."), ("−", "-")]:
        plain = pc.replace_substring(plain, old, new)
    values = pc.cast(plain, pa.float64()).to_numpy()
    return values, ~(np.isfinite(values) | missing)


def _find_decimal(cells: pa.ChunkedArray, separator: str) -> str:
    marked = cells.filter(pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ",")))
    point, comma = (pc.match_substring_regex(marked, _syntax(mark)).to_numpy() for mark in ".,")
    for_point, for_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if for_point or for_comma or not point.any():
        return "," if for_comma > for_point else "."
    # Every marked number is like 1.234 or 1,234.
    doubtful = marked.filter(pa.array(point))
    if not pc.any(pc.match_substring(doubtful, ",")).as_py():
        # Programs write a fraction's trailing zeros only if they give every number a fraction.
        whole = pc.any(pc.match_substring_regex(cells, "^[1-9][0-9]{0,2}$")).as_py()
        grouped = whole and pc.any(pc.ends_with(doubtful, "0")).as_py()
        if separator == "," or not (separator == ";" or grouped):
            return "."
    raise InputError(
        f"cannot tell whether {doubtful[0].as_py()!r} has a decimal mark or a thousands mark. Pass ",
        Option("decimal", "."),
        " or ",
        Option("decimal", ","),
        ", or save the numbers without thousands marks.",
    )
