"""When numbers name groups, and when -1 names none. Every function that must tell asks here."""

import numpy as np
import pandas as pd

from skfrna.typing import BoolArray, PerSample

# Grades, stages and scores have no more levels than this, and a legend has no more colours.
MOST_CODES = 12
# scikit-learn's label for a sample in no cluster.
UNASSIGNED = -1


def is_categorical(values: PerSample) -> bool:
    """Whether `values` name groups: text, booleans, a Categorical, or a few whole numbers or dates that recur.

    Labels that look as a clusterer's ``labels_`` do may have any number of groups. To settle it, make numbers a
    Categorical.

    >>> is_categorical([1, 3, 2, 3, 1, 2]), is_categorical([61, 47, 55, 70, 47, 58])
    (True, False)
    """
    known = pd.Series(values).dropna().infer_objects()
    if known.dtype.kind not in "fiumM":
        return True
    is_whole = known.dtype.kind != "f" or bool((known % 1 == 0).all())
    n_levels = known.nunique()
    counted_off = _are_bare_labels(known) and known.max() - known.min() + 1 == n_levels
    return bool(is_whole and n_levels <= max(len(known) // 2, 2) and (n_levels <= MOST_CODES or counted_off))


def is_unassigned(values: PerSample, *, clusters: bool = False) -> BoolArray:
    """Which of `values` are a clusterer's -1, and so belong to no group.

    They are if the parameter takes cluster labels (`clusters`), or if `values` look as ``labels_`` does: unnamed whole
    numbers that run from -1 through 0. In a named column, such as a copy number, -1 is a value like any other.

    >>> is_unassigned([0, -1, 1]), is_unassigned(pd.Series([0, -1, 1], name="copy_number"))
    (array([False,  True, False]), array([False, False, False]))
    """
    labels = pd.Series(values).infer_objects()
    if clusters or _are_bare_labels(labels):
        return labels.isin([UNASSIGNED]).to_numpy(bool)
    return np.zeros(len(labels), dtype=bool)


def _are_bare_labels(values: pd.Series) -> bool:
    return values.name is None and values.dtype.kind == "i" and (values == 0).any() and values.min() >= UNASSIGNED
