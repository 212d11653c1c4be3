"""Labels that a user hands in: clusters, known subtypes, or an annotation that names groups."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.groups import is_unassigned
from skfrna.cohort.outcomes import per_sample
from skfrna.typing import Cohort, IntArray, PerSample


class CodedLabels(NamedTuple):
    """Each sample's position among the sorted `names`; -1 if it has no label."""

    codes: IntArray
    names: pd.Index


def check_labels(X: Cohort, labels: PerSample, name: str = "labels") -> CodedLabels:
    """Code the labels of the samples of `X`. NaN, None and the number -1 are no label."""
    values = pd.Series(per_sample(labels, X, name))
    known = values.notna().to_numpy() & ~is_unassigned(values, clusters=True)
    codes = np.full(len(values), -1)
    codes[known], names = pd.factorize(values[known], sort=True)
    return CodedLabels(codes, pd.Index(names, name="cluster"))
