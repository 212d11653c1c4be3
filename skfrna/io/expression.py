"""Read expression files into one samples × genes table."""

import os
from collections.abc import Collection, Iterable
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.cohort.validation import check_choice
from skfrna.io.binary import read_h5ad, read_parquet
from skfrna.io.matrix import Matrix
from skfrna.io.orientation import find_gene_axis, refuse_long_form
from skfrna.io.source import HDF5, PARQUET, FilePath, as_utf8, read_bytes, reading
from skfrna.io.tools import STRANDS, read_text, sample_names, single_sample
from skfrna.io.vocabulary import find_dates, find_non_genes, is_summary, refuse_dates, tidy


class _Part(NamedTuple):
    """One file's samples × genes. A sample that the file does not name has an empty name."""

    samples: list[str]
    genes: list[str]
    values: np.ndarray


def read_expression(
    paths: FilePath | Iterable[FilePath],
    *,
    genes_in: str | None = None,
    samples: Iterable[Any] | None = None,
    strand: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    drop_dates: bool = False,
) -> pd.DataFrame:
    """Read counts or log expression from a table, or from the files of a counting tool.

    It reads CSV, TSV, their gzip forms, Excel, Parquet and h5ad, and the outputs of featureCounts, HTSeq, STAR,
    the GDC, RSEM and tximport, GCT, cBioPortal and GEO series matrices. Summary rows and annotation columns are
    left out. A gene that occurs twice is summed if the values are counts, and averaged if they are logs.

    Parameters
    ----------
    paths : path or iterable of paths
        Several files must have the same genes. One that does not name its sample lends it the file's name.
    genes_in : {"rows", "columns"}, optional
        Needed only if neither the names, the shape nor the corner cell tell.
    samples : iterable, optional
        Ids known from the clinical sheet, as evidence of the orientation. They select nothing.
    strand : {"unstranded", "forward", "reverse"}, optional
        The column of STAR and GDC files. By default each STAR file's own reads tell, and GDC's is unstranded.
    decimal : {".", ","}, optional
        Needed only if every number with a mark is like ``1,234``.
    sheet : str, optional
        The sheet of a workbook with several tables, or the layer of an h5ad file in place of its ``X``.
    drop_dates : bool, default=False
        Leave out the genes whose symbols a spreadsheet turned into dates, which are otherwise an error.

    Returns
    -------
    DataFrame of shape (n_samples, n_genes)
        Floats, NaN where a value is missing, with text names.

    Raises
    ------
    ValueError
        If a file is damaged or ambiguous. The message names the file and the cause.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "counts.csv").write_text("gene;007;008\\nESR1;12,5;3\\nNA;0;8\\n")
    ...     read_expression(Path(folder, "counts.csv"))
            ESR1   NA
    sample
    007     12.5  0.0
    008      3.0  8.0
    """
    check_choice("genes_in", genes_in, (None, "rows", "columns"))
    check_choice("strand", strand, (None, *STRANDS))
    check_choice("decimal", decimal, (None, ".", ","))
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not files:
        raise ValueError("read_expression was given no files.")
    known = frozenset(() if samples is None else (tidy(str(name)) for name in samples))
    parts: list[_Part] = []
    for path in files:
        with reading(path):
            matrix, axis = _read_matrix(read_bytes(path), known, decimal, sheet)
            part = _orient(matrix, genes_in or axis, known, strand)
            # The files of one tool list the same genes, which need judging only once.
            if not parts:
                listed, unwanted = part.genes, _unwanted(part.genes, drop_dates)
            part = _without(part, unwanted if part.genes == listed else _unwanted(part.genes, drop_dates))
            parts.append(_like(part, parts[0], files[0]) if parts else part)
    unnamed = [str(Path(path).absolute()) for path, part in zip(files, parts, strict=True) if part.samples == [""]]
    own_names = iter(sample_names(unnamed, known))
    index = pd.Index([name or next(own_names) for part in parts for name in part.samples], name="sample")
    with reading(files[0] if len(files) == 1 else f"{files[0]} and the other files"):
        refuse_duplicates(index, "sample ids")
    values = parts[0].values if len(parts) == 1 else np.vstack([part.values for part in parts])
    return _with_repeats_merged(values, index, pd.Index(parts[0].genes))


