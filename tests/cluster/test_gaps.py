"""The test for a gap, by its error rate on continua and its power on separate groups."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

from skfrna import ConsensusUMAPClusterer
from skfrna.cluster.consensus.gaps import gap_tests

CONTINUA = {
    "mixtures of three tissues": lambda rng, n: 12 * rng.dirichlet([1, 1, 1], n),
    "skewed factors": lambda rng, n: 2 * rng.gamma(4, size=(n, 3)),
    "a long tail": lambda rng, n: 5 * rng.lognormal(0, 0.8, (n, 1)),
    "a flat gradient": lambda rng, n: 12 * rng.random((n, 1)),
}


@pytest.mark.parametrize("n_samples", [60, 400])
@pytest.mark.parametrize("continuum", CONTINUA)
def test_regions_of_a_continuum_are_seldom_distinct(continuum, n_samples):
    called = 0
    for rng in map(np.random.default_rng, range(40)):
        scores = rng.normal(size=(n_samples, 10))
        leading = CONTINUA[continuum](rng, n_samples)
        scores[:, : leading.shape[1]] += leading
        labels = KMeans(3, n_init=1, random_state=0).fit_predict(scores)
        called += gap_tests(scores, labels, np.arange(n_samples))[1].min() < 0.05
    assert called <= 4


def test_an_island_is_distinct_and_two_halves_of_a_cloud_are_not():
    scores = np.random.default_rng(0).normal(size=(240, 10))
    scores[:, 0] *= 4
    scores[200:, 1] += 10
    labels = np.r_[scores[:200, 0] > 0, np.full(40, 2)]
    nearest, pvalues = gap_tests(scores, labels, np.arange(240))
    assert nearest[:2].tolist() == [1, 0]
    assert (pvalues < 0.05).tolist() == [False, False, True]
    repeated = gap_tests(*(np.repeat(each, 3, axis=0) for each in (scores, labels, np.arange(240))))
    np.testing.assert_allclose(repeated[1], pvalues)


@pytest.mark.parametrize("sizes", [(10, 10), (40, 8)])
def test_small_groups_beside_a_strong_gradient_are_distinct(sizes):
    labels, called = np.repeat([0, 1], sizes), 0
    for rng in map(np.random.default_rng, range(40)):
        scores = rng.normal(size=(len(labels), 10))
        scores[:, 0] = 4 * scores[:, 0] + 6 * labels
        scores[:, 1] += 10 * labels
        called += gap_tests(scores, labels, np.arange(len(labels)))[1].max() < 0.05
    assert called >= 30


def test_a_lone_cluster_is_not_distinct():
    [row] = ConsensusUMAPClusterer(8, n_clusters=1).fit(np.eye(20)).clusters_.itertuples()
    assert (row.distinct, row.nearest, np.isnan(row.distinct_pvalue)) == (False, -1, True)


def test_basal_tumours_stand_apart_from_a_luminal_continuum(real_cohort):
    X, meta = real_cohort("tcga_brca")
    model = ConsensusUMAPClusterer(8, n_resamples=0, random_state=0).fit(X)
    commonest = pd.crosstab(model.labels_, meta["pam50"].to_numpy()).idxmax(axis=1)
    assert commonest[model.clusters_["distinct"]].tolist() == ["Basal"]
