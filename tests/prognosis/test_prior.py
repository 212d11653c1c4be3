import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import skfrna
from skfrna import MetaGeneSurvival
from skfrna.decisions import recording
from skfrna.exceptions import InputError
from skfrna.genome import hallmarks
from skfrna.prognosis import concordance_interval, validate

CYCLE = hallmarks()["HALLMARK_E2F_TARGETS"][:40]


def simulate(n, effect, seed=0):
    """Twenty programs of 40 genes each, of which proliferation has this log hazard ratio."""
    rng = np.random.default_rng(seed)
    programs = rng.normal(size=(n, 20))
    X = pd.DataFrame(np.repeat(programs, 40, axis=1) + rng.normal(size=(n, 800)))
    X.columns = [*CYCLE, *(f"g{i}" for i in range(760))]
    time = rng.exponential(np.exp(-effect * programs[:, 0]))
    return X, pd.DataFrame({"event": time < 1, "time": time.clip(max=1)})


def gain_from_the_prior(n, effect):
    gains = []
    for seed in range(4):
        X, y = simulate(n + 400, effect, seed)
        models = [MetaGeneSurvival(genes=True, prior=prior).fit(X[:n], y[:n]) for prior in ("general", None)]
        gains.append(np.subtract(*(model.score(X[n:], y[n:]) for model in models)))
    return np.mean(gains)


def test_the_prior_helps_a_small_cohort_and_the_data_overrule_it():
    assert gain_from_the_prior(40, 0.5) > 0.04
    assert gain_from_the_prior(200, -0.6) > -0.02


def test_a_validation_gives_the_priors_own_c_index():
    X, y = simulate(300, 0.5)
    model = MetaGeneSurvival(genes=True).fit(X[:100], y[:100])
    row = validate(model, {"new": (X[100:], y[100:])}).concordance.loc["new", "prior", "all"]
    Z = (X[100:] - X[:100].mean()) / X[:100].std()
    assert_allclose(row.c_index, concordance_interval(y[100:], Z[CYCLE].mean(axis=1) - Z.mean(axis=1)).c, atol=0.01)
    assert_allclose(row.model_gain, model.score(X[100:], y[100:]) - row.c_index)


def test_with_under_thirty_genes_the_prior_is_off_on_the_record():
    X, y = simulate(60, 0.5)
    with recording() as made:
        model = MetaGeneSurvival(genes=True).fit(X.iloc[:, 11:], y)
    assert [(each.what, each.option) for each in made] == [("prior", "prior")]
    assert "29 of its genes" in made[0].why
    assert_allclose(model.coef_, clone(model).set_params(prior=None).fit(X.iloc[:, 11:], y).coef_)
    assert MetaGeneSurvival(genes=True).fit(X.iloc[:, 10:], y).prior_coef_ is not None


def test_the_competing_event_has_no_prior():
    X, y = simulate(80, 0.5)
    y["competing"] = ~y["event"] & (np.arange(80) % 2 == 0)
    models = [MetaGeneSurvival(genes=True, prior=prior).fit(X, y) for prior in ("general", None)]
    assert_allclose(models[0].hazards_[1].coef, models[1].hazards_[1].coef)
    assert not np.allclose(models[0].coef_, models[1].coef_)


def test_a_signature_or_another_studys_weights_are_a_prior(tmp_path):
    X, y = simulate(900, -0.6)
    earlier = MetaGeneSurvival(genes=True, prior=None).fit(X[:400], y[:400])
    alone = clone(earlier).fit(X[400:440], y[400:440]).score(X[440:], y[440:])
    for prior in (pd.Series(-1, [*CYCLE[:10], "absent"]), earlier.gene_risk_):
        model = MetaGeneSurvival(genes=True, prior=prior).fit(X[400:440], y[400:440])
        assert model.score(X[440:], y[440:]) > alone + 0.02
        skfrna.save(model, tmp_path / "model")
        assert_allclose(clone(skfrna.load(tmp_path / "model")).fit(X[400:440], y[400:440]).coef_, model.coef_)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("proliferation", "takes 'general'"),
        (CYCLE, "got a list"),
        (pd.Series([1, np.nan], CYCLE[:2]), "one finite weight"),
        (pd.Series(1.0, ["probe_1"]), "None of the genes"),
        (pd.Series(0.0, CYCLE), "other than zero"),
    ],
)
def test_a_prior_that_cannot_be_used_is_refused(prior, message):
    with pytest.raises(InputError, match=message):
        MetaGeneSurvival(genes=True, prior=prior).fit(*simulate(30, 0))


def test_a_human_signature_finds_the_mouses_genes():
    X, y = simulate(60, 0.5)
    model = MetaGeneSurvival(genes=True, prior=pd.Series(1.0, CYCLE[:10]))
    assert_allclose(clone(model).fit(X.rename(columns=str.capitalize), y).coef_, model.fit(X, y).coef_)


@pytest.mark.parametrize("weight", [1e-300, 1e300, True])
def test_the_unit_of_the_weights_does_not_matter(weight):
    X, y = simulate(60, 0.5)
    given, plain = (MetaGeneSurvival(genes=True, prior=pd.Series(each, CYCLE)).fit(X, y) for each in (weight, 1.0))
    assert_allclose(given.prior_coef_, plain.prior_coef_)


@pytest.mark.parametrize("weight", [1, 0.1])
def test_a_prior_that_centring_cancels_is_off_on_the_record(weight):
    X, y = simulate(60, 0.5)
    with recording() as decisions:
        model = MetaGeneSurvival(genes=True, prior=pd.Series(weight, X.columns[:150])).fit(X.iloc[:, :150], y)
    assert model.prior_coef_ is None
    assert len(decisions) == 1
