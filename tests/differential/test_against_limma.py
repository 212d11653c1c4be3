from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skfrna import annotate, differential_expression
from skfrna.differential.comparisons import compare
from skfrna.differential.hypotheses import read_hypothesis
from skfrna.differential.least_squares import fit_genes

CASES = {
    "two": {"group": "tissue", "covariates": "age"},
    "three": {"group": "grade", "covariates": ["age"]},
    "trend": {"group": "age"},
    "paired": {"group": "tissue"},
}


def read(name):
    return pd.read_csv(Path(__file__).with_name("data") / f"{name}.csv.gz")


def ours_and_limmas(case, scale):
    samples = read("samples").rename(columns={"pair": "patient"} if case == "paired" else {})
    table = differential_expression(annotate(read(scale), samples), **CASES[case])
    table["effect"] = table["log_fold_change[II]" if case == "three" else "log_fold_change"]
    return table, read("limma").query("case == @case and scale == @scale")


@pytest.mark.parametrize("case", CASES)
def test_logs_with_gaps_give_limmas_numbers(case):
    ours, limmas = ours_and_limmas(case, "logs")
    # With gaps, limma's F takes the correlation of the effects from the complete design.
    columns = ["effect"] if case == "three" else ["effect", "statistic", "pvalue", "qvalue"]
    assert_allclose(ours[columns], limmas[columns], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_counts_give_vooms_numbers(case):
    # TMM's reference is the average sample here, and one of the samples in edgeR.
    ours, limmas = ours_and_limmas(case, "counts")
    gaps = ours["effect"].to_numpy() - limmas["effect"].to_numpy()
    assert abs(gaps.mean()) < 0.03
    assert np.abs(gaps - gaps.mean()).max() < 0.03
    assert np.corrcoef(ours["statistic"], limmas["statistic"])[0, 1] > 0.998
    assert ours["statistic"].std() == pytest.approx(limmas["statistic"].std(), rel=0.02)


def test_partly_paired_samples_give_duplicate_correlations_numbers():
    samples = read("samples").assign(patient=np.r_[np.arange(8).repeat(2), 8:16])
    X, limmas = annotate(read("repeated"), samples), read("limma_repeated")
    options = {"reference": None, "covariates": "age", "design": None, "contrast": None, "batch": None, "scale": "log"}
    ours = compare(X, *read_hypothesis(X, "tissue", **options))
    [(models, weights)] = ours.contrasts.values()
    assert models.design.correlation == pytest.approx(1.2**2 / (1.2**2 + 1), abs=0.02)
    assert models.design.correlation == pytest.approx(limmas["correlation"][0], abs=0.05)
    told = models.design._replace(correlation=limmas["correlation"][0])
    assert_allclose(fit_genes(X.to_numpy(), told).effects @ weights, limmas["effect"], atol=1e-5)
    # limma pools the variances within and between patients.
    assert np.corrcoef(ours.table["statistic"], limmas["t"])[0, 1] > 0.98
