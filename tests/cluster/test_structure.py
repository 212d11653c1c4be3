"""The test for structure, by its error rate on cohorts without subtypes and its power on real ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score

from skfrna import ConsensusUMAPClusterer, CountNormalizer, annotate
from skfrna.cluster.consensus.structure import MIN_STRUCTURE, judge_structure
from skfrna.cluster.graph.cohort_views import view_cohort
from skfrna.cohort.patients import patient_codes


def has_clusters(X):
    views = view_cohort(np.asarray(X), lambda: patient_codes(X), None)
    return judge_structure(views.narrow.scores, views.patients).score >= MIN_STRUCTURE


def population(rng, size=40, n_genes=200):
    return 8 + 0.2 * rng.normal(size=(size, 8)) @ rng.normal(size=(8, n_genes)) + rng.normal(0, 0.6, (size, n_genes))


def shifted(rng, amounts):
    return population(rng, len(amounts)) + np.outer(amounts, rng.normal(size=200))


NULLS = {
    "one population": population,
    "a flat gradient": lambda rng: shifted(rng, 4 * rng.random(80)),
    "a skewed gradient": lambda rng: shifted(rng, rng.gamma(2, 0.7, 80)),
    "three odd samples": lambda rng: shifted(rng, 4 * (np.arange(60) < 3)),
    "unequal noise": lambda rng: (population(rng) - 8) * rng.lognormal(0, 0.35, (40, 1)),
    "replicates": lambda rng: np.repeat(population(rng, 30), 3, axis=0) + rng.normal(0, 0.15, (90, 200)),
    "noisy duplicates": lambda rng: np.repeat(population(rng), 2, axis=0) + rng.normal(0, 0.55, (80, 200)),
    "noisy triplicates": lambda rng: np.repeat(population(rng, 30), 3, axis=0) + rng.normal(0, 0.55, (90, 200)),
    "noisy quadruplicates": lambda rng: np.repeat(population(rng, 20), 4, axis=0) + rng.normal(0, 0.55, (80, 200)),
    "one gene": lambda rng: population(rng) + np.outer(np.arange(40) % 2, 12 * (np.arange(200) == 0)),
    "one gene of a small panel": lambda rng: (
        rng.normal(8, 1, (40, 15)) + np.outer(np.arange(40) % 2, 9 * np.eye(15)[0])
    ),
}


@pytest.mark.parametrize("null", NULLS)
def test_subtypes_are_seldom_invented(null):
    # At the stated 3%, more than 4 of 40 has a chance of 0.7%.
    assert sum(has_clusters(NULLS[null](np.random.default_rng(seed))) for seed in range(40)) <= 4


def test_annotated_patients_count_once_even_if_their_samples_are_no_near_copies():
    rng, patients = np.random.default_rng(0), pd.Series(np.repeat(np.arange(12), 8), name="patient")
    cohorts = [pd.DataFrame(population(rng, 12)[patients] + rng.normal(0, 0.7, (96, 200))) for _ in range(10)]
    assert sum(has_clusters(X) for X in cohorts) >= 9
    assert sum(has_clusters(annotate(X, patients)) for X in cohorts) <= 1


def test_a_purity_gradient_is_one_cluster_with_each_samples_place(real_cohort):
    counts, meta = real_cohort("tcga_kirc_pairs")
    shares = counts.div(counts.sum(axis=1), axis=0).groupby(meta["tissue"]).mean()
    rng = np.random.default_rng(0)
    purity = rng.beta(2, 2, (100, 1))
    mean = 2e6 * (purity * shares.loc["tumour"].to_numpy() + (1 - purity) * shares.loc["normal"].to_numpy())
    X = CountNormalizer().fit_transform(rng.poisson(mean * rng.gamma(10, 0.1, mean.shape)))
    model = ConsensusUMAPClusterer(8, random_state=0).fit(X)
    assert (model.n_clusters_, model.is_gradient_) == (1, True)
    assert model.structure_pvalue_ > 0.025
    assert abs(spearmanr(model.gradient_position_, purity).statistic) > 0.98
    assert (model.gradient_position_.min(), model.gradient_position_.max()) == (0, 1)


@pytest.mark.parametrize("X", [population(np.random.default_rng(1)), np.ones((30, 50))], ids=["gaussian", "identical"])
def test_no_structure_is_one_cluster_and_no_gradient(X):
    model = ConsensusUMAPClusterer(8, random_state=0).fit(X)
    assert (model.n_clusters_, model.is_gradient_, model.gradient_position_) == (1, False, None)
    assert not model.labels_.any()
    assert model.score(X) == 0


@pytest.mark.parametrize("spreads", [(30, 20), (100, 1)], ids=["two gradients", "one that dominates"])
@pytest.mark.parametrize(("n_samples", "least"), [(120, 8), (60, 6)])
def test_clusters_are_mostly_seen_beneath_a_stronger_gradient(spreads, n_samples, least):
    # Gradients of 30 and 100 times the noise decide most of the trials. The power is then about two in three among
    # 60 samples, where 8 of 10 would hold only by the luck of the seed, and over nine in ten among 120.
    cohorts = np.random.default_rng(0).normal(size=(10, n_samples, 20)) * np.r_[spreads, np.ones(18)]
    assert sum(judge_structure(scores, np.arange(n_samples)).score > MIN_STRUCTURE for scores in cohorts) <= 2
    cohorts[:, : n_samples // 2, 2] += 8
    assert sum(judge_structure(scores, np.arange(n_samples)).score > MIN_STRUCTURE for scores in cohorts) >= least


@pytest.mark.parametrize(("size", "least"), [(6, 6), (10, 8)])
def test_basal_is_told_from_luminal_in_a_small_cohort(real_cohort, size, least):
    X, meta = real_cohort("tcga_brca_blind")
    two_kinds = meta[meta["pam50"].isin(["Basal", "LumA"])].groupby("pam50")
    assert sum(has_clusters(X.loc[two_kinds.sample(size, random_state=seed).index]) for seed in range(10)) >= least


def test_tumour_and_normal_of_the_same_few_patients_are_told_apart(real_cohort):
    counts, meta = real_cohort("ccrcc_ffpe_rnalater")
    X = CountNormalizer().fit_transform(counts.loc[:, counts.mean() >= 10].iloc[:, ::5])
    X -= X.groupby(meta["preservation"]).transform("mean")
    model = ConsensusUMAPClusterer(8, random_state=0).fit(annotate(X, meta["patient"]))
    # A few of the tumours hold mostly normal kidney.
    assert adjusted_rand_score(meta["tissue"], model.labels_at(2)) > 0.7
    # The chosen k also divides the normal samples. The ARI would count that as an error, though no tissues are mixed.
    assert pd.crosstab(model.labels_, meta["tissue"]).max(axis=1).sum() > 0.9 * len(X)
