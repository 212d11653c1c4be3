"""Outcomes, checked against the samples they belong to."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import first_few


def per_sample(values: Any, X: Any, name: str) -> np.ndarray:
    """One value per sample of `X`. A Series of the same samples in another order is refused, not misread."""
    if isinstance(values, pd.Series) and isinstance(X, pd.DataFrame | pd.Series):
        mine, theirs = sample_ids(values), sample_ids(X)
        # The row numbers that pandas gives by default are no ids.
        if not (mine.equals(theirs) or mine.equals(pd.RangeIndex(len(mine))) or theirs.equals(pd.RangeIndex(len(X)))):
            _refuse_other_order(mine.astype(str), theirs.astype(str), name)
    plain = isinstance(values, np.ndarray | pd.Series) and values.ndim == 1 and isinstance(values.dtype, np.dtype)
    column = np.asarray(values) if plain else column_or_1d(values, warn=True)
    if len(column) != len(sample_ids(X)):
        raise ValueError(f"{name} has {len(column)} values for {len(sample_ids(X))} samples.")
    # Numbers and booleans stay objects after their gaps are dropped.
    return pd.Series(column).infer_objects().to_numpy() if column.dtype == object else column


def class_codes(y: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of `y`, two at least, and each sample's position among them."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = per_sample(y, X, "y")
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"y is NaN for samples {first_few(sample_ids(X)[missing])}. Leave them out.")
    if labels.dtype.kind not in "biuU":
        check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds only one class, {first_few(classes)}; two are needed.")
    return classes, codes


def events(y: Any, X: Any) -> np.ndarray:
    """A two-class outcome as booleans. As in scikit-learn, the class that sorts last is the event."""
    classes, codes = class_codes(y, X)
    if len(classes) > 2:
        raise ValueError(f"y must hold two classes, and holds {first_few(classes)}.")
    return codes == 1


def _refuse_other_order(mine: pd.Index, theirs: pd.Index, name: str) -> None:
    if len(mine) == len(theirs) and not mine.equals(theirs) and mine.isin(theirs).all():
        raise ValueError(
            f"{name} lists the samples in another order, from {first_few(mine[mine != theirs], 3)}. "
            "Reorder it with .loc[sample ids]."
        )
