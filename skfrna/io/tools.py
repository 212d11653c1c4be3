"""The layouts of counting tools and repositories."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from skfrna.cohort.names import first_few
from skfrna.io.delimited import find_table
from skfrna.io.matrix import Matrix, text_matrix
from skfrna.io.vocabulary import heading

STRANDS = ("unstranded", "forward", "reverse")
GEO_TABLE = re.compile(rb'"?!series_matrix_table_begin[^\r\n]*')
GEO_START = re.compile(rb'\s*"?!(Series|Sample)_')

_GCT = re.compile(rb'\s*"?#1\.[23]"?[\s,;]+(\d+)[ \t,;]+(\d+)(?:[ \t,;]+(\d+)[ \t,;]+(\d+))?[^\r\n]*')
_GDC_COLUMNS = ("unstranded", "strandedfirst", "strandedsecond")
# RSEM, salmon, kallisto, and tables that call their one column just that.
_COUNT_COLUMNS = ("expectedcount", "numreads", "estcounts", "count", "counts", "readcount", "rawcount")
_OTHER_MEASURES = frozenset(["tpm", "fpkm", "rpkm", "cpm"])
_MIN_READS_TO_TELL_STRAND = 200
_TOOL_SUFFIX = re.compile(
    r"""(?ix) ([._-]? (ReadsPerGene\.out | Aligned(\.sortedByCoord)?\.out | (genes|isoforms)\.results | htseq(\.out)?
    | rna_seq\.augmented_star_gene_counts | gene_reads) | (^|[._-]) ((all_|gene_)?counts? | quant | abundance)
    | \.(gz|txt|tsv|csv|tab|sf|gct|xlsx|parquet|bam|sam|cram) )+ $"""
)


def read_text(data: bytes, samples: Collection[str], decimal: str | None) -> tuple[Matrix, bool]:
    """The matrix in a text file, and whether the format puts genes in rows."""
    if gct := _GCT.match(data):
        return _read_gct(data, gct, decimal), True
    if GEO_START.match(data):
        begin, end = GEO_TABLE.search(data), data.rfind(b"!series_matrix_table_end")
        if not begin or end < 0:
            raise ValueError("the GEO series matrix has no complete table: it may be cut short.")
        sheet = find_table(data[begin.end() : end].removesuffix(b'"'))
        if not sheet.first_rows:
            raise ValueError("this GEO series matrix holds no values. Use the series' supplementary files.")
        return text_matrix(sheet, (), decimal or ("." if sheet.separator == "\t" else None)), True
    return text_matrix(find_table(data), samples, decimal), False


def _read_gct(data: bytes, start: re.Match[bytes], decimal: str | None) -> Matrix:
    n_genes, n_samples, _, n_trait_rows = (int(number or 0) for number in start.groups())
    lines = data[start.end() :].lstrip(b"\r\n")
    if n_trait_rows:
        rows = lines.splitlines(keepends=True)
        lines = b"".join(rows[:1] + rows[1 + n_trait_rows :])
    sheet = find_table(lines)
    if start[3] is not None:
        # Version 1.3 says how many columns describe the genes.
        described = min(int(start[3]), len(sheet.header) - 1)
        sheet = replace(sheet, header=["id", *["description"] * described, *sheet.header[1 + described :]])
    matrix = text_matrix(sheet, (), decimal)
    if matrix.values.shape != (n_genes, n_samples):
        raise ValueError(
            f"line 2 of the GCT file announces {n_genes} genes and {n_samples} samples, and the table has "
            f"{len(matrix.rows)} and {len(matrix.columns)}."
        )
    return matrix


def single_sample(matrix: Matrix, strand: str | None) -> np.ndarray | None:
    """The counts, if the file is a tool's output for one sample; None if its columns are samples or genes."""
    if any(matrix.columns):
        headings = [heading(name) for name in matrix.columns] if len(matrix.columns) < 20 else []
        if set(_GDC_COLUMNS) <= set(headings):
            # The GDC treats every library as unstranded, so that its projects can be compared.
            return matrix.values[:, headings.index(_GDC_COLUMNS[STRANDS.index(strand or "unstranded")])]
        counts = [i for i, name in enumerate(headings) if name in _COUNT_COLUMNS]
        alone = len(headings) == 1 or not _OTHER_MEASURES.isdisjoint(headings)
        return matrix.values[:, counts[0]] if len(counts) == 1 and alone else None
    if len(matrix.columns) == 1:
        return matrix.values[:, 0]
    if len(matrix.columns) == 3 and matrix.rows[0].lower() == "n_unmapped":
        genes = [not name.lower().startswith(("n_", "total")) for name in matrix.rows]
        return matrix.values[:, STRANDS.index(strand or _star_strand(matrix.values[genes]))]
    raise ValueError(
        f"the file has no header: its first row, {matrix.rows[0]!r}, holds only numbers. Add a row of names, or if "
        "these numbers are names, write 'gene' or 'sample' above the row names."
    )


def _star_strand(counts: np.ndarray) -> str:
    _, forward, reverse = np.nansum(counts, axis=0)
    if _MIN_READS_TO_TELL_STRAND <= forward + reverse < np.inf:
        share = forward / (forward + reverse)
        if 0.35 <= share <= 0.65:
            return "unstranded"
        if not 0.2 < share < 0.8:
            return "forward" if share > 0.5 else "reverse"
    raise ValueError(
        f"cannot tell the library's strand from STAR's {forward:.0f} forward and {reverse:.0f} reverse reads. "
        f"Pass strand= one of {first_few(STRANDS)}."
    )


def sample_names(paths: Sequence[str], samples: Collection[str]) -> list[str]:
    """Name samples by their files, less the tools' suffixes, or by their folders where that tells them apart.

    >>> sample_names(["star/T1.ReadsPerGene.out.tab"], ()), sample_names(["T1/quant.sf", "T2/quant.sf"], ())
    (['T1'], ['T1', 'T2'])
    """
    files = [PurePosixPath(path.replace("\\", "/")) for path in paths]
    stems = [_TOOL_SUFFIX.sub("", file.name) for file in files]
    folders = [[file.parts[-up] if len(file.parts) >= up else "" for file in files] for up in (2, 3)]
    options = [stems, *folders, [file.name for file in files], list(paths)]
    distinct = [names for names in options if all(names) and len(set(names)) == len(names)]
    return max(distinct, key=lambda names: sum(name in samples for name in names), default=list(paths))
