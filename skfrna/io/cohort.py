"""From a user's files to an annotated cohort."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from skfrna.cohort import annotate
from skfrna.cohort.names import as_names
from skfrna.cohort.patients import PATIENT
from skfrna.cohort.scale import Scale
from skfrna.cohort.validation import is_empty
from skfrna.decisions import decision_table, record, recording
from skfrna.exceptions import InputError
from skfrna.io.clinical import ClinicalSheet, read_sheet
from skfrna.io.column_types import CellOptions
from skfrna.io.expression import Expression, read_files
from skfrna.io.expression_file import Axis, ReadingOptions, Strand
from skfrna.io.folders import expression_files, path_list
from skfrna.io.joining import find_patients, joined_columns, normal_samples, record_unused
from skfrna.io.links import Keys, Link, link_sheets, names_by_file
from skfrna.io.nanostring import flag_lanes
from skfrna.io.numbers import DecimalMark
from skfrna.io.source import reading
from skfrna.io.vocabulary import heading, tidy_names
from skfrna.typing import FilePath


@dataclass(frozen=True, kw_only=True)
class CohortFiles:
    """What :func:`read_cohort` found.

    Attributes
    ----------
    X : DataFrame of shape (n_samples, n_genes)
        The expression, with the annotations in its row index.
    scale : {"counts", "log_counts", "linear", "log"} or None
        The scale that the caller stated, or else the one that a tool's own file states. None for a plain table.
    control_qc : DataFrame or None
        For NanoString, what each sample's control probes show, with ``outlier`` and ``reason``. A lane passes with:

        - an ``imaged_share`` of the fields of view of 0.75 or more;
        - a ``binding_density`` of 0.1 to 2.25 (SPRINT's upper limit of 1.8 is not checked);
        - a ``positive_linearity``, the R² of POS_A to POS_E against their concentrations in logs, of 0.95 or more;
        - a ``detection_margin`` of 0 or more: POS_E less the ``background``, which is the negative controls' mean plus
          two standard deviations;
        - a ``positive_factor``, the cohort's mean of the geometric ``positive_mean`` over the sample's, of 0.3 to 3;
        - a ``housekeeping_factor``, the same for ``housekeeping_mean``, of 0.1 to 10.
    patient_column : str or None
        The column that became the annotation ``patient``; ``"TCGA barcode"`` if the sample ids gave it.
    empty_samples : list of str
        The samples that were left out because all their values are zero or missing.
    excluded_samples : list of str
        The samples in `exclude`. Genes and traits that it names are only in `decisions`.
    normal_samples : list of str
        The samples in `X` that a TCGA barcode or the GDC's sample sheet shows to be normal tissue.
    decisions : DataFrame
        A row for whatever was left out, merged, renamed, converted or assumed: ``action``, ``what``, ``names``,
        ``why``, the ``option`` that changes it, and the ``source`` file.
    """

    X: pd.DataFrame
    scale: Scale | None
    control_qc: pd.DataFrame | None
    patient_column: str | None
    empty_samples: list[str]
    excluded_samples: list[str]
    normal_samples: list[str]
    decisions: pd.DataFrame


def read_cohort(
    expression: FilePath | Iterable[FilePath],
    annotations: FilePath | Iterable[FilePath] | None = (),
    *,
    columns: Iterable[str] | None = None,
    optional_columns: Iterable[str] = (),
    text_columns: Iterable[str] = (),
    patient: str | None = None,
    exclude: Iterable[object] = (),
    include: Iterable[object] = (),
    scale: Scale | None = None,
    gene_map: FilePath | None = None,
    symbols: bool | None = None,
    protein_coding: bool = False,
    length_correction: bool = True,
    gene_ids: Literal["entrez"] | None = None,
    sample_column: str | None = None,
    genes_in: Axis | None = None,
    strand: Strand | None = None,
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
    annotations_sheet: str | None = None,
    drop_dates: bool = False,
) -> CohortFiles:
    """Read expression files and their clinical sheets into one annotated cohort.

    Each sheet is joined by the sample ids, or by the ids in another sheet, such as its patients'. TCGA barcodes
    match at any length. A sheet with a column of file names, such as the GDC's sample sheet, names the samples.
    An h5ad's ``obs`` and a GEO series matrix's traits serve for the columns that no sheet has.

    Parameters
    ----------
    expression : path or iterable of paths
        Files or folders, as for :func:`read_expression`.
    annotations : path or iterable of paths, optional
        Sheets, as for :func:`read_annotations`. Rows of other samples are not looked at.
    columns : iterable of str, optional
        The annotations to join, under these spellings. By default all: one with both numbers and other text is then
        kept as text, and one in which a sample's rows differ is left out, each on the record.
    optional_columns : iterable of str
        More `columns`, which are missing for every sample if no sheet has them.
    text_columns : iterable of str
        Columns to keep as text even if they hold numbers, or short labels that differ only in case.
    patient : str, optional
        The column that tells whose sample it is. By default one whose heading says patient, subject or case id. It
        becomes the annotation ``patient``, in which a sample of no named patient is its own.
    exclude : iterable
        Samples to leave out, which need no row in a sheet, and any other columns or rows of the expression.
    include : iterable
        Samples and genes to keep although their names suggest something else, as ``Total`` or ``RIN`` do.
    scale : {"counts", "log_counts", "linear", "log"}, optional
        The scale of the values, which decides how the ids of one gene merge.
    symbols : bool, optional
        Whether to name the genes by the file's own column of symbols. By default this is done for the GDC's files.
    gene_map, protein_coding, length_correction, gene_ids, genes_in, strand, decimal, sheet, drop_dates
        As for :func:`read_expression`.
    sample_column : str, optional
        The column of ids by which to join the sheets that have it. By default one that is headed as ids (``sample``
        before ``id``), else the only one that holds them. Two that would join differently are an error. A running
        number matches by chance, so it is a key only if named here, or if headed as ids with no better column.
    annotations_sheet : str, optional
        The sheet of a clinical workbook with several tables.

    Returns
    -------
    CohortFiles

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     paths = [Path(folder, name) for name in ("counts.csv", "samples.csv", "patients.csv")]
    ...     _ = paths[0].write_text("gene,T1,T2\\nESR1,12,3\\n")
    ...     _ = paths[1].write_text("sample,patient_id\\nT1,P7\\nT2,P7\\n")
    ...     _ = paths[2].write_text("patient_id,age\\nP7,61\\n")
    ...     read_cohort(paths[0], paths[1:], columns=["age"]).X
                        ESR1
    sample age patient
    T1     61  P7       12.0
    T2     61  P7        3.0
    """
    with recording() as decisions:
        sheets = [_read_sheet(path, annotations_sheet) for path in path_list(annotations)]
        others = [*(sheet.path for sheet in sheets), *path_list(gene_map)]
        paths = expression_files(path_list(expression), others)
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
            scale=scale,
            samples=_listed_ids(sheets, sample_column),
            exclude=tidy_names(exclude),
            include=tidy_names(include),
            traits=frozenset(heading(name) for sheet in sheets for name in sheet.columns),
        )
        found = read_files(paths, options, names_by_file(sheets, {Path(path).name for path in paths}))
        X, empty = _without_empty(found.X, paths[0])

        samples = X.index.tolist()
        own = _own_sheet(found, samples, paths[0])
        links = link_sheets(sheets, own, Keys(samples, _own_files(found, samples), sample_column, patient))
        cell_options = CellOptions(as_names(text_columns), patient, decimal)
        required = None if columns is None else as_names(columns)
        table = joined_columns(links, own, samples, required, as_names(optional_columns), cell_options)
        links += [own] if own else []
        patient_column, patients = find_patients(links, samples, cell_options)
        record_unused(links, None if columns is None else [*table, *filter(None, [patient_column])])
        if patient_column is not None:
            if PATIENT in table and heading(patient_column) != PATIENT:
                record("left out", "columns", [PATIENT], f"the patients come from {patient_column!r}", "patient")
            table[PATIENT] = patients
        X = annotate(X, table) if len(table.columns) else X
    excluded = [each.names for each in decisions if (each.what, each.option) == ("samples", "exclude")]
    return CohortFiles(
        X=X,
        scale=found.scale,
        control_qc=_control_qc(found, samples),
        patient_column=patient_column,
        empty_samples=empty,
        excluded_samples=sorted({name for names in excluded for name in names}),
        normal_samples=normal_samples(links, samples),
        decisions=decision_table(decisions),
    )


def _read_sheet(path: FilePath, name: str | None) -> ClinicalSheet:
    with reading(path):
        return read_sheet(path, name, "annotations_sheet")


def _listed_ids(sheets: Sequence[ClinicalSheet], sample_column: str | None) -> frozenset[str]:
    """The ids in the sheets, as evidence of which names in the expression are samples."""
    stated = [sheet.match(sample_column) for sheet in sheets]
    if sample_column is not None and sheets and all(name is None for name in stated):
        with reading(sheets[0].path):
            sheets[0].find(sample_column)
    ids: set[str] = set()
    for sheet, name in zip(sheets, stated, strict=True):
        # The key is chosen once the samples are read, and may then be any column of codes.
        ids.update(*(sheet.rows_by_id(column) for column in sheet.code_columns() if name is None))
        with suppress(InputError):
            ids.update(sheet.rows_by_id(sheet.sample_column() if name is None else name))
    return frozenset(ids)


def _without_empty(X: pd.DataFrame, path: FilePath) -> tuple[pd.DataFrame, list[str]]:
    """`X` less the samples with no value but zero, and those samples."""
    empty = is_empty(X.to_numpy())
    if empty.all():
        raise InputError(f"{path}: every value is zero or missing.")
    record("left out", "samples", X.index[empty], "every value is zero or missing")
    return X[~empty] if empty.any() else X, X.index[empty].tolist()


def _own_files(found: Expression, samples: list[str]) -> list[str]:
    """The name of each sample's file; empty if it shares one."""
    alone = {file.matrix.columns[0]: file.path.name for file in found.files if len(file.matrix.columns) == 1}
    return [alone.get(name, "") for name in samples]


def _own_sheet(found: Expression, samples: list[str], path: FilePath) -> Link | None:
    """The traits that the expression files carry."""
    tables = [pd.DataFrame(file.traits, file.matrix.columns) for file in found.files if file.traits]
    if not tables:
        return None
    columns = pd.concat(tables).reindex(samples).fillna("").to_dict("list")
    return Link(ClinicalSheet(path, {"": samples} | columns), "", [[i] for i in range(len(samples))])


def _control_qc(found: Expression, samples: list[str]) -> pd.DataFrame | None:
    tables = [file.controls.set_axis(file.matrix.columns) for file in found.files if file.controls is not None]
    return flag_lanes(pd.concat(tables).reindex(pd.Index(samples, name="sample"))) if tables else None