def _read_matrix(
    data: bytes, samples: Collection[str], decimal: str | None, sheet: str | None
) -> tuple[Matrix, str | None]:
    """A file's matrix, and where its format puts the genes, if it says."""
    if data.startswith(HDF5):
        return read_h5ad(data, sheet), "columns"
    if data.startswith(PARQUET):
        return read_parquet(data, samples, decimal), None
    matrix, genes_in_rows = read_text(as_utf8(data, sheet), samples, decimal)
    return matrix, "rows" if genes_in_rows else None


def _orient(matrix: Matrix, genes_in: str | None, known: Collection[str], strand: str | None) -> _Part:
    if not matrix.values.size:
        raise ValueError("the table has no values.")
    refuse_long_form(matrix)
    if (counts := single_sample(matrix, strand)) is not None:
        return _Part([""], matrix.rows, counts[None].copy())
    if (genes_in or find_gene_axis(matrix, known)) == "rows":
        samples, genes, values = matrix.columns, matrix.rows, matrix.values.T
    else:
        samples, genes, values = matrix.rows, matrix.columns, matrix.values
    if not all(real := [name in known or not is_summary(name) for name in samples]):
        samples, values = list(compress(samples, real)), values[real]
    if all(name.lower().endswith((".bam", ".sam", ".cram")) for name in samples):
        samples = sample_names(samples, known)
    return _Part(samples, genes, values)


def _unwanted(genes: list[str], drop_dates: bool) -> set[str]:
    if drop_dates:
        return find_non_genes(genes).union(find_dates(genes))
    refuse_dates(genes, "leave them out with drop_dates=True")
    return find_non_genes(genes)


def _without(part: _Part, unwanted: set[str]) -> _Part:
    """The other genes of `part`, which must be finite and not all missing."""
    samples, genes, values = part
    if unwanted:
        wanted = [name not in unwanted for name in genes]
        genes, values = list(compress(genes, wanted)), values[:, np.array(wanted)]
    if not values.size or np.isnan(highest := np.fmax.reduce(values, axis=None)):
        raise ValueError("the table has no values, other than summaries.")
    if np.isinf(highest) or np.isinf(np.fmin.reduce(values, axis=None)):
        sample, gene = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"gene {genes[gene]!r} is infinite in sample {samples[sample] or 1!r}. Correct or empty it.")
    return _Part(samples, genes, values)


def _like(part: _Part, first: _Part, first_path: FilePath) -> _Part:
    """`part` with its genes in the order of the `first` file's."""
    if part.genes == first.genes:
        return part._replace(genes=first.genes)
    if sorted(part.genes) != sorted(first.genes):
        odd = sorted(set(part.genes) ^ set(first.genes))
        raise ValueError(
            f"its {len(part.genes)} genes are not the {len(first.genes)} of {first_path}: they differ in "
            f"{first_few(odd) or 'their repeats'}. Read them apart, and match them with GeneMapper and GeneAligner."
        )
    values = np.empty_like(part.values)
    values[:, np.argsort(first.genes, kind="stable")] = part.values[:, np.argsort(part.genes, kind="stable")]
    return _Part(part.samples, first.genes, values)


def _with_repeats_merged(values: np.ndarray, samples: pd.Index, genes: pd.Index) -> pd.DataFrame:
    if not genes.is_unique:
        from skfrna.preprocessing.gene_mapper import merge_genes, merge_rule

        groups, genes = genes.factorize()
        values = merge_genes(values, groups, merge_rule(values))
    return pd.DataFrame(values, samples, genes, copy=False)
