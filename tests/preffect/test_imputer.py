import pickle
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from skfrna import PreffectImputer
from skfrna.datasets import make_ffpe_cohort, make_nb_counts
from skfrna.metrics import median_relative_error


def quick(**params):
    return PreffectImputer(**{"random_state": 0, "max_epochs": 3} | params)


def output(model, kind, X):
    return deepcopy(model).set_params(output=kind).transform(X)


def test_the_five_outputs_agree(fitted, study):
    X, gaps = study.X, study.X.isna().to_numpy()
    denoised, imputed, expected, frequencies, latent = (
        output(fitted, kind, X) for kind in ("denoised", "imputed", "expected", "frequencies", "latent")
    )
    for table in (denoised, imputed, expected, frequencies):
        assert table.index.equals(X.index) and table.columns.equals(X.columns) and (table >= 0).all(axis=None)
    np.testing.assert_array_equal(imputed.to_numpy()[~gaps], X.to_numpy()[~gaps])
    np.testing.assert_allclose(imputed.to_numpy()[gaps], fitted.distribution(X).mean.to_numpy()[gaps])
    np.testing.assert_allclose(frequencies, expected.div(expected.sum(axis=1), axis=0))
    np.testing.assert_allclose(denoised.sum(axis=1), imputed.sum(axis=1), rtol=0.02)
    assert latent.shape == (90, 20) and latent.columns[0] == "latent1"


def test_draws_follow_the_gamma_poisson_posterior_and_denoised_counts_their_logs(study):
    counts = study.counts[:30].fillna(0)
    model = quick().fit(counts)
    mean, theta = (model.distribution(counts)[name] for name in ("mean", "theta"))
    posterior_mean = mean * (theta + counts) / (theta + mean)
    draws = model.sample(counts, 400, random_state=0)
    np.testing.assert_allclose(draws.mean(axis=0), posterior_mean, rtol=0.2)
    variance = (posterior_mean**2 / (theta + counts)).to_numpy()
    assert np.mean(draws.var(axis=0) / variance) == pytest.approx(1, abs=0.02)
    to_typical = (counts.sum(axis=1).median() / counts.sum(axis=1)).to_numpy()[:, None]
    mean_log = np.log1p(draws * to_typical).mean(axis=0)
    assert abs(np.mean(np.log1p(model.transform(counts).to_numpy() * to_typical) - mean_log)) < 0.001
    assert np.mean(np.log1p(posterior_mean.to_numpy() * to_typical) - mean_log) > 0.005


def test_shallow_libraries_are_not_biased_upwards_on_the_log_scale():
    rng = np.random.default_rng(0)
    rates = rng.gamma(1, 100, (150, 400))
    depth = np.where(np.arange(150) < 30, 0.01, 1)[:, None]
    denoised = PreffectImputer(random_state=0).fit_transform(rng.poisson(rates * depth))
    # The posterior mean is 0.34 too high.
    assert abs(np.mean(np.log1p(denoised / depth)[:30] - np.log1p(rates)[:30])) < 0.15


def test_libraries_with_under_a_read_a_gene_are_not_biased_downwards(real_cohort):
    counts = real_cohort("tcga_kirc_pairs")[0]
    counts = counts.loc[:, counts.mean() > 1].to_numpy(int)
    share = np.where(np.arange(len(counts)) < 30, 0.1 / counts.mean(axis=1), 1)[:, None]
    denoised = PreffectImputer(random_state=0).fit_transform(np.random.default_rng(0).binomial(counts, share))
    assert abs(np.mean(np.log1p(denoised / share)[:30] - np.log1p(counts)[:30])) < 0.15


def test_a_gap_in_a_skewed_gene_is_filled_without_bias_on_the_log_scale(hide):
    counts = make_nb_counts(200, 100, mean=500, theta=0.7, random_state=0).counts
    masked = hide(counts)
    model = quick().fit(masked)
    typical, mean = (np.log1p(output(model, kind, masked)) - np.log1p(counts) for kind in ("denoised", "imputed"))
    assert abs(typical[masked.isna()].mean(axis=None)) < 0.3 and mean[masked.isna()].mean(axis=None) > 0.7


def test_an_observed_library_size_makes_the_means_add_up(study):
    expected = quick(library_size="observed", output="expected").fit_transform(study.counts)
    np.testing.assert_allclose(expected.where(study.counts.notna()).sum(axis=1), study.counts.sum(axis=1))


