"""The tests of zero inflation and of group differences, and the advice."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skfrna import NBDistributionSelector, annotate


def in_batches(counts, batch, **more):
    return annotate(pd.DataFrame(counts), pd.DataFrame({"batch": batch, **more}))


@pytest.mark.parametrize("n_samples", [15, 100])
def test_nb_cohorts_are_not_called_inflated(simulate, n_samples):
    model = NBDistributionSelector().fit(simulate(n_samples, 2000))
    assert (model.zero_inflation_.qvalue < 0.05).mean() <= 0.002
    assert (model.zero_inflation_.pvalue < 0.05).mean() <= 0.05
    assert model.likelihood_ == "nb"


@pytest.mark.parametrize(("n_samples", "dropout"), [(20, 0.25), (100, 0.25), (200, 0.05)])
def test_inflated_cohorts_get_zinb(simulate, n_samples, dropout):
    assert NBDistributionSelector().fit(simulate(n_samples, 1000, dropout)).likelihood_ == "zinb"


def test_a_few_inflated_genes_do_not_change_the_advice(simulate):
    model = NBDistributionSelector().fit(np.hstack([simulate(100, 950), simulate(100, 50, 0.4)]))
    called = model.zero_inflation_.qvalue < 0.05
    assert called[950:].mean() > 0.5
    assert model.likelihood_ == "nb"


def test_pvalues_use_the_boundary_null_and_qvalues_only_tested_genes(simulate):
    counts = np.hstack([simulate(50, 60, 0.1), np.zeros((50, 40))])
    model = NBDistributionSelector().fit(counts)
    test = model.zero_inflation_
    assert_allclose(test.statistic, 2 * (model.log_likelihood_.zinb - model.log_likelihood_.nb))
    assert_allclose(test.pvalue, np.where(test.statistic > 0, stats.chi2.sf(test.statistic, 1) / 2, 1))
    assert_allclose(test.qvalue[:60], stats.false_discovery_control(test.pvalue[:60]))
    assert (test.qvalue[60:] == 1).all()


@pytest.mark.parametrize("parameters", [{"trim": 0.1}, {"distributions": ["poisson"]}, {"criterion": "ks"}])
def test_the_inflation_test_always_sees_every_count(simulate, parameters):
    counts = simulate(60, 50, 0.1)
    plain, other = (NBDistributionSelector(**options).fit(counts) for options in ({}, parameters))
    assert other.zero_inflation_.equals(plain.zero_inflation_)
    assert other.zeros_.equals(plain.zeros_)


def test_group_fits_are_those_of_each_group_alone(simulate):
    X = in_batches(simulate(60, 40), np.arange(60) % 3)
    model = NBDistributionSelector(library_size=None, groupby="batch").fit(X)
    gain = -model.log_likelihood_.nb
    for batch, rows in X.groupby("batch"):
        alone = NBDistributionSelector(library_size=None).fit(rows)
        assert model.group_parameters_.loc[str(batch)].equals(alone.parameters_)
        assert model.group_best_distribution_[str(batch)].tolist() == alone.best_distribution_.tolist()
        assert model.group_summary_.loc[str(batch)].equals(alone.summary_)
        gain += alone.log_likelihood_.nb
    assert_allclose(model.group_test_.statistic, 2 * gain)
    assert (model.group_test_.df == 4).all()


# Groups of two or three are often at the Poisson limit, which makes the test conservative.
@pytest.mark.parametrize(("sizes", "lowest"), [((50, 50), 0.035), ((5,) * 10, 0.015), ((40, 3, 2, 1), 0.005)])
def test_group_test_keeps_its_level(simulate, sizes, lowest):
    X = in_batches(simulate(sum(sizes), 2000), np.repeat(range(len(sizes)), sizes))
    test = NBDistributionSelector(["nb"], groupby="batch").fit(X).group_test_
    assert lowest < (test.pvalue < 0.05).mean() < 0.07
    assert (test.df == 2 * (sum(size > 1 for size in sizes) - 1)).all()


@pytest.mark.parametrize("n_groups", [2, 5])
def test_group_test_keeps_its_level_with_heavy_tails(n_groups):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(4, 1.3, (100, 1000))).astype(float)
    counts[rng.random(counts.shape) < 0.05] = np.nan
    X = in_batches(counts, np.arange(100) % n_groups)
    test = NBDistributionSelector(["nb"], library_size=None, groupby="batch").fit(X).group_test_
    assert 0.025 < (test.pvalue < 0.05).mean() < 0.075
    assert (test.qvalue < 0.05).mean() < 0.003


def test_group_test_tells_tissues_from_random_groups(real_cohort):
    counts, meta = real_cohort("tcga_kirc_pairs")
    X = annotate(counts, meta.assign(random=np.random.default_rng(0).permutation(len(meta)) % 2))
    tissue, random = (NBDistributionSelector(["nb"], groupby=name).fit(X).group_test_ for name in ("tissue", "random"))
    assert (tissue.qvalue < 0.05).mean() > 0.8
    assert (random.qvalue < 0.05).mean() < 0.005


def test_group_test_finds_mean_and_dispersion_but_not_depth():
    rng, batch = np.random.default_rng(0), np.arange(200) % 2
    reads = 1.0 + 4 * batch
    means = 50 * reads[:, None] * np.column_stack([np.ones(200), 1 + batch, np.ones(200)])
    thetas = np.column_stack([np.full(200, 5), np.full(200, 5), 1 + 19 * batch])
    X = in_batches(rng.negative_binomial(thetas, thetas / (thetas + means)), batch, reads=reads)
    model = NBDistributionSelector(library_size="reads", groupby="batch").fit(X)
    assert (model.group_test_.qvalue < 1e-3).tolist() == [False, True, True]
    assert model.score(X) > NBDistributionSelector(library_size="reads").fit(X).score(X)
    drawn = [model.sample(2000, library_size=1, group=level, random_state=0)[:, 1].mean() for level in (0, 1)]
    assert drawn == pytest.approx([50, 100], rel=0.12)


def test_a_new_group_or_a_gene_absent_from_one_is_scored_by_the_shared_fit(simulate):
    counts = simulate(40, 10)
    counts[:20, 0] = 0
    X = in_batches(counts, np.repeat(["a", "b"], 20))
    grouped, shared = (NBDistributionSelector(library_size=None, groupby=name).fit(X) for name in ("batch", None))
    new = in_batches(counts[20:], ["c"] * 20)
    assert_allclose(grouped.score_samples(new), shared.score_samples(new))
    only_first_gene = in_batches([[7] + [np.nan] * 9], ["a"])
    assert grouped.score(only_first_gene) == shared.score(only_first_gene) < 0


def test_one_group_has_nothing_to_test(simulate):
    X = in_batches(simulate(20, 5), ["a"] * 20)
    assert (NBDistributionSelector(groupby="batch").fit(X).group_test_.pvalue == 1).all()
