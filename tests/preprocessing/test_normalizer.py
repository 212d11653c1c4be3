import numpy as np
import pytest
from numpy.testing import assert_allclose

from skfrna import CountNormalizer
from skfrna.preprocessing.size_factors import tmm_factors


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    return rng.poisson(np.outer(rng.lognormal(0, 0.5, 12), rng.lognormal(6, 1, 400))).astype(float)


def test_tmm_matches_edger(r_output):
    counts = r_output("counts").to_numpy(float)
    assert_allclose(tmm_factors(counts, counts.sum(axis=1), counts[0]), r_output("tmm").factor, rtol=1e-6)


def test_total_is_log_counts_per_million(counts):
    logs = CountNormalizer("total", prior_count=1e-6).fit_transform(counts + 1)
    assert_allclose((2**logs).sum(axis=1), 1e6)


@pytest.mark.parametrize("method", ["tmm", "median_ratio"])
def test_depth_gaps_and_dominant_genes_leave_the_rest_alone(counts, method):
    model = CountNormalizer(method).fit(counts)
    logs = model.transform(counts)
    assert_allclose(model.transform(7 * counts), logs, atol=0.01)
    for change in (np.nan, 50):
        changed = counts * np.where(np.arange(400) < 20, change, 1)
        assert_allclose(model.transform(changed)[:, 20:], logs[:, 20:], atol=0.03)
    assert np.isnan(model.transform(counts * np.nan)).all()


def test_a_sample_without_reads_has_no_expression(counts):
    counts[0] = 0
    logs = CountNormalizer().fit_transform(counts)
    assert np.isnan(logs[0]).all() and np.isfinite(logs[1:]).all()
    with pytest.raises(ValueError, match="zero or missing"):
        CountNormalizer().fit(counts * 0)


def test_differences_that_shallow_samples_cannot_measure_are_damped():
    # Per million, a gene at 0 against 1: one read at most in the shallow third of the cohort.
    depth = np.repeat([1e5, 3e7, 3e7], 4)[:, None]
    counts = depth * np.c_[np.tile([0, 1e-6], 6), np.full((12, 4), 0.25)]
    assert np.ptp(CountNormalizer().fit_transform(counts)[:, 0]) < 0.1
