import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor

from skfrna.preffect.input_counts import TissueCounts
from skfrna.preffect.linear.effects import CovariateDesign, fit_baseline, library_size, newton_update
from skfrna.preffect.recognition import Match


def samples_of(counts, depth, design):
    return TissueCounts(
        counts=counts.astype(np.float32),
        background=np.zeros((len(counts), 1)),
        depth=depth,
        design=design,
        present=depth > 0,
        match=Match.exact(np.full(len(counts), -1)),
    )


def test_the_library_size_ignores_gaps_and_one_huge_gene():
    frequencies = np.geomspace(1e-4, 1e-2, 300, dtype=np.float32)
    counts = np.random.default_rng(0).poisson(1e5 * np.tile(frequencies, (3, 1))).astype(np.float32)
    counts[1, ::2], counts[2, -1] = np.nan, 1e6
    sizes = library_size(counts, np.nansum(counts, axis=1), frequencies, np.full(300, 0.1, np.float32))
    np.testing.assert_allclose(sizes, 1e5, rtol=0.03)


def test_newton_steps_reach_the_poisson_regression():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(200), rng.normal(size=200)])
    counts = rng.poisson(np.exp(design @ [[4.0], [0.5]]))
    effects = np.zeros((2, 1), np.float32)
    for _ in range(10):
        mean = np.exp(design @ effects)
        effects = newton_update(effects, CovariateDesign(design, np.arange(2)), counts - mean, mean)
    peer = PoissonRegressor(alpha=0, tol=1e-8).fit(design[:, 1:], counts[:, 0])
    assert effects[:, 0] == pytest.approx([peer.intercept_, peer.coef_[0]], abs=1e-3)


def test_the_baseline_finds_a_batchs_factors_and_leaves_the_other_terms():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(100), np.arange(100) % 2])
    truth, depth = np.stack([np.full(50, -4.0), rng.normal(0, 1, 50)]), rng.uniform(2e4, 2e5, 100)
    counts = rng.poisson(depth[:, None] * np.exp(design @ truth)).astype(float)
    counts[rng.random(counts.shape) < 0.2] = np.nan
    start = (truth * [[1], [0]]).astype(np.float32)
    baseline = fit_baseline(samples_of(counts, depth, design), np.array([1]), start, False, n_steps=4)
    np.testing.assert_array_equal(baseline[0], start[0])
    np.testing.assert_allclose(baseline[1], truth[1], atol=0.05)
