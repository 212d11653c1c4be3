"""The kernels against plain numpy, pandas and scipy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, is_monotonic, is_valid_linkage, linkage
from scipy.spatial.distance import squareform

from skfrna.coexpression.correlation import Profiles, correlate, pearson
from skfrna.coexpression.discovery import NetworkSettings, build_network
from skfrna.coexpression.eigengenes import eigengene
from skfrna.coexpression.linkage import average_linkage, join_trees
from skfrna.coexpression.overlap import overlap_among
from skfrna.coexpression.power import scale_free_fit, scale_free_table
from skfrna.coexpression.tiles import Workers, gene_spans


def with_gaps(seed, shape=(25, 30)):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(3, shape).round(1) + rng.normal(size=(shape[0], 1)).round()
    values[rng.uniform(size=shape) < rng.uniform(0, 0.3)] = np.nan
    return values


@pytest.mark.parametrize("seed", range(5))
def test_pearson_uses_the_samples_that_both_genes_have(seed):
    values = with_gaps(seed) + 1e4
    assert_allclose(pearson(values, values), pd.DataFrame(values).corr(), atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_bicor_uses_the_samples_that_both_genes_have(seed):
    def weighted(x):
        deviation = x - np.median(x)
        x = deviation * np.maximum(1 - (deviation / (9 * np.median(abs(deviation)))) ** 2, 0) ** 2
        return x / np.linalg.norm(x)

    values = with_gaps(seed)
    profiles = Profiles.of(values, "bicor")
    expected = pd.DataFrame(values).corr(lambda x, y: weighted(x) @ weighted(y))
    assert_allclose(correlate(profiles, profiles), expected, atol=1e-6)


@pytest.mark.parametrize("correlation", ["pearson", "bicor"])
def test_an_undefined_correlation_is_zero(correlation):
    nan = np.nan
    spike, partner, apart = [0.1, 0.1, 0.1, 0.1, 9, 0.1], [1, 2, 4, 3, nan, nan], [nan, nan, nan, nan, 1, 2]
    profiles = Profiles.of(np.array([partner, spike, apart]).T, correlation)
    assert_array_equal(correlate(profiles[:1], profiles[1:]), 0)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize(("n_genes", "power"), [(2, 1), (48, 2.5), (49, 6), (130, 30)])
def test_overlap_follows_its_formula(n_genes, power):
    values = np.random.default_rng(0).normal(size=(12, n_genes))
    adjacency = abs(np.corrcoef(values.T)) ** power
    np.fill_diagonal(adjacency, 0)
    k = adjacency.sum(axis=0)
    expected = (adjacency @ adjacency + adjacency) / (np.minimum.outer(k, k) + 1 - adjacency)
    np.fill_diagonal(expected, 0)
    overlap = build_network(values, NetworkSettings("pearson", "unsigned", power, 0.9), Workers()).overlap
    assert_allclose(overlap, expected, rtol=1e-4, atol=1e-15)
    assert not ((overlap > 0) & (overlap < np.finfo(np.float32).tiny)).any()
    some = np.arange(0, n_genes, 3)
    assert_allclose(overlap_among(Profiles.of(values), some, "unsigned", power), expected[::3, ::3], 1e-4, 1e-15)


def test_spans_cover_every_gene_once():
    for n_genes in (1, 15, 768, 769, 1537, 60_000):
        assert_array_equal(np.concatenate([np.arange(n_genes)[s] for s in gene_spans(n_genes)]), np.arange(n_genes))


@pytest.mark.parametrize("n", [2, 3, 50, 2100])
def test_average_linkage_is_scipys_and_leaves_its_input(n):
    close = np.random.default_rng(n).uniform(size=n * (n - 1) // 2).astype(np.float32) ** 4
    matrix = squareform(close)
    tree, expected = average_linkage(matrix), linkage(1 - close.astype(float), "average")
    assert_allclose(cophenet(tree), cophenet(expected), rtol=0, atol=1e-12)
    assert_array_equal(matrix, squareform(close))


@pytest.mark.parametrize("levels", [[0], [1], [0, 0.1, 0.3]])
def test_average_linkage_ends_among_ties(levels):
    close = np.random.default_rng(0).choice(levels, 300 * 299 // 2).astype(np.float32)
    tree = average_linkage(squareform(close))
    assert is_valid_linkage(tree) and is_monotonic(tree)
    # Each merge is the mean over its pairs, so the tree keeps their total.
    assert cophenet(tree).mean() == pytest.approx(1 - close.mean(), abs=1e-6)


def test_joined_trees_keep_their_heights_and_meet_at_one():
    rng = np.random.default_rng(0)
    blocks = np.array([1, 4, 5, 8]), np.array([0, 2, 7]), np.array([6])
    trees = [average_linkage(squareform(rng.uniform(size=n).astype(np.float32))) for n in (6, 3, 0)]
    expected = 1 - np.eye(9)
    for genes, tree in zip(blocks[:2], trees, strict=False):
        expected[np.ix_(genes, genes)] = squareform(cophenet(tree))
    assert_allclose(squareform(cophenet(join_trees(list(zip(blocks, trees, strict=True)), 9))), expected)


@pytest.mark.parametrize("shape", [(20, 1), (20, 60), (60, 20), (200, 300), (300, 200)])
def test_eigengene_is_the_first_principal_component(shape):
    values = np.random.default_rng(0).normal(size=shape)
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    scores = eigengene(values).scores
    assert_allclose(abs(scores), abs(np.linalg.svd(standard)[0][:, 0]) * np.sqrt(shape[0] - 1), atol=1e-8)
    assert scores @ standard.mean(axis=1) > 0


def test_rounding_puts_no_gene_in_the_wrong_bin(real_cohort):
    """At power 11, two genes of this cohort lie within float32 rounding of the edge of a nearly empty bin."""
    X = real_cohort("tcga_brca_blind")[0]
    close = X.corr().abs().fillna(0).to_numpy() * (1 - np.eye(X.shape[1]))
    expected = [scale_free_fit((close**power).sum(axis=0)) for power in range(1, 21)]
    table = scale_free_table(X.to_numpy()[:, X.std() > 0], "pearson", "unsigned", np.sum(X.std() == 0), Workers())
    assert_allclose(table, expected, rtol=0, atol=1e-4)
