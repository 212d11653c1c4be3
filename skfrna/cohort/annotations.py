"""Annotations ride in the row index: level 0 is the sample id, further levels are annotations."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few, level_name, refuse_duplicates
from skfrna.decisions import record
from skfrna.exceptions import InputError
from skfrna.typing import Cohort, PerSample

Result = TypeVar("Result", pd.DataFrame, pd.Series, np.ndarray)


def annotate(X: pd.DataFrame, table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Join annotations to the row index of `X`, by sample id.

    As terms of a model, numbers are numeric; text, booleans and categoricals are levels, compared with the first in
    sorted or category order. In tables and plots, up to 12 whole numbers that recur are groups too, and -1 among
    unnamed cluster labels is no group.

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_genes)
        Indexed by sample id. Annotations that it already has are kept, unless `table` has the same name.
    table : DataFrame or named Series
        One row per sample, in any order, indexed by sample id. Further samples are ignored. A column that
        has the ids' name but other values gets the suffix ``_annotation``.

    Returns
    -------
    DataFrame
        The values of `X` under an index of the sample id and each column of `table`.

    Examples
    --------
    >>> counts = pd.DataFrame({"ESR1": [5, 9]}, index=["a", "b"])
    >>> annotate(counts, pd.DataFrame({"batch": ["new", "old"]}, index=["b", "a"]))
                  ESR1
    sample batch
    a      old       5
    b      new       9
    """
    if not isinstance(X, pd.DataFrame):
        raise ValueError(f"annotate joins by sample id, so X must be a DataFrame, not {type(X).__name__}.")
    table, ids = pd.DataFrame(table), sample_ids(X)
    refuse_duplicates(ids, "sample ids in X")
    refuse_duplicates(table.columns, "annotation names")
    wanted, listed = _as_text(ids), _as_text(sample_ids(table))
    positions = listed.get_indexer_for(wanted)
    if (positions < 0).any():
        absent = wanted.difference(listed, sort=False)
        raise ValueError(
            f"{len(absent)} of {len(ids)} samples are not in the index of the annotations: {first_few(absent)}. "
            f"That index holds {first_few(listed)}."
        )
    refuse_duplicates(listed[positions], "sample ids in the annotations")
    levels = _annotations(X) | {name: column.array[positions] for name, column in table.items()}
    id_name = ids.name or "sample"
    namesake = levels.pop(id_name, ids)
    if not _as_text(pd.Index(namesake)).equals(wanted):
        levels[f"{id_name}_annotation"] = namesake
        record("renamed", "annotations", [id_name], f"the ids have that name, so it becomes '{id_name}_annotation'")
    annotated = X.copy(deep=False)
    annotated.index = pd.MultiIndex.from_arrays([ids, *levels.values()], names=[id_name, *levels])
    return annotated


def drop_annotations(result: Result) -> Result:
    """`result` indexed by sample id alone, so that it joins other tables by id. An array is returned as it is.

    Examples
    --------
    >>> counts = annotate(pd.DataFrame({"ESR1": [5]}, index=["a"]), pd.Series({"a": "old"}, name="batch"))
    >>> drop_annotations(counts).index.tolist()
    ['a']
    """
    return result.set_axis(sample_ids(result)) if isinstance(result, pd.DataFrame | pd.Series) else result


def sample_ids(X: Cohort | pd.Series) -> pd.Index:
    """The sample ids of a cohort; row numbers for an array."""
    return _index(X).get_level_values(0)


def check_order(values: PerSample, X: Cohort | PerSample, name: str) -> None:
    """Raise an `InputError` if `values`, which are to be paired with `X` row by row, have a sample in another row."""
    if not (isinstance(values, pd.DataFrame | pd.Series) and isinstance(X, pd.DataFrame | pd.Series)):
        return
    mine, theirs, row_numbers = sample_ids(values), sample_ids(X), pd.RangeIndex(len(X))
    # The row numbers that pandas gives by default are no ids.
    if len(mine) != len(theirs) or mine.equals(theirs) or mine.equals(row_numbers) or theirs.equals(row_numbers):
        return
    # Nor are those that a split has shuffled, which may meet some numbered samples by chance.
    may_be_row_numbers = "i" in (mine.dtype.kind, theirs.dtype.kind)
    mine, theirs = _as_text(mine), _as_text(theirs)
    shared = mine.isin(theirs)
    moved = mine[shared & (mine != theirs)]
    if len(moved) and (shared.all() or not may_be_row_numbers):
        raise InputError(
            f"{name} lists the samples in another order, from {first_few(moved, 3)}.",
            advice="Reorder it with .loc[sample ids].",
        )


def annotation_table(X: Cohort | pd.Series) -> pd.DataFrame:
    """Every annotation of `X`, as a table indexed by sample id."""
    return pd.DataFrame(_annotations(X) or None, sample_ids(X))


def annotation(X: Cohort | pd.Series, name: str, *, allow_missing: bool = False) -> pd.Series:
    """One annotation of `X`, indexed by sample id.

    Raises a `ValueError` if `X` lacks it or, unless `allow_missing`, if a sample has no value.
    """
    index = _index(X)
    names = list(index.names[1:])
    if name not in names:
        if name == index.names[0]:
            raise InputError(f"{name!r} holds the sample ids, and is no annotation of the samples.")
        raise InputError(
            f"The cohort has no annotation {name!r} (it has {first_few(names, 10) or 'none'}).",
            advice="Add it with skfrna.annotate(X, table). In a Pipeline, scikit-learn's own transformers keep "
            'annotations only under set_output(transform="pandas").',
        )
    values, ids = index.get_level_values(name), sample_ids(X)
    if not allow_missing and values.hasnans:
        raise ValueError(f"The annotation {name!r} is missing for samples {first_few(ids[values.isna()])}.")
    return pd.Series(values, ids, name=name)


def _as_text(ids: pd.Index) -> pd.Index:
    """Ids as text, so that 7 and 7.0 from a spreadsheet meet "7" from a header."""
    return pd.Index(map(level_name, ids), dtype=object)


def _annotations(X: Cohort | pd.Series) -> dict[Hashable, pd.Index]:
    index = _index(X)
    return {i if name is None else name: index.get_level_values(i + 1) for i, name in enumerate(index.names[1:])}


def _index(X: Cohort | pd.Series) -> pd.Index:
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.index
    return pd.RangeIndex((X if hasattr(X, "shape") else np.asarray(X)).shape[0])
