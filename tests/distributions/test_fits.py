"""The fits, against scipy, statsmodels and known answers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from skfrna import NBDistributionSelector, annotate

FAMILIES = ["nb", "zinb", "poisson", "zip", "gaussian", "exponential"]
NESTED = [("zinb", "nb"), ("nb", "poisson"), ("zinb", "zip"), ("zip", "poisson"), ("nb", "exponential")]


def fit_one(counts, **parameters):
    return NBDistributionSelector(library_size=None, **parameters).fit(np.reshape(counts, (-1, 1)))


def fit_at(counts, depth):
    X = annotate(pd.DataFrame(counts), pd.Series(depth, name="reads"))
    return NBDistributionSelector(library_size="reads").fit(X)


def assert_sound(model):
    scores = model.log_likelihood_
    assert np.isfinite(scores).all(axis=None)
    assert (scores <= 0).all(axis=None)
    assert all((scores[outer] >= scores[inner]).all() for outer, inner in NESTED)
    assert ((model.ks_ >= 0) & (model.ks_ <= 1 + 1e-6)).all(axis=None)
    assert model.parameters_.notna().all(axis=None)


@pytest.fixture(scope="module")
def cohort(simulate):
    counts = np.hstack([simulate(60, 12), simulate(60, 8, dropout=0.3)])
    model = NBDistributionSelector().fit(counts)
    return counts, counts.sum(axis=1) / counts.sum(axis=1).mean(), model


@pytest.mark.parametrize("family", FAMILIES)
def test_log_likelihood_is_scipys_and_at_a_maximum(cohort, scipy_family, family):
    counts, exposure, model = cohort
    for y, (gene, fit) in zip(counts.T, model.parameters_[family].iterrows(), strict=True):
        reported = model.log_likelihood_.at[gene, family]
        assert scipy_family.log_pmf(family, fit, y, exposure).sum() == pytest.approx(reported, abs=1e-6)
        for name in fit.index:
            for factor in (0.995, 1.005):
                moved = {**fit, name: fit[name] * factor}
                assert scipy_family.log_pmf(family, moved, y, exposure).sum() <= reported + 1e-6


def assert_not_under_statsmodels(counts, exposure, scores, log_pmf):
    peers = {
        "poisson": sm.Poisson,
        "nb": sm.NegativeBinomial,
        "zip": sm.ZeroInflatedPoisson,
        "zinb": sm.ZeroInflatedNegativeBinomialP,
    }
    gaps = []
    for y, (_, ours) in zip(counts.T, scores.iterrows(), strict=True):
        for family, peer in peers.items():
            try:
                found = list(peer(y, np.ones(len(y)), exposure=exposure).fit(disp=0, maxiter=200).params)
            except np.linalg.LinAlgError:
                continue
            fit = {"dropout": special.expit(found.pop(0)) if family.startswith("zi") else 0, "mean": np.exp(found[0])}
            fit["theta"] = 1 / max(found[1], 1e-6) if family.endswith("nb") else np.inf
            gaps.append(log_pmf(family, fit, y, exposure).sum() - ours[family])
    assert np.nanmax(gaps) < 1e-4
    assert np.nanmedian(gaps) > -1e-2


@pytest.mark.filterwarnings("ignore")
def test_never_under_statsmodels(cohort, scipy_family):
    counts, exposure, model = cohort
    assert_not_under_statsmodels(counts, exposure, model.log_likelihood_, scipy_family.log_pmf)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["sarcoma_ffpe_ff", "sarcoma_mirna_two_runs"])
def test_real_cohorts(real_cohort, scipy_family, name):
    X, _ = real_cohort(name)
    model = NBDistributionSelector().fit(X)
    assert_sound(model)
    assert model.summary_.share.idxmax() == model.likelihood_ == "nb"
    genes = X.columns[model.support_][:: X.shape[1] // 20]
    exposure = model.library_sizes_ / model.library_sizes_.mean()
    assert_not_under_statsmodels(X[genes].to_numpy(), exposure, model.log_likelihood_.loc[genes], scipy_family.log_pmf)


@pytest.mark.parametrize(("n_samples", "depth_spread"), [(2, 1), (7, 0), (30, 3), (150, 1)])
def test_wild_genes_are_finite_and_nested(n_samples, depth_spread):
    rng, shape = np.random.default_rng(n_samples), (n_samples, 1500)
    depth, theta = rng.lognormal(0, depth_spread, n_samples), rng.lognormal(1, 4, shape[1])
    means = np.outer(depth / depth.max(), 10 ** rng.uniform(-2, 8, shape[1]))
    counts = rng.poisson(rng.gamma(theta, means / theta)) * (rng.random(shape) > rng.beta(0.3, 1, shape[1]))
    assert_sound(fit_at(counts, depth))
    assert_sound(fit_at(counts * rng.uniform(0, 1, shape), depth))


def test_a_count_in_a_shallow_sample_finds_the_higher_of_two_peaks(scipy_family):
    depth = np.r_[0.001, np.ones(19)]
    y = np.r_[1, 1, 1, np.zeros(17)]

    def loss(logs):
        fit = {"mean": np.exp(logs[0]), "theta": np.exp(logs[1])}
        return -scipy_family.log_pmf("nb", fit, y, depth).sum()

    lowest = optimize.brute(loss, [(-3, 6), (-5, 8)], Ns=12, full_output=True)[1]
    assert fit_at(y[:, None], depth).log_likelihood_.nb.item() >= -lowest - 1e-5


def test_half_of_the_counts_dropped():
    rng = np.random.default_rng(0)
    model = fit_one(rng.negative_binomial(10, 0.5, 100) * (np.arange(100) % 2))
    assert_sound(model)
    assert model.parameters_.zinb.dropout.item() == pytest.approx(0.5, abs=0.02)
    assert model.parameters_.zinb["mean"].item() == pytest.approx(10, abs=1.5)
    assert model.likelihood_ == "zinb"


def test_underdispersion_gives_the_poisson_limit():
    model = fit_one([4, 5, 5, 6] * 25)
    assert model.parameters_.nb.theta.item() == np.inf
    assert model.log_likelihood_.nb.item() == model.log_likelihood_.poisson.item()
    assert model.aic_.poisson.item() < model.aic_.nb.item()


def test_criteria_count_every_parameter(cohort):
    model = cohort[2]
    k = pd.Series({"poisson": 1, "exponential": 1, "nb": 2, "zip": 2, "gaussian": 2, "zinb": 3})[FAMILIES]
    assert_allclose(model.aic_, 2 * k - 2 * model.log_likelihood_)
    assert_allclose(model.bic_, np.log(60) * k - 2 * model.log_likelihood_)


def test_a_lone_count_is_not_won_by_a_narrow_density():
    y = np.r_[np.zeros(99), 1]
    for model in (fit_one(y), fit_at(y[:, None], np.linspace(1, 2, 100))):
        assert_sound(model)
        assert model.best_distribution_.item() == "poisson"


def test_counts_spread_over_five_decades():
    y = np.geomspace(20, 2e6, 10).round()
    model = fit_one(y)
    assert model.parameters_.nb["mean"].item() == pytest.approx(y.mean(), rel=1e-5)
    assert model.aic_.nb.item() < model.aic_.poisson.item()


@pytest.mark.parametrize("theta", [0.3, 50, 1e4, 1e6, np.inf])
def test_counts_of_thirty_million(scipy_family, theta):
    rng = np.random.default_rng(1)
    y = rng.poisson(3e7, 200) if theta == np.inf else rng.negative_binomial(theta, theta / (theta + 3e7), 200)
    model = fit_one(y)
    assert_sound(model)
    assert model.log_likelihood_.nb.item() >= scipy_family.log_pmf("nb", {"mean": 3e7, "theta": theta}, y, 1).sum()
    for family in FAMILIES:
        assert_plain_ks(model, "x0", family, y, scipy_family.cdf)


def test_fractions_are_not_rounded():
    y = np.random.default_rng(0).gamma(2, 5, 80)
    model = fit_one(y)
    mean, theta = model.parameters_.nb.iloc[0]
    terms = special.gammaln(y + theta) - special.gammaln(theta) - special.gammaln(y + 1)
    terms += theta * np.log(theta / (theta + mean)) + y * np.log(mean / (theta + mean))
    assert mean == pytest.approx(y.mean(), rel=1e-5)
    assert model.log_likelihood_.nb.item() == pytest.approx(terms.sum())


def assert_plain_ks(model, gene, family, y, cdf):
    points = np.unique([y, y - 1])
    gaps = stats.ecdf(y).cdf.evaluate(points) - cdf(family, model.parameters_[family].loc[gene], points, 1)
    assert model.ks_.at[gene, family] == pytest.approx(np.abs(gaps).max(), abs=3e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_ks_at_equal_depths_is_the_gap_on_the_integers(cohort, scipy_family, family):
    model = NBDistributionSelector(library_size=None).fit(cohort[0])
    for gene, y in zip(model.ks_.index, cohort[0].T, strict=True):
        assert_plain_ks(model, gene, family, y, scipy_family.cdf)


@pytest.mark.parametrize("family", FAMILIES)
def test_ks_with_offsets_is_the_gap_of_the_pooled_transform(cohort, scipy_family, family):
    counts, exposure, model = cohort
    for y, (gene, fit) in zip(counts.T, model.parameters_[family].iterrows(), strict=True):
        low, high = (scipy_family.cdf(family, fit, y - step, exposure) for step in (1, 0))
        u = np.r_[low - 1e-12, high + 1e-12][:, None]
        pooled = np.clip((u - low) / np.maximum(high - low, 1e-13), 0, 1).mean(axis=1)
        assert model.ks_.at[gene, family] == pytest.approx(np.abs(pooled - u[:, 0]).max(), abs=1e-5)


def test_each_family_is_found_where_it_holds():
    rng, n = np.random.default_rng(0), 2000
    depth = rng.lognormal(0, 0.4, n)
    kept = rng.random(n) > 0.3
    nb = rng.negative_binomial(4, 4 / (4 + 30 * depth))
    genes = {
        "nb": nb,
        "zinb": nb * kept,
        "poisson": rng.poisson(20 * depth),
        "zip": rng.poisson(20 * depth) * kept,
        "gaussian": np.maximum(depth * rng.normal(100, 40, n), 0).round(),
        "exponential": rng.geometric(1 / (1 + 30 * depth)) - 1,
    }
    model = fit_at(genes, depth)
    assert model.bic_.idxmin(axis=1).tolist() == list(genes)
    assert np.diag(model.ks_).max() < 1.63 / np.sqrt(n)
