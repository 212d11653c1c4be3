"""Read gene sets."""

import csv
import re
from functools import cache

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.exceptions import InputError
from skfrna.genome import annotate_genes
from skfrna.io.numbers import is_number
from skfrna.io.signatures import Kind, read_file
from skfrna.io.source import reading, refuse_undecoded
from skfrna.io.vocabulary import (
    GENE_HEADINGS,
    GENE_ID,
    SAMPLE_OR_PATIENT,
    heading,
    refuse_dates,
    tidy,
)
from skfrna.typing import FilePath

# Enrichr writes some genes with a weight, as in "TP53,1.0".
_WEIGHT = re.compile(r",[-\d.]+$")
_GENE_LIST = re.compile(r"\w[,; ]+\w+[,; ]+\w")
_NO_SETS = "found no gene sets: each line needs a name, a description and genes, separated by tabs."


def read_gmt(path: FilePath, *, descriptions: bool | None = None) -> dict[str, list[str]]:
    """Read gene sets from a GMT file, or its gzip form: on each line a name, a description and the genes.

    Parameters
    ----------
    path : path
    descriptions : bool, optional
        Whether the second cell of a line is a description, as the format has it, or already a gene.
        Needed only if those cells look like genes.

    Returns
    -------
    dict
        Each set's genes, in the file's order and without repeats.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "sets.gmt")
    ...     _ = path.write_text("luminal\\tna\\tESR1\\tPGR\\n")
    ...     read_gmt(path)
    {'luminal': ['ESR1', 'PGR']}
    """
    with reading(path):
        rows = _rows(read_file(path, Kind.GMT.value, (Kind.GMT,), separator="\t")[1].decode())
        _refuse_table(rows)
        # A collection repeats the same few thousand genes, so each is tidied and held once.
        gene_name = cache(lambda cell: _WEIGHT.sub("", tidy(cell)))
        sets: dict[str, list[str]] = {}
        for row in rows:
            name, cells = tidy(row[0]), row[1 if descriptions is False else 2 :]
            genes = list(filter(None, dict.fromkeys(map(gene_name, cells))))
            if not name or len(row) < 2:
                line = first_few(row, 3)
                raise ValueError(f"the line {line} is not a name, a description and genes, separated by tabs.")
            if sets.setdefault(name, genes) != genes:
                raise ValueError(f"the gene set {name!r} is listed twice, with different genes.")
        members = set[str]().union(*sets.values())
        if descriptions is None:
            _refuse_genes_as_descriptions(rows, members)
        refuse_undecoded(sets)
        _check_members(sorted(members))
    record("left out", "gene sets", [name for name, genes in sets.items() if not genes], "they list no genes")
    return {name: genes for name, genes in sets.items() if genes}


def _rows(text: str) -> list[list[str]]:
    """Each line's cells, below any title."""
    lines = [line for line in re.split(r"[\r\n]+", text) if line.strip(' \t,;"') and not line.startswith(("#", "```"))]
    separator = "\t" if "\t" in text else max(";,", key=text.count)
    # Line by line, so that a stray quote cannot swallow the next sets.
    rows = [_cells(line, separator) for line in lines]
    titles = next((position for position, row in enumerate(rows) if any(map(str.strip, row[2:]))), 0)
    rows = [row for position, row in enumerate(rows) if position >= titles or any(row[1:])]
    if not rows:
        raise ValueError(_NO_SETS)
    return rows


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, strict=True))
    except csv.Error:
        # The format knows no quotes: those that do not pair up are part of a description.
        return line.split(separator)


def _refuse_table(rows: list[list[str]]) -> None:
    """Raise a `ValueError` if the first line is the header of a table of genes or samples."""
    corner = heading(rows[0][0])
    values = len(rows) > 1 and not corner and all(map(is_number, rows[1][1:]))
    if values or corner in GENE_HEADINGS + SAMPLE_OR_PATIENT:
        raise ValueError(f"this is a table, with the columns {first_few(rows[0])}, not {Kind.GMT.value}.")


def _check_members(genes: list[str]) -> None:
    if not genes:
        raise ValueError(_NO_SETS)
    crowded = next(filter(_GENE_LIST.search, genes), None)
    if crowded:
        raise ValueError(f"the cell {crowded[:60]!r} is not one gene. Separate the genes by tabs.")
    refuse_undecoded(genes)
    refuse_dates(genes, "delete them")


def _refuse_genes_as_descriptions(rows: list[list[str]], members: set[str]) -> None:
    seconds = [row[1].strip() for row in rows if row[1].strip() not in ("NA", row[0].strip())]
    words = [cell for cell in seconds if re.fullmatch(r"[^ /:]+", cell)]
    # Descriptions are mostly sentences or addresses, and then no table of genes is loaded.
    if len(words) <= len(rows) / 2:
        return
    known = members.union(annotate_genes(words).symbol.dropna())
    genes = [cell for cell in words if cell in known or GENE_ID.fullmatch(cell)]
    # Of another species' genes, only those that are in a second set show.
    if len(genes) >= len(rows) / 4:
        raise InputError(
            f"the second cells, which a GMT file keeps for descriptions, look like genes: {first_few(genes)}. "
            "Give each line a description after its name.",
            advice="Or pass descriptions=False if they are genes, and descriptions=True if not.",
        )
