import numpy as np
import pandas as pd
import pytest

from skfrna.cohort.groups import is_categorical, is_unassigned


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (list("abc"), True),
        ([True, False, None], True),
        ([0, 1], True),
        ([1.0, 2.0, np.nan, 3.0] * 3, True),
        (pd.array([1, 2, None, 3] * 3, dtype="Int64"), True),
        (pd.Categorical(np.arange(40) / 7), True),
        ([0.5, 1.5] * 9, False),
        (np.arange(130) % 13 + 1, False),
        (np.arange(130).astype(object), False),
    ],
)
def test_which_values_name_groups(values, expected):
    assert is_categorical(values) is expected


def test_minus_one_is_unassigned_only_among_cluster_labels():
    assert is_unassigned(np.array([1, -1, 0])).tolist() == [False, True, False]
    assert is_unassigned(pd.array([None, -1, 0], dtype="Int64")).tolist() == [False, True, False]
    for values in ([-1, 1, 1], [-2, -1, 0], pd.Series([-1, 0, 1], name="copies"), [-1.0, 0.0, 0.5]):
        assert not is_unassigned(values).any()
        assert is_unassigned(values, clusters=True).sum() == 1


@pytest.mark.parametrize("first", [-1, 0])
def test_a_clusterers_labels_are_groups_however_many(first):
    labels = np.arange(90) % 15 + first
    assert is_categorical(labels)
    assert not is_categorical(pd.Series(labels, name="nodes"))
    assert not is_categorical(labels + 40)
