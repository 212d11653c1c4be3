"""One expression file of any kind, as genes × samples with what else the file states."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from skfrna.cohort.names import first_few
from skfrna.cohort.scale import Scale
from skfrna.cohort.validation import check_choice
from skfrna.io.folders import sample_names
from skfrna.io.geo import series_matrix, series_traits
from skfrna.io.h5ad import dense_values, read_h5ad, text_columns
from skfrna.io.kinds import Kind, read_file
from skfrna.io.matrix import Matrix
from skfrna.io.measures import (
    GDC_COLUMNS,
    JOINT,
    STRANDS,
    Strand,
    one_measure,
    refuse_mixed_columns,
    single_sample,
    without_statistics,
)
from skfrna.io.nanostring import read_rcc, split_controls
from skfrna.io.numbers import DecimalMark
from skfrna.io.orientation import Axis, find_gene_axis, look_like, refuse_long_form
from skfrna.io.parquet import parquet_matrix
from skfrna.io.source import refuse_undecoded
from skfrna.io.tools import headerless_sample, read_gct, read_table
from skfrna.io.vocabulary import (
    GENE_NAME,
    PATIENT_HEADINGS,
    SAMPLE_HEADINGS,
    counts_rows,
    find_non_genes,
    heading,
    is_summary,
)
from skfrna.typing import FilePath, FloatArray

_KINDS = (Kind.PARQUET, Kind.H5AD, Kind.GCT, Kind.RCC, Kind.GEO_SERIES)


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """The parameters of `read_expression` that bear on each file."""

    genes_in: Axis | None
    strand: Strand | None
    decimal: DecimalMark | None
    sheet: str | None
    drop_dates: bool
    samples: frozenset[str]
    exclude: frozenset[str]

    def __post_init__(self) -> None:
        check_choice("genes_in", self.genes_in, (None, "rows", "columns"))
        check_choice("strand", self.strand, (None, *STRANDS))
        check_choice("decimal", self.decimal, (None, ".", ","))


@dataclass(frozen=True, kw_only=True)
class ExpressionFile:
    """A file's genes × samples. A sample that the file does not name has an empty name."""

    path: Path
    matrix: Matrix
    scale: Scale | None = None
    # The file's own sheet, as columns of text with a cell for each sample.
    traits: dict[str, list[str]] = field(default_factory=dict)
    # NanoString's measures, with a row for each sample.
    controls: pd.DataFrame | None = None
    # Each transcript's effective length in each sample, laid out as the values are.
    lengths: FloatArray | None = None
    recorded_name: str = ""
    # The columns that were left out at the user's wish before the others were judged.
    excluded: frozenset[str] = frozenset()
    from_gdc: bool = False
    holds_probes: bool = False
    holds_transcripts: bool = False

    def with_samples(self, positions: list[int]) -> "ExpressionFile":
        """Only the samples at `positions`."""
        traits = {name: [cells[i] for i in positions] for name, cells in self.traits.items()}
        controls = None if self.controls is None else self.controls.iloc[positions]
        return replace(self, matrix=self.matrix.with_columns(positions), traits=traits, controls=controls)


def read_expression_file(path: FilePath, options: ReadingOptions) -> ExpressionFile:
    """The file at `path`. Its genes are as it lists them, less NanoString's controls."""
    kind, data = read_file(path, "an expression table", _KINDS, options.sheet, sheet_option="sheet")
    file = Path(path).absolute()
    if kind is Kind.H5AD:
        return _from_h5ad(file, data, options)
    if kind is Kind.RCC:
        return _from_rcc(file, data)
    if kind is Kind.GEO_SERIES:
        return _from_series(file, data, options)
    if kind is Kind.GCT:
        return _from_table(file, read_gct(data, options.decimal), options.genes_in or "rows", options)
    read = parquet_matrix if kind is Kind.PARQUET else read_table
    found = _from_table(file, read(data, options.samples, options.decimal), options.genes_in, options)
    return replace(found, scale="counts") if data.startswith(b"# Program:featureCounts") else found


def _from_h5ad(path: Path, data: bytes, options: ReadingOptions) -> ExpressionFile:
    adata = read_h5ad(data)
    values = dense_values(adata, options.sheet, "sheet")
    obs, var = text_columns(adata.obs), text_columns(adata.var)
    if options.genes_in == "rows":
        obs, var, values = var, obs, values.T
    described = {heading(name): pa.chunked_array([cells], pa.string()) for name, cells in var.items() if name}
    matrix = Matrix(corner="", rows=var[""], columns=obs.pop(""), values=values.T, described=described)
    return ExpressionFile(path=path, matrix=matrix, traits=obs)


