"""How often cross-validated intervals and p-values are wrong, where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from statsmodels.regression.linear_model import OLS

from skfrna import MetaGeneClassifier, MetaGeneSurvival, WGCNATransformer, annotate
from skfrna.cohort.folds import split_patients
from skfrna.metrics.estimates import Estimate
from skfrna.prognosis import cross_validate_risk, validate
from skfrna.prognosis.observed import ObservedOutcome
from skfrna.prognosis.pooling import fold_dependence, mean_of_folds, pooled_over_cohorts


@pytest.fixture(scope="module")
def simulated():
    return np.random.default_rng(0).normal(size=(800, 10))


@pytest.fixture(scope="module")
def real(real_cohort):
    return WGCNATransformer(min_module_size=10).fit_transform(real_cohort("tcga_brca_blind")[0].to_numpy()[:, ::3])


def draw(meta_genes, rng, *, timed, effect=0.0, n=120, repeats=1):
    X = meta_genes[rng.choice(len(meta_genes), n, replace=False)]
    relapse, last_seen = rng.exponential(np.exp(-effect * X[:, 0])), rng.uniform(0, 1.2, n)
    truth = ObservedOutcome(relapse < last_seen, np.arange(n), np.minimum(relapse, last_seen) if timed else None)
    rows = np.repeat(np.arange(n), repeats)
    return X[rows] + 0.2 * (repeats > 1) * rng.normal(size=(len(rows), X.shape[1])), truth.take(rows)


def learn(X, truth):
    """The classifier's kind of choice, at a hundredth of its cost: up to three modules, by their z statistics."""
    residuals = truth.residuals()
    z = residuals @ X / (np.linalg.norm(residuals) * X.std(axis=0) + 1e-9)
    ranks = np.argsort(np.argsort(-np.abs(z)))
    return z * ((ranks == 0) | ((ranks < 3) & (np.abs(z) > 2)))


def held_out(X, truth, n_folds):
    for train, test in split_patients(truth.patients, truth.event.astype(int), n_folds, 0):
        weights = learn(X[train], truth.take(train))
        yield truth.take(test), X[test] @ weights, weights


def cross_validated(X, truth, n_folds):
    return mean_of_folds([fold.discrimination(score) for fold, score, _ in held_out(X, truth, n_folds)])


