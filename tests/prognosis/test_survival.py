import zipfile
from io import BytesIO
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import skfrna
from skfrna import AnnotationKFold, MetaGeneSurvival, WGCNATransformer, adapt, annotate, make_survival_pipeline
from skfrna.cohort import gives_relative_risks
from skfrna.cohort.copies import copy_positions
from skfrna.cohort.follow_up import check_survival
from skfrna.exceptions import InputError, LostModuleError
from skfrna.prognosis import (
    cross_validate_risk,
    kaplan_meier,
    predict_risk,
    risk_interval,
    validate,
)
from skfrna.prognosis.prediction import _resamples, _under_new_ids
from skfrna.prognosis.ridge_cox import ReducedTerms, RiskSets, fit_ridge_cox


def followed(log_hazard, rng):
    relapse, last_seen = rng.exponential(10 * np.exp(-log_hazard)), rng.uniform(0, 25, len(log_hazard))
    return pd.DataFrame({"event": relapse < last_seen, "time": np.minimum(relapse, last_seen)})


def simulate(n, seed, effect=0.9):
    """Genes, their outcome and its true log hazard ratio: the first of four modules matters, and so does age."""
    rng = np.random.default_rng(seed)
    programs, age = rng.normal(size=(n, 4)), rng.normal(60, 10, n)
    levels = np.random.default_rng(99).uniform(4, 12, 300)
    X = pd.DataFrame(levels + rng.normal(size=(n, 300)), [f"s{seed}_{i}" for i in range(n)]).add_prefix("g")
    X.iloc[:, :200] += np.repeat(programs, 50, axis=1)
    truth = effect * programs[:, 0] + 0.04 * (age - 60)
    return annotate(X, pd.DataFrame({"age": age, "site": np.arange(n) % 3}, X.index)), followed(truth, rng), truth


@pytest.fixture(scope="module")
def training():
    return simulate(311, 0)[:2]


@pytest.fixture(scope="module")
def model(training):
    return make_survival_pipeline(covariates="age").fit(*training)


@pytest.mark.parametrize("n_terms", [30, 150], ids=["fewer terms than patients", "more"])
def test_each_of_several_ridge_fits_matches_scikit_survival(training, n_terms):
    X, y = training[0][:100].to_numpy(), training[1][:100].round(0)
    terms, included = X[:, :n_terms] - X[:, :n_terms].mean(axis=0), np.arange(100)[:, None] < [70, 100]
    reduced = ReducedTerms(terms)
    fitted = fit_ridge_cox(reduced.terms, RiskSets(check_survival(y), included * 1.0), np.array([20, 30]))
    for ours, n, penalty in zip(fitted.T, [70, 100], [20, 30], strict=True):
        peer = CoxPHSurvivalAnalysis(alpha=penalty).fit(terms[:n], Surv.from_dataframe("event", "time", y[:n]))
        assert_allclose(reduced.expand(ours), peer.coef_, atol=1e-5)


def test_modules_explain_the_risk_and_do_not_shape_it(model, training, monkeypatch):
    X, y = training
    plain = MetaGeneSurvival("age", genes=True).fit(X, y)
    assert_allclose(plain.predict(X), model.predict(X))
    pd.testing.assert_frame_equal(plain.explain(X, WGCNATransformer().fit(X)).module_risk_, model[-1].module_risk_)
    monkeypatch.setattr(WGCNATransformer, "fit", None)
    assert cross_validate_risk(model, X, y, cv=2).concordance.low["all folds", "model", "all"] > 0.6


def test_a_short_signature_keeps_what_its_genes_share(training):
    X, y = training[0].iloc[:, :50], training[1]
    assert MetaGeneSurvival(genes=True).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.68


def test_early_and_late_risks_may_have_different_markers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 5)), columns=["early", "late", *"abc"])
    early, late = rng.exponential(10 * np.exp(-X["early"])), 3 + rng.exponential(10 * np.exp(-X["late"]))
    time = np.where(early < 3, early, late)
    y = pd.DataFrame({"event": time < 8, "time": time.clip(max=8)})
    risks = predict_risk(MetaGeneSurvival().fit(X[:1000], y[:1000]), X[1000:], times=3)["risk[3]"]
    assert np.abs(risks - (1 - np.exp(-0.3 * np.exp(X["early"][1000:])))).mean() < 0.06


