"""Read the genes and transcripts of a genome annotation."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from skfrna.io.signatures import Kind, check_kind, find_kind
from skfrna.io.source import as_utf8, open_bytes, parsing, reading
from skfrna.typing import FilePath

_FIELDS = ("chromosome", "source", "feature", "start", "end", "score", "strand", "frame", "attributes")
_NOT_DATA = ("#", "track ", "browser ")
# A genome's annotation has gigabytes of lines, which are summarised this many bytes at a time.
_BLOCK_BYTES = 1 << 23
# The exons that follow their transcript's own line are nine lines in ten, and add nothing: they go before parsing.
_TRANSCRIPT_AND_PARTS = re.compile(
    rb"""(?x) (?P<transcript> \ttranscript\t (?:[^\t\n]*+\t){5} (?P<first_attribute> [^;\n]*+; ) .*+\n )
    (?: (?:[^\t\n]*+\t){2} (?!gene\t|transcript\t) (?:[^\t\n]*+\t){6} (?P=first_attribute) .*+\n )++"""
)
_NOT_GTF = 'GTF has nine tab-separated fields, with positions in the fourth and fifth and gene_id "…" in the last'


def read_gtf(path: FilePath, *, transcripts: bool = False) -> pd.DataFrame:
    """Read each gene's id, symbol and position from a GTF file, or its gzip form.

    A gene spans its lines on the first chromosome that lists it.

    Parameters
    ----------
    path : path
    transcripts : bool, default=False
        Give a row for each transcript instead, with its ``transcript_id`` first. It is missing for the gene's
        own line.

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
    with reading(path):
        rows = pd.concat([_transcripts(block) for block in _blocks(path)], ignore_index=True)
        if rows.empty:
            raise ValueError("the file lists no genes.")
    keys = ["transcript_id", "gene_id"] if transcripts else ["gene_id"]
    first_chromosome = rows.groupby(keys, dropna=False).chromosome.transform("first")
    groups = rows[rows.chromosome == first_chromosome].groupby(keys, sort=False, dropna=False, as_index=False)
    return groups.agg(
        {"gene": "first", "chromosome": "first", "start": "min", "end": "max", "strand": "first", "biotype": "first"}
    )


def _blocks(path: FilePath) -> Iterator[bytes]:
    """The file's whole lines, a block at a time."""
    with open_bytes(path) as stream:
        blocks = iter(lambda: stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES), b"")
        first = next(blocks, b"\n")
        check_kind(find_kind(first, path), Kind.GTF.value, (Kind.GTF, Kind.TEXT))
        yield from map(as_utf8, chain([first], blocks))


def _transcripts(block: bytes) -> pd.DataFrame:
    """One row for each transcript in a block of lines, and for each gene's own line."""
    lines = _lines(_TRANSCRIPT_AND_PARTS.sub(rb"\g<transcript>", block))
    keys = {name: _attribute(lines["attributes"], name) for name in ("gene_id", "transcript_id")}
    lines = pa.table(
        {**dict(zip(lines.column_names, lines.columns, strict=True)), **keys, "line": np.arange(len(lines))}
    )
    lacking = lines.filter(pc.invert(pc.match_substring(lines["attributes"], "gene_id ")))
    if lacking.num_rows:
        raise ValueError(f"a line ends in {lacking['attributes'][0].as_py()[:80]!r}, but {_NOT_GTF}.")
    # NCBI gives a few features an empty gene_id.
    lines = lines.filter(pc.is_valid(lines["gene_id"]))
    summaries = [("line", "min"), ("start", "min"), ("end", "max"), ("strand", "first"), ("attributes", "first")]
    rows = lines.group_by(["transcript_id", "gene_id", "chromosome"], use_threads=False).aggregate(summaries)
    rows = rows.rename_columns({f"{name}_{summary}": name for name, summary in summaries})
    rows = rows.append_column("gene", _attribute(rows["attributes"], "gene_name|gene|gene_symbol"))
    rows = rows.append_column("biotype", _attribute(rows["attributes"], "gene_type|gene_biotype"))
    return rows.sort_by("line").drop_columns(["line", "attributes"]).to_pandas()


def _lines(block: bytes) -> pa.Table:
    uneven: list[str] = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip() and not row.text.startswith(_NOT_DATA):
            uneven.append(row.text)
        return "error" if uneven else "skip"

    read = pyarrow.csv.ReadOptions(column_names=_FIELDS, use_threads=False, block_size=2 * _BLOCK_BYTES)
    parse = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False, invalid_row_handler=judge)
    convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(_FIELDS, pa.string()))
    try:
        lines = pyarrow.csv.read_csv(pa.BufferReader(block), read, parse, convert)
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"this is not a GTF file: it has the line {''.join(uneven)[:80]!r}, but {_NOT_GTF}."
        ) from error
    comments = pc.starts_with(lines["chromosome"], "#")
    lines = lines.filter(pc.invert(comments)) if pc.any(comments).as_py() else lines
    with parsing("a GTF file"):
        return lines.cast(
            pa.schema({name: pa.int64() if name in ("start", "end") else pa.string() for name in _FIELDS})
        )


def _attribute(attributes: pa.ChunkedArray, names: str) -> pa.ChunkedArray:
    """The value under one of the `names` on each line, or null."""
    found = pc.extract_regex(attributes, rf'(?:^|;) *(?:{names}) +"?(?P<value>[^";]+)')
    return pc.struct_field(found, "value")
