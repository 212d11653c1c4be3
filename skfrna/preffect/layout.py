"""Matched tissues side by side: columns named ``tissue:gene``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotate, annotation, annotation_table
from skfrna.cohort.design import as_names, categories
from skfrna.cohort.names import first_few, refuse_duplicates


def join_tissues(X: pd.DataFrame, patient: str = "patient", tissue: str = "tissue") -> pd.DataFrame:
    """Turn one row per sample into one row per patient, as ``PreffectImputer(tissues=...)`` takes it.

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_genes)
        Annotated with each sample's patient and tissue.
    patient, tissue : str
        The names of those annotations.

    Returns
    -------
    DataFrame
        Columns are named ``tissue:gene``, and a tissue that a patient lacks is NaN. Any other annotation is kept:
        under its own name if no patient's samples disagree on it, otherwise as ``tissue:name``.

    Examples
    --------
    >>> counts = pd.DataFrame({"ESR1": [5, 9, 7]}, index=["a", "b", "c"])
    >>> where = pd.DataFrame({"patient": ["P1", "P1", "P2"], "tissue": ["tumour", "stroma", "tumour"]}, counts.index)
    >>> join_tissues(annotate(counts, where))
             tumour:ESR1  stroma:ESR1
    patient
    P1               5.0          9.0
    P2               7.0          NaN
    """
    patients, tissues = pd.Index(annotation(X, patient)), categories(X, tissue)
    refuse_duplicates(pd.Index(tissues + " of " + categories(X, patient)), "samples", "Keep one, or sum their counts.")
    (rows, order), (blocks, names) = patients.factorize(), pd.factorize(tissues)
    values = np.full((len(order), len(names), X.shape[1]), np.nan)
    values[rows, blocks] = X.astype(float) if (cells := X.to_numpy()).dtype == object else cells
    columns = [f"{name}:{gene}" for name in names.tolist() for gene in X.columns.tolist()]
    wide = pd.DataFrame(values.reshape(len(order), -1), order.rename(patient), columns, copy=False)
    if X.index.nlevels == 3:
        return wide
    others = annotation_table(X).drop(columns=[patient, tissue]).set_axis(patients)
    by_patient = others.groupby(level=0, observed=True)
    shared = [name for name in others if by_patient[name].nunique().max() <= 1]
    own = [others[tissues == name].drop(columns=shared).reindex(wide.index).add_prefix(f"{name}:") for name in names]
    return annotate(wide, pd.concat(own, axis=1).join(by_patient[shared].first()))


def split_columns(columns: np.ndarray, tissues: Sequence[str] | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each tissue, the positions of its columns and its genes' plain names."""
    if tissues is None:
        return [(np.arange(len(columns)), columns.astype(str))]
    names = as_names(tissues)
    if not names or not all(isinstance(name, str) and ":" not in name for name in names):
        raise ValueError(f"tissues must list one or more names without a colon; got {tissues!r}.")
    refuse_duplicates(pd.Index(names), "tissues")
    prefix, colon, genes = np.char.partition(columns.astype(str), ":").T
    if (stray := ~np.isin(prefix, names) | (colon == "")).any():
        raise ValueError(
            f"The columns {first_few(columns[stray])} belong to none of the tissues {first_few(names)}. "
            f"Name each like '{names[0]}:ESR1', for example with skfrna.preffect.join_tissues."
        )
    if absent := [name for name in names if name not in prefix]:
        raise ValueError(f"X has no column of the tissues {first_few(absent)}.")
    return [(np.flatnonzero(prefix == name), genes[prefix == name]) for name in names]


def per_tissue(name: str, value: Any, tissues: Sequence[str] | None) -> list[Any]:
    """A parameter's value for each tissue: a dict gives them one by one, and anything else holds for all."""
    names = as_names(tissues)
    if not isinstance(value, dict):
        return [value] * max(len(names), 1)
    if unknown := [key for key in value if key not in names]:
        raise ValueError(f"{name} is given for {first_few(unknown)}, but tissues={tissues!r}.")
    return [value.get(tissue) for tissue in names or [""]]
