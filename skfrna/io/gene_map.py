"""Read a table that turns gene identifiers into symbols."""

import pandas as pd

from skfrna.io.delimited import find_table
from skfrna.io.gtf import read_gtf
from skfrna.io.source import FilePath, as_utf8, read_bytes, reading
from skfrna.io.vocabulary import tidy_all


def read_gene_map(path: FilePath) -> pd.DataFrame:
    """Read a table for :class:`skfrna.GeneMapper`: a GTF, or two columns, of identifiers and then symbols.

    The table needs no header; if it has one, that is a row which matches no gene.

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
        if len(filled := [column for column in columns if any(column)]) != 2:
            raise ValueError(f"a gene map has two columns, of identifiers and symbols; this has {len(filled)}.")
    return pd.DataFrame(dict(zip(["gene_id", "gene"], filled, strict=True)))
