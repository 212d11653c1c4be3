"""TCGA barcodes, which name the patient and the kind of tissue."""

import re
from collections.abc import Iterable

# The patient, then optionally the tissue, vial, portion, analyte, plate and centre. R writes points for the hyphens.
_BARCODE = re.compile(r"(?i)TCGA[-._]\w\w[-._][A-Z\d]{4}(?:[-._]\d\d(?:[A-Z](?:[-._][A-Z\d]{2,4}){0,3})?)?(?![A-Z\d])")
_PATIENT = "TCGA-A1-A0SB"
_ENDINGS = ("-01A-11R-A144-07", "-01A-11R-A144", "-01A-11R", "-01A-11", "-01A", "-01", "")


def barcode(name: str) -> str:
    """The TCGA barcode that `name` starts with, in its standard form; empty if there is none.

    >>> barcode("tcga.a1.a0sb.01a"), barcode("T1")
    ('TCGA-A1-A0SB-01A', '')
    """
    found = _BARCODE.match(name)
    return re.sub("[._]", "-", found[0].upper()) if found else ""


def patient_barcode(name: str) -> str:
    """The part of a barcode that names the patient; empty if `name` is no barcode."""
    return barcode(name)[: len(_PATIENT)]


def shorter_barcodes(code: str) -> list[str]:
    """The barcodes that `code` starts with, the longest first."""
    lengths = (len(_PATIENT + ending) for ending in _ENDINGS)
    return [code[:length] for length in lengths if length < len(code)]


def normal_barcodes(ids: Iterable[object]) -> list[str]:
    """The `ids` that are TCGA barcodes of normal tissue, whose sample type codes are 10 to 19.

    >>> normal_barcodes(["TCGA-A1-A0SB-01A", "TCGA.A1.A0SB.11A", "TCGA-A1-A0SB", "T11"])
    ['TCGA.A1.A0SB.11A']
    """
    return [name for name in map(str, ids) if barcode(name)[len(_PATIENT) :].startswith("-1")]