def test_an_interval_takes_arrays_as_a_prediction_does(training):
    X, y = training
    model = make_survival_pipeline().fit(X.to_numpy(), y)
    table = risk_interval(model, X[:20].to_numpy(), X[20:23].to_numpy(), times=5, n_resamples=4)
    assert_allclose(
        table["risk[5]"], predict_risk(adapt(model, X[:20].to_numpy()), X[20:23].to_numpy(), times=5)["risk[5]"]
    )
    assert ((table["risk[5]_low"] < table["risk[5]"]) & (table["risk[5]"] < table["risk[5]_high"])).all()


def test_risks_of_new_patients_are_the_true_ones(model):
    X, y, truth = simulate(1000, 1)
    table = predict_risk(model, X, times=[5])
    assert np.abs(table["risk[5]"] - (1 - np.exp(-0.5 * np.exp(truth)))).mean() < 0.08
    # One training cohort's slope has a standard error of 0.15.
    others = [MetaGeneSurvival("age", genes=True).fit(*simulate(311, seed)[:2]) for seed in range(2, 21)]
    assert 0.85 < np.mean([np.polyfit(each.predict(X), truth, 1)[0] for each in [model, *others]]) < 1.15
    assert 0.42 < (table.risk_group == "high").mean() < 0.58
    assert_allclose(model[-1].predict_survival(model[:-1].transform(X), 5)[5], 1 - table["risk[5]"])
    assert 1.25 < model[-1].covariate_risk_["age"] < 1.8
    assert model.score(X, y) > 0.69


def test_noise_gives_everyone_the_average_risk():
    spreads = []
    for seed in range(20):
        X, y, _ = simulate(100, seed)
        shuffled = MetaGeneSurvival(genes=True).fit(X, y[::-1].reset_index(drop=True))
        spreads.append(predict_risk(shuffled, simulate(100, 50)[0], times=5)["risk[5]"].std())
    assert np.mean(spreads) < 0.04


def test_the_model_names_what_carries_the_risk(model):
    modules, genes = model[-1].module_risk_, model[-1].gene_risk_
    assert_allclose([modules.share.sum(), genes.share.sum()], 1)
    assert min(modules.share.min(), genes.share.min()) >= 0
    assert modules.share.iloc[0] > 0.7
    assert modules.correlation.iloc[0] > 0.9
    assert set(genes.index[:30]) <= {f"g{i}" for i in range(50)}
    assert modules.leading_genes.iloc[0].split() == genes.index[:5].tolist()


def test_missing_genes_leave_the_score_on_its_scale(model):
    X = simulate(200, 2)[0]
    assert 0.9 < np.polyfit(model.predict(X), model.predict(X.iloc[:, ::2]), 1)[0] < 1.1
    with pytest.raises(LostModuleError, match=f"Missing are '{model[-1].gene_risk_.index[0]}'"):
        model.predict(X.drop(columns=model[-1].gene_risk_.index[:150]))


def test_genes_without_modules_still_give_a_model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 60))).add_prefix("g")
    y = followed(X.g0.to_numpy(), rng)
    model = make_survival_pipeline().fit(X[:300], y[:300])
    assert model[-1].module_risk_.index.tolist() == ["none"]
    assert model.score(X[300:], y[300:]) > 0.65
    assert validate(model, {"new": (X[300:], y[300:])}).coverage.empty


@pytest.mark.parametrize("as_records", [False, True])
def test_search_with_its_own_score_names_each_folds_choice(training, as_records):
    X, y = training
    y = Surv.from_dataframe("event", "time", y) if as_records else y
    X = WGCNATransformer().fit_transform(X)
    search = GridSearchCV(MetaGeneSurvival(), {"penalty": [1, 10]}, cv=AnnotationKFold("site"))
    result = cross_validate_risk(search, X, y, batch="site", covariates="site")
    assert result.hazard_ratios.low["all folds", "model"] > 1.5
    assert sorted(result.cohorts.index) == ["site=0", "site=1", "site=2"]
    assert result.cohorts.penalty.isin([1, 10]).all()
    assert result.concordance.low["all folds", "model", "all"] > 0.6


