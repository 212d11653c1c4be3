import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2
from sksurv.metrics import concordance_index_censored

from skfrna import annotate
from skfrna.metrics import auc_interval
from skfrna.prognosis import (
    concordance_interval,
    hazard_ratios,
    kaplan_meier,
    logrank_test,
    module_anova,
    proportional_hazards_test,
    time_to_recurrence,
)


@pytest.fixture
def followed(r_output):
    return r_output("followed")


def test_hazard_ratios_match_r(followed, r_output):
    table = followed[["size", "stage"]]
    assert hazard_ratios(followed, table).index.tolist() == ["size", "stage[II]", "stage[III]"]
    assert_allclose(hazard_ratios(followed, table).iloc[:, :4], r_output("cox"), rtol=1e-6)
    assert_allclose(hazard_ratios(followed, table, strata=followed.site).iloc[:, :4], r_output("cox_strata"), rtol=1e-6)


def test_hazard_ratios_by_period_match_r(followed, r_output):
    ratios = hazard_ratios(followed, followed["size"], periods=5)
    assert ratios.index.tolist() == [("0 to 5", "size"), ("after 5", "size")]
    assert_allclose(ratios.iloc[:, :4], r_output("cox_periods"), rtol=1e-6)
    assert ratios.n.tolist() == [90, np.sum(followed.time > 5)]
    assert ratios.events.sum() == followed.event.sum()


def test_the_test_of_proportional_hazards_matches_r(followed, r_output):
    table = followed[["size", "stage"]]
    assert proportional_hazards_test(followed, table).index.tolist() == ["size", "stage"]
    assert_allclose(proportional_hazards_test(followed, table), r_output("zph"), rtol=1e-6)
    assert_allclose(proportional_hazards_test(followed, table, followed.site), r_output("zph_strata"), rtol=1e-6)


def test_curves_match_r(followed, r_output):
    curves = kaplan_meier(followed, followed.stage)
    assert curves.xs(0, level="time")[["at_risk", "survival"]].to_numpy().tolist() == [[30, 1]] * 3
    expected = r_output("kaplan_meier")
    expected.loc[expected.surv == 1, ["lower", "upper"]] = np.nan
    assert_allclose(curves.query("time > 0").reset_index("time"), expected, atol=1e-8)


def test_rank_statistics_match_r(followed, r_output):
    answer = r_output("ranks").iloc[0]
    assert_allclose(logrank_test(followed, followed.stage), [answer.chisq, answer.p, 2], rtol=1e-7)
    c, low, high = concordance_interval(followed, followed["size"])
    assert_allclose(c, answer.c)
    # R leaves out the correction for small samples.
    assert 1 < (high - low) / (2 * 1.96 * answer.error) < 1.03


