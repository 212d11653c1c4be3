"""From a user's files to an annotated cohort."""

import sys
from collections.abc import Sequence

import pandas as pd

from skfrna.cohort import annotate, annotation_table, sample_ids
from skfrna.cohort.design import level_name
from skfrna.cohort.names import first_few
from skfrna.io import read_annotations, read_expression, read_gene_map
from skfrna.io.vocabulary import PATIENT_HEADINGS
from skfrna.preprocessing import GeneMapper
from skfrna.report.folds import FOLDS, PATIENT
from skfrna.report.options import FileOptions


def read_cohort(
    paths: Sequence[str], sheet: str | None, columns: Sequence[str], files: FileOptions, optional: Sequence[str] = ()
) -> pd.DataFrame:
    """Expression with the `columns` of a clinical `sheet` as annotations; an `optional` one that it lacks is NaN."""
    if sheet is None and columns:
        raise ValueError(f"--annotations must name the clinical sheet that holds {first_few(columns)}.")
    names = ("genes_in", "strand", "decimal", "sheet", "drop_dates")
    settings = {name: getattr(files, name) for name in names}

    def clinical(samples: pd.Index | None, wanted: Sequence[str], if_present: Sequence[str] = ()) -> pd.DataFrame:
        assert sheet is not None
        return read_annotations(
            sheet,
            sample_column=files.sample_column,
            samples=samples,
            columns=wanted,
            optional_columns=[*if_present, *files.text_columns],
            text_columns=files.text_columns,
            decimal=files.decimal,
            sheet=files.annotations_sheet,
        )

    try:
        known = clinical(None, []).index if sheet else None
    except ValueError:
        # The ids only help to orient the expression. The sheet is read in earnest below, with the samples' help.
        known = None
    X = read_expression(paths, samples=known, **settings)
    X = _without_empty(X, paths)
    if files.gene_map:
        X = GeneMapper(read_gene_map(files.gene_map)).fit_transform(X)
    try:
        table = clinical(X.index, columns, optional) if sheet else pd.DataFrame(index=X.index)
    except ValueError as error:
        raise ValueError(str(error).replace("with sheet=", "with annotations_sheet=")) from error
    if len(absent := X.index.difference(table.index, sort=False)):
        raise ValueError(
            f"{sheet}: {len(absent)} of the {len(X)} samples have no row: {first_few(absent)}. Its ids are "
            f"{first_few(table.index)}. Correct the ids, or add rows; an unknown outcome may stay empty."
        )
    return annotate(X, table.reindex(columns=list(dict.fromkeys([*columns, *optional]))))


def read_discovery(paths: Sequence[str], sheet: str | None, columns: Sequence[str], files: FileOptions) -> pd.DataFrame:
    """`read_cohort`, with each sample's patient if the sheet shows that some have several samples."""
    X = read_cohort(paths, sheet, [*columns, *files.text_columns], files, PATIENT_HEADINGS)
    table, ids = annotation_table(X), sample_ids(X)
    X = annotate(X.set_axis(ids), table[list(columns)])
    for name in PATIENT_HEADINGS:
        # A sample of no named patient is a patient of its own.
        patients = table[name].map(level_name, na_action="ignore").astype(object).where(pd.notna, "sample " + ids)
        if table[name].nunique() >= FOLDS and patients.duplicated().any():
            return annotate(X, patients.rename(PATIENT))
    return X


def _without_empty(X: pd.DataFrame, paths: Sequence[str]) -> pd.DataFrame:
    empty = ~((X.to_numpy() > 0) | (X.to_numpy() < 0)).any(axis=1)
    if empty.all():
        raise ValueError(f"{paths[0]}: every value is zero or missing.")
    if not empty.any():
        return X
    names = first_few(X.index[empty], 100)
    print(f"skfrna: every value is zero or missing in samples {names}, which are left out.", file=sys.stderr)
    return X[~empty]
