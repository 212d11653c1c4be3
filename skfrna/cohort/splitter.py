"""Cross-validation that holds whole batches or patients out."""

from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import BaseCrossValidator, GroupKFold, StratifiedGroupKFold
from sklearn.utils.multiclass import type_of_target

from skfrna.cohort.design import categories
from skfrna.cohort.follow_up import check_survival, is_survival
from skfrna.cohort.names import first_few
from skfrna.cohort.validation import check_number
from skfrna.typing import Cohort, IntArray, Outcome

# As in scikit-learn.
DEFAULT_SPLITS = 5


class AnnotationKFold(BaseCrossValidator):
    """K-fold splits that keep samples with the same annotation together.

    The groups are read from the row index, so nested cross-validation needs no ``groups=``. The classes of
    `y`, or the events of a survival outcome, are spread over the folds as evenly as the groups allow.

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

    def get_n_splits(self, X: Cohort | None = None, y: Outcome | None = None, groups: object = None) -> int:
        """The number of folds that `split` gives for `X`."""
        if self.n_splits is not None:
            check_number("n_splits", self.n_splits, 2, whole=True)
        if X is None:
            return self.n_splits or DEFAULT_SPLITS
        levels = np.unique(categories(X, self.name))
        n_splits = self.n_splits or max(min(len(levels), DEFAULT_SPLITS), 2)
        if len(levels) < n_splits:
            raise ValueError(
                f"{n_splits} folds need as many values of {self.name!r}, and the samples have only {first_few(levels)}."
            )
        return n_splits

    def split(self, X: Cohort, y: Outcome | None = None, groups: object = None) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the training and test positions of each fold. `groups` is ignored."""
        n_splits = self.get_n_splits(X)
        levels = np.unique(categories(X, self.name), return_inverse=True)[1]
        return iter(split_groups(levels, outcome_strata(y), n_splits))


def outcome_strata(y: Outcome | None) -> IntArray | None:
    """What to spread evenly over folds: the classes or the events of `y`, if it has any."""
    if is_survival(y):
        return check_survival(y).event.astype(int)
    if y is None or type_of_target(y) not in ("binary", "multiclass"):
        return None
    return np.unique(np.ravel(y), return_inverse=True)[1]


def split_groups(groups: IntArray, strata: IntArray | None, n_splits: int) -> list[tuple[IntArray, IntArray]]:
    """Folds of whole `groups`, stratified if every stratum can reach every fold."""
    if strata is not None and np.unique(strata, return_counts=True)[1].min() >= n_splits:
        folds = list(StratifiedGroupKFold(n_splits).split(groups, strata, groups))
        if all(len(test) for _, test in folds):
            return folds
    return list(GroupKFold(n_splits).split(groups, groups=groups))
