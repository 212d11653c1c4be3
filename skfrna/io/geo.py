"""GEO's files: the values and the traits in a series matrix, and a platform's probes."""

import csv
import re

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.io.delimited import find_table
from skfrna.io.matrix import Matrix, stated_matrix
from skfrna.io.vocabulary import tidy, tidy_all

_TRAITS = ("geo_accession", "title", "source_name_ch1", "source_name_ch2", "platform_id")
_SERIES_TABLE = re.compile(rb'"?!series_matrix_table_begin[^\r\n]*')
_PLATFORM_TABLE = re.compile(rb"!platform_table_begin[^\r\n]*\s*")
# A line ends where the next one starts with "!": a quoted text may hold line breaks of its own.
_LINE_END = re.compile(r'[\r\n]+(?="?!)')


def series_table(data: bytes, decimal: str | None) -> Matrix | None:
    """The probes × samples table of a series matrix; None if it has no rows."""
    begin, end = _SERIES_TABLE.search(data), data.rfind(b"!series_matrix_table_end")
    if not begin or end < 0:
        raise ValueError("the GEO series matrix has no complete table: it may be cut short.")
    table = data[begin.end() : end].removesuffix(b'"')
    sheet = find_table(table) if table.strip() else None
    if sheet is None or not sheet.first_rows:
        return None
    return stated_matrix(sheet, 0, range(1, len(sheet.header)), decimal or ("." if sheet.separator == "\t" else None))


def series_matrix(data: bytes, decimal: str | None) -> Matrix:
    """`series_table`, or a `ValueError` that says where else the values are."""
    matrix = series_table(data, decimal)
    if matrix is None:
        files = [cells[0] for name, cells in _lines(data, "!Series_supplementary_file") if cells]
        series = next((cells[0] for _, cells in _lines(data, "!Series_geo_accession") if cells), "GSE…")
        raise ValueError(
            "this GEO series matrix holds no values, as is usual for sequencing. Take the expression from NCBI's "
            f"count table of the series (https://www.ncbi.nlm.nih.gov/geo/download/?acc={series}) or from its "
            f"supplementary files ({first_few(files) or 'it lists none'}), with this file as the sheet."
        )
    return matrix


def series_traits(data: bytes) -> dict[str, list[str]]:
    """Each sample's accession, title, source and platform, and its ``name: value`` characteristics."""
    rows = _lines(data, tuple(f"!Sample_{name}" for name in (*_TRAITS, "characteristics")))
    table = {name.removeprefix("!Sample_"): cells for name, cells in rows if "characteristics" not in name}
    n_samples = len(table.get("geo_accession", ()))
    if not n_samples or any(len(cells) != n_samples for _, cells in rows):
        raise ValueError("the !Sample_ lines of the GEO series matrix are absent, or differ in length.")
    table = {"geo_accession": table["geo_accession"]} | table
    # Each channel of a two-colour array has its own traits, and the ids take the name "sample".
    for channel in ("ch1", "ch2"):
        lines = [
            cells for name, cells in rows if "characteristics" in name and name.endswith("2") == (channel == "ch2")
        ]
        traits, taken = _characteristics(lines, n_samples), {"sample", *table}
        why = f"the name is taken, so theirs ends in _{channel}"
        record("renamed", "traits", [name for name in traits if name in taken], why)
        table |= {f"{name}_{channel}" if name in taken else name: cells for name, cells in traits.items()}
    return table


def _characteristics(lines: list[list[str]], n_samples: int) -> dict[str, list[str]]:
    """A trait that some samples lack moves their later ones up a line, so each cell is read by its own name."""
    traits: dict[str, list[str]] = {}
    for cells in lines:
        for position, cell in enumerate(cells):
            name, colon, value = cell.partition(":")
            if cell:
                name, value = (name.strip(), value.strip()) if colon else ("characteristics", cell)
                column = traits.setdefault(name, [""] * n_samples)
                column[position] = f"{column[position]}; {value}" if column[position] else value
    return traits


def _lines(data: bytes, starts: str | tuple[str, ...]) -> list[tuple[str, list[str]]]:
    """The name and cells of the lines above the table that have one of the `starts`."""
    table = _SERIES_TABLE.search(data)
    lines = _LINE_END.split(data[: table.start() if table else None].decode().strip())
    wanted = [re.sub(r"[\r\n]", " ", line) for line in lines if line.lstrip('"').startswith(starts)]
    rows = [next(csv.reader([line], delimiter="\t")) for line in wanted]
    return [(row[0], list(map(tidy, row[1:]))) for row in rows]


def platform_columns(data: bytes) -> list[list[str]]:
    """The columns of the platform table in a SOFT or annotation file, each with its heading first."""
    tables = list(_PLATFORM_TABLE.finditer(data))
    if len(tables) != 1:
        raise ValueError(f"the GEO file holds {len(tables)} platform tables, and a gene map needs one.")
    end = data.find(b"!platform_table_end", tables[0].end())
    if end < 0:
        raise ValueError("the GEO platform table has no end: the file may be cut short.")
    # GEO's cells hold no tab or line break, and their quotes need not pair.
    header, *rows = (line.decode().split("\t") for line in data[tables[0].end() : end].splitlines() or [b""])
    return [tidy_all([name, *(row[i] if i < len(row) else "" for row in rows)]) for i, name in enumerate(header)]
