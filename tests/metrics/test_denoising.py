import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, jensenshannon
from scipy.stats import chisquare

from skfrna import annotate
from skfrna.metrics import jensen_shannon_divergence, kbet, median_relative_error


def test_relative_error_scores_only_masked_entries_with_a_truth():
    truth = np.array([[10, 0, 100], [np.nan, 50, 20]])
    estimate = np.array([[12, 9, 0], [7, 55, 26]])
    assert median_relative_error(truth, estimate) == pytest.approx(0.25)
    assert median_relative_error(truth, estimate, estimate > 0) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("truth", "estimate", "message"),
    [
        ([1, 2], [1, 2, 3], "shapes differ"),
        ([0, 0], [1, 2], "nothing to score"),
        ([1, 2], [1, np.nan], "NaN in estimate"),
        (pd.Series([1, 2], ["a", "b"]), pd.Series([2, 1], ["b", "a"]), "same order"),
    ],
)
def test_relative_error_refuses(truth, estimate, message):
    with pytest.raises(ValueError, match=message):
        median_relative_error(truth, estimate)


def test_divergence_is_the_square_of_scipys_distance():
    p, q = np.random.default_rng(0).poisson(2, (2, 6, 30))
    np.testing.assert_allclose(jensen_shannon_divergence(p, q), jensenshannon(p, q, axis=1) ** 2)
    np.testing.assert_allclose(
        jensen_shannon_divergence(p, q[0]), [jensenshannon(row, q[0]) ** 2 for row in p], atol=1e-12
    )
    assert jensen_shannon_divergence([1, 0], [0, 5]) == pytest.approx(np.log(2))


@pytest.mark.parametrize("p", [[0, 0], [3, -1], [1, np.nan], [1, 2, 3]])
def test_divergence_refuses(p):
    with pytest.raises(ValueError, match=r"p must be|shapes differ"):
        jensen_shannon_divergence(p, [1, 1])


def test_kbet_matches_a_test_of_each_neighbourhood():
    rng = np.random.default_rng(0)
    batch = rng.choice(3, 150, p=[0.5, 0.3, 0.2])
    points = rng.normal(size=(150, 4)) + 0.4 * batch[:, None]
    neighbours = np.argsort(cdist(points, points), axis=1)[:, 1:21]
    expected = 20 * np.bincount(batch) / 150
    rejected = np.mean([chisquare(np.bincount(batch[row], minlength=3), expected).pvalue < 0.05 for row in neighbours])
    assert 0.1 < rejected < 0.9
    assert kbet(points, batch, n_neighbors=20) == rejected


def test_kbet_is_nominal_for_mixed_batches_and_reads_annotations():
    rng = np.random.default_rng(0)
    X = annotate(pd.DataFrame(rng.normal(size=(600, 5))), pd.Series(rng.choice(["a", "b"], 600), name="run"))
    assert kbet(X, "run") < 0.1


@pytest.mark.parametrize(
    ("batch", "message"), [([0] * 8, "two batches"), ([0, 1], "one label"), ([0, 1, None] + [0] * 5, "missing")]
)
def test_kbet_refuses(batch, message):
    with pytest.raises(ValueError, match=message):
        kbet(np.eye(8), batch)


@pytest.mark.parametrize("seed", range(6))
def test_relative_error_is_numpys_median(seed):
    truth, estimate = np.random.default_rng(seed).poisson(2, (2, 7, 9))
    errors = np.abs(estimate[truth > 0] / truth[truth > 0] - 1)
    assert median_relative_error(np.asfortranarray(truth), estimate) == np.median(errors)
