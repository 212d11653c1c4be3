"""Read gene sets."""

import csv
import re

from skfrna.cohort.names import first_few
from skfrna.io.source import FilePath, as_utf8, read_bytes, reading
from skfrna.io.vocabulary import GENE_NAME, refuse_dates, tidy, tidy_all

# Enrichr writes some genes with a weight, as in "TP53,1.0".
_WEIGHT = re.compile(r",[-\d.]+$")
_GENE_LIST = re.compile(r"\w[,; ]+\w+[,; ]+\w")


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
        if descriptions is None:
            _refuse_genes_as_descriptions(rows)
        sets: dict[str, list[str]] = {}
        # A collection repeats the same few thousand genes.
        cells = list(set().union(*(row[1 if descriptions is False else 2 :] for row in rows)))
        tidied = [_WEIGHT.sub("", cell) if "," in cell else cell for cell in tidy_all(cells)]
        plain = {cell: gene for cell, gene in zip(cells, tidied, strict=True) if cell != gene}
        for row in rows:
            name = tidy(row[0])
            given = row[1 if descriptions is False else 2 :]
            genes = list(filter(None, dict.fromkeys(map(plain.get, given, given) if plain else given)))
            if not name or (not genes and len(row) < 2):
                raise ValueError(
                    f"the line {first_few(row, 3)} is not a name, a description and genes, separated by tabs."
                )
            if sets.setdefault(name, genes) != genes:
                raise ValueError(f"the gene set {name!r} is listed twice, with different genes.")
        if not (members := set(filter(None, tidied))):
            raise ValueError("found no gene sets: each line needs a name, a description and genes, separated by tabs.")
        if lists := sorted(gene for gene in members if not gene.isalnum() and _GENE_LIST.search(gene)):
            raise ValueError(f"the cell {lists[0][:60]!r} is not one gene. Separate the genes by tabs.")
        refuse_dates(sorted(members), "delete them")
    return {name: genes for name, genes in sets.items() if genes}


def _rows(data: bytes) -> list[list[str]]:
    lines = [
        line.decode() for line in data.splitlines() if line.strip(b' \t,;"') and not line.startswith((b"#", b"```"))
    ]
    separator = "\t" if b"\t" in data else max(";,", key=lambda mark: data.count(mark.encode()))
    # Line by line, so that a stray quote cannot swallow the next sets.
    rows = [_cells(line, separator) for line in lines]
    titles = next((position for position, row in enumerate(rows) if any(map(str.strip, row[2:]))), 0)
    return [row for position, row in enumerate(rows) if position >= titles or any(row[1:])]


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    cells = next(csv.reader([line], delimiter=separator))
    return line.split(separator) if any("\t" in cell for cell in cells) else cells


def _refuse_genes_as_descriptions(rows: list[list[str]]) -> None:
    seconds = [row[1].strip() for row in rows if len(row) > 1 and row[1].strip() not in ("", "NA", row[0].strip())]
    words = [cell for cell in seconds if not re.search(r"[ /:]", cell)]
    if len(words) > len(rows) / 2:
        members = set().union(*(row[2:] for row in rows))
        genes = [cell for cell in words if cell in members or GENE_NAME.fullmatch(cell)]
        if len(genes) >= len(rows) / 4:
            raise ValueError(
                f"the second cells, which a GMT file keeps for descriptions, look like genes: {first_few(genes)}. "
                "Pass descriptions=False if they are genes, or descriptions=True."
            )
