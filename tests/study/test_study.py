import logging

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import skfrna
from skfrna.analysis.screening import pool_small_batches
from skfrna.datasets import make_ffpe_cohort
from skfrna.exceptions import InputError
from skfrna.prognosis import kaplan_meier

COHORT = make_ffpe_cohort(160, 600, n_modules=3, n_batches=2, dropout=0, random_state=0)
CLINICAL, LOGS = COHORT.clinical, skfrna.CountNormalizer().fit_transform(COHORT.counts)


def fit(X, cohorts=None, sheet=CLINICAL, **parameters):
    cohorts = {name: skfrna.annotate(each, sheet) for name, each in (cohorts or {}).items()}
    return skfrna.Study(quiet=True, jobs=1, **parameters).fit(skfrna.annotate(X, sheet), cohorts)


def test_xenas_logs_give_the_tables_of_the_counts():
    counts, logs = (fit(X, batch="batch") for X in (COHORT.counts[:60], np.log2(COHORT.counts[:60] + 1)))
    assert (counts.samples_.scale, logs.samples_.scale) == ("counts", "log_counts")
    for name in ("subtypes", "meta_genes", "subtype_markers"):
        assert_frame_equal(logs.tables_[name], counts.tables_[name], atol=1e-3, rtol=1e-3)


def test_intensities_are_asked_about_and_then_logged():
    with pytest.raises(InputError, match="scale='linear'"):
        fit(2**LOGS / 7)
    study = fit(2**LOGS / 7, scale="linear", batch="batch")
    assert adjusted_rand_score(CLINICAL.subtype, study.clusterer_.labels_) > 0.95


def test_the_same_input_and_seed_give_the_same_tables_on_any_cores():
    first = fit(LOGS[:80], outcome="relapsed", time="time", batch="batch", compare="grade")
    second = clone(first).set_params(jobs=2).fit(skfrna.annotate(LOGS[:80], CLINICAL))
    assert list(first.tables_) == list(second.tables_)
    for name, table in first.tables_.items():
        assert_frame_equal(table, second.tables_[name], obj=name)


def test_a_horizon_keeps_the_censored_and_counts_the_events_it_used():
    sheet = CLINICAL.assign(censoring=np.random.default_rng(0).uniform(0.5, 9, 160))
    sheet = sheet.assign(
        event=sheet.relapsed * (sheet.time <= sheet.censoring), time=sheet.time.clip(upper=sheet.censoring)
    )
    study = fit(LOGS, sheet=sheet, outcome="event", time="time", horizon=4, batch="batch")
    curve = kaplan_meier(sheet[["event", "time"]]).reset_index()
    right = 1 - curve.query("time <= 4").survival.iloc[-1]
    assert study.risk_model_.predict_proba(study.samples_.X)[:, 1].mean() == pytest.approx(right, abs=0.02)
    assert study.tables_["cv_calibration"].event_rate["all folds"] == pytest.approx(right, abs=0.03)
    assert study.tables_["cv_cohorts"].events.sum() == len(sheet.query("event == 1 and time <= 4"))


def test_times_take_survival_tests_and_are_no_plain_trait():
    tables = fit(LOGS, outcome="relapsed", time="time", batch="batch", traits=["time", "age"]).tables_
    assert set(tables["subtype_agreement"].index) == {"age", "batch"}
    assert set(tables["module_traits"].index.get_level_values("trait")) <= {"age", "batch=run1", "batch=run2"}
    assert tables["module_survival"].pvalue.min() < 1e-4
    assert tables["subtype_logrank"].events.item() == CLINICAL.relapsed.sum()


