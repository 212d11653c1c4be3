"""Read the genes of a genome annotation."""

import io
import re
from typing import Any

import pandas as pd

from skfrna.io.source import FilePath, open_bytes, reading

_FIELDS = re.compile(r"([^\t]*+)\t[^\t]*+\t([^\t]*+)\t([0-9]{1,12})\t([0-9]{1,12})\t[^\t]*+\t([^\t]*+)\t[^\t]*+\t")
_GENE_ID, _SYMBOL, _BIOTYPE = (
    re.compile(rf'; *(?:{names}) +"?([^";\t\n]+)"?')
    for names in ("gene_id", "gene_name|gene|gene_symbol", "gene_type|gene_biotype")
)


def read_gtf(path: FilePath) -> pd.DataFrame:
    """Read each gene's id, symbol and position from a GTF file, or its gzip form.

    A gene without a ``gene`` line spans its other lines on the first chromosome that lists it.

    Parameters
    ----------
    path : path

    Returns
    -------
    DataFrame
        One row per gene: ``gene_id``, ``gene`` (the symbol; missing if the file has none), ``chromosome``,
        ``start``, ``end`` (1-based and inclusive), ``strand`` and ``biotype``. :class:`skfrna.GeneMapper`
        takes it as its table.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "genes.gtf")
    ...     _ = path.write_text('chr6\\t.\\tgene\\t100\\t900\\t.\\t+\\t.\\tgene_id "G1"; gene_name "ESR1";\\n')
    ...     read_gtf(path).iloc[:, :5]
      gene_id  gene chromosome  start  end
    0      G1  ESR1       chr6    100  900
    """
    genes: dict[str, list[Any]] = {}
    settled = "\n\n"
    with reading(path), io.TextIOWrapper(open_bytes(path), "utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            # Nearly every line is a part of the gene whose own line came last.
            if settled in line:
                continue
            fields = _FIELDS.match(line)
            if not (fields and line[0] != "#" and (found := _GENE_ID.search(attributes := ";" + line[fields.end() :]))):
                if (
                    line.startswith(("#", "track ", "browser "))
                    or not line.strip()
                    or (fields and 'gene_id ""' in line)
                ):
                    continue
                raise ValueError(
                    f"line {number} is not GTF, which has nine tab-separated fields with positions in the fourth and "
                    f'fifth and gene_id "…" in the last: {line[:80]!r}.'
                )
            name, (chromosome, kind, first, last, strand) = found[1], fields.groups()
            if (gene := genes.get(name)) is None:
                gene = genes[name] = [name, None, chromosome, int(first), int(last), strand, None]
            elif gene[2] == chromosome:
                gene[3:5] = min(gene[3], int(first)), max(gene[4], int(last))
            for position, pattern in ((1, _SYMBOL), (6, _BIOTYPE)):
                if gene[position] is None and (attribute := pattern.search(attributes)):
                    gene[position] = attribute[1]
            if kind == "gene":
                settled = f'gene_id "{name}"'
        if not genes:
            raise ValueError("the file lists no genes.")
    return pd.DataFrame(genes.values(), columns=["gene_id", "gene", "chromosome", "start", "end", "strand", "biotype"])