@pytest.mark.parametrize(("mean", "theta"), [(50, 1), (1000, 100)])
def test_parameters_are_recovered(mean, theta):
    cohort = make_nb_counts(600, 300, mean=mean, theta=theta, random_state=0)
    model = quick(output="expected").fit(cohort.counts)
    assert median_relative_error(cohort.rates, model.transform(cohort.counts)) < 0.06
    assert median_relative_error(cohort.mean, model.mean_) < 0.05
    assert median_relative_error(cohort.theta, model.theta_) < 0.1
    assert not model.dropout_.any()


def test_zinb_recovers_dropout_and_fills_it():
    cohort = make_nb_counts(300, 150, mean=100, theta=10, max_dropout=0.5, random_state=0)
    model = quick(likelihood="zinb").fit(cohort.counts)
    assert np.abs(model.dropout_ - cohort.dropout).mean() < 0.03
    assert median_relative_error(cohort.theta, model.theta_) < 0.1
    assert median_relative_error(cohort.rates, model.transform(cohort.counts), cohort.dropped) < 0.08


def test_zeros_as_missing_values_equal_nan(study):
    counts = study.counts.replace(0, np.nan)
    pd.testing.assert_frame_equal(
        quick(missing_values=0).fit_transform(counts.fillna(0)), quick().fit_transform(counts)
    )


def test_a_new_cohort_may_lack_whole_genes():
    study = make_ffpe_cohort(150, 300, n_batches=1, dropout=0, random_state=0)
    model, new = quick().fit(study.counts[:120]), study.counts[120:]
    lacking = new.copy()
    lacking.iloc[:, ::2] = np.nan
    absent = lacking.isna() & (study.modules > 0)
    gene_means = np.outer(new.sum(axis=1), study.counts.sum() / study.counts.sum().sum())
    assert median_relative_error(new, model.transform(lacking), absent) < 0.5 * median_relative_error(
        new, gene_means, absent
    )


def test_a_row_does_not_depend_on_the_rows_beside_it(fitted, study):
    X = pd.concat([study.X[70:73], study.X[73:77].fillna(1), study.X[77:80]])
    together = fitted.transform(X)
    alone = pd.concat([fitted.transform(X.iloc[[row]]) for row in range(10)])
    np.testing.assert_allclose(alone, together, rtol=1e-7)


@pytest.mark.parametrize("change", ["none", "gaps", "copies"])
def test_a_training_samples_noise_is_not_memorised(change, hide):
    counts = make_nb_counts(40, 400, mean=200, theta=5, random_state=0).counts.astype(float)
    training = pd.concat([counts, counts.add_suffix("again", axis=0)]) if change == "copies" else counts
    # FitSettings under which a plain decomposition would return its input.
    model = quick(output="expected", rank=100, penalty=0.02).fit(training)
    expected = model.transform(hide(counts) if change == "gaps" else counts)
    noise, echo = (np.log(table) - np.log(table).mean() for table in (counts, expected))
    assert np.corrcoef(noise.to_numpy().ravel(), echo.to_numpy().ravel())[0, 1] < 0.1


def test_shuffled_genes_gain_no_correlations_and_no_differences():
    study = make_ffpe_cohort(200, 1000, dropout=0, random_state=0)
    rng = np.random.default_rng(0)
    shuffled = rng.permuted(rng.poisson(study.rates.div(study.rates.mean(axis=1), axis=0) * 20), axis=0)
    before, after = (np.log1p(each) for each in (shuffled, PreffectImputer(random_state=0).fit_transform(shuffled)))
    before, after = (logs - logs.mean(axis=1, keepdims=True) for logs in (before, after))
    was, now = (np.quantile(np.abs(np.corrcoef(logs.T)[np.triu_indices(1000, 1)]), 0.99) for logs in (before, after))
    assert now < 1.1 * was
    assert np.mean(ttest_ind(after[::2], after[1::2]).pvalue < 0.05) < 0.08


def test_score_does_not_reward_copying_the_input():
    counts = make_nb_counts(40, 200, mean=200, theta=5, random_state=0).counts
    assert quick(rank=100, penalty=0.02).fit(counts).score(counts) < quick().fit(counts).score(counts)