@pytest.mark.parametrize(("event", "other", "classes"), [("yes", "no", ["no", "yes"]), ("relapse", "stable", [0, 1])])
def test_the_second_probability_is_the_risk(event, other, classes):
    status = CLINICAL.relapsed.map({1: event, 0: other}).mask(np.arange(160) % 10 == 0, "pending")
    size = CLINICAL.age.mask(np.arange(160) % 10 == 1)
    sheet = CLINICAL.assign(status=status, size=size)
    study = fit(LOGS[:120], {"later": LOGS[120:]}, sheet, outcome="status", covariates="size", batch="batch")
    assert study.risk_model_.classes_.tolist() == classes
    assert study.tables_["outcome_labels"].role.to_dict() == {event: "event", other: "no event", "pending": "unknown"}
    used = sheet[:120].query("status != 'pending'").dropna(subset="size")
    assert study.tables_["cv_cohorts"][["n", "events"]].sum().tolist() == [len(used), used.relapsed.sum()]
    assert study.tables_["validation_auc"].auc["later", "model", "all"] > 0.6


def test_near_copies_are_one_patient_and_validate_nothing(caplog):
    noisy = (LOGS + np.random.default_rng(0).normal(scale=0.1, size=LOGS.shape)).add_suffix("b", axis=0)
    sheet = pd.concat([CLINICAL, CLINICAL.add_suffix("b", axis=0)])
    X, later = pd.concat([LOGS[:100], noisy[:6]]), pd.concat([LOGS[100:], noisy[10:20]])
    with caplog.at_level(logging.WARNING, "skfrna"):
        tables = fit(X, {"later": later}, sheet, outcome="relapsed").tables_
    assert "Merged samples 'S0000'" in caplog.text and "Left out samples 'S0010b'" in caplog.text
    assert tables["near_copies"].groupby("cohort").size().to_dict() == {"discovery": 6, "later": 10}
    assert tables["validation_predictions"].index.get_level_values("sample").equals(LOGS.index[100:])
    fold = tables["cv_predictions"].reset_index("cohort").cohort
    assert fold[LOGS.index[:6]].tolist() == fold[noisy.index[:6]].tolist()


def test_genes_are_tested_as_observed_with_the_batch_and_beyond_the_top_ones():
    counts = COHORT.counts[:60]
    study = fit(counts, batch="batch", compare="relapsed", top_genes=150)
    right = skfrna.differential_expression(skfrna.annotate(counts, CLINICAL[["batch", "relapsed"]]), "relapsed", 0)
    found = study.tables_["comparison_genes"]
    assert len(found) > 550 and study.tables_["subtype_markers"].index.get_level_values("gene").nunique() > 550
    np.testing.assert_allclose(found.pvalue, right.pvalue[found.index])
    assert set(found.comparison) == {"1 vs 0"}


def test_a_batch_that_holds_the_biology_is_refused_until_that_is_preserved():
    sheet = CLINICAL.assign(site=CLINICAL.subtype.where(np.arange(160) % 4 > 0, "A") + " hospital")
    with pytest.raises(InputError, match=r"(?s)hospital.*preserve=.*remove="):
        fit(LOGS, sheet=sheet, batch="site", traits="subtype")
    study = fit(LOGS, sheet=sheet, batch="site", preserve="subtype", remove="batch")
    assert adjusted_rand_score(CLINICAL.subtype, study.clusterer_.labels_) > 0.95


def test_series_far_apart_are_merged_and_a_confounded_outcome_is_flagged():
    sheet = CLINICAL.assign(series=CLINICAL.relapsed * 2 + np.arange(160) % 2)
    study = fit(LOGS.sub(4.0 * (sheet.series % 2), axis=0), sheet=sheet, outcome="relapsed", batch="series")
    assert study.tables_["outcome_confounding"].strong.item()


def test_noise_has_no_subtype_and_no_module():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 200)), CLINICAL.index[:60])
    study = fit(noise.add_prefix("g"))
    assert study.network_ is None and study.clusterer_.n_clusters_ == 1
    assert len(study.tables_["subtypes"]) == 60


def test_a_lone_sample_leaves_the_other_batches_adjusted():
    sheet = CLINICAL.assign(batch=CLINICAL.batch.mask(np.arange(160) == 0, "extra"))
    study = fit(LOGS, sheet=sheet, batch="batch")
    means = study.expression_.groupby(sheet.batch.to_numpy()).mean()
    assert ("S0000",) in set(study.decisions_.query("action == 'merged'").names)
    assert (means.loc["run1"] - means.loc["run2"]).abs().mean() < 0.12


