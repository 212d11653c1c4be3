import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score, concordance_index_censored, cumulative_dynamic_auc
from sksurv.util import Surv

from skfrna import AnnotationKFold, GeneAligner, MetaGeneClassifier, MetaGeneSurvival, adapt, annotate
from skfrna.metrics import auc_interval, delong_test
from skfrna.prognosis import concordance_interval, cross_validate_risk, validate


def test_external_tables_match_independent_answers(relapse_study):
    model, X, y, grade = relapse_study.model, relapse_study.X, relapse_study.y, relapse_study.clinical.grade
    result = validate(model, {"new": (X, y)}, grade="grade", batch="batch")
    risk, log_odds, auc = model.predict_proba(X)[:, 1], model.decision_function(X), result.auc.loc["new"]
    assert_allclose(auc.loc[("model", "all"), ["auc", "low", "high"]], auc_interval(y, risk))
    assert_allclose(auc.auc["model", "grade=2"], roc_auc_score(y[grade == 2], risk[grade == 2]))
    assert_allclose(auc.auc["grade", "all"], roc_auc_score(y, grade))
    assert_allclose(auc.pvalue["grade", "all"], delong_test(y, risk, grade).pvalue)
    assert 0.5 <= auc.auc["batch", "all"] < 0.62
    assert auc.auc[model[-1].selected_[0], "all"] > 0.75

    terms = np.c_[log_odds / log_odds.std(ddof=1), grade == 2, grade == 3]
    adjusted = sm.Logit(y.to_numpy(), sm.add_constant(terms)).fit(disp=0)
    expected = np.exp([adjusted.params[1], *adjusted.conf_int()[1]])
    assert_allclose(result.odds_ratios[["odds_ratio", "low", "high"]].loc["new", "model"], expected, atol=1e-6)
    line = sm.Logit(y.to_numpy(), sm.add_constant(log_odds)).fit(disp=0).params
    assert_allclose(result.calibration.loc["new", ["intercept", "slope", "brier"]], [*line, brier_score_loss(y, risk)])


def test_other_platform_needs_adapt_and_reports_coverage(relapse_study):
    model, y = relapse_study.model, relapse_study.y
    other = relapse_study.X.iloc[:, ::2] / 3 - 4
    with pytest.raises(ValueError, match=r"Cohort 'arrays'.*adapt"):
        validate(model, {"arrays": (other, y)})
    result = validate(model, {"arrays": (other, y)}, adapt=True)
    assert result.auc.auc["arrays", "model", "all"] > 0.75
    assert result.coverage.coverage.between(0.25, 0.75).all()
    assert_allclose(adapt(model, other).predict_proba(other[:1])[0, 1], result.predictions.risk.iloc[0])


def test_reversed_effect_is_not_folded(relapse_study):
    result = validate(relapse_study.model, {"reversed": (relapse_study.X, 1 - relapse_study.y)})
    assert (result.auc.auc < 0.5).all()
    assert (result.odds_ratios.odds_ratio < 1).all()


def test_gaps_in_outcome_and_grade(relapse_study):
    X, y, clinical = relapse_study.X, relapse_study.y, relapse_study.clinical
    roman = clinical.grade.map({1: "I", 2: "II", 3: "III"}).mask(np.arange(200) % 4 == 0)
    cohorts = {
        "gapped": (annotate(X, roman), y.mask(np.arange(200) < 20)),
        "ungraded": (annotate(X, clinical.grade * np.nan), y),
        "no events": (X[(y == 0).to_numpy()], y[y == 0]),
    }
    result = validate(relapse_study.model, cohorts, grade="grade")
    assert result.auc.n.xs("all", level="stratum")["gapped"][["model", "grade"]].tolist() == [180, 135]
    assert result.odds_ratios.xs("model", level="predictor").adjusted_for.tolist() == ["grade", "", "grade", ""]
    assert result.auc.auc["no events"].isna().all()
    with pytest.raises(ValueError, match=r"holds '2', which the discovery cohort does not"):
        validate(relapse_study.model, {"coded otherwise": (X, y + 1)})


def test_nested_folds_hold_batches_out_and_are_not_pooled(relapse_study):
    X, y, cv = relapse_study.X, relapse_study.y, AnnotationKFold("batch")
    model = clone(relapse_study.model).set_params(metageneclassifier__covariates="age")
    search = GridSearchCV(
        model, {"metageneclassifier__max_modules": [1, 2]}, scoring="roc_auc", cv=AnnotationKFold("batch", 2)
    )
    result = cross_validate_risk(search, X, y, batch="batch", grade="grade")
    expected = cross_val_score(search, X, y, scoring="roc_auc", cv=cv)
    aucs = result.auc.auc.xs("all", level="stratum")
    assert_allclose(aucs.xs("model", level="predictor"), [expected.mean(), *expected])
    assert result.auc.low["all folds", "batch", "all"] < 0.5
    assert aucs["all folds", "modules"] > 0.75
    assert result.odds_ratios.low["all folds", "model"] > 1
    assert sorted(result.predictions.index.get_level_values("sample")) == sorted(y.index)


