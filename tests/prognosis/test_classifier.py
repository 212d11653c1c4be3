import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from skfrna import CentroidSubtyper, MetaGeneClassifier, annotate


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(2, 3, (300, 5)), columns=["M1", "M2", "M3", "M4", "M5"])
    clinical = pd.DataFrame({"age": rng.normal(60, 9, 300), "grade": rng.choice(["I", "II", "III"], 300)})
    y = rng.random(300) < special.expit(0.5 * X.M2 - 0.3 * X.M4 + (clinical.grade == "III") - 1)
    return annotate(X, clinical), clinical, y.to_numpy()


def standardised(table):
    return ((table - table.mean()) / table.std()).to_numpy()


def test_selects_by_welch_test(study):
    X, _, y = study
    model = MetaGeneClassifier().fit(X, y)
    assert model.selected_.tolist() == ["M2", "M4"]
    pvalues = stats.ttest_ind(X[y], X[~y], equal_var=False).pvalue
    assert_allclose(model.module_tests_.pvalue, pvalues)
    assert_allclose(model.module_tests_.qvalue, sm.stats.multipletests(pvalues, method="fdr_bh")[1])
    assert MetaGeneClassifier(max_modules=1).fit(X, y).selected_.tolist() == ["M2"]


def test_keeps_the_best_module_if_none_passes(study):
    X, _, y = study
    model = MetaGeneClassifier(alpha=1e-99).fit(X, y)
    assert model.selected_.tolist() == ["M2"]
    assert not model.passed_alpha_


@pytest.mark.parametrize("class_weight", [None, {False: 1, True: 3}])
def test_odds_ratios_match_statsmodels(study, class_weight):
    X, clinical, y = study
    model = MetaGeneClassifier(covariates=["age", "grade"], class_weight=class_weight).fit(X, y)
    terms = np.c_[
        standardised(X[["M2", "M4"]]), standardised(clinical.age), clinical.grade == "II", clinical.grade == "III"
    ]
    weights, errors = (np.where(y, 3.0, 1.0), "HC0") if class_weight else (None, "nonrobust")
    peer = sm.GLM(y, sm.add_constant(terms), sm.families.Binomial(), var_weights=weights).fit(
        cov_type=errors, tol=1e-13
    )
    assert model.odds_ratios_.index.tolist() == ["M2", "M4", "age", "grade[II]", "grade[III]"]
    assert_allclose(
        model.odds_ratios_, np.c_[np.exp(peer.params), np.exp(peer.conf_int()), peer.pvalues][1:], atol=1e-6
    )
    assert_allclose(model.predict_proba(X)[:, 1], peer.predict(), atol=1e-8)


def test_three_classes_match_statsmodels(study):
    X, _, _ = study
    y = np.digitize(X.M1 + np.random.default_rng(1).normal(0, 3, 300), [0, 4])
    model = MetaGeneClassifier(alpha=0.001).fit(X, y)
    peer = sm.MNLogit(y, sm.add_constant(standardised(X[["M1"]]))).fit(disp=0)
    assert_allclose(model.predict_proba(X), peer.predict(), atol=1e-8)
    assert_allclose(model.odds_ratios_.xs("M1", level="term").low, np.exp(peer.conf_int()[:, 1, 0]), atol=1e-6)


@pytest.mark.parametrize("trouble", ["separation", "duplicate", "level without events"])
def test_finite_where_maximum_likelihood_is_not(study, trouble):
    X, clinical, y = study
    if trouble == "separation":
        y = (X.M2 > 2).to_numpy()
    elif trouble == "duplicate":
        X = X.assign(twin=X.M2)
    else:
        y = y & (clinical.grade != "II").to_numpy()
    model = MetaGeneClassifier(covariates="grade").fit(X, y)
    assert model.penalized_
    assert np.isfinite(model.odds_ratios_).all(axis=None)
    assert model.odds_ratios_.low["M2"] > 0
    assert model.score(X, y) > 0.75


def test_uncovered_module_matters_only_if_needed(study):
    X, _, y = study
    model = MetaGeneClassifier().fit(X, y)
    assert_allclose(model.predict_proba(X.assign(M1=np.nan)), model.predict_proba(X))
    with pytest.raises(ValueError, match="needs the genes or modules 'M4'"):
        model.predict_proba(X.assign(M4=np.nan))


def test_bad_outcomes_and_covariates(study):
    X, clinical, y = study
    with pytest.raises(ValueError, match="one class"):
        MetaGeneClassifier().fit(X, np.ones(300))
    with pytest.raises(ValueError, match="no annotation 'stage'"):
        MetaGeneClassifier(covariates="stage").fit(X, y)
    with pytest.raises(ValueError, match="not trained on: 'IV'"):
        MetaGeneClassifier(covariates="grade").fit(X, y).predict(annotate(X, clinical.assign(grade="IV")))


def test_training_sample_without_a_selected_module_is_left_out(study):
    X, _, y = study
    first = np.arange(300) == 0
    model = MetaGeneClassifier().fit(X.assign(M2=X.M2.mask(first), M1=X.M1.where(first)), y)
    assert model.left_out_.tolist() == ["0"]
    assert_allclose(model.predict_proba(X), MetaGeneClassifier().fit(X[1:], y[1:]).predict_proba(X))


def test_categorical_covariate_is_compared_with_its_first_level(study):
    X, clinical, y = study
    grade = pd.Categorical(clinical.grade.map({"I": "low", "II": "mid", "III": "high"}), ["low", "mid", "high", "x"])
    model = MetaGeneClassifier(covariates="grade")
    expected = model.fit(X, y).odds_ratios_
    result = model.fit(annotate(X, clinical.assign(grade=grade)), y).odds_ratios_
    assert result.index[-2:].tolist() == ["grade[mid]", "grade[high]"]
    assert_allclose(result, expected)


def test_outcome_of_booleans_held_as_objects(study):
    X, _, y = study
    objects = pd.Series([*y, None]).dropna()
    assert_allclose(MetaGeneClassifier().fit(X, objects).coef_, MetaGeneClassifier().fit(X, y).coef_)


@pytest.mark.parametrize("kind", [int, str])
def test_outcome_in_another_order_is_refused_under_numeric_ids(study, kind):
    X, _, y = study
    X = X.set_axis(range(1000, 1300))
    with pytest.raises(ValueError, match="another order, from '1299'"):
        MetaGeneClassifier().fit(X, pd.Series(y, X.index.astype(kind))[::-1])
    assert MetaGeneClassifier().fit(X, pd.Series(y, X.index.astype(kind))).selected_.tolist() == ["M2", "M4"]


@pytest.mark.parametrize("model", [MetaGeneClassifier(), CentroidSubtyper()], ids=repr)
def test_score_refuses_labels_in_another_order_as_fit_does(model):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 12))).rename(index="s{}".format).add_prefix("g")
    y = X["g0"] > 0
    assert model.fit(X, y).score(X, y) > 0.7
    with pytest.raises(ValueError, match="order"):
        model.score(X, y[::-1])