def test_a_small_batch_leaves_the_others_apart():
    batches = pd.Series([*"aaaaaabbbbbccc"])
    assert "".join(pool_small_batches(batches, 5)) == "aaaaaabbbbbaaa"
    assert pool_small_batches(pd.concat([batches, pd.Series([*"dd"])], ignore_index=True), 5).nunique() == 3


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"time": "time"}, "time= needs outcome="),
        ({"outcome": "subtype"}, "event="),
        ({"outcome": "relapsed", "preserve": "relapsed"}, "would leak as preserve="),
        ({"outcome": "relapse"}, "no annotation 'relapse'"),
        ({"exclude": "S9"}, "exclude= names 'S9'"),
        ({"top_genes": 0}, "top_genes= must be"),
    ],
)
def test_errors_are_worded_for_python(parameters, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        fit(LOGS, **parameters)
    assert "--" not in str(caught.value)


def test_a_misspelt_unknown_label_is_refused():
    sheet = CLINICAL.assign(status=CLINICAL.relapsed.map({0: "M0", 1: "M1"}).where(np.arange(160) > 9, "MX"))
    with pytest.raises(InputError, match="unknown= names 'XM'"):
        fit(LOGS, sheet=sheet, outcome="status", event="M1", unknown=["XM", "NA"])


def test_more_clusters_than_samples_are_refused_at_once():
    with pytest.raises(InputError, match=r"^clusters=500 is more"):
        fit(LOGS, clusters=500)


def test_genes_in_rows_and_values_in_place_of_a_name_are_refused():
    by_gene = LOGS[:20].set_axis([f"ENSG{i:011}" for i in range(LOGS.shape[1])], axis=1).T
    with pytest.raises(InputError, match=r"pass X\.T"):
        skfrna.Study().fit(by_gene)
    with pytest.raises(InputError, match="outcome= must be the name"):
        skfrna.Study(outcome=CLINICAL.relapsed).fit(LOGS)


@pytest.mark.parametrize("settings", [{}, {"time": "time"}, {"time": "time", "horizon": 3}])
def test_two_events_are_refused_before_any_fit_and_three_are_enough(settings, monkeypatch):
    def with_events(number):
        early = np.arange(160) < number
        return CLINICAL.assign(relapsed=early.astype(int), time=np.linspace(0.5, 9, 160) + 3 * ~early)

    assert len(fit(LOGS[:60], sheet=with_events(3), outcome="relapsed", **settings).cross_validation_.cohorts) == 3
    monkeypatch.delattr("skfrna.analysis.stages.prepare_expression")
    with pytest.raises(InputError, match="holds out 'fold 1', 1 has the event"):
        fit(LOGS[:60], sheet=with_events(2), outcome="relapsed", **settings)


def test_events_that_sit_in_one_batch_are_refused_with_its_name():
    sheet = CLINICAL.assign(relapsed=CLINICAL.relapsed * (CLINICAL.batch == "run1"))
    with pytest.raises(InputError, match=r"holds out 'batch=run1', 0 have the event.*confounded"):
        fit(LOGS, sheet=sheet, outcome="relapsed", time="time", batch="batch")


@pytest.mark.parametrize(("n_samples", "n_values", "are_groups"), [(60, 10, True), (60, 13, False), (12, 8, False)])
def test_whole_numbers_are_groups_in_every_table_or_in_none(n_samples, n_values, are_groups):
    tables = fit(LOGS[:n_samples], sheet=CLINICAL.assign(code=np.arange(160) % n_values), compare="code").tables_
    assert (tables["subtype_agreement"].kind["code"] == "categorical") == are_groups
    assert (tables["comparison_genes"].comparison.iloc[0] != "per unit of code") == are_groups


def test_an_array_that_is_mostly_gaps_is_placed_and_does_not_stop_the_study():
    X = LOGS[:90].copy()
    X.iloc[0, np.arange(600) % 3 > 0] = np.nan
    calls = fit(X, batch="batch", outcome="relapsed", time="time").tables_["subtypes"]
    assert calls.in_fit.tolist() == [False] + [True] * 89
    assert adjusted_rand_score(CLINICAL.subtype[:90], calls.cluster) > 0.95
