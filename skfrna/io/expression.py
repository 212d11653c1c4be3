"""Read expression files into one samples × genes table."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.cohort.scale import Scale
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.expression_file import STRANDS, Axis, ExpressionFile, ReadingOptions, Strand
from skfrna.io.folders import expression_files, path_list, sample_names
from skfrna.io.formats import read_expression_file
from skfrna.io.matrix import Matrix
from skfrna.io.numbers import DecimalMark
from skfrna.io.source import reading, refuse_undecoded
from skfrna.io.suspects import gene_rows
from skfrna.io.symbols import gene_table, unwanted_dates
from skfrna.io.vocabulary import NO_NAME, find_reserved, is_file_name, tidy_names
from skfrna.typing import BoolArray, FilePath


class Expression(NamedTuple):
    """The samples × genes table, the scale that is stated for it, and its files without their values."""

    X: pd.DataFrame
    scale: Scale | None
    files: list[ExpressionFile]


def read_expression(
    paths: FilePath | Iterable[FilePath],
    *,
    genes_in: Axis | None = None,
    samples: Iterable[object] | None = None,
    strand: Strand | None = None,
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
    drop_dates: bool = False,
    exclude: Iterable[object] = (),
    include: Iterable[object] = (),
    gene_map: FilePath | None = None,
    symbols: bool = False,
    protein_coding: bool = False,
    length_correction: bool = True,
    gene_ids: Literal["entrez"] | None = None,
) -> pd.DataFrame:
    """Read counts or log expression from a table, or from the files of a counting tool.

    It reads CSV, TSV, their gzip forms, Excel, Parquet and h5ad, and the outputs of featureCounts, HTSeq, STAR,
    the GDC, RSEM, salmon, kallisto, tximport and NanoString, GCT, cBioPortal and GEO series matrices.
    :func:`read_cohort` also joins the clinical sheets.

    A plain table is read by these rules:

    - Its orientation comes from the sheet's ids, well-known gene and sample names, its shape or its corner cell, in
      that order.
    - Values and place leave a column out: text, ids, the sum or mean of the others, a block of coordinates with its
      chromosome, or detection p-values. Of several measures for every sample (``T1_count``, ``T1_FPKM``), the counts
      are read.
    - A name only raises a question: ``Length`` or ``T1_SD`` among the samples, ``OS`` or ``Total`` among the genes, or
      a column without a digit in its name that does not follow the genes' levels. A sheet answers it: such a column is
      left out if the sheet lists only the other samples, and such a gene if the sheet has it as a column.
    - HTSeq's and STAR's summaries, spike-ins, and the controls of NanoString, HTG and Agilent are no genes.
      Affymetrix's ``AFFX`` probes stay.
    - A repeated gene is summed if the values are counts or TPM, and averaged if they are logs or an array's probes.
      Genes without a name (``NA``, ``---``) are never merged. A repeated sample is an error.

    STAR's strand is forward if 80% or more of a file's stranded reads are, reverse at 20% or less, and unstranded at
    35% to 65%. In between, or with under 200 reads, `strand` is needed.

    In free memory, gzip files and workbooks need four times their unpacked size, tables 16 bytes a number and 64 a cell
    of text, and an h5ad its arrays and 8 bytes a dense cell. Thousands marks and unusual words for missing values make
    a table be read as text. A workbook's sheet is refused if under 1 in 200 cells of its used rows and columns is
    filled. Tables are parsed on all cores, or on ``OMP_NUM_THREADS``.

    Parameters
    ----------
    paths : path or iterable of paths
        Files, or folders of a tool's files. All must have the same genes. A file that does not name its sample
        lends it its own name, or its folder's.
    genes_in : {"rows", "columns"}, optional
        Needed only if neither the names, the shape nor the corner cell tell.
    samples : iterable, optional
        Ids known from the clinical sheet, as evidence of the orientation. Each is a sample, whatever its name.
    strand : {"unstranded", "forward", "reverse"}, optional
        The column of STAR and GDC files. By default each STAR file's own reads tell, and GDC's is unstranded.
    decimal : {".", ","}, optional
        Needed only if every number with a mark is like ``1,234``.
    sheet : str, optional
        The sheet of a workbook with several tables, or the layer of an h5ad file in place of its ``X``.
    drop_dates : bool, default=False
        Leave out the genes whose symbols a spreadsheet turned into dates, which are otherwise an error.
    exclude : iterable
        Samples to leave out, and any other columns or rows.
    include : iterable
        Samples and genes to keep although their names suggest something else, as ``Total`` or ``RIN`` do.
    gene_map : path, optional
        A file for :func:`read_gene_map`, by which ids become symbols and transcripts are summed to genes. Transcripts
        that it lacks are left out; if they hold most of the reads, that is an error. GENCODE's long names need no map.
    symbols : bool, default=False
        Name the genes by the file's own column of symbols, as the GDC's files have one.
    protein_coding : bool, default=False
        Keep only protein-coding genes, by the gene types in the file or in `gene_map`.
    length_correction : bool, default=True
        Whether the gene counts from salmon's, kallisto's and RSEM's transcripts are tximport's ``lengthScaledTPM``.
        False gives the summed reads, as 3'-tag libraries need.
    gene_ids : {"entrez"}, optional
        States that the genes named by bare numbers are Entrez ids, which are then written as ``GeneID:7157``.

    Returns
    -------
    DataFrame of shape (n_samples, n_genes)
        Floats, NaN where a value is missing, with text names.

    Raises
    ------
    ValueError
        If a file is damaged, ambiguous or of another kind. The message names the file and the cause.
    MemoryError
        If a file would unpack past the free memory.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "counts.csv").write_text("gene;007;008\\nESR1;12,5;3\\nNA;0;8\\n")
    ...     read_expression(Path(folder, "counts.csv"))
            ESR1   NA
    sample
    007     12.5  0.0
    008      3.0  8.0
    """
    options = ReadingOptions(
        genes_in=genes_in,
        strand=strand,
        decimal=decimal,
        sheet=sheet,
        drop_dates=drop_dates,
        gene_map=gene_map,
        symbols=symbols,
        protein_coding=protein_coding,
        length_correction=length_correction,
        gene_ids=gene_ids,
        samples=tidy_names(samples),
        exclude=tidy_names(exclude),
        include=tidy_names(include),
    )
    return read_files(expression_files(path_list(paths), others=path_list(gene_map)), options, {}).X


def read_files(paths: Sequence[FilePath], options: ReadingOptions, names_by_file: Mapping[str, str]) -> Expression:
    """The expression in `paths`. A stated scale overrules the files', and `names_by_file` their samples' names."""
    if not paths:
        raise ValueError("There are no files to read the expression from.")
    files = _named(_read_alike(paths, options), options, names_by_file)
    with reading(paths[0] if len(paths) == 1 else f"{paths[0]} and the other files"):
        files = _without_excluded(files, options.exclude)
        index = pd.Index([name for file in files for name in file.matrix.columns], name="sample")
        refuse_duplicates(index, "sample ids")
        scale = options.scale or _stated_scale(files)
    for strand in STRANDS:
        samples = [name for file in files if file.assumed_strand == strand for name in file.matrix.columns]
        record("assumed", f"{strand} libraries", samples, "STAR's counts on the two strands show it", "strand")
    values = files[0].matrix.values.T if len(files) == 1 else np.vstack([file.matrix.values.T for file in files])
    files = [replace(file, matrix=replace(file.matrix, values=np.empty((0, 0)))) for file in files]
    return Expression(gene_table(values, index, files, options, scale), scale, files)


def _read_alike(paths: Sequence[FilePath], options: ReadingOptions) -> list[ExpressionFile]:
    """The files, with only their genes, in the order of the first."""
    files: list[ExpressionFile] = []
    listed: list[str] = []
    for path in paths:
        with reading(path):
            file = read_expression_file(path, options)
            # The files of one tool list the same rows, which need judging only once.
            if file.matrix.rows != listed or not files:
                listed = file.matrix.rows
                names, is_gene = _judge_rows(file, options)
                excluded = options.exclude.intersection(compress(listed, ~is_gene))
            matrix = replace(file.matrix, rows=names, described={} if files else file.matrix.described)
            matrix = matrix.with_rows(is_gene)
            _check_values(matrix)
            matrix = _like(matrix, files[0]) if files else matrix
            files.append(replace(file, matrix=matrix, excluded=file.excluded | excluded))
    return files


def _judge_rows(file: ExpressionFile, options: ReadingOptions) -> tuple[list[str], BoolArray]:
    """The rows' names, with those that lack one kept apart by their place, and which rows are genes."""
    rows = file.matrix.rows
    refuse_undecoded(rows)
    dates = unwanted_dates(rows, options)
    reserved = [name for name in find_reserved(rows) if name not in options.include]
    record("left out", "genes", reserved, "they are controls, or a counting tool's summaries", "include")
    is_gene = ~pd.Index(rows).isin([*dates, *reserved]) & gene_rows(file, options)
    repeated = [name for name, count in Counter(rows).items() if count > 1 and name.lower() in NO_NAME]
    record("renamed", "genes", repeated, "they have no name, so each gets the number of its row")
    return [f"{name} (row {number})" if name in repeated else name for number, name in enumerate(rows, 1)], is_gene


