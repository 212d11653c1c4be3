import numpy as np
import pandas as pd
import pytest

from skfrna import AnnotationKFold, annotate
from skfrna.cohort import near_copies
from skfrna.cohort.folds import make_folds
from skfrna.cohort.patients import fold_units, with_fold_units


def cohort(**annotations):
    return annotate(pd.DataFrame(np.random.default_rng(0).normal(size=(60, 80))), pd.DataFrame(annotations))


EVENT = np.arange(60) // 2 % 3 == 0


@pytest.mark.parametrize("hold_out", [None, "patient", "run", "tissue", "plate"])
def test_each_sample_is_tested_once_and_no_patient_is_on_both_sides(hold_out):
    patient = np.arange(60) // 2
    X = cohort(patient=patient, run=np.arange(60) // 15, tissue=["a", "b"] * 30, plate=np.arange(60) // 3)
    folds = make_folds(X, EVENT, hold_out=hold_out)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(60))
    assert len({fold.name for fold in folds}) == len(folds)
    for _, train, test in folds:
        assert len(train) >= 10
        assert not set(patient[train]) & set(patient[test])
        if hold_out:
            levels = X.index.get_level_values(hold_out)
            assert not set(levels[train]) & set(levels[test])


def test_near_copies_stay_together_without_an_annotation():
    values = np.random.default_rng(0).normal(size=(60, 200))
    values[50:] = values[:10] + 0.1 * np.random.default_rng(1).normal(size=(10, 200))
    for fold in make_folds(values, EVENT):
        assert (np.isin(range(10), fold.test) == np.isin(range(50, 60), fold.test)).all()


def test_events_are_spread_and_the_seed_shuffles():
    X, y = cohort(site=np.arange(60) // 2), pd.DataFrame({"event": EVENT, "time": np.arange(60) + 1})
    first, again, other = (make_folds(X, y, random_state=seed) for seed in (0, 0, 1))
    assert [EVENT[fold.test].sum() for fold in first] == [4] * 5
    assert first[0].test.tolist() == again[0].test.tolist() != other[0].test.tolist()
    for outcome in (y, y.to_records(index=False)):
        assert [EVENT[test].sum() for _, test in AnnotationKFold("site").split(X, outcome)] == [4] * 5
    assert len(make_folds(X, np.arange(60) < 3)) == 3
    with pytest.raises(ValueError, match="61 folds need as many patients"):
        make_folds(X, y, n_splits=61)


def with_copies(**annotations):
    X = cohort(**annotations)
    X.iloc[50:] = X[:10].to_numpy() + 0.1 * np.random.default_rng(1).normal(size=(10, 80))
    return X


@pytest.mark.parametrize("name", ["patient", "run", "tissue"])
def test_the_splitter_parts_no_patient_and_no_near_copy(name):
    X = with_copies(patient=np.arange(60) // 2, run=np.arange(60) // 15, tissue=["a", "b"] * 30)
    tumour = np.arange(60) % 50 // 2
    splits = list(AnnotationKFold(name).split(X, EVENT))
    assert AnnotationKFold(name).get_n_splits(X, EVENT) == len(splits)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(60))
    for train, test in splits:
        assert len(train) >= 10
        assert not set(tumour[train]) & set(tumour[test])
        assert name != "patient" or len(train) + len(test) == 60


def test_fold_units_that_are_known_need_no_values():
    X = with_copies(patient=np.arange(60) // 2)
    assert fold_units(with_fold_units(X, near_copies(X)).iloc[4:, :1]).tolist() == fold_units(X[4:]).tolist()
