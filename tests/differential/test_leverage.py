import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skfrna import differential_expression
from skfrna.differential import marker_genes


@pytest.fixture(scope="module")
def skewed():
    return pd.DataFrame(np.random.default_rng(0).exponential(size=(100, 40_000)))


@pytest.mark.parametrize(
    "test",
    [
        pytest.param(lambda X: differential_expression(X, np.arange(100) < 4, scale="log"), id="t"),
        pytest.param(lambda X: differential_expression(X, np.repeat([*"abc"], [4, 48, 48]), scale="log"), id="F"),
        pytest.param(lambda X: marker_genes(X, np.repeat([*"abc"], [4, 48, 48]), scale="log").loc["a"], id="markers"),
    ],
)
def test_a_small_group_loses_most_false_calls_of_very_skewed_genes(skewed, test):
    # An exact test would call 4, and normal theory calls about 100.
    assert (test(skewed)["pvalue"] < 1e-4).sum() <= 30


def test_missing_values_are_left_out_of_the_skew(skewed):
    X = skewed.mask(np.random.default_rng(1).random(skewed.shape) < 0.02)
    pvalues = differential_expression(X, np.arange(100) < 4, scale="log")["pvalue"]
    assert pvalues.notna().all() and (pvalues < 1e-4).sum() <= 30


def test_groups_of_like_size_get_the_plain_t_test(skewed):
    is_case = np.arange(100) < 25
    [pvalue] = differential_expression(skewed[[0]], is_case, scale="log")["pvalue"]
    assert pvalue == pytest.approx(stats.ttest_ind(skewed[0][is_case], skewed[0][~is_case]).pvalue, rel=1e-6)