def test_grid_search_needs_no_labels_and_finds_the_structure(study):
    grid = {"n_latent": [2, 8], "lr": [0.001, 0.01], "rank": [1, 8]}
    search = GridSearchCV(quick(max_epochs=1), grid, cv=2, error_score="raise").fit(study.counts)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_["rank"] == 8


@pytest.mark.parametrize("likelihood", ["nb", "zinb"])
def test_extreme_input_gives_finite_counts(likelihood, study):
    counts = study.counts.to_numpy().copy()
    counts[0], counts[1], counts[2, 5], counts[3, :2] = 0, np.nan, 3e7, [2.33, 422.24]
    counts[2:, 6], counts[:, 7], counts[:, 8], counts[4, 1:] = 3e7, 0, np.nan, np.nan
    counts[1] = np.nan
    given = counts.copy()
    model = quick(likelihood=likelihood).fit(counts)
    denoised = model.transform(counts)
    assert np.isfinite(denoised).all() and (denoised >= 0).all() and np.isfinite(model.score(counts))
    assert not denoised[0].any() and denoised[1].sum() > 1e4
    assert denoised[2, 5] == pytest.approx(3e7, rel=0.2)
    np.testing.assert_allclose(denoised[5:, 6], 3e7, rtol=0.01)
    assert denoised[5:, 7:9].max() < 0.1
    np.testing.assert_array_equal(counts, given)


def test_a_gene_that_training_never_counted_keeps_a_later_count(study):
    model = quick().fit(study.counts.assign(G00000=0))
    assert (model.transform(study.counts[:5].assign(G00000=1000)).G00000 > 500).all()


def test_a_pickled_model_holds_no_tensor_and_gives_the_same(fitted, study):
    pickled = pickle.dumps(fitted)
    assert b"torch" not in pickled
    pd.testing.assert_frame_equal(pickle.loads(pickled).transform(study.X), fitted.transform(study.X))


@pytest.mark.parametrize("n_genes", [300, 1001])
def test_networks_that_have_nothing_to_learn_are_not_even_imported(n_genes):
    code = (
        f"import sys, skfrna; counts = skfrna.datasets.make_ffpe_cohort(90, {n_genes}, random_state=0).counts; "
        "model = skfrna.PreffectImputer().fit(counts); model.transform(counts); "
        "assert model.history_.empty and model.best_epoch_ == 0 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_number_of_cores_changes_nothing():
    counts = make_ffpe_cohort(140, 1100, random_state=0).counts
    results = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, "blas"):
            results.append(PreffectImputer(random_state=0).fit_transform(counts))
    np.testing.assert_array_equal(*results)


def test_a_second_fit_forgets_the_first(study):
    model = quick().fit(study.counts.iloc[:40, :50])
    pd.testing.assert_frame_equal(model.fit_transform(study.counts), quick().fit_transform(study.counts))


@pytest.mark.parametrize(
    "params",
    [
        {"likelihood": "poisson"},
        {"output": "counts"},
        {"library_size": None},
        {"rank": 0},
        {"penalty": 0},
        {"n_latent": 2.5},
        {"lr": -1},
        {"max_epochs": "many"},
        {"reference_cohort": "TCGA"},
        {"optimizer": "Eve"},
        {"missing_values": "NA"},
        {"reference": "run1"},
        {"batch": ["a", "b"]},
        {"device": "cuda:99"},
        {"device": "abacus"},
    ],
)
def test_a_bad_parameter_is_named(params, study):
    with pytest.raises(ValueError, match=next(iter(params))):
        quick(**params).fit(study.X)


def test_a_cohort_without_reads_is_refused():
    with pytest.raises(ValueError, match="3 samples with reads"):
        quick().fit(np.zeros((10, 30)))


@pytest.mark.parametrize(("name", "limit"), [("ccrcc_ffpe_rnalater", 0.135), ("tcga_kirc_pairs", 0.155)])
def test_hidden_real_counts_are_predicted_like_the_best_linear_model(name, limit, real_cohort, hide):
    counts = real_cohort(name)[0]
    counts = counts.loc[:, counts.mean() >= 10]
    counts = counts.iloc[:, :: -(-counts.shape[1] // 2000)]
    masked = hide(counts)
    assert median_relative_error(counts, PreffectImputer(random_state=0).fit_transform(masked), masked.isna()) < limit
