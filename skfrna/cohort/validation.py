"""The checks that every estimator makes of its input and parameters."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.cohort.scale import LARGEST_LOG_VALUE, can_be
from skfrna.exceptions import InputError
from skfrna.runtime import require_memory
from skfrna.schema import Schema
from skfrna.typing import BoolArray, Cohort, FloatArray, NameArray

# One type to convert to, or a list of those that pass as they are.
Dtypes: TypeAlias = type[np.number] | list[type[np.number]]
# The `dtype` for work that converts a part of the cohort at a time, and so needs no copy of it.
UNCONVERTED: Dtypes = [np.float64, np.float32, np.int64, np.int32]


class CohortEstimator(BaseEstimator):
    """Base of every estimator: its class attributes set both its tags and what `check_cohort` accepts."""

    _takes_counts = False
    _takes_logs = False
    _takes_missing = False
    # An attribute that ``fit`` sets once nothing more can fail.
    _proof_of_fit: str
    # Every fitted attribute, under its key in a saved file.
    _schema: Schema

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._proof_of_fit)

    def _forget_samples(self) -> None:
        """Drop whatever names a training sample or has a row for each, or raise if predictions need it."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self._takes_counts
        tags.input_tags.allow_nan = self._takes_missing
        return tags


def check_cohort(
    estimator: BaseEstimator, X: Cohort, *, reset: bool, min_samples: int = 1, dtype: Dtypes = np.float64
) -> np.ndarray:
    """Validate `X` for `estimator` and return its values as a dense array.

    `reset` is true in ``fit``, which forgets any earlier fit and records the genes, and false afterwards, when the
    estimator must be fitted and the genes the same. The array may be the caller's own memory, in either order:
    never write to it.
    """
    if reset:
        # Or a fit that fails would leave the last one's results on the new genes.
        for fitted in [name for name in vars(estimator) if name.endswith("_") and not name.startswith("_")]:
            delattr(estimator, fitted)
    else:
        check_is_fitted(estimator)
    accepts, name = get_tags(estimator).input_tags, type(estimator).__name__
    X = with_text_gene_names(X)
    if isinstance(X, pd.DataFrame):
        refuse_duplicates(X.columns, "gene names", "Merge them, for example with skfrna.GeneMapper.")
        if not reset:
            _refuse_moved_numbers(X.columns, getattr(estimator, "feature_names_in_", None))
        # Before the values, so that absent genes are reported as such.
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    values = check_values(
        X,
        name,
        counts=accepts.positive_only,
        logs=getattr(estimator, "_takes_logs", False),
        fitted=not reset,
        allow_nan=accepts.allow_nan,
        min_samples=min_samples,
        dtype=dtype,
    )
    if not isinstance(X, pd.DataFrame):
        validate_data(estimator, X if hasattr(X, "columns") else values, reset=reset, skip_check_array=True)
    return values


def check_values(
    X: Cohort,
    user: str,
    *,
    counts: bool = False,
    logs: bool = False,
    fitted: bool = False,
    allow_nan: bool = False,
    min_samples: int = 1,
    dtype: Dtypes = np.float64,
) -> np.ndarray:
    """Validate a samples × genes matrix on behalf of `user`, a function's or estimator's name."""
    values = _as_array(X, user, dtype)
    if len(values) < min_samples:
        finding = f"This takes at least {min_samples} samples; got {len(values)} sample(s)."
        raise InputError(finding, advice=f"The limit is that of {user}.")
    lowest = np.fmin.reduce(values, axis=None)
    highest = np.fmax.reduce(values, axis=None) if allow_nan else values.max()
    if np.isnan(highest) and not allow_nan:
        raise ValueError(
            f"{user} does not accept NaN, found {_locate(X, np.isnan(values))}. "
            "Fill the missing values first, for example with PreffectImputer, or drop those genes."
        )
    if np.isinf(lowest) or np.isinf(highest):
        raise ValueError(f"{user} does not accept infinity, found {_locate(X, np.isinf(values))}.")
    if counts and lowest < 0:
        raise ValueError(
            f"Negative values in data passed to {user}, which takes counts, not log-scale values: "
            f"found {_locate(X, values < 0)}."
        )
    if counts and highest <= LARGEST_LOG_VALUE and not can_be(values, "counts"):
        raise ValueError(
            f"{user} takes counts, but X is plainly on a log scale: its values are fractional and none is "
            f"above {highest:.3g}. Pass raw counts, or leave the count steps out."
        )
    # Negative values are judged in fit alone: one patient's z-scores may have as long a tail as intensities.
    if logs and highest > LARGEST_LOG_VALUE and not (fitted and lowest < 0):
        check_log_scale(values, user)
    return values


