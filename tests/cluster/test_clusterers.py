import numpy as np
import pytest
from sklearn.cluster import DBSCAN, HDBSCAN, OPTICS, AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score

from skfrna.cluster.consensus.clusterers import CLUSTERERS, RunSettings, cluster_layout
from skfrna.cluster.consensus.density import density_ordering, hdbscan_labels
from skfrna.cluster.consensus.kmeans import k_means, k_means_from
from skfrna.cluster.embedding.geometry import GEOMETRIES

PLANE = GEOMETRIES["euclidean"]
EVERY_KIND = [*CLUSTERERS, DBSCAN(0.5), KMeans(2), AgglomerativeClustering(2)]


@pytest.mark.parametrize("seed", range(4))
def test_ordering_is_that_of_scikit_learns_optics(groups, geodesics, seed):
    apart = geodesics(groups(n_genes=2, seed=seed)[0], "euclidean").astype(np.float32)
    ours, theirs = density_ordering(apart, 7, mutual=False), OPTICS(min_samples=7, metric="precomputed")
    theirs.fit(apart.astype(float))
    np.testing.assert_array_equal(ours.order, theirs.ordering_)
    np.testing.assert_array_equal(ours.predecessor, theirs.predecessor_)
    np.testing.assert_allclose(ours.reachability, theirs.reachability_, rtol=1e-6)
    np.testing.assert_allclose(ours.core, theirs.core_distances_, rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_hdbscan_is_scikit_learns_with_leaf_selection(groups, seed):
    X, _ = groups([120, 80, 60, 40], n_genes=2, spacing=5, seed=seed)
    # With min_samples=2 no two links are equally long, so the tree is unique.
    for min_samples, least in {2: 1.0, 6: 0.9}.items():
        tree = density_ordering(PLANE.squared_chords(X, X), min_samples, mutual=True)
        theirs = HDBSCAN(20, min_samples, cluster_selection_method="leaf", copy=True).fit_predict(X)
        assert adjusted_rand_score(theirs, hdbscan_labels(tree.order, tree.reachability, 20, 20)) >= least


def test_dbscan_optics_and_ward_are_scikit_learns(groups, geodesics):
    X, _ = groups([120, 80, 60, 40], n_genes=2, spacing=5)
    dbscan, optics, ward = cluster_layout(X, RunSettings("euclidean", ["dbscan", "optics", "agglomerative"], 15, 4), 0)
    eps = np.quantile(np.sort(geodesics(X, "euclidean"))[:, 14], 0.75)
    theirs = DBSCAN(eps, min_samples=15).fit(X)
    assert adjusted_rand_score(theirs.labels_[theirs.core_sample_indices_], dbscan[theirs.core_sample_indices_]) == 1
    assert adjusted_rand_score(OPTICS(min_samples=15, xi=0.02).fit_predict(X), optics) == 1
    assert adjusted_rand_score(AgglomerativeClustering(4).fit_predict(X), ward) == 1


def assert_whole_and_apart(labels, truth):
    assert (labels >= 0).mean() > 0.8
    assert adjusted_rand_score(truth[labels >= 0], labels[labels >= 0]) == 1


@pytest.mark.parametrize("clusterer", EVERY_KIND, ids=str)
def test_groups_across_the_seam_and_around_a_pole_stay_whole(clusterer):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], 40)
    longitude = np.r_[rng.normal(np.pi, 0.05, 40), rng.uniform(0, 6 * np.pi, 40)]
    polar = np.r_[rng.normal(np.pi / 2, 0.05, 40), rng.uniform(0, 0.1, 40)]
    points = np.c_[np.sin(polar) * np.cos(longitude), np.sin(polar) * np.sin(longitude), np.cos(polar)]
    assert_whole_and_apart(cluster_layout(points, RunSettings("spherical", [clusterer], 25, None), 0)[0], truth)


@pytest.mark.parametrize("clusterer", EVERY_KIND, ids=str)
def test_a_tight_group_far_out_on_the_hyperboloid_stays_whole(clusterer):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], 40)
    x, y = rng.normal(0, 0.15, (2, 80))
    # The second group is the first's like, moved by 5; its x then spans more than its distance from the first.
    x = np.cosh(5.0 * truth) * x + np.sinh(5.0 * truth) * np.sqrt(1 + x**2 + y**2)
    points = np.c_[np.sqrt(1 + x**2 + y**2), x, y]
    assert_whole_and_apart(cluster_layout(points, RunSettings("hyperbolic", [clusterer], 25, None), 0)[0], truth)


def test_a_large_layout_is_clustered_through_landmarks():
    truth = np.arange(6000) % 3
    points = np.random.default_rng(0).normal(size=(6000, 2)) + 20 * truth[:, None]
    [labels] = cluster_layout(points, RunSettings("euclidean", ["agglomerative"], None, None), 0)
    assert adjusted_rand_score(truth, labels) == 1


def test_k_means_reaches_scikit_learns_optimum(groups):
    X, _ = groups([50, 40, 30, 20], n_genes=5, spacing=2)
    ours, theirs = k_means(X, 4, np.random.default_rng(0), 20), KMeans(4, n_init=10, random_state=0).fit(X)
    assert ours.inertia == pytest.approx(theirs.inertia_, rel=1e-4)
    assert adjusted_rand_score(theirs.labels_, ours.labels) == 1


def test_k_means_from_labels_is_lloyds_algorithm(groups):
    X, _ = groups([50, 40, 30], n_genes=3, spacing=1)
    start = np.random.default_rng(0).integers(-1, 3, len(X))
    centres = [X[start == label].mean(axis=0) for label in range(3)]
    theirs = KMeans(3, init=np.array(centres), n_init=1, tol=0).fit(X)
    np.testing.assert_array_equal(k_means_from(X, start, 100).labels, theirs.labels_)
