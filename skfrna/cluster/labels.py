"""Labels that a user hands in: clusters, or known subtypes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import sample_ids


class Labels(NamedTuple):
    """Each sample's position among the sorted `names`; -1 if it has no label."""

    codes: np.ndarray
    names: pd.Index


def in_sample_order(X: Any, values: Any, name: str) -> np.ndarray:
    """One value per sample of `X`. A Series that holds the same sample ids is matched by them."""
    ids = sample_ids(X if hasattr(X, "shape") else np.asarray(X))
    if isinstance(X, pd.DataFrame) and isinstance(values, pd.Series):
        own = sample_ids(values)
        if own.is_unique and not isinstance(ids, pd.RangeIndex) and ids.isin(own).all():
            values = values.iloc[own.get_indexer(ids)]
    values = np.asarray(values)
    if values.shape != (len(ids),):
        raise ValueError(f"{name} must hold one value for each of the {len(ids)} samples; its shape is {values.shape}.")
    return values


def check_labels(X: Any, labels: Any, name: str = "labels") -> Labels:
    """Code the labels of the samples of `X`. NaN, None and the number -1 are no label."""
    values = pd.Series(in_sample_order(X, labels, name))
    known = (values.notna() & ~values.isin([-1])).to_numpy()
    codes = np.full(len(values), -1)
    codes[known], names = pd.factorize(values[known], sort=True)
    return Labels(codes, pd.Index(names, name="cluster"))
