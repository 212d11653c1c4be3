"""From a user's files to an annotated cohort and its outcome."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skfrna.cohort import annotate, annotation
from skfrna.cohort.design import level_name
from skfrna.cohort.names import first_few
from skfrna.io import read_annotations, read_expression, read_gene_map
from skfrna.preprocessing import GeneMapper
from skfrna.prognosis import outcome_at_horizon
from skfrna.report.options import FileOptions, StudyOptions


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
            optional_columns=if_present,
            text_columns=files.text_columns,
            decimal=files.decimal,
        )

    try:
        known = clinical(None, []).index if sheet else None
    except ValueError:
        # The ids only help to orient the expression. The sheet is read in earnest below, with the samples' help.
        known = None
    X = read_expression(paths, samples=known, **settings)
    if files.gene_map:
        X = GeneMapper(read_gene_map(files.gene_map)).fit_transform(X)
    table = clinical(X.index, columns, optional) if sheet else pd.DataFrame(index=X.index)
    return annotate(X, table.reindex(columns=list(dict.fromkeys([*columns, *optional]))))


def read_outcome(X: pd.DataFrame, options: StudyOptions, classes: Sequence[object] | None = None) -> pd.Series:
    """Each sample's outcome, missing where unknown: 0 or 1 under --event or --time, else the sheet's two labels.

    A validation cohort's labels are spelt as the discovery cohort's `classes`.
    """
    assert options.outcome is not None
    y = annotation(X, options.outcome, allow_missing=True)
    folded = y.map(lambda label: level_name(label).casefold(), na_action="ignore")
    levels = first_few(map(level_name, y.dropna().unique()), 10)
    if options.event is not None:
        if options.event.casefold() not in set(folded):
            raise ValueError(f"--event {options.event!r} is no value of {options.outcome!r}, which holds {levels}.")
        y = (folded == options.event.casefold()).astype(float).where(y.notna())
    elif y.nunique() > 2 or (options.time and not y.dropna().isin([0, 1]).all()):
        raise ValueError(f"{options.outcome!r} holds {levels}: say with --event which one to predict.")
    elif classes is not None:
        y = folded.map({level_name(label).casefold(): label for label in classes}).combine_first(y)
    if options.time and options.horizon is not None:
        y = outcome_at_horizon(annotation(X, options.time, allow_missing=True), y, options.horizon).reindex(y.index)
    return y.astype("Int64") if y.dtype.kind == "f" and np.all(y.dropna() % 1 == 0) else y
