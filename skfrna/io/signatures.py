"""Tell what kind of file this is, so that each reader can name one that is not for it."""

import io
import re
import zipfile
from collections.abc import Collection
from enum import Enum

from skfrna.io.source import as_utf8, parsing, read_bytes
from skfrna.io.workbook import workbook_text
from skfrna.typing import FilePath

# Enough to see past the comments at the top of a GTF file.
HEAD_BYTES = 1 << 16


class Kind(Enum):
    """The kinds of file that some reader takes, by their names in a message."""

    TEXT = "a text table"
    WORKBOOK = "an Excel workbook"
    PARQUET = "a Parquet table"
    H5AD = "an HDF5 file, such as h5ad"
    GCT = "a GCT file of expression"
    RCC = "a NanoString RCC file of counts"
    GEO_SERIES = "a GEO series matrix"
    GEO_PLATFORM = "a GEO platform table or SOFT file"
    GTF = "a GTF gene annotation"
    GMT = "a GMT file of gene sets"


_TEXT_START = rb'(?:\xef\xbb\xbf)?\s*+"?'
_SIGNATURES: dict[bytes, Kind | str] = {
    rb"PAR1(?![\t,;\w])": Kind.PARQUET,
    rb"\x89HDF": Kind.H5AD,
    _TEXT_START + rb'#1\.[23]"?[\s,;]+\d+[ \t,;]+\d': Kind.GCT,
    _TEXT_START + rb"<(Header|Sample_Attributes|Lane_Attributes|Code_Summary)>": Kind.RCC,
    _TEXT_START + rb"!(Series_|Sample_|series_matrix_table_begin)": Kind.GEO_SERIES,
    _TEXT_START + rb"(\^(PLATFORM|DATABASE|Annotation)|!Platform_|!platform_table_begin)": Kind.GEO_PLATFORM,
    _TEXT_START + rb"##gff-version\s+3": "a GFF3 annotation (its source also offers a GTF)",
    _TEXT_START
    + rb"(?:(?:#|track |browser )[^\n]*+\s++)*+(?:[^\t\n]*+\t){3}\d+\t\d+\t(?:[^\t\n]*+\t){3}[^\n]*gene_id ": (
        Kind.GTF
    ),
    rb"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook (save it as plain .xlsx or CSV)",
    rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]": "an R data file (write its table from R with write.csv)",
    rb"(?s).{257}ustar": "a tar archive (unpack it, and name the folder)",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed with bzip2, xz, zstd or 7-Zip (unpack it first)",
    rb"BAM\x01|CRAM[\x01-\x04]|@HD\tVN:": "a file of aligned reads (count them first, as with featureCounts)",
    rb"@[^\n]+\n[ACGTN]+\r?\n\+": "a FASTQ file of reads (quantify them first, as with salmon)",
    rb">[^\n]+\n[ACGTNacgtn]{20}": "a FASTA file of sequences",
    rb"##fileformat=VCF": "a VCF file of variants",
    rb"\[CEL\]|@\0\0\0\x04\0\0\0|;\x01\0\0\0\x01": "an Affymetrix CEL file (summarise the arrays first, as with RMA)",
    rb"%%MatrixMarket": "a Matrix Market file (save it with its names as h5ad)",
    rb"ARROW1": "an Arrow or Feather file (save it as Parquet)",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"%PDF": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    _TEXT_START + rb"(?i:<!DOCTYPE|<html|<\?xml)": "a web page or XML (the download may have failed)",
    _TEXT_START + rb'(\[\s*)?\{\s*"': "a JSON file",
}


def signed_kind(data: bytes) -> Kind | str | None:
    """The kind that the first bytes of a file declare, if any."""
    head = data[:HEAD_BYTES]
    return next((kind for signature, kind in _SIGNATURES.items() if re.match(signature, head)), None)


def find_kind(data: bytes, path: FilePath) -> Kind | str:
    """The kind of a file that holds `data`; a description if no reader takes it."""
    kind = signed_kind(data)
    if kind is not None:
        return kind
    if data.startswith(b"PK\x03\x04"):
        return _zip_kind(data, path)
    return Kind.GMT if str(path).lower().endswith((".gmt", ".gmt.gz")) else Kind.TEXT


def _zip_kind(data: bytes, path: FilePath) -> Kind | str:
    if str(path).endswith(".skfrna"):
        return "a saved skfrna model"
    with parsing("a workbook or zip archive"):
        members = zipfile.ZipFile(io.BytesIO(data)).namelist()
    if any(name.startswith("xl/") for name in members):
        return Kind.WORKBOOK
    if "content.xml" in members:
        return "an OpenDocument file (save it as .xlsx or CSV)"
    return "a Word document" if "word/document.xml" in members else "a zip archive (unpack it first)"


def check_kind(kind: Kind | str, wanted: str, accepted: Collection[Kind]) -> Kind:
    """`kind`, or a `ValueError` that says what the file is in place of the `wanted` one."""
    if isinstance(kind, Kind) and kind in accepted:
        return kind
    raise ValueError(f"this is {kind.value if isinstance(kind, Kind) else kind}, not {wanted}.")


def read_file(
    path: FilePath,
    wanted: str,
    accepted: Collection[Kind],
    sheet: str | None = None,
    *,
    sheet_option: str | None = None,
    separator: str = ",",
) -> tuple[Kind, bytes]:
    """The kind and content of a text table, a workbook or a file of another `accepted` kind.

    Text comes as UTF-8, and a workbook's `sheet` as text with `separator`. `sheet_option` names the caller's
    parameter for the sheet, if it has one.
    """
    data = read_bytes(path)
    kind = check_kind(find_kind(data, path), wanted, (Kind.TEXT, Kind.WORKBOOK, *accepted))
    if kind is Kind.WORKBOOK:
        data = workbook_text(data, sheet, sheet_option, separator).encode()
        kind = check_kind(find_kind(data, ""), wanted, (Kind.TEXT, *accepted))
    return kind, data if kind in (Kind.PARQUET, Kind.H5AD) else as_utf8(data)