def test_a_shared_model_holds_no_patient_and_no_follow_up_time(model, training, tmp_path):
    X, y = training
    skfrna.save(skfrna.for_sharing(model), tmp_path / "model")
    assert_array_equal(skfrna.load(tmp_path / "model").predict(X), model.predict(X))
    with zipfile.ZipFile(tmp_path / "model") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    arrays = [np.load(BytesIO(content)) for name, content in members.items() if name.endswith(".npy")]
    assert not any(len(X) in array.shape or np.isin(y.time, array).any() for array in arrays if array.dtype.kind == "f")
    assert not any(b"s0_5" in content for content in members.values())


def test_cohorts_on_three_platforms_are_held_out_one_at_a_time():
    rng, parts = np.random.default_rng(0), []
    for seed, name in enumerate("abc"):
        X, y, _ = simulate(80, seed)
        X = (X * rng.uniform(0.5, 1.5, 300) - rng.uniform(0, 8, 300)).sample(frac=0.9, axis=1, random_state=seed)
        parts.append((annotate(X, pd.Series(name, X.index, name="study")), y))
    X, y = pd.concat([X for X, _ in parts]), pd.concat([y for _, y in parts], ignore_index=True)
    result = cross_validate_risk(make_survival_pipeline("study"), X, y)
    assert sorted(result.cohorts.index) == ["study=a", "study=b", "study=c"]
    assert result.concordance.c_index.min() > 0.62
    assert result.calibration.ranking_only.all()

    model, (new, truth, _) = make_survival_pipeline("study").fit(X, y), simulate(200, 7)
    with pytest.raises(InputError, match="adapt"):
        model.predict(new)
    adapted = adapt(model, new)
    assert adapted.score(new, truth) > 0.66
    assert gives_relative_risks(adapted)
    assert not gives_relative_risks(model)


def test_interval_covers_the_risk_that_a_large_reference_set_gives(model):
    rng = np.random.default_rng(0)
    X = simulate(500, 3)[0]
    X = X / 2 - rng.uniform(0, 6, 300)
    patients, covered, widths = X[:20], [], []
    settled = predict_risk(adapt(model, X), patients, times=5)["risk[5]"]
    for start in range(20, 80, 10):
        table = risk_interval(model, X[start : start + 10], patients, times=5, n_resamples=10)
        covered.append(settled.between(table["risk[5]_low"], table["risk[5]_high"]).mean())
        widths.append((table["risk[5]_high"] - table["risk[5]_low"]).mean())
    assert np.mean(covered) > 0.9
    large = risk_interval(model, X[20:220], patients, times=5, n_resamples=10)
    assert (large["risk[5]_high"] - large["risk[5]_low"]).mean() < np.mean(widths) / 3


def test_a_large_reference_set_gets_the_width_of_whole_resamples(model):
    X = simulate(400, 3)[0] / 2 - np.random.default_rng(0).uniform(0, 6, 300)
    table = risk_interval(model, X, X[:20])
    draws = np.random.default_rng(0).integers(400, size=(40, 400))
    scores = [adapt(model, X.iloc[rows].reset_index(drop=True)).predict(X[:20]) for rows in draws]
    margin = table["risk_score_high"] - table["risk_score"]
    assert margin.mean() == pytest.approx(1.96 * np.std(scores, axis=0).mean(), rel=0.25)


@pytest.mark.parametrize("batch", ["batch", None])
def test_a_count_models_interval_is_that_of_adapting_the_whole_model(batch, caplog):
    cohort = skfrna.datasets.make_ffpe_cohort(120, 300, n_batches=3, random_state=0)
    X, later = annotate(cohort.counts, cohort.clinical[["batch"]]), (cohort.clinical["batch"] == "run3").to_numpy()
    y = cohort.clinical[["relapsed", "time"]].set_axis(["event", "time"], axis=1)
    steps = skfrna.GeneAligner(), skfrna.GeneFilter(), skfrna.PreffectImputer(batch=batch, random_state=0)
    last = MetaGeneSurvival(network=WGCNATransformer())
    model = make_pipeline(*steps, skfrna.CountNormalizer(), last).fit(X[~later], y[~later])
    reference, patients = X[later][:15], X[later][15:20]

    table = risk_interval(model, reference, patients, n_resamples=3)
    draws = _resamples(reference, model, 3, np.random.RandomState(0))
    scores = [adapt(model, _under_new_ids(reference, rows)).predict(patients) for rows in draws]
    margin = stats.t.ppf(0.975, 14) * np.std(scores, axis=0, ddof=1) * np.sqrt(15 / 14)
    assert_allclose(table["risk_score_high"], adapt(model, reference).predict(patients) + margin)
    assert (margin > 0).all() and not caplog.text