def _from_rcc(path: Path, data: bytes) -> ExpressionFile:
    matrix, lane = read_rcc(data)
    if len(matrix.columns) != 1:
        raise ValueError(f"an RCC file has one column of counts, and this has {first_few(matrix.columns)}.")
    matrix, controls = split_controls(matrix.with_columns([0], [""]), lane)
    traits = {"cartridge": [lane.get("CartridgeID", "")]}
    return ExpressionFile(
        path=path, matrix=matrix, scale="counts", traits=traits, controls=controls, recorded_name=lane.get("ID", "")
    )


def _from_series(path: Path, data: bytes, options: ReadingOptions) -> ExpressionFile:
    matrix, traits = series_matrix(data, options.decimal), {}
    # The values do not need the traits. Given as a sheet, the same file says what is wrong with them.
    with suppress(ValueError):
        traits = series_traits(data)
    if traits.get("geo_accession") != matrix.columns:
        traits = {}
    return ExpressionFile(path=path, matrix=matrix, traits=traits, holds_probes=True)


def _from_table(path: Path, matrix: Matrix, genes_in: Axis | None, options: ReadingOptions) -> ExpressionFile:
    if not matrix.values.size:
        raise ValueError("the table has no values.")
    refuse_long_form(matrix)
    named = any(matrix.columns)
    single = single_sample(matrix, options.strand) if named else headerless_sample(matrix, options.strand)
    if single is not None:
        headings = set(map(heading, matrix.columns))
        # salmon's and kallisto's counts, and RSEM's for isoforms. salmon's quant.genes.sf is summed already.
        transcripts = not headings.isdisjoint(("numreads", "estcounts", "isopct")) and ".genes." not in path.name
        sample, controls = split_controls(single[0], {})
        return ExpressionFile(
            path=path,
            matrix=sample,
            scale=single[1],
            controls=controls,
            from_gdc=headings.issuperset(GDC_COLUMNS),
            holds_transcripts=transcripts,
        )
    if genes_in is None and JOINT not in matrix.columns[0]:
        genes_in = find_gene_axis(matrix, options.samples)
    scale, excluded = None, options.exclude.intersection(matrix.columns)
    if genes_in == "columns":
        _refuse_clinical_sheet(matrix)
        excluded = frozenset()
        matrix = Matrix(corner="", rows=matrix.columns, columns=matrix.rows, values=matrix.values.T)
        matrix = _without_summaries(matrix, options.samples)
    else:
        matrix, scale = _sample_columns(matrix, options)
    if all(name.lower().endswith((".bam", ".sam", ".cram", ".rcc")) for name in matrix.columns):
        matrix = replace(matrix, columns=sample_names(matrix.columns, options.samples))
    refuse_undecoded(matrix.columns)
    matrix, controls = split_controls(matrix, {})
    return ExpressionFile(path=path, matrix=matrix, scale=scale, controls=controls, excluded=excluded)


def _sample_columns(matrix: Matrix, options: ReadingOptions) -> tuple[Matrix, Scale | None]:
    """The columns of a table with genes in rows that are samples, less those that the user leaves out."""
    if not matrix.corner and len(matrix.rows) > 2 and counts_rows(matrix.rows):
        raise ValueError("the rows have numbers in place of gene names. If these are ids, write 'gene' above them.")
    matrix = _without_summaries(matrix, options.samples)
    matrix = matrix.with_columns([i for i, name in enumerate(matrix.columns) if name not in options.exclude])
    if not matrix.columns:
        return matrix, None
    matrix, scale = one_measure(without_statistics(matrix, options.samples), options.samples)
    refuse_mixed_columns(matrix, options.samples)
    return matrix, scale


def _without_summaries(matrix: Matrix, samples: Collection[str]) -> Matrix:
    kept = [i for i, name in enumerate(matrix.columns) if name in samples or not is_summary(name)]
    if not kept:
        raise ValueError("the table has no values, other than summaries.")
    return matrix.with_columns(kept)


def _refuse_clinical_sheet(matrix: Matrix) -> None:
    """Raise a `ValueError` if a table with samples in rows has no fewer annotations than other columns."""
    others = set(matrix.columns) - find_non_genes(matrix.columns)
    annotations = set(matrix.described).difference(SAMPLE_HEADINGS, PATIENT_HEADINGS)
    if len(annotations) >= len(others) and not look_like(GENE_NAME, matrix.columns):
        names = first_few([*sorted(annotations), *matrix.columns])
        raise ValueError(f"this is a clinical sheet, with the columns {names}, not an expression table.")
