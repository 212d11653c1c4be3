import numpy as np
import pytest
import torch
from scipy import integrate, stats

from skfrna.preffect.likelihood import CountDistribution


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
    model = CountDistribution(*tensors(mean, theta), *tensors(dropout) if dropout else [None])
    np.testing.assert_allclose(model.log_prob(*tensors(counts)), np.log(expected), rtol=1e-6)


@pytest.mark.parametrize(("count", "dropout"), [(7, 0.0), (0, 0.0), (0, 0.4), (7, 0.4)])
def test_posterior_mean_matches_numerical_integration(count, dropout):
    def density(rate):
        return stats.gamma.pdf(rate, 3, scale=4 / 3) * (
            (1 - dropout) * stats.poisson.pmf(count, rate) + dropout * (count == 0)
        )

    expected = integrate.quad(lambda rate: rate * density(rate), 0, 80)[0] / integrate.quad(density, 0, 80)[0]
    model = CountDistribution(*tensors(4, 3, dropout))
    assert float(model.posterior_mean(*tensors(count))) == pytest.approx(expected)
    assert float(model.posterior_mean(*tensors(np.nan))) == 4


def test_dispersion_score_is_the_derivative_of_log_prob():
    counts, mean, log_dispersion = tensors([0, 2.33, 422.24], [3, 1, 100], [0.5, -1, -3])
    model = CountDistribution(mean, (-log_dispersion.requires_grad_()).exp())
    model.log_prob(counts).sum().backward()
    torch.testing.assert_close(model.dispersion_score(counts), log_dispersion.grad)