def test_times_beyond_follow_up_are_refused(model, training):
    X, y = training
    assert np.isfinite(predict_risk(model, X[:1], times=[0, y.time.max()]).iloc[:, 2:]).all(axis=None)
    for call in (
        lambda: predict_risk(model, X, times=26),
        lambda: validate(model, {"new": (X, y)}, times=26),
        lambda: cross_validate_risk(model, X, y, times=26),
        lambda: skfrna.MetaGeneClassifier(horizon=26).fit(X, y),
    ):
        with pytest.raises(InputError, match="beyond all follow-up"):
            call()
    with pytest.raises(InputError, match="zero or more"):
        predict_risk(model, X, times=-1)
    with pytest.raises(InputError, match="must be a survival outcome"):
        clone(model).fit(X, y.event)
    with pytest.raises(InputError, match="horizon="):
        skfrna.MetaGeneClassifier().fit(X, y)


def test_ten_year_risk_in_nki_is_kaplan_meiers_in_the_model_and_every_table(real_cohort):
    X, clinical = real_cohort("nki150")
    y = skfrna.prognosis.survival_outcome(clinical.recurrence, clinical.time).dropna()
    X, observed = X.loc[y.index], 1 - kaplan_meier(y).loc["all"].survival.loc[:10].iloc[-1]
    assert_allclose(observed, 0.45, atol=0.01)
    with pytest.raises(InputError, match=r"from 0\.45 to 0\.64"):
        skfrna.prognosis.outcome_at_horizon(y.time, y.event, 10)
    at_horizon = make_pipeline(skfrna.GeneAligner(), WGCNATransformer(), skfrna.MetaGeneClassifier(horizon=10))
    for model, times, column in [(at_horizon, None, "risk"), (make_survival_pipeline(), 10, "risk[10]")]:
        risks = [predict_risk(model.fit(X, y), X, times=times)[column].mean()]
        folds, itself = cross_validate_risk(model, X, y, times=times), validate(model, {"nki": (X, y)}, times=times)
        for result, name in [(folds, "all folds"), (itself, "nki")]:
            bins = result.calibration_bins.loc[name]
            risks += [*result.calibration.loc[[name], ["event_rate", "mean_risk"]].iloc[0]]
            risks += [*np.average(bins[["event_rate", "mean_risk"]], axis=0, weights=bins.n)]
            risks.append(result.predictions[column].mean())
        assert_allclose(risks, observed, atol=0.05)


def test_no_inner_fold_parts_near_copies_and_they_are_sought_once(monkeypatch):
    X, y, _ = simulate(60, 0, effect=0)
    copies = X + np.random.default_rng(1).normal(0, 0.1, X.shape)
    twice, y = pd.concat([X, copies], ignore_index=True), pd.concat([y, y], ignore_index=True)
    model = MetaGeneSurvival(genes=True)
    assert model.fit(twice, y).predict(twice).std() < 0.5
    apart = annotate(twice, pd.Series(range(120), name="fold_unit"))
    assert model.fit(apart, y).predict(apart).std() > 1

    search = Mock(wraps=copy_positions)
    monkeypatch.setattr("skfrna.cohort.patients.copy_positions", search)
    result = cross_validate_risk(model, twice, y, cv=3)
    assert search.call_count == 1
    assert result.cohorts.patients.sum() == 60
    assert result.predictions.risk_score.std() < 0.5


def test_the_whole_cohort_decides_which_annotations_are_factors():
    X, y, _ = simulate(120, 0)
    clinical = pd.DataFrame({"grade": np.resize([1, 1.5, 2, 3], 120), "nodes": np.arange(120) % 13}, X.index)
    X = annotate(X.droplevel(["age", "site"]), clinical.set_axis(X.index.get_level_values(0)))
    result = cross_validate_risk(MetaGeneSurvival(genes=True), X, y, grade="grade", strata=["grade", "nodes"])
    sizes = result.concordance.n.sort_index()["all folds", "model"].to_dict()
    assert sizes == {"all": 120, "grade=1": 30, "grade=1.5": 30, "grade=2": 30, "grade=3": 30}
