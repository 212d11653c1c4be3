import numpy as np
import pytest
import torch

from skfrna.preffect import gaussian

RIDGE = 15.0


@pytest.fixture
def profiles():
    rng = np.random.default_rng(0)
    return torch.tensor(rng.normal(size=(12, 3)) @ rng.normal(size=(3, 40)) + rng.normal(size=(12, 40)))


def ridge_prediction(row, others, given):
    """Regress the `given` genes of `row` on the rows of `others`."""
    seen = others[:, given]
    return torch.linalg.solve(seen @ seen.T + RIDGE * torch.eye(len(others)), seen @ row[given]) @ others


def own_profile(profiles, components, known, unchanged):
    ones = torch.ones(1, dtype=torch.float64)
    return gaussian.OwnProfile(
        known * profiles[:1] @ components.axes.T, known * ones, 0 * ones, torch.tensor([unchanged])
    )


def test_no_gene_of_a_new_sample_predicts_itself(profiles):
    components = gaussian.decompose(profiles[1:], 50, torch.Generator())
    predicted = gaussian.predict_left_out(profiles[:1], components, RIDGE, own_profile(profiles, components, 0, False))
    expected = [ridge_prediction(profiles[0], profiles[1:], torch.arange(40) != gene)[gene] for gene in range(40)]
    torch.testing.assert_close(predicted[0], torch.stack(expected))


@pytest.mark.parametrize("shift", [0.0, 0.7])
def test_a_training_sample_is_predicted_as_if_it_had_been_left_out(profiles, shift):
    components, given = gaussian.decompose(profiles, 50, torch.Generator()), torch.arange(40) >= 15
    row = torch.where(given, profiles[0] + shift, torch.nan)
    predicted = gaussian.predict_left_out(row[None], components, RIDGE, own_profile(profiles, components, 1, not shift))
    torch.testing.assert_close(predicted[0, ~given], ridge_prediction(row, profiles[1:], given)[~given])


def test_the_randomised_decomposition_finds_the_leading_components(profiles, monkeypatch):
    tall = torch.cat([profiles.roll(1, 0) + step * profiles for step in range(5)])
    monkeypatch.setattr(gaussian, "_LARGEST_EXACT_SVD", 10)
    axes, squares = gaussian.decompose(tall, 3, torch.Generator().manual_seed(0))
    _, values, directions = torch.linalg.svd(tall)
    torch.testing.assert_close(squares, values[:3] ** 2)
    torch.testing.assert_close((axes @ directions[:3].T).abs(), torch.eye(3, dtype=torch.float64))
