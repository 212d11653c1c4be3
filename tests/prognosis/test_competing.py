import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skfrna
from skfrna import MetaGeneClassifier, MetaGeneSurvival
from skfrna.plot import KaplanMeierDisplay
from skfrna.prognosis import (
    cross_validate_risk,
    cumulative_incidence,
    gray_test,
    kaplan_meier,
    predict_risk,
    survival_outcome,
)


@pytest.fixture
def followed(r_output):
    table = r_output("followed")
    return survival_outcome(r_output("causes").cause, table.time, event=1, competing=2), table.stage


def compete(hazard, other_hazard, rng):
    times = np.array([rng.exponential(1 / hazard), rng.exponential(1 / other_hazard), rng.uniform(0, 25, len(hazard))])
    cause = times.argmin(axis=0)
    return pd.DataFrame({"event": cause == 0, "time": times.min(axis=0), "competing": cause == 1})


@pytest.fixture(scope="module")
def cohort():
    """Meta-genes, an outcome, and the true cumulative incidence at time 10."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["cycle", "frailty", "noise"])
    hazard, other = 0.06 * np.exp(0.7 * X["cycle"].to_numpy()), 0.08 * np.exp(X["frailty"].to_numpy())
    return X, compete(hazard, other, rng), hazard / (hazard + other) * -np.expm1(-10 * (hazard + other))


def test_cumulative_incidence_matches_r(followed, r_output):
    curves, expected = cumulative_incidence(*followed).query("time > 0"), r_output("incidence")
    expected.loc[expected.p == 0, ["low", "high"]] = np.nan
    assert_allclose(curves.reset_index()[["time", "incidence", "low", "high"]], expected, atol=1e-8)
    assert curves[["events", "competing", "censored"]].to_numpy().sum() == 90


def test_grays_test_matches_r(followed, r_output):
    assert_allclose(gray_test(*followed), r_output("gray").iloc[0], rtol=1e-7)


def test_without_competing_events_the_incidence_is_one_minus_kaplan_meier(followed):
    y = followed[0][["event", "time"]]
    assert_allclose(cumulative_incidence(y).incidence, 1 - kaplan_meier(y).survival, atol=1e-12)
    pd.testing.assert_frame_equal(kaplan_meier(followed[0]), kaplan_meier(y))


@pytest.mark.parametrize("groups", [np.arange(150) % 3, np.r_[np.arange(140) % 2, 2:12]], ids=["large", "tiny"])
def test_grays_test_keeps_its_error_rate_and_its_power(groups, monkeypatch):
    monkeypatch.setattr("skfrna.prognosis.curves._N_SHUFFLES", 199)
    rng = np.random.default_rng(0)

    def pvalue(hazard_ratio):
        return gray_test(compete(0.08 * hazard_ratio ** (groups == 1), np.full(150, 0.08), rng), groups).pvalue

    assert np.mean([pvalue(1) < 0.05 for _ in range(150)]) < 0.08
    assert np.mean([pvalue(4) < 0.05 for _ in range(20)]) > 0.8


def test_a_survival_models_risks_are_the_true_cumulative_incidences(cohort, tmp_path):
    X, y, truth = cohort
    model = MetaGeneSurvival().fit(X, y)
    risks = predict_risk(model, X, times=10)["risk[10]"]
    assert np.abs(risks - truth).mean() < 0.025
    as_censored = predict_risk(MetaGeneSurvival().fit(X, y[["event", "time"]]), X, times=10)["risk[10]"]
    assert (as_censored - truth).mean() > 0.1
    skfrna.save(skfrna.for_sharing(model), tmp_path / "model")
    assert_allclose(predict_risk(skfrna.load(tmp_path / "model"), X, times=10)["risk[10]"], risks)


def test_horizons_and_calibration_use_aalen_johansen(cohort):
    X, y, _ = cohort
    incidence = cumulative_incidence(y).loc["all"].incidence.loc[:10].iloc[-1]
    assert_allclose(predict_risk(MetaGeneClassifier(horizon=10).fit(X, y), X).risk.mean(), incidence, atol=0.005)
    for model, times in [(MetaGeneClassifier(horizon=10), None), (MetaGeneSurvival(), 10)]:
        result = cross_validate_risk(model, X, y, times=times, cv=3)
        calibration = result.calibration.loc[["all folds"]].iloc[0]
        assert_allclose(calibration.event_rate, incidence)
        assert_allclose(calibration.mean_risk, incidence, atol=0.015)
        assert result.predictions.competing.sum() == y.competing.sum()
    assert KaplanMeierDisplay.from_result(result).test_name == "Gray's test"


def test_the_display_draws_cumulative_incidences(followed):
    display = KaplanMeierDisplay.from_outcome(*followed)
    assert display.pvalue == gray_test(*followed).pvalue
    assert display.ax_.get_ylabel() == "Cumulative incidence (%)"
    assert_allclose(display.ax_.lines[0].get_ydata()[1:], cumulative_incidence(*followed).loc["I", "incidence"])


def test_risks_in_metabric(real_cohort):
    X, clinical = real_cohort("metabric")
    y = survival_outcome(clinical.status, clinical.time, event="Died of Disease", competing="Died of Other Causes")
    risks = predict_risk(MetaGeneSurvival(genes=True).fit(X[::2], y[::2]), X[1::2], times=[5, 20])
    for rows, time, tolerance in [(clinical.er[1::2] >= 0, 20, 0.04), (clinical.er[1::2] == 0, 5, 0.09)]:
        observed = cumulative_incidence(y[1::2][rows]).loc["all"].incidence.loc[:time].iloc[-1]
        assert_allclose(risks[f"risk[{time}]"][rows].mean(), observed, atol=tolerance)


@pytest.mark.parametrize("competing", [True, False])
def test_times_in_whole_years_give_the_true_risks(competing):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["cycle", "noise"])
    hazard, other = 0.6 * np.exp(0.7 * X.cycle.to_numpy()), np.full(1500, 0.3 if competing else 1e-9)
    y = compete(hazard, other, rng).assign(time=lambda y: np.ceil(y.time))
    truth = hazard / (hazard + other) * -np.expm1(-2 * (hazard + other))
    risks = predict_risk(MetaGeneSurvival().fit(X, y), X, times=2)["risk[2]"]
    assert_allclose(risks.mean(), cumulative_incidence(y).incidence["all", 2], atol=0.01)
    assert np.abs(risks - truth).mean() < 0.04


def test_more_samples_of_the_patients_who_relapse_raise_no_risk(cohort):
    X, y = cohort[0][:400], cohort[1][:400]
    patients = np.repeat(X.index, np.where(y["event"], 4, 1))
    more = skfrna.annotate(X.loc[patients].reset_index(drop=True), pd.Series(patients, name="patient"))
    outcome = y.loc[patients].reset_index(drop=True)
    for model in (MetaGeneSurvival(), MetaGeneClassifier(horizon=10)):
        expected = predict_risk(model.fit(X, y), X).iloc[:, -1]
        assert_allclose(predict_risk(model.fit(more, outcome), X).iloc[:, -1].mean(), expected.mean(), atol=0.01)
    assert_allclose(np.mean(MetaGeneSurvival().fit(more, outcome).predict_group(X) == "high"), 0.5, atol=0.03)
    by_label = MetaGeneClassifier().fit(more, outcome["event"])
    assert_allclose(predict_risk(by_label, X)["risk"].mean(), y["event"].mean(), atol=1e-6)

    calibration = cross_validate_risk(MetaGeneSurvival(), more, outcome, times=10).calibration.loc[("all folds", 10)]
    incidence = cumulative_incidence(y).loc["all", "incidence"].loc[:10].iloc[-1]
    assert_allclose(calibration[["n", "event_rate", "mean_risk"]], [400, incidence, incidence], atol=0.02)
