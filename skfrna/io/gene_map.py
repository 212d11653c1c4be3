"""Read a table that turns gene identifiers into symbols."""

import numpy as np
import pandas as pd

from skfrna.io.delimited import find_table
from skfrna.io.gtf import read_gtf
from skfrna.io.numbers import MISSING
from skfrna.io.source import FilePath, as_utf8, read_bytes, reading
from skfrna.io.vocabulary import GENE_ID, is_row_numbers, refuse_dates, tidy_all


def read_gene_map(path: FilePath) -> pd.DataFrame:
    """Read a table for :class:`skfrna.GeneMapper`: a GTF, or two columns, of identifiers and then symbols.

    The table needs no header; if it has one, that is a row which matches no gene. Ensembl, Entrez, RefSeq and
    probe ids may also come second. An empty symbol, or R's ``NA``, is missing.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "probes.csv")
    ...     _ = path.write_text("205225_at;ESR1\\n212022_s_at;MKI67\\n")
    ...     read_gene_map(path).gene.tolist()
    ['ESR1', 'MKI67']
    """
    if str(path).lower().endswith((".gtf", ".gtf.gz")):
        return read_gtf(path)[["gene_id", "gene"]]
    with reading(path):
        sheet = find_table(as_utf8(read_bytes(path)))
        body = sheet.text_body().columns
        columns = [[name, *tidy_all(cells.to_numpy().tolist())] for name, cells in zip(sheet.header, body, strict=True)]
        filled = [column for column in columns if any(column)]
        if len(filled) == 3 and is_row_numbers(filled[0][0], filled[0][1:]):
            del filled[0]
        if len(filled) != 2:
            raise ValueError(f"a gene map has two columns, of identifiers and symbols; this has {len(filled)}.")
        ids, symbols = filled[::-1] if _holds_ids(filled[1]) and not _holds_ids(filled[0]) else filled
        refuse_dates(list(filter(None, symbols)), "empty those cells")
    # pandas writes a column of Entrez ids with gaps as floats.
    ids = [name[:-2] if name.endswith(".0") and name[:-2].isdecimal() else name for name in ids]
    symbols_or_none = list(map(dict.fromkeys(MISSING).get, symbols, symbols))
    return pd.DataFrame({"gene_id": np.array(ids, object), "gene": np.array(symbols_or_none, object)})


def _holds_ids(cells: list[str]) -> bool:
    cells = cells[:: 1 + len(cells) // 200]
    return sum(cell.isdecimal() or GENE_ID.fullmatch(cell) is not None for cell in cells) >= len(cells) / 2
