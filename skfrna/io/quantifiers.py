"""The files of the tools that count reads, each with the columns that its manual gives."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skfrna.cohort.names import first_few
from skfrna.cohort.scale import Scale
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.expression_file import STRANDS, ExpressionFile, ReadingOptions, Strand
from skfrna.io.matrix import stated_matrix, value_columns
from skfrna.io.numbers import is_number
from skfrna.io.sheet import Sheet
from skfrna.io.vocabulary import NAME_HEADINGS, all_headings, heading
from skfrna.typing import FloatArray


class _ToolColumns(NamedTuple):
    """A tool's file for one sample. Its signature is the headings of the `names`, the `values` and `others`."""

    scale: Scale | None
    names: str
    values: str
    others: tuple[str, ...] = ()


_GDC = _ToolColumns("counts", "geneid", "unstranded", ("strandedfirst", "strandedsecond"))
_OF_TRANSCRIPTS = (
    _ToolColumns("counts", "name", "numreads"),  # salmon
    _ToolColumns("counts", "targetid", "estcounts"),  # kallisto
    _ToolColumns("counts", "transcriptid", "expectedcount", ("isopct",)),  # RSEM
)
_LAYOUTS = (
    _GDC,
    *_OF_TRANSCRIPTS,
    _ToolColumns("counts", "geneid", "expectedcount"),  # RSEM
    _ToolColumns("counts", "mirnaid", "readcount"),  # the GDC's miRNA pipeline
    _ToolColumns("counts", "geneid", "rawcount", ("scaledestimate",)),  # TCGA
    _ToolColumns("linear", "geneid", "tpm", ("coverage", "fpkm")),  # StringTie
    _ToolColumns("linear", "trackingid", "fpkm", ("fpkmconflo",)),  # Cufflinks
    _ToolColumns(None, "idref", "value"),  # GEO
)
# With this many reads the forward share has a standard error of 0.035, against the margins below.
_MIN_READS_TO_TELL_STRAND = 200
# How far the forward share is from a half: near 0 in an unstranded library, and near 0.5 in a stranded one.
_MAX_UNSTRANDED_BIAS, _MIN_STRANDED_BIAS = 0.15, 0.3


def read_one_sample(path: Path, sheet: Sheet, options: ReadingOptions) -> ExpressionFile | None:
    """The sample in a file whose columns are its measures, such as salmon's."""
    headings = all_headings(sheet.header)
    present = set(headings)
    layout = next((each for each in _LAYOUTS if present.issuperset([each.names, each.values, *each.others])), None)
    if layout is None or not options.samples.isdisjoint(sheet.header):
        return None
    # Several samples' files side by side are a plain table. R and pandas number a heading that comes again.
    if sum(name.rstrip("0123456789") == layout.values for name in headings) > 1:
        return None
    chosen = layout.values
    if layout is _GDC and options.strand:
        chosen = (layout.values, *layout.others)[STRANDS.index(options.strand)]
    # salmon's quant.genes.sf is summed already.
    of_transcripts = layout in _OF_TRANSCRIPTS and ".genes." not in path.name
    length = "efflength" if "efflength" in present else "effectivelength"
    measures = {"tpm": "tpm", "length": length} if of_transcripts and present.issuperset(["tpm", length]) else {}
    values = sorted(map(headings.index, [chosen, *measures.values()]))
    matrix = stated_matrix(sheet, headings.index(layout.names), values, options.decimal)
    read = all_headings(matrix.columns)
    others = [name for name in matrix.columns if heading(name) != chosen]
    record("left out", "measures", others, "they serve only to correct the genes' counts for length")
    if layout is _GDC and options.strand is None:
        record("assumed", "the counts in", matrix.columns, "the GDC treats every library as unstranded", "strand")
    matrix = replace(matrix, measures={key: matrix.values[:, read.index(name)] for key, name in measures.items()})
    return ExpressionFile(
        path=path,
        matrix=matrix.with_columns([read.index(chosen)], [""]),
        scale=layout.scale,
        from_gdc=layout is _GDC,
        holds_transcripts=of_transcripts,
    )


def read_feature_counts(path: Path, sheet: Sheet, options: ReadingOptions) -> ExpressionFile | None:
    """featureCounts' table: the gene, its coordinates and length, any attributes, and a column for each BAM file."""
    headings = all_headings(sheet.header)
    if not (sheet.data.startswith(b"# Program:featureCounts") and {"geneid", "length"} <= set(headings)):
        return None
    names = headings.index("geneid")
    values = value_columns(sheet, range(headings.index("length") + 1, len(headings)), options.samples | options.include)
    if values is None:
        return None
    return ExpressionFile(path=path, matrix=stated_matrix(sheet, names, values, options.decimal), scale="counts")


def read_htseq(path: Path, sheet: Sheet, options: ReadingOptions) -> ExpressionFile | None:
    """HTSeq's file, which has no header: the gene, any attributes and the count, with tallies in the last rows."""
    gene, *attributes, count = sheet.header
    headed = not gene or heading(gene) in NAME_HEADINGS or not is_number(count) or any(map(is_number, attributes))
    if headed or not re.search(rb"[\r\n]\W*(__)?(no_feature|alignment_not_unique)\b", sheet.data):
        return None
    matrix = stated_matrix(sheet.without_header(), 0, [len(sheet.header) - 1], options.decimal)
    return ExpressionFile(path=path, matrix=matrix, scale="counts")


def read_star(path: Path, sheet: Sheet, options: ReadingOptions) -> ExpressionFile | None:
    """STAR's file, which has no header: tallies in the first rows, and a column for each of the `STRANDS`."""
    if heading(sheet.header[0]) != "nunmapped" or len(sheet.header) != 1 + len(STRANDS):
        return None
    matrix = stated_matrix(sheet.without_header(), 0, [1, 2, 3], options.decimal)
    genes = [not name.lower().startswith("n_") for name in matrix.rows]
    strand = options.strand or _star_strand(matrix.values[genes])
    matrix = matrix.with_columns([STRANDS.index(strand)])
    return ExpressionFile(path=path, matrix=matrix, scale="counts", assumed_strand=None if options.strand else strand)


def _star_strand(counts: FloatArray) -> Strand:
    _, forward, reverse = np.nansum(counts, axis=0)
    if _MIN_READS_TO_TELL_STRAND <= forward + reverse < np.inf:
        bias = (forward - reverse) / (forward + reverse) / 2
        if abs(bias) <= _MAX_UNSTRANDED_BIAS:
            return "unstranded"
        if abs(bias) >= _MIN_STRANDED_BIAS:
            return "forward" if bias > 0 else "reverse"
    raise InputError(
        f"cannot tell the library's strand from STAR's {forward:.0f} forward and {reverse:.0f} reverse reads. Pass ",
        Option("strand"),
        f" one of {first_few(STRANDS)}.",
    )