def test_shuffled_outcomes_give_chance(relapse_study):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(100, 200)))
    results = [cross_validate_risk(MetaGeneClassifier(), noise, rng.permutation(100) % 2) for _ in range(12)]
    assert abs(np.mean([result.auc.auc["all folds", "model", "all"] for result in results]) - 0.5) < 0.06


def test_any_classifier_and_confounded_batches(relapse_study):
    X, y = relapse_study.X, relapse_study.y
    assert (
        cross_validate_risk(LinearDiscriminantAnalysis(), X.to_numpy()[:, :50], y, cv=2).auc.n["all folds"].item()
        == 200
    )
    with pytest.raises(ValueError, match="confounded with the batch"):
        cross_validate_risk(MetaGeneClassifier(), annotate(X, y.rename("batch")), y, batch="batch")


@pytest.mark.parametrize(("name", "recipe"), [("vdx150", 0.562), ("gse42568", 0.670)])
def test_external_auc_is_the_recipes_on_real_cohorts(real_cohort, relapse_study, name, recipe):
    (X, clinical), (new, truth) = real_cohort("nki150"), real_cohort(name)
    y = clinical.recurrence.dropna()
    model = clone(relapse_study.model).set_params(metageneclassifier__alpha=0.05)
    model.fit(X.loc[y.index, X.columns.intersection(new.columns)], y)
    assert validate(model, {name: (new, truth.recurrence)}, adapt=True).auc.auc[name, "model", "all"] > recipe - 0.01


def test_a_lost_module_is_named(relapse_study):
    model = relapse_study.model
    genes = model[1].modules_[module := model[-1].selected_[0]]
    with pytest.raises(ValueError, match=f"modules '{module}'"):
        model.predict(relapse_study.X.drop(columns=genes))


def test_the_event_is_the_one_named_and_never_the_one_that_sorts_last(relapse_study):
    X, y = relapse_study.model[:-1].transform(relapse_study.X), relapse_study.y.to_numpy()
    coded = MetaGeneClassifier().fit(X, y)
    expected = validate(coded, {"new": (X, y)}), cross_validate_risk(coded, X, y)
    for labels, event in [(["stable", "relapse"], None), (["M0", "Distant metastasis"], "Distant metastasis")]:
        words = np.array(labels)[y]
        model = MetaGeneClassifier(event=event).fit(X, words)
        assert model.classes_.tolist() == sorted(labels)
        assert_allclose(model.odds_ratios_, coded.odds_ratios_, rtol=1e-6)
        for result, right in zip(
            [validate(model, {"new": (X, words)}), cross_validate_risk(model, X, words)], expected, strict=True
        ):
            for name, table in right.tables().items():
                pd.testing.assert_frame_equal(result.tables()[name], table, atol=1e-6)
    unnamed = MetaGeneClassifier().fit(X, words)
    for call in (
        lambda: unnamed.odds_ratios_,
        lambda: validate(unnamed, {"new": (X, words)}),
        lambda: cross_validate_risk(unnamed, X, words),
    ):
        with pytest.raises(ValueError, match="Say with event="):
            call()
    assert_allclose(validate(unnamed, {"new": (X, words)}, event=event).auc, expected[0].auc)


def test_a_confounded_batch_shows_although_batches_are_held_out(relapse_study):
    X, y = relapse_study.model[:-1].transform(relapse_study.X), relapse_study.y
    hospital = np.where(np.arange(200) % 5 == 0, 1 - y, y) + 2 * (np.arange(200) % 2)
    result = cross_validate_risk(
        MetaGeneClassifier(), annotate(X, y.to_frame("batch").assign(batch=hospital)), y, batch="batch"
    )
    assert result.auc.low["all folds", "batch", "all"] > 0.6
    assert sorted(result.cohorts.index) == [f"batch={level}" for level in range(4)]


def test_folds_that_split_a_patient_are_refused(relapse_study):
    X = annotate(relapse_study.X, pd.Series(np.arange(200) % 100, relapse_study.y.index, name="patient"))
    with pytest.raises(ValueError, match="trains on the same patients"):
        cross_validate_risk(relapse_study.model, X, relapse_study.y, cv=KFold(2))


