import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from skfrna.preffect.likelihood import CountDistribution
from skfrna.preffect.vae.loss import log_likelihood, log_prob


def tensors(*values):
    return [torch.tensor(each, dtype=torch.float64) for each in values]


@pytest.mark.parametrize("dropout", [None, 0.3])
def test_log_prob_matches_scipy_up_to_huge_counts(dropout):
    counts, mean, theta = (
        np.array([0, 0, 3, 500, 3e7]),
        np.array([0.01, 40, 5, 400, 2.9e7]),
        np.array([1, 2, 1e4, 0.01, 90]),
    )
    expected = stats.nbinom.pmf(counts, theta, theta / (theta + mean))
    if dropout:
        expected = (1 - dropout) * expected + dropout * (counts == 0)
    model = CountDistribution(mean, theta, dropout and np.array(dropout))
    np.testing.assert_allclose(log_likelihood(model, counts), np.log(expected), rtol=1e-6)


@pytest.mark.parametrize(("count", "dropout"), [(7, 0.0), (0, 0.0), (0, 0.4), (7, 0.4)])
def test_posterior_mean_matches_numerical_integration(count, dropout):
    def density(rate):
        return stats.gamma.pdf(rate, 3, scale=4 / 3) * (
            (1 - dropout) * stats.poisson.pmf(count, rate) + dropout * (count == 0)
        )

    expected = integrate.quad(lambda rate: rate * density(rate), 0, 80)[0] / integrate.quad(density, 0, 80)[0]
    model = CountDistribution(np.full(2, 4.0), np.full(2, 3.0), np.full(2, dropout))
    assert model.rates(np.array([count, np.nan])) == pytest.approx([expected, 4])


@pytest.mark.parametrize(("count", "theta", "log_scale"), [(0, 3, 1), (7, 3, 20), (0, 0.5, 0.3), (200, 10, 1)])
def test_the_rate_for_the_log_scale_matches_numerical_integration(count, theta, log_scale):
    posterior = stats.gamma(theta + count, scale=4 / (4 + theta))
    expected = np.expm1(posterior.expect(lambda rate: np.log1p(log_scale * rate))) / log_scale
    model = CountDistribution(np.full(1, 4.0), np.full(1, float(theta)))
    assert abs(model.rates(np.array([count]), log_scale)[0] - expected) < 0.3 * (posterior.mean() - expected)


def test_dispersion_score_is_the_derivative_of_log_prob():
    counts, mean, log_dispersion = tensors([0, 2.33, 422.24], [3, 1, 100], [0.5, -1, -3])
    theta = (-log_dispersion.requires_grad_()).exp()
    log_prob(counts, mean, theta).sum().backward()
    model = CountDistribution(mean.numpy(), theta.detach().numpy())
    np.testing.assert_allclose(model.dispersion_score(counts.numpy()), log_dispersion.grad, atol=3e-5)


def test_dispersion_score_holds_in_single_precision_over_every_range():
    rng = np.random.default_rng(0)
    mean, theta = 10 ** rng.uniform(-3, 7, 5000), 10 ** rng.uniform(-3, 3, 5000)
    counts = rng.poisson(rng.gamma(theta, mean / theta)).astype(float)
    digammas = special.digamma(theta) - special.digamma(theta + counts)
    expected = theta * (digammas + np.log1p(mean / theta) + (counts - mean) / (mean + theta))
    model = CountDistribution(mean.astype(np.float32), theta.astype(np.float32))
    np.testing.assert_allclose(model.dispersion_score(counts.astype(np.float32)), expected, atol=5e-4)
