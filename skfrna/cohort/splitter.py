"""Cross-validation that holds whole batches or patients out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, GroupKFold, StratifiedGroupKFold
from sklearn.utils.multiclass import type_of_target

from skfrna.cohort.design import categories
from skfrna.cohort.names import first_few
from skfrna.cohort.validation import check_number

_DEFAULT_SPLITS = 5


class AnnotationKFold(BaseCrossValidator):
    """K-fold splits that keep samples with the same annotation together.

    The groups are read from the row index, so nested cross-validation needs no ``groups=``. If `y` holds
    classes, they are spread over the folds as evenly as the groups allow.

    Parameters
    ----------
    name : str
        The annotation to hold out, such as ``"batch"`` or ``"patient"``.
    n_splits : int, optional
        The number of folds. By default five, or one per group if there are fewer.

    Examples
    --------
    >>> import pandas as pd
    >>> from skfrna import annotate
    >>> X = annotate(pd.DataFrame({"ESR1": range(4)}), pd.Series(list("abab"), name="batch"))
    >>> sorted(test.tolist() for _, test in AnnotationKFold("batch").split(X))
    [[0, 2], [1, 3]]
    """

    def __init__(self, name: str, n_splits: int | None = None) -> None:
        self.name = name
        self.n_splits = n_splits

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds that `split` gives for `X`."""
        if self.n_splits is not None:
            check_number("n_splits", self.n_splits, 2, whole=True)
        if X is None:
            return self.n_splits or _DEFAULT_SPLITS
        levels = np.unique(categories(X, self.name))
        n_splits = self.n_splits or max(min(len(levels), _DEFAULT_SPLITS), 2)
        if len(levels) < n_splits:
            raise ValueError(
                f"{n_splits} folds need as many values of {self.name!r}, and X has only {first_few(levels)}."
            )
        return n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test positions of each fold. `groups` is ignored."""
        n_splits, labels = self.get_n_splits(X), np.unique(categories(X, self.name), return_inverse=True)[1]
        if y is not None and type_of_target(y) in ("binary", "multiclass") and _enough_of_each(y, n_splits):
            folds = list(StratifiedGroupKFold(n_splits).split(labels, y, labels))
            if all(len(test) for _, test in folds):
                return iter(folds)
        return GroupKFold(n_splits).split(labels, groups=labels)


def _enough_of_each(y: Any, n_splits: int) -> bool:
    return bool(np.unique(y, return_counts=True)[1].min() >= n_splits)
