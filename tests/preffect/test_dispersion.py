import numpy as np
import pytest
from scipy import optimize, stats

from skfrna import PreffectImputer
from skfrna.preffect.linear.dispersion import GeneNoise, SampleNoise, fit_gene_noise, fit_sample_noise
from skfrna.preffect.linear.effects import CovariateDesign


def draw(mean, dispersion):
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(1 / dispersion, mean * dispersion)).astype(np.float32)


def fit_genes(counts, dropout=None, earlier=None):
    n_samples, n_genes = counts.shape
    start = GeneNoise(np.full((1, n_genes), 4, np.float32), np.zeros(n_genes, np.float32), dropout)
    design, noise = CovariateDesign(np.ones((n_samples, 1)), np.array([0])), SampleNoise.usual(n_samples)
    return fit_gene_noise(counts, np.zeros_like(counts), design, noise, start, n_steps=25, earlier=earlier)


@pytest.mark.parametrize("dispersion", [0.05, 0.5, 3.0])
def test_a_genes_dispersion_is_the_maximum_of_its_likelihood(dispersion):
    counts = draw(np.full((2000, 1), 80.0), dispersion)
    counts[::7] = np.nan
    observed = counts[~np.isnan(counts)]

    def deviance(log_dispersion):
        theta = np.exp(-log_dispersion)
        return -stats.nbinom.logpmf(observed, theta, theta / (theta + observed.mean())).sum()

    fitted = fit_genes(counts)
    assert fitted.log_dispersion[0] == pytest.approx(optimize.minimize_scalar(deviance, (-4, 2)).x, abs=0.02)
    assert np.exp(fitted.effects[0, 0]) == pytest.approx(observed.mean(), rel=0.02)


def test_a_gene_of_mostly_zeros_is_not_left_short_of_its_dispersion():
    counts = np.random.default_rng(0).negative_binomial(0.02, 0.02 / 50, (1000, 100)).astype(float)
    theta = PreffectImputer(model="linear", random_state=0).fit(counts).theta_
    assert np.median(np.abs(theta / 0.02 - 1)) < 0.13


def test_dropout_is_told_from_dispersion():
    counts = draw(np.full((1000, 20), 80.0), 0.2)
    counts[:300] = 0
    fitted = fit_genes(counts, dropout=np.full(20, 0.1, np.float32))
    np.testing.assert_allclose(fitted.dropout, 0.3, atol=0.01)
    np.testing.assert_allclose(np.exp(fitted.log_dispersion), 0.2, rtol=0.2)


def test_a_few_samples_move_an_earlier_dispersion_little():
    counts = draw(np.full((4, 200), 80.0), 0.1)
    earlier = np.where(np.arange(200) < 100, np.log(0.4), np.nan).astype(np.float32)
    dispersion = np.exp(fit_genes(counts, earlier=earlier).log_dispersion)
    assert np.median(dispersion[:100]) > 0.3 and np.median(dispersion[100:]) < 0.25


def test_one_wild_count_does_not_set_a_genes_level():
    counts = draw(np.full((100, 1), 80.0), 0.1)
    counts[0] = 1e5
    assert counts.mean() > 1000 and np.exp(fit_genes(counts).effects[0, 0]) < 2 * 80


def test_a_rough_sample_is_told_from_a_clumped_one():
    mean = np.tile(np.geomspace(2, 2000, 1000, dtype=np.float32), (3, 1))
    roughness, clumping = np.array([[1], [4], [1]]), np.array([[0], [0], [10]])
    counts = draw(mean, 0.05 * roughness + clumping / mean)
    noise = fit_sample_noise(counts, mean, GeneNoise(None, np.full(1000, np.log(0.05), np.float32), None))
    np.testing.assert_allclose(noise.log_roughness, np.log(roughness), atol=np.log(2))
    np.testing.assert_allclose(np.log1p(np.exp(noise.log_clumping)), np.log1p(clumping), atol=np.log(2))