@pytest.mark.parametrize("seed", range(10))
def test_c_index_matches_scikit_survival_with_ties(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(8, 70)
    y = pd.DataFrame({"event": rng.random(n) < 0.6, "time": rng.integers(0, 3 + 5 * seed, n)})
    score = rng.integers(0, 2 + seed, n)
    assert_allclose(concordance_interval(y, score).c, concordance_index_censored(y.event, y.time, score)[0])


def test_repeating_each_patient_adds_no_evidence(followed):
    thrice = followed.iloc[np.repeat(range(90), 3)].reset_index(names="patient")
    thrice = annotate(thrice, thrice[["patient", "stage"]])
    for statistic in (
        lambda table: concordance_interval(table, table["size"]),
        lambda table: auc_interval(table.event, table["size"]),
        lambda table: logrank_test(table, table.stage),
        lambda table: kaplan_meier(table).at_risk,
        lambda table: module_anova(annotate(table[["size"]], table.stage), "stage"),
    ):
        assert_allclose(statistic(thrice), statistic(followed))
    for ratios in (
        lambda table: hazard_ratios(table, table["size"]),
        lambda table: time_to_recurrence(table[["size"]], table.time, table.event),
    ):
        widths = [np.log(each.high / each.low).item() for each in (ratios(thrice), ratios(followed))]
        assert_allclose(*widths, rtol=0.01)


def test_no_interval_from_too_few_events_and_no_certainty_from_a_perfect_order():
    assert np.isnan(auc_interval(np.arange(40) > 37, range(40))[1:]).all()
    assert np.isnan(concordance_interval(pd.DataFrame({"event": np.arange(9) < 2, "time": range(9)}), range(9))[1])
    assert_allclose(auc_interval(np.arange(40) > 33, range(40)), [1, 0.025 ** (1 / 6), 1])


def test_a_level_without_events_has_no_finding(followed):
    y = followed.assign(event=followed.event * (followed.stage != "II"))
    ratios = hazard_ratios(y, followed[["size", "stage"]])
    assert ratios.pvalue["stage[II]"] > 0.9
    assert ratios.low["size"] > 1


def test_gaps_are_left_out_and_useless_terms_refused(followed):
    gapped = followed[["size"]].mask(followed.site == 1)
    assert_allclose(hazard_ratios(followed, gapped), hazard_ratios(followed[45:], followed["size"][45:]))
    assert hazard_ratios(followed, gapped).loc["size", ["n", "events"]].tolist() == [45, followed.event[45:].sum()]
    with pytest.raises(ValueError, match="'one' are constant"):
        hazard_ratios(followed, followed[["size"]].assign(one=1))
    with pytest.raises(ValueError, match="two groups"):
        logrank_test(followed, ["a"] * 90)
    with pytest.raises(ValueError, match="another order"):
        logrank_test(followed.set_axis(range(100, 190)), followed.stage.set_axis(range(100, 190))[::-1])


def test_a_clusterers_unassigned_samples_are_no_group():
    y = pd.DataFrame({"event": [1, 1, 1, 1, 0, 1], "time": [1, 2, 3, 4, 5, 6]})
    labels = np.array([0, 1, -1, 0, 1, -1])
    assert kaplan_meier(y, labels).index.unique("group").tolist() == [0, 1]
    assert logrank_test(y, labels) == logrank_test(y[labels >= 0], labels[labels >= 0])


def test_logrank_keeps_its_error_rate_and_its_power_with_tiny_groups(monkeypatch):
    monkeypatch.setattr("skfrna.prognosis.curves._N_SHUFFLES", 199)
    rng = np.random.default_rng(0)
    groups = np.r_[np.arange(80) % 2, 2:12]

    def pvalue(hazard_ratio):
        time, end = rng.exponential(1 / hazard_ratio ** (groups == 1)), rng.uniform(0, 3, 90)
        return logrank_test(pd.DataFrame({"event": time < end, "time": np.minimum(time, end)}), groups).pvalue

    assert np.mean([pvalue(1) < 0.05 for _ in range(200)]) < 0.08
    assert np.mean([pvalue(4) < 0.05 for _ in range(20)]) > 0.8


def test_a_small_group_with_long_follow_up_gets_the_usual_logrank_pvalue():
    rng, groups = np.random.default_rng(0), np.arange(215) < 15
    time, end = rng.exponential(5, 215), np.where(groups, 10, 1)
    test = logrank_test(pd.DataFrame({"event": time < end, "time": np.minimum(time, end)}), groups)
    assert_allclose(test.pvalue, chi2.sf(test.statistic, 1), rtol=1e-12)


def test_logrank_of_six_patients_is_that_of_all_their_groupings():
    y = pd.DataFrame({"event": [1] * 6, "time": range(1, 7)})
    # Two of the twenty are as far apart.
    assert logrank_test(y, list("aaabbb")).pvalue == pytest.approx(0.1, abs=0.01)


def test_minus_one_is_a_group_where_it_cannot_mean_unassigned():
    y = pd.DataFrame({"event": [1, 1, 1, 1, 0, 1], "time": [1, 2, 3, 4, 5, 6]})
    assert logrank_test(y, pd.Categorical([0, 1, -1] * 2)).df == 2
    assert logrank_test(y, [-1, 1] * 3).df == 1
    assert logrank_test(y, pd.Series([0, 1, -1] * 2, name="copy_number")).df == 2
