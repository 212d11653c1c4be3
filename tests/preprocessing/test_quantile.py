from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skfrna import QuantileNormalizer


@pytest.mark.parametrize(("source", "answer"), [("expression", "quantile"), ("gapped", "quantile_gapped")])
def test_matches_limma(r_output, source, answer):
    assert_allclose(QuantileNormalizer().fit_transform(r_output(source)), r_output(answer), rtol=0, atol=1e-6)


def test_ties_get_the_middle_rank_in_any_order():
    samples = np.array(list(set(permutations([0, 0, 0, 5]))))
    assert_allclose(QuantileNormalizer().fit([[1, 2, 6, 10]]).transform(samples), np.where(samples, 10, 2))


def test_panel_of_abundant_genes_stays_abundant():
    X = np.random.default_rng(0).normal(np.linspace(2, 14, 300), 0.2, (20, 300))
    model = QuantileNormalizer().fit(X)
    panel = np.where(np.arange(300) >= 200, X, np.nan)
    assert np.abs(model.transform(panel) - model.transform(X))[:, 200:].mean() < 0.05


def test_genes_that_no_training_sample_has_change_nothing():
    X = np.random.default_rng(0).normal(8, 2, (10, 50))
    padded = np.c_[X, np.full((10, 30), np.nan)]
    assert_allclose(QuantileNormalizer().fit_transform(padded)[:, :50], QuantileNormalizer().fit_transform(X))


def test_panels_in_the_training_cohort_do_not_move_the_reference():
    rng = np.random.default_rng(0)
    X = np.linspace(2, 12, 400) + rng.normal(0, 0.3, (40, 400))
    X[20:, :300] = np.nan
    normalised = QuantileNormalizer().fit_transform(X)
    assert np.nanmean(np.abs(normalised - X)) < 0.1
