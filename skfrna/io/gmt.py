"""Read gene sets."""

import csv
import re
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfrna.cohort.names import first_few
from skfrna.io.source import FilePath, as_utf8, read_bytes, reading
from skfrna.io.vocabulary import GENE_NAME, refuse_dates, tidy, tidy_all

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
        rows = _rows(as_utf8(read_bytes(path), separator="\t"))
        # A collection repeats the same few thousand genes, so each is tidied and held once.
        lists = pc.split_pattern(pa.array(["\t".join(row[1 if descriptions is False else 2 :]) for row in rows]), "\t")
        cells = lists.flatten().dictionary_encode()
        members = _genes(cells.dictionary.to_numpy(zero_copy_only=False).tolist())
        if descriptions is None:
            _refuse_genes_as_descriptions(rows, members)
        listed, sets = np.array(members, object)[cells.indices.to_numpy()].tolist(), dict[str, list[str]]()
        for row, (start, stop) in zip(rows, pairwise(lists.offsets.to_pylist()), strict=True):
            name, genes = tidy(row[0]), list(filter(None, dict.fromkeys(listed[start:stop])))
            if not name or len(row) < 2:
                line = first_few(_all_cells(row), 3)
                raise ValueError(f"the line {line} is not a name, a description and genes, separated by tabs.")
            if sets.setdefault(name, genes) != genes:
                raise ValueError(f"the gene set {name!r} is listed twice, with different genes.")
        _check_members(list(filter(None, members)))
    return {name: genes for name, genes in sets.items() if genes}


def _rows(data: bytes) -> list[list[str]]:
    """Each line's name, its second cell, and the rest as tab-separated text."""
    lines = [
        line.decode() for line in data.splitlines() if line.strip(b' \t,;"') and not line.startswith((b"#", b"```"))
    ]
    separator = "\t" if b"\t" in data else max(";,", key=lambda mark: data.count(mark.encode()))
    # Line by line, so that a stray quote cannot swallow the next sets.
    rows = [_with_tabs(line, separator).split("\t", 2) for line in lines]
    titles = next((position for position, row in enumerate(rows) if any(map(str.strip, row[2:]))), 0)
    if not (rows := [row for position, row in enumerate(rows) if position >= titles or any(_all_cells(row)[1:])]):
        raise ValueError(_NO_SETS)
    return rows


def _all_cells(row: list[str]) -> list[str]:
    return "\t".join(row).split("\t")


def _with_tabs(line: str, separator: str) -> str:
    if '"' in line and "\t" not in "".join(cells := next(csv.reader([line], delimiter=separator))):
        return "\t".join(cells)
    return line.replace(separator, "\t")


def _genes(cells: list[str]) -> list[str]:
    cells = tidy_all(cells)
    return [_WEIGHT.sub("", cell) for cell in cells] if "," in "".join(cells) else cells


def _check_members(genes: list[str]) -> None:
    if not genes:
        raise ValueError(_NO_SETS)
    joined = "".join(genes)
    if any(mark in joined for mark in ",; ") and (crowded := next(filter(_GENE_LIST.search, genes), None)):
        raise ValueError(f"the cell {crowded[:60]!r} is not one gene. Separate the genes by tabs.")
    refuse_dates(genes, "delete them")


def _refuse_genes_as_descriptions(rows: list[list[str]], members: list[str]) -> None:
    seconds = [row[1].strip() for row in rows if len(row) > 1 and row[1].strip() not in ("", "NA", row[0].strip())]
    words = [cell for cell in seconds if not re.search(r"[ /:]", cell)]
    if len(words) > len(rows) / 2:
        known = set(members)
        genes = [cell for cell in words if cell in known or GENE_NAME.fullmatch(cell)]
        if len(genes) >= len(rows) / 4:
            raise ValueError(
                f"the second cells, which a GMT file keeps for descriptions, look like genes: {first_few(genes)}. "
                "Pass descriptions=False if they are genes, or descriptions=True."
            )