def _check_values(matrix: Matrix) -> None:
    values = matrix.values
    if not matrix.columns:
        return
    highest = np.fmax.reduce(values, axis=None, initial=np.nan)
    if np.isnan(highest):
        raise ValueError("the table has no values, other than summaries.")
    if np.isinf(highest) or np.isinf(np.fmin.reduce(values, axis=None)):
        gene, sample = np.argwhere(np.isinf(values))[0]
        place = f"gene {matrix.rows[gene]!r} is infinite in sample {matrix.columns[sample] or 1!r}"
        raise ValueError(f"{place}. Correct or empty it.")


def _like(matrix: Matrix, first: ExpressionFile) -> Matrix:
    """`matrix` with its genes in the order of the `first` file's."""
    genes = first.matrix.rows
    if matrix.rows == genes:
        return replace(matrix, rows=genes)
    if sorted(matrix.rows) != sorted(genes):
        odd = sorted(set(matrix.rows) ^ set(genes))
        raise InputError(
            f"its {len(matrix.rows)} genes are not the {len(genes)} of {first.path}: they differ in "
            f"{first_few(odd) or 'their repeats'}.",
            advice="Read them apart, and match them with GeneMapper and GeneAligner.",
        )
    order = np.empty(len(genes), int)
    order[np.argsort(genes, kind="stable")] = np.argsort(matrix.rows, kind="stable")
    measures = {name: column[order] for name, column in matrix.measures.items()}
    return replace(matrix, rows=genes, values=matrix.values[order], measures=measures)