@pytest.mark.parametrize("timed", [False, True], ids=["AUC", "C-index"])
@pytest.mark.parametrize(
    ("source", "n_folds", "repeats"),
    [("simulated", 2, 1), ("simulated", 20, 1), ("real", 5, 1), ("real", 10, 1), ("real", 3, 3)],
)
def test_null_intervals_cover_one_half(request, source, timed, n_folds, repeats):
    meta_genes, rng = request.getfixturevalue(source), np.random.default_rng(0)
    draws = (draw(meta_genes, rng, timed=timed, n=120 // repeats, repeats=repeats) for _ in range(250))
    _, low, high = np.transpose([cross_validated(X, truth, n_folds).interval() for X, truth in draws])
    assert 0.92 <= np.mean((low <= 0.5) & (high >= 0.5)) <= 0.99


@pytest.mark.parametrize("timed", [False, True], ids=["odds ratio", "hazard ratio"])
@pytest.mark.parametrize(("n_folds", "repeats"), [(2, 1), (10, 1), (5, 3)])
def test_null_ratios_are_seldom_significant(timed, n_folds, repeats):
    rng, significant = np.random.default_rng(0), []
    for _ in range(100):
        X, truth = draw(rng.normal(size=(80, 10)), rng, timed=timed, n=80 if repeats == 1 else 40, repeats=repeats)
        folds, scores, _ = zip(*held_out(X, truth, n_folds), strict=True)
        terms = np.concatenate([(score - score.mean()) / score.std() for score in scores])[:, None]
        ratio = ObservedOutcome.join(folds).log_ratio(
            terms, np.repeat(range(n_folds), [len(score) for score in scores])
        )
        significant.append(ratio._replace(variance=ratio.variance * fold_dependence(n_folds)).test()[1] < 0.05)
    assert np.mean(significant) <= 0.08


@pytest.mark.parametrize("timed", [False, True], ids=["AUC", "C-index"])
def test_a_planted_effect_is_found_and_its_size_covered(real, timed):
    meta_genes, rng = real, np.random.default_rng(0)
    many, fate = draw(meta_genes, rng, timed=timed, effect=1, n=800)
    covered, found = [], []
    for _ in range(40):
        folds = list(held_out(*draw(meta_genes, rng, timed=timed, effect=1), 5))
        _, low, high = mean_of_folds([fold.discrimination(score) for fold, score, _ in folds]).interval()
        covered.append(low <= np.mean([fate.discrimination(many @ weights).value for *_, weights in folds]) <= high)
        found.append(low > 0.5)
    assert np.mean(covered) >= 0.92
    assert np.mean(found) >= 0.7


@pytest.mark.parametrize("spread", [0, 0.5])
def test_pooling_allows_for_differences_between_cohorts(spread):
    rng, cohorts = np.random.default_rng(0), []
    for n in [50, 100, 200] * 300:
        X, truth = draw(rng.normal(size=(n, 1)), rng, timed=False, effect=rng.normal(0, spread), n=n)
        cohorts.append(truth.discrimination(X[:, 0]))
    for n_cohorts in (3, 4, 8):
        draws = (rng.choice(len(cohorts), n_cohorts, replace=False) for _ in range(400))
        _, low, high = np.transpose([pooled_over_cohorts([cohorts[i] for i in drawn]).interval() for drawn in draws])
        assert np.mean((low <= 0.5) & (high >= 0.5)) >= 0.93


@pytest.mark.parametrize("gap", [0, 0.1, 0.3])
def test_two_cohorts_speak_for_their_own_mean(gap):
    truths, errors = 0.7 + gap * np.array([-0.5, 0.5]), np.array([0.04, 0.06])
    draws = np.random.default_rng(0).normal(truths, errors, (400, 2))
    pooled = (pooled_over_cohorts([*map(Estimate, drawn, errors**2, [30, 30])]) for drawn in draws)
    low, high = np.transpose([each.bounds() for each in pooled])
    assert np.mean((low <= 0.7) & (high >= 0.7)) >= 0.93
    assert gap > 0.1 or np.median(low) > 0.5


def test_a_pooled_p_value_is_students_far_into_the_tail():
    values = [1.0, 1.2, 1.5]
    pooled = pooled_over_cohorts([Estimate(value, 1e-4, 50) for value in values])
    mean = OLS(values, np.ones(3)).fit(cov_type="HC3", use_t=True)
    assert_allclose(pooled.test(), [*mean.tvalues, *mean.pvalues])
    assert_allclose(pooled.bounds(0.99), mean.conf_int(0.01)[0])


@pytest.mark.parametrize("timed", [False, True])
def test_the_tables_hold_these_estimates(timed):
    rng = np.random.default_rng(0)
    X, truth = draw(rng.normal(size=(60, 3)), rng, timed=True, effect=1, n=60, repeats=2)
    X = annotate(pd.DataFrame(X), pd.Series(truth.patients, name="patient"))
    y = pd.DataFrame({"event": truth.event, "time": truth.time})
    result = cross_validate_risk(*((MetaGeneSurvival(), X, y) if timed else (MetaGeneClassifier(), X, y.event)), cv=3)

    folds, scores = [], []
    for _, rows in result.predictions.groupby("cohort"):
        fold = truth.take(rows.index.get_level_values("sample").to_numpy())
        folds.append(fold if timed else ObservedOutcome(fold.event, fold.patients))
        scores.append(rows.risk_score if timed else np.log(rows.risk / (1 - rows.risk)))
    assert sum(len(set(fold.patients)) for fold in folds) == 60
    share = mean_of_folds([fold.discrimination(score.to_numpy()) for fold, score in zip(folds, scores, strict=True)])
    assert_allclose((result.concordance if timed else result.auc).iloc[0, 2:5], share.interval())
    terms = np.concatenate([(score - score.mean()) / score.std() for score in scores])[:, None]
    ratio = ObservedOutcome.join(folds).log_ratio(terms, np.repeat(range(3), [len(score) for score in scores]))
    table = result.hazard_ratios if timed else result.odds_ratios
    expected = ratio._replace(variance=ratio.variance * fold_dependence(3)).bounds()
    assert_allclose(np.log(table[["low", "high"]].loc["all folds", "model"]), expected, atol=1e-6)


def validated_score(score, time, rng, grade):
    """The validation of a model that is this score."""
    last_seen = rng.uniform(0, 3, len(score))
    y = pd.DataFrame({"event": time < last_seen, "time": np.minimum(time, last_seen)})
    X = annotate(pd.DataFrame({"score": score}), pd.Series(grade, name="grade"))
    return validate(LinearRegression().fit(X, score), {"new": (X, y)}, grade="grade", strata=[], times=1)


def test_a_score_adds_nothing_to_a_grade_whose_hazard_rises_in_one_step(real):
    rng, results = np.random.default_rng(0), []
    for _ in range(100):
        grade = rng.integers(1, 4, 300)
        score = rng.choice(real[:, 0], 300) + 2 * (grade == 3)
        results.append(validated_score(score, rng.exponential(np.where(grade == 3, 0.4, 2)), rng, grade))
    assert np.mean([each.hazard_ratios.pvalue.item() < 0.05 for each in results]) <= 0.08
    assert np.mean([len(each.hazard_ratios_by_period) > 0 for each in results]) <= 0.08


def test_a_fading_effect_is_reported_by_period():
    rng = np.random.default_rng(0)
    score, exposure = rng.normal(size=1000), rng.exponential(size=1000)
    early = exposure * np.exp(-score)
    time = np.where(early < 0.5, early, 0.5 + rng.exponential(size=1000))
    result = validated_score(score, time, rng, np.ones(1000))
    assert result.proportional_hazards.pvalue["new"] < 1e-6
    ratios = result.hazard_ratios_by_period.loc["new"]
    assert ratios.index.tolist() == ["0 to 0.5", "after 0.5"]
    assert ((ratios.low < [np.e, 1]) & (ratios.high > [np.e, 1])).all()