def test_survival_tables_match_independent_answers(relapse_study):
    X, clinical = relapse_study.model[:-1].transform(relapse_study.X), relapse_study.clinical
    y = Surv.from_arrays(clinical.relapsed, clinical.time)
    model = MetaGeneSurvival().fit(X, y)
    result = validate(model, {"all": (X, y), "half": (X[:100], y[:100])}, grade="grade", covariates="age", times=[3, 5])
    score, free = model.predict(X), model.predict_survival(X, [3, 5])
    c = result.concordance.xs("all", level="stratum")
    assert_allclose(c.c_index["all", "model"], concordance_index_censored(y["event"], y["time"], score)[0])
    assert_allclose(c.model_gain["all", "grade"], model.score(X, y) - concordance_interval(y, clinical.grade).c)
    assert c.c_index["all", "clinical"] > c.c_index["all"][["grade", "age"]].min()
    assert c.c_index[:, "model"].drop("all cohorts").min() < c.c_index["all cohorts", "model"]
    assert c.c_index[:, "model"].drop("all cohorts").max() > c.c_index["all cohorts", "model"]
    assert_allclose(
        result.auc.auc.sort_index()["all", "model", "all"], cumulative_dynamic_auc(y, y, 1 - free, [3, 5])[0], atol=1e-3
    )
    assert_allclose(result.calibration.brier["all"], brier_score(y, y, free, [3, 5])[1], atol=1e-3)
    terms = np.c_[score / score.std(ddof=1), clinical.grade == 2, clinical.grade == 3, clinical.age]
    adjusted = CoxPHSurvivalAnalysis(ties="efron").fit(terms, y).coef_[0]
    assert_allclose(result.hazard_ratios.hazard_ratio["all", "model"], np.exp(adjusted), rtol=1e-5)
    assert result.hazard_ratios.adjusted_for["all cohorts", "model"] == "grade, age"
    assert "odds_ratios" not in result.tables()


def test_any_survival_model_is_ranked_and_parallel_folds_agree(relapse_study):
    X, clinical = relapse_study.model[:-1].transform(relapse_study.X), relapse_study.clinical
    y = Surv.from_arrays(clinical.relapsed, clinical.time)
    result = cross_validate_risk(CoxPHSurvivalAnalysis(alpha=1), X, y)
    assert result.concordance.low["all folds", "model", "all"] > 0.6
    assert result.calibration.empty
    with parallel_config("threading"):
        assert_allclose(cross_validate_risk(CoxPHSurvivalAnalysis(alpha=1), X, y, n_jobs=2).auc, result.auc)


def test_a_classifier_with_a_horizon_is_searched_and_validated_on_a_survival_outcome(relapse_study):
    X, clinical = relapse_study.model[:-1].transform(relapse_study.X), relapse_study.clinical
    y = Surv.from_arrays(clinical.relapsed, clinical.time)
    for outcome, cv in [(y, KFold(2)), (pd.DataFrame(y), 2)]:
        search = GridSearchCV(MetaGeneClassifier(horizon=5), {"max_modules": [1, 2]}, cv=cv).fit(X, outcome)
        result = validate(search, {"itself": (X, outcome)})
        expected = cumulative_dynamic_auc(y, y, search.decision_function(X), 5)[1]
        assert_allclose([result.auc.auc["itself", "model", "all"], search.score(X, outcome)], expected, atol=1e-3)
        assert result.predictions.event.isna().sum() == np.sum(~y["event"] & (y["time"] < 5))


@pytest.mark.parametrize(("effect", "case_mix", "baseline"), [(0.3, 0, 0.6), (1, 2, 0)])
def test_the_pooled_slope_is_not_pulled_down_by_the_folds_event_rates(effect, case_mix, baseline):
    rng, hospital = np.random.default_rng(0), np.repeat([-1, 0, 1], 1000)
    X = pd.DataFrame({"gene": rng.normal(size=3000) + case_mix * hospital})
    y = rng.random(3000) < 1 / (1 + np.exp(-effect * X["gene"] - baseline * hospital))
    result = cross_validate_risk(LogisticRegression(), X, y * 1, cv=KFold(3))
    assert result.calibration.loc["all folds", "slope"] == pytest.approx(1, abs=0.25)


def test_a_continuous_grade_has_no_strata(relapse_study):
    result = validate(relapse_study.model, {"new": (relapse_study.X, relapse_study.y)}, grade="age")
    assert result.auc.index.unique("stratum").tolist() == ["all"]
    assert result.auc.auc.notna().all()


def test_a_classifier_takes_a_panels_genes_in_place_of_modules():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(8, size=(300, 40))).add_prefix("g")
    y = X.g3 + rng.normal(size=300) > 8
    model = make_pipeline(GeneAligner(), MetaGeneClassifier()).fit(X[:200], y[:200])
    assert model[-1].selected_[0] == "g3"
    assert cross_validate_risk(model, X, y).auc.low["all folds", "model", "all"] > 0.7
    assert validate(model, {"new": (X[200:] / 2 - 3, y[200:])}, adapt=True).auc.auc["new", "model", "all"] > 0.75
