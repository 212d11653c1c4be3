"""Cross-validation that holds whole batches or patients out."""

from collections.abc import Iterator

from sklearn.model_selection import BaseCrossValidator

from skfrna.cohort.folds import DEFAULT_SPLITS, hold_out_levels, outcome_strata
from skfrna.cohort.patients import fold_units
from skfrna.typing import Cohort, IntArray, Outcome


class AnnotationKFold(BaseCrossValidator):
    """K-fold splits that keep samples with the same annotation together.

    The groups are read from the row index, so nested cross-validation needs no ``groups=``. The classes of
    `y`, or the events of a survival outcome, are spread over the folds as evenly as the groups allow.

    No fold trains on a tested sample's ``patient`` or near copy, even of another group. Where most patients are in
    several groups, each fold is therefore tested in two halves.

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
        return (self.n_splits or DEFAULT_SPLITS) if X is None else len(list(self.split(X, y)))

    def split(self, X: Cohort, y: Outcome | None = None, groups: object = None) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the training and test positions of each fold. `groups` is ignored."""
        folds = hold_out_levels(X, self.name, fold_units(X), outcome_strata(y), self.n_splits, random_state=0)
        return ((fold.train, fold.test) for fold in folds)
