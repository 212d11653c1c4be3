import numpy as np
import pandas as pd
import pytest

from skfrna import GeneFilter


@pytest.fixture
def counts():
    depth = np.tile([1, 10], 5)
    genes = {
        "steady": 1e6 * depth,
        "silent": np.zeros(10),
        "rare": np.r_[500, np.zeros(9)],
        "variable": np.repeat([100, 2000], 5) * depth,
        "gapped": np.r_[300, np.full(9, np.nan)],
        "unmeasured": np.full(10, np.nan),
    }
    return pd.DataFrame(genes)


def test_keeps_expressed_genes(counts):
    assert GeneFilter().fit_transform(counts).columns.tolist() == ["steady", "variable", "gapped"]


def test_variation_is_not_depth(counts):
    assert GeneFilter(n_top=1).fit(counts).get_feature_names_out().tolist() == ["variable"]


def test_nothing_expressed_names_the_settings(counts):
    with pytest.raises(ValueError, match="min_cpm"):
        GeneFilter().fit(counts * 0)


def test_log_expression_without_a_count_threshold():
    logs = pd.DataFrame({"flat": -1.0, "mild": [0, 0.1] * 5, "strong": [-2.0, 2] * 5, "gapped": [-9, 9, *[np.nan] * 8]})
    assert GeneFilter(None, 0.5).fit_transform(logs).columns.tolist() == ["mild", "strong"]
    assert GeneFilter(None, 0.5, n_top=1).fit_transform(logs).columns.tolist() == ["strong"]
