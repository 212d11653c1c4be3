"""The folds of a validation: whole groups are held out, and no patient is on both sides."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator, GroupKFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target

from skfrna.cohort.design import categories
from skfrna.cohort.follow_up import check_survival, is_survival
from skfrna.cohort.names import first_few
from skfrna.cohort.patients import PATIENT, fold_units
from skfrna.cohort.validation import check_number
from skfrna.exceptions import InputError
from skfrna.typing import Cohort, IntArray, Outcome, Seed

# As in scikit-learn.
DEFAULT_SPLITS = 5
# More levels than this make a fold's name too long for a table.
_LEVELS_IN_A_NAME = 3


class Fold(NamedTuple):
    """A fold's name, which says what it held out, and the positions of its training and test samples."""

    name: str
    train: IntArray
    test: IntArray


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
        folds = _hold_out_levels(X, self.name, fold_units(X), _outcome_strata(y), self.n_splits, random_state=0)
        return ((fold.train, fold.test) for fold in folds)


def make_folds(
    X: Cohort,
    y: Outcome,
    *,
    hold_out: str | None = None,
    n_splits: int | None = None,
    random_state: Seed = 0,
    patients: IntArray | None = None,
) -> list[Fold]:
    """Split a cohort so that each sample is tested once, never by a model that has seen its patient or a near copy.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
    y : array-like or survival outcome
        Its classes or events are spread evenly over the folds.
    hold_out : str, optional
        An annotation whose levels are held out whole, such as a batch, a hospital or a cohort.
    n_splits : int, optional
        By default five, or fewer if there are not as many levels, or patients with the rarer outcome.
    random_state : int, default=0
        Shuffles the patients, where no levels are held out.
    patients : array of shape (n_samples,), optional
        The result of ``fold_units(X)``, if it is at hand.

    Examples
    --------
    >>> import pandas as pd
    >>> from skfrna import annotate
    >>> X = annotate(pd.DataFrame({"ESR1": range(4)}), pd.Series(list("abab"), name="batch"))
    >>> sorted((fold.name, fold.test.tolist()) for fold in make_folds(X, [0, 0, 1, 1], hold_out="batch"))
    [('batch=a', [0, 2]), ('batch=b', [1, 3])]
    """
    patients = fold_units(X) if patients is None else patients
    strata = _outcome_strata(y)
    if hold_out is not None and hold_out != PATIENT:
        return _hold_out_levels(X, hold_out, patients, strata, n_splits, random_state)
    splits = split_patients(patients, strata, n_splits, random_state)
    return [Fold(f"fold {number}", *split) for number, split in enumerate(splits, start=1)]


def _hold_out_levels(
    X: Cohort, annotation: str, patients: IntArray, strata: IntArray | None, n_splits: int | None, random_state: Seed
) -> list[Fold]:
    """Folds that test whole levels of an `annotation`, and train on none of the tested `patients`."""
    names, levels = np.unique(categories(X, annotation), return_inverse=True)
    if annotation == PATIENT:
        # Patients with near copies in common are held out together, so that no training sample is lost.
        levels = pd.Series(levels).groupby(patients).transform("min").to_numpy()
    n_levels = len(np.unique(levels))
    if n_splits is None:
        n_splits = int(np.clip(n_levels, 2, DEFAULT_SPLITS))
    check_number("n_splits", n_splits, 2, whole=True)
    if n_levels < n_splits:
        held = first_few(names[np.unique(levels)])
        raise InputError(f"{n_splits} folds need as many values of {annotation!r}, and the samples have only {held}.")

    folds = []
    for train, test in _split_levels(levels, strata, n_splits):
        name = held_out_name(X, annotation, test)
        parts = {name: test}
        # Where the same patients were measured in every batch, half of them must stay to train on.
        if np.isin(patients[train], patients[test]).mean() > 0.5:
            halves = split_patients(patients[test], None if strata is None else strata[test], 2, random_state)
            parts = {f"{name}, half {number}": test[half] for number, (_, half) in enumerate(halves, start=1)}
        for part_name, part in parts.items():
            folds.append(Fold(part_name, train[~np.isin(patients[train], patients[part])], part))
    return folds


def split_patients(
    patients: IntArray, strata: IntArray | None, n_splits: int | None, random_state: Seed
) -> list[tuple[IntArray, IntArray]]:
    """The training and test positions of shuffled folds of whole patients."""
    strata = np.zeros(len(patients), int) if strata is None else strata
    _, first_sample, patient_of = np.unique(patients, return_index=True, return_inverse=True)
    sizes = np.unique(strata[first_sample], return_counts=True)[1]
    if n_splits is None:
        n_splits = int(np.clip(sizes.min(), 2, DEFAULT_SPLITS))
    check_number("The number of folds", n_splits, 2, whole=True)
    if n_splits > len(first_sample):
        raise InputError(f"{n_splits} folds need as many patients, and there are {len(first_sample)}.")
    if sizes.min() >= n_splits:
        splitter = StratifiedKFold(n_splits, shuffle=True, random_state=random_state)
        held_out = [test for _, test in splitter.split(first_sample, strata[first_sample])]
    else:
        # scikit-learn objects to an outcome that cannot reach every fold, so the patients are dealt out in turn.
        order = np.lexsort((check_random_state(random_state).permutation(len(first_sample)), strata[first_sample]))
        held_out = [order[fold::n_splits] for fold in range(n_splits)]
    tested = [np.isin(patient_of, test) for test in held_out]
    return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in tested]


def held_out_name(X: Cohort, annotation: str, test: IntArray) -> str:
    """The name of a fold that holds out the `annotation`'s levels of the `test` samples."""
    levels = np.unique(categories(X, annotation)[test])
    name = f"{annotation}={' + '.join(levels[:_LEVELS_IN_A_NAME])}"
    return name if len(levels) <= _LEVELS_IN_A_NAME else f"{name} and {len(levels) - _LEVELS_IN_A_NAME} more"


def _outcome_strata(y: Outcome | None) -> IntArray | None:
    """What to spread evenly over folds: the classes or the events of `y`, if it has any."""
    if is_survival(y):
        return check_survival(y).event.astype(int)
    if y is None or type_of_target(y) not in ("binary", "multiclass"):
        return None
    return np.unique(np.ravel(y), return_inverse=True)[1]


def _split_levels(levels: IntArray, strata: IntArray | None, n_splits: int) -> list[tuple[IntArray, IntArray]]:
    """Folds of whole `levels`, stratified if every stratum can reach every fold."""
    if strata is not None and np.unique(strata, return_counts=True)[1].min() >= n_splits:
        folds = list(StratifiedGroupKFold(n_splits).split(levels, strata, levels))
        if all(len(test) for _, test in folds):
            return folds
    return list(GroupKFold(n_splits).split(levels, groups=levels))
