"""Labels that a user hands in: clusters, known subtypes, or an annotation that names groups."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.outcomes import per_sample
from skfrna.typing import Cohort, IntArray, PerSample

# Whole numbers with no more values than this may be grades, or the codes of batches.
_MOST_CODES = 12


class Labels(NamedTuple):
    """Each sample's position among the sorted `names`; -1 if it has no label."""

    codes: IntArray
    names: pd.Index


def check_labels(X: Cohort, labels: PerSample, name: str = "labels") -> Labels:
    """Code the labels of the samples of `X`. NaN, None and the number -1 are no label."""
    values = pd.Series(per_sample(labels, X, name))
    known = (values.notna() & ~values.isin([-1])).to_numpy()
    codes = np.full(len(values), -1)
    codes[known], names = pd.factorize(values[known], sort=True)
    return Labels(codes, pd.Index(names, name="cluster"))


def is_categorical(values: pd.Series) -> bool:
    """Whether an annotation names groups: it is text, or a few whole numbers or dates that the samples share.

    >>> is_categorical(pd.Series([1, 3, 2, 3, 1, 2])), is_categorical(pd.Series([61, 47, 55, 70, 47, 58]))
    (True, False)
    """
    known = values.dropna()
    if known.dtype.kind not in "fiumM":
        return True
    is_whole = known.dtype.kind != "f" or bool((known % 1 == 0).all())
    return is_whole and known.nunique() <= min(_MOST_CODES, max(len(known) // 2, 2))
