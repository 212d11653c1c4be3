"""Gene and sample names: in results, and in error messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from skfrna.typing import Cohort, Model, NameArray


def first_few(names: Iterable[object], shown: int = 5) -> str:
    """The first names, for an error message.

    >>> first_few("ABCD", shown=2)
    "'A', 'B' and 2 more"
    """
    listed = list(names)
    text = ", ".join(repr(str(name)) for name in listed[:shown])
    return text if len(listed) <= shown else f"{text} and {len(listed) - shown} more"


def as_names(names: Iterable[Any] | None) -> list[str]:
    """A parameter that lists annotations or samples, as a list; one name may stand alone."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def level_name(value: object) -> str:
    """A category as text. Batch 1 is batch 1.0: one missing value in a column turns its integers into floats."""
    return str(int(value)) if isinstance(value, float | np.floating) and float(value).is_integer() else str(value)


def refuse_duplicates(names: pd.Index, what: str, advice: str = "") -> None:
    """Raise a `ValueError` that lists the repeated names."""
    if not names.is_unique:
        raise ValueError(f"Duplicate {what}: {first_few(names[names.duplicated()].unique())}. {advice}".strip())


def gene_names(estimator: Model, input_features: ArrayLike | None = None) -> NameArray:
    """The genes that `estimator` was fitted on: their names, or ``x0``, ``x1``, … for an array."""
    return OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)


def wrap_like(X: Cohort, values: np.ndarray, columns: ArrayLike | None = None) -> Cohort:
    """`values` as a DataFrame with the index of `X` (and its columns, by default) if `X` is one."""
    if not isinstance(X, pd.DataFrame):
        return values
    return pd.DataFrame(values, X.index, X.columns if columns is None else columns, copy=False)


def as_output(transformer: Model, X: Cohort, values: np.ndarray) -> Cohort:
    """What `transformer` gives for `X`: `values` under its output names and the index of `X`, if that has one."""
    return wrap_like(X, values, transformer.get_feature_names_out()) if isinstance(X, pd.DataFrame) else values
