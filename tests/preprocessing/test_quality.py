import numpy as np
import pandas as pd
import pytest

from skfrna import annotate
from skfrna.datasets import make_ffpe_cohort
from skfrna.preprocessing import sample_qc


def test_the_figures():
    counts = pd.DataFrame([[70, 20, 10, 0], [0, 0, 0, 0]], ["a", "b"])
    table = sample_qc(annotate(counts, pd.Series({"a": 1, "b": 2}, name="batch")))
    assert table.loc["a", ["depth", "detected_genes", "top_share", "missing_share"]].tolist() == [100, 3, 0.7, 0]
    assert table.reason.to_dict() == {"a": "", "b": "empty"}


@pytest.mark.parametrize("seed", range(3))
def test_batches_and_subtypes_are_not_outliers(seed):
    counts = make_ffpe_cohort(60, 600, random_state=seed).counts
    assert not sample_qc(counts).outlier.any()
    assert not sample_qc(np.log2(counts.div(counts.sum(axis=1), axis=0) * 1e5 + 1)).outlier.any()


@pytest.mark.filterwarnings("error")
def test_failed_libraries_are_flagged():
    rng = np.random.default_rng(0)
    counts = make_ffpe_cohort(60, 1000, random_state=0).counts.to_numpy(copy=True)
    counts[0] //= 50
    counts[1, :5] = 100 * np.nansum(counts[1])
    counts[2] = rng.permutation(counts[2])
    counts[3, :500] = 0
    counts[4] = np.nan
    original = counts.copy()
    table = sample_qc(counts)
    assert table.index[table.outlier].tolist() == [0, 1, 2, 3, 4]
    for reason, found in zip(["low depth", "top genes", "unlike", "few genes", "empty"], table.reason, strict=False):
        assert reason in found
    np.testing.assert_array_equal(counts, original)


@pytest.mark.parametrize("centred", [False, True])
def test_log_expression(centred):
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.5, (40, 300)) + (0 if centred else rng.normal(8, 1.5, 300))
    logs[0] += rng.normal(0, 2, 300)
    logs[1] += 4
    table = sample_qc(logs)
    assert table.reason[table.outlier].to_dict() == {0: "unlike the cohort", 1: "shifted"}
    assert table.depth.isna().all() and (table.detected_genes == 300).all()
