import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from skfrna import AnnotationKFold, annotate
from skfrna.cohort import annotation, annotation_table
from skfrna.cohort.design import batch_codes


@pytest.fixture
def X():
    return pd.DataFrame({"ESR1": [1.0, 2, 3]}, index=["a", "b", "7"])


def test_joins_by_id_and_keeps_earlier_annotations(X):
    first = annotate(X, pd.DataFrame({"batch": ["z", "x", "y", "extra"]}, index=[7, "a", "b", "c"]))
    both = annotate(first, pd.Series({"b": 2, "7": np.nan, "a": 1}, name="grade"))
    expected = pd.DataFrame({"batch": ["x", "y", "z"], "grade": [1, 2, np.nan]}, X.index.rename("sample"))
    pd.testing.assert_frame_equal(annotation_table(both), expected)
    assert X.index.nlevels == 1
    with pytest.raises(ValueError, match="'grade' is missing for samples '7'"):
        annotation(both, "grade")


@pytest.mark.parametrize(
    ("ids", "cause"),
    [(["a", "b"], "not in the index of the annotations: '7'"), (["a", "b", "7", "b"], "Duplicate.*'b'")],
)
def test_table_must_list_each_sample_once(X, ids, cause):
    with pytest.raises(ValueError, match=cause):
        annotate(X, pd.DataFrame({"batch": 1}, index=ids))


def test_lost_annotation_points_to_set_output(X):
    annotated = annotate(X, pd.DataFrame({"batch": 1}, X.index))
    with pytest.raises(ValueError, match=r"no annotation 'batch'.*set_output"):
        annotation(StandardScaler().fit_transform(annotated), "batch")


def test_whole_floats_name_the_same_batch(X):
    annotated = annotate(X, pd.DataFrame({"batch": [2.0, 1.0, 3.0]}, X.index))
    assert batch_codes(annotated, "batch", np.array(["1", "2"]), "average").tolist() == [1, 0, -1]


@pytest.mark.parametrize("seed", range(5))
def test_folds_hold_whole_groups_out(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3 + 3 * seed, size=60)
    X = annotate(pd.DataFrame({"ESR1": np.zeros(60)}), pd.Series(groups, name="batch"))
    cv = AnnotationKFold("batch")
    for y in (None, rng.integers(2, size=60), rng.random(60)):
        folds = list(cv.split(X, y))
        assert len(folds) == cv.get_n_splits(X) == min(len(set(groups)), 5)
        assert sorted(np.concatenate([test for _, test in folds])) == list(range(60))
        assert all(len(test) and not set(groups[train]) & set(groups[test]) for train, test in folds)


def test_more_folds_than_groups(X):
    with pytest.raises(ValueError, match="4 folds need as many values of 'batch'"):
        AnnotationKFold("batch", n_splits=4).split(annotate(X, pd.DataFrame({"batch": [1, 2, 2]}, X.index)))


def test_a_gap_that_is_stored_as_a_level_is_a_gap():
    X = annotate(pd.DataFrame({"ESR1": [1, 2]}), pd.Series(["a", None], name="batch"))
    with pytest.raises(ValueError, match="missing for samples '1'"):
        annotation(X.groupby(level=[0, 1], dropna=False).mean(), "batch")
