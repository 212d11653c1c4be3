"""Choose a known format's reader by the file's signature: its first bytes, or its header."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from skfrna.decisions import record
from skfrna.io.delimited import find_table
from skfrna.io.expression_file import ExpressionFile, ReadingOptions
from skfrna.io.geo import series_matrix, series_traits
from skfrna.io.h5ad import layer_names, read_h5ad, text_columns, values_and_genes
from skfrna.io.matrix import Matrix
from skfrna.io.nanostring import read_nsolver, read_rcc
from skfrna.io.plain import read_plain_table
from skfrna.io.quantifiers import read_feature_counts, read_htseq, read_one_sample, read_star
from skfrna.io.repositories import read_firehose, read_gct
from skfrna.io.signatures import Kind, read_file
from skfrna.io.vocabulary import heading
from skfrna.typing import FilePath


def read_expression_file(path: FilePath, options: ReadingOptions) -> ExpressionFile:
    """The file at `path`, by the reader of its format, or else as a plain table."""
    by_first_bytes = {
        Kind.H5AD: _read_h5ad,
        Kind.RCC: read_rcc,
        Kind.GEO_SERIES: _read_series,
        Kind.GCT: read_gct,
        Kind.PARQUET: read_plain_table,
    }
    kind, data = read_file(path, "an expression table", by_first_bytes, options.sheet, sheet_option="sheet")
    file = Path(path).absolute()
    if kind in by_first_bytes:
        return by_first_bytes[kind](file, data, options)
    sheet = find_table(data)
    for read in (read_feature_counts, read_star, read_htseq, read_firehose, read_nsolver, read_one_sample):
        if found := read(file, sheet, options):
            return found
    return read_plain_table(file, sheet, options)


def _read_h5ad(path: Path, data: bytes, options: ReadingOptions) -> ExpressionFile:
    adata = read_h5ad(data)
    values, genes = values_and_genes(adata, options.sheet, "sheet")
    if options.sheet is None:
        record("left out", "layers", layer_names(adata), "the values are those of the AnnData's X", "sheet")
    obs, var = text_columns(adata.obs), text_columns(genes)
    if options.genes_in == "rows":
        obs, var, values = var, obs, values.T
    described = {heading(name): pa.chunked_array([cells], pa.string()) for name, cells in var.items() if name}
    matrix = Matrix(corner="", rows=var[""], columns=obs.pop(""), values=values.T, described=described)
    return ExpressionFile(path=path, matrix=matrix, traits=obs)


def _read_series(path: Path, data: bytes, options: ReadingOptions) -> ExpressionFile:
    matrix, traits = series_matrix(data, options.decimal), {}
    # The values do not need the traits. Given as a sheet, the same file says what is wrong with them.
    with suppress(ValueError):
        traits = series_traits(data)
    if traits.get("geo_accession") != matrix.columns:
        record("left out", "the traits of", [path.name], "its !Sample_ lines do not list the samples of its table")
        traits = {}
    return ExpressionFile(path=path, matrix=matrix, traits=traits, holds_probes=True)