def is_empty(values: FloatArray) -> BoolArray:
    """Which samples have nothing but zeros and missing values."""
    return ~((np.fmax.reduce(values, axis=1) > 0) | (np.fmin.reduce(values, axis=1) < 0))


def is_flat(values: np.ndarray) -> np.ndarray:
    """Which samples have one value for all the genes that they have."""
    return np.fmax.reduce(values, axis=1) == np.fmin.reduce(values, axis=1)


def check_log_scale(values: np.ndarray, user: str) -> None:
    """Raise a `ValueError` if `user`, which works on log expression, was given counts or intensities."""
    if not can_be(values, "log"):
        raise ValueError(
            f"{user} takes log expression, but X holds counts or intensities (up to {np.nanmax(values):.3g}). "
            "Take logs first, for example with CountNormalizer."
        )


def refuse_anndata(X: object, user: str) -> None:
    """Raise a `ValueError` that names the conversion if `X` is an AnnData."""
    if hasattr(X, "obs_names") and hasattr(X, "layers"):
        raise InputError(f"{user} takes a DataFrame, not an AnnData. Convert it with skfrna.from_anndata(adata).")


def numeric_part(X: Cohort) -> Cohort:
    """`X` without its columns of text."""
    if not isinstance(X, pd.DataFrame) or X.to_numpy().dtype != object:
        return X
    return X.infer_objects().select_dtypes("number")


def with_text_gene_names(X: Cohort) -> Cohort:
    """`X` with each gene's name as a plain `str`: scikit-learn ignores numeric ids, and NumPy's strings too."""
    if not isinstance(X, pd.DataFrame) or set(map(type, X.columns.to_numpy())) == {str}:
        return X
    if X.columns.equals(pd.RangeIndex(X.shape[1])):
        return X
    named = X.copy(deep=False)
    named.columns = X.columns.map(str)
    return named


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise a `ValueError` unless the parameter `name` is one of `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_number(name: str, value: object, low: float, high: float = np.inf, *, whole: bool = False) -> None:
    """Raise a `ValueError` unless the parameter `name` is a number from `low` to `high`."""
    if not isinstance(value, Integral if whole else Real) or not low <= float(value) <= high:
        span = f"of {low:g} or more" if high == np.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a {'whole ' if whole else ''}number {span}; got {value!r}.")


def _refuse_moved_numbers(genes: pd.Index, fitted: NameArray | None) -> None:
    """Columns 0, 1, 2, … count as unnamed, so scikit-learn would pair them by position with a shuffle of themselves."""
    if (fitted is None) == genes.equals(pd.RangeIndex(len(genes))):
        return
    named, positions = list(genes if fitted is None else fitted), list(map(str, range(len(genes))))
    if named != positions and set(named) == set(positions):
        raise InputError("The genes have the same numbers as in fit, in another order. Sort the columns in both.")


def _as_array(X: Cohort, user: str, dtype: Dtypes) -> np.ndarray:
    refuse_anndata(X, user)
    if isinstance(X, pd.DataFrame):
        refuse_duplicates(sample_ids(X), "sample ids")
        # check_array would inspect each of 60,000 columns in Python.
        frame, X = X, X.to_numpy()
        if X.dtype.kind not in "fiubc":
            try:
                X = np.where(pd.isna(X), np.nan, X).astype(float)
            except (TypeError, ValueError) as error:
                text = frame.select_dtypes(exclude=["number", "bool"]).columns
                raise ValueError(
                    f"{user} takes numbers only, but the columns {first_few(text)} hold something else. "
                    "Annotations belong in the row index: see skfrna.annotate."
                ) from error
    elif sparse.issparse(X):
        require_memory(8.0 * np.prod(X.shape, dtype=float), "X as a dense matrix", "Keep fewer genes.")
        X = sparse.csr_array(X).toarray()
    if type(X) is np.ndarray and X.ndim == 2 and X.size:
        if X.dtype in (dtype if isinstance(dtype, list) else [dtype]):
            return X
        require_memory(8.0 * X.size, "X as floats", "Keep fewer genes.")
    return check_array(X, dtype=dtype, ensure_all_finite=False, estimator=user)


def _locate(X: Cohort, wrong: np.ndarray) -> str:
    genes = X.columns if isinstance(X, pd.DataFrame) else np.arange(wrong.shape[1])
    return f"in genes {first_few(genes[wrong.any(axis=0)])} of samples {first_few(sample_ids(X)[wrong.any(axis=1)])}"