def _named(
    files: list[ExpressionFile], options: ReadingOptions, names_by_file: Mapping[str, str]
) -> list[ExpressionFile]:
    """`files` with a name for each sample that has none, or only that of a file."""
    columns = [list(file.matrix.columns) for file in files]
    listed = [i for i, file in enumerate(files) if columns[i] == [""] and file.path.name in names_by_file]
    record("renamed", "files", [files[i].path.name for i in listed], "the clinical sheet names their samples")
    for i in listed:
        columns[i] = [names_by_file[files[i].path.name]]
    paths = {
        (i, j): name or str(files[i].path)
        for i, names in enumerate(columns)
        for j, name in enumerate(names)
        if not name or (is_file_name(name) and name not in options.exclude)
    }
    recorded = [files[i].recorded_name for i, _ in paths]
    found = sample_names(list(paths.values()), options.samples | options.exclude, recorded)
    for (i, j), name in zip(paths, found, strict=True):
        columns[i][j] = name
    return [replace(file, matrix=replace(file.matrix, columns=columns[i])) for i, file in enumerate(files)]


def _without_excluded(files: list[ExpressionFile], exclude: frozenset[str]) -> list[ExpressionFile]:
    """`files` less the samples in `exclude`, and less the genes that it names if no sample is called so."""
    if not exclude:
        return files
    samples = [name for file in files for name in file.matrix.columns]
    gone = frozenset[str]().union(*(file.excluded for file in files))
    genes = exclude.difference(samples, gone)
    if unknown := genes.difference(files[0].matrix.rows):
        finding = f" names {first_few(sorted(unknown))}, and the samples are {first_few(samples)}."
        raise InputError(Option("exclude"), finding)
    if exclude.issuperset(samples):
        raise InputError(Option("exclude"), " leaves no sample.")
    record("left out", "samples", sorted(exclude.intersection(samples)), "as you asked", "exclude")
    record("left out", "genes", sorted(genes), "as you asked", "exclude")
    is_kept = ~pd.Index(files[0].matrix.rows).isin(genes)
    files = [replace(file, matrix=file.matrix.with_rows(is_kept)) for file in files]
    return [
        file.with_samples([i for i, name in enumerate(file.matrix.columns) if name not in exclude]) for file in files
    ]


def _stated_scale(files: list[ExpressionFile]) -> Scale | None:
    """The scale that all files state."""
    examples = {file.scale: file.path for file in files}
    if len(examples.keys() - {None}) > 1:
        found = ", ".join(f"{path} holds {scale} values" for scale, path in examples.items() if scale)
        raise ValueError(f"the files are on different scales: {found}.")
    return files[0].scale if len(examples) == 1 else None
