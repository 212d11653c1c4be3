import tracemalloc
from functools import partial

import numba
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.cluster import DBSCAN, KMeans, SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

from skfrna.cluster import ConsensusUMAPClusterer, resampling_stability
from skfrna.cluster.consensus.clusterers import CLUSTERERS
from skfrna.cluster.consensus.resolution import ConsensusRule, consensus_labels
from skfrna.cohort import annotate
from skfrna.datasets import make_ffpe_cohort
from skfrna.preprocessing import CountNormalizer


def quick(**parameters):
    return ConsensusUMAPClusterer(**{"n_embeddings": 24, "random_state": 0, **parameters})


@pytest.fixture(scope="module")
def overlapping(groups):
    X, _ = groups([70, 50, 40], n_genes=20, spacing=0.7)
    return X, quick(n_embeddings=40).fit(X)


@pytest.mark.parametrize("geometry", ["euclidean", "spherical", "hyperbolic"])
@pytest.mark.parametrize("clusterer", [*CLUSTERERS, KMeans(3)], ids=str)
def test_every_geometry_and_clusterer_finds_clear_groups_largest_first(groups, geometry, clusterer):
    X, truth = groups([20, 40, 30])
    labels = quick(n_embeddings=8, geometry=geometry, clusterer=clusterer).fit_predict(X)
    np.testing.assert_array_equal(labels, np.array([2, 0, 1])[truth])


@pytest.mark.parametrize("n_neighbors", [5, 10, 20])
@pytest.mark.parametrize("n_genes", [5, 50])
def test_three_separate_groups_are_three_clusters(groups, n_neighbors, n_genes):
    X, truth = groups([40, 40, 40], n_genes, spacing=8)
    np.testing.assert_array_equal(quick(n_neighbors=n_neighbors).fit_predict(X), truth)


@pytest.mark.parametrize("sizes", [(95, 5), (392, 8), (200, 100, 60, 40, 20, 12), (300, 300), (8,) * 8, (15,) * 20])
def test_rare_large_and_many_groups(groups, sizes):
    X, truth = groups(sizes, n_genes=200, spacing=1)
    np.testing.assert_array_equal(quick().fit_predict(X), truth)


@pytest.mark.parametrize("sizes", [(15,) * 12, (10,) * 20])
def test_wards_cut_reaches_many_groups(groups, sizes):
    X, truth = groups(sizes, n_genes=100, spacing=2)
    np.testing.assert_array_equal(quick(clusterer="agglomerative").fit_predict(X), truth)


def test_a_group_at_the_cohorts_mean_stays_whole():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [200, 26, 24])
    X = rng.normal(size=(250, 100)) + np.outer(np.array([0, 1, -1])[truth], rng.normal(size=100))
    assert np.sum(quick().fit_predict(X) != truth) <= 1


def test_gradients_within_subtypes_do_not_split_them():
    study = make_ffpe_cohort(400, 500, n_batches=1, random_state=0)
    labels = quick().fit_predict(CountNormalizer().fit_transform(study.counts))
    assert adjusted_rand_score(study.clinical["subtype"], labels) > 0.98


def test_a_large_subtype_is_not_cut_up_beside_a_small_one(real_cohort):
    X, meta = real_cohort("mesothelioma_gordon")
    assert adjusted_rand_score(meta["label"], quick().fit_predict(X)) > 0.85


def test_every_k_is_what_a_fit_with_that_k_gives(overlapping):
    X, model = overlapping
    table = model.resolutions_
    assert table.index.tolist() == list(range(2, 11))
    assert table.index[table["chosen"]].tolist() == [3] == [(table["separation"] + table["eigengap"]).idxmax()]
    assert table["stability"][3] > table["stability"][8] + 0.2
    assert table["pac"][3] == model.pac_
    np.testing.assert_array_equal(model.labels_at(3), model.labels_)
    assert not model.labels_at(1).any()
    for k in (2, 7):
        labels = model.labels_at(k)
        np.testing.assert_array_equal(labels, quick(n_embeddings=40, n_clusters=k).fit_predict(X))
        assert table["smallest"][k] == np.bincount(labels).min()
    with pytest.raises(ValueError, match="Refit with n_clusters=11"):
        model.labels_at(11)


def test_min_cluster_size_bounds_the_choice_of_k(groups):
    X, _ = groups([60, 50, 12], n_genes=100)
    assert quick(n_embeddings=8).fit(X).n_clusters_ == 3
    assert quick(n_embeddings=8, min_cluster_size=20).fit(X).clusters_["size"].min() >= 20


def test_brightness_and_replicates_leave_the_subtypes_as_they_are(groups):
    X, truth = (np.repeat(array, 3, axis=0) for array in groups([20, 15, 10], n_genes=300, spacing=0.6))
    rng = np.random.default_rng(0)
    X += rng.normal(0, 0.1, X.shape) + rng.normal(0, 3, (len(X), 1))
    np.testing.assert_array_equal(quick(n_embeddings=8).fit_predict(X), truth)


def test_umap_learns_engine_is_the_papers_loop(groups, monkeypatch):
    from hdbscan import HDBSCAN

    # Compiling umap-learn takes half a minute, so it runs as plain Python, for few epochs.
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "DISABLE_JIT", True)
        import umap
    monkeypatch.setattr(umap, "UMAP", partial(umap.UMAP, n_epochs=30))
    X, truth = groups([30, 20], n_genes=10)
    model = quick(n_embeddings=2, engine="umap-learn").fit(X)
    assert (model.metrics_, model.n_neighbors_) == (["euclidean"], [15])
    np.testing.assert_array_equal(model.labels_, truth)
    assert adjusted_rand_score(HDBSCAN(7).fit_predict(model.embeddings_[1]), model.run_labels_[1]) == 1


def test_n_clusters_overrides_the_runs_and_the_structure_test(groups):
    noise = np.random.default_rng(0).normal(size=(100, 20))
    assert quick(n_clusters=3).fit(noise).n_clusters_ == 3
    assert quick(min_structure=None).fit(noise).n_clusters_ > 1
    X, truth = groups()
    assert pd.crosstab(truth, quick(n_clusters=2).fit_predict(X)).gt(0).sum(axis=1).eq(1).all()
    with pytest.raises(ValueError, match="tell only 3 groups"):
        quick(n_clusters=5, clusterer=KMeans(3), refine=False).fit(X)


def test_the_papers_consensus_is_spectral_clustering_at_the_modal_k(overlapping):
    model = quick(n_clusters="modal", refine=False).fit(overlapping[0])
    assert model.n_clusters_ == np.bincount(model.run_labels_.max(axis=1) + 1).argmax()
    spectral = SpectralClustering(model.n_clusters_, affinity="precomputed", random_state=0)
    placed = model.labels_ >= 0
    theirs = spectral.fit_predict(model.consensus_matrix_[np.ix_(placed, placed)])
    assert adjusted_rand_score(theirs, model.labels_[placed]) > 0.9


def test_noise_shares_no_cluster_and_does_not_count_in_k():
    run_labels = np.array([[0, 0, 0, 1, 1, 1, -1, -1]] * 3 + [[-1] * 8] * 5)
    labels = consensus_labels(run_labels, ConsensusRule("modal", False, None, None), None, 0)
    assert labels.tolist() == [0, 0, 0, 1, 1, 1, -1, -1]


def test_figures_over_resamples_follow_their_definitions(overlapping):
    model = overlapping[1]
    votes, labels = model.consensus_votes_, model.labels_
    drawn = votes >= 0
    assert set(drawn.sum(axis=0)) == {8}
    assert set(votes.max(axis=1) + 1) == {model.n_clusters_}
    both = drawn[:, :, None] & drawn[:, None]
    same = both & (votes[:, :, None] == votes[:, None])
    shares = same.sum(axis=0) / both.sum(axis=0)
    np.testing.assert_allclose(model.consensus_matrix_, shares, atol=1e-6)
    pairs = shares[~np.eye(len(labels), dtype=bool)]
    assert model.pac_ == pytest.approx(np.mean((pairs > 0.1) & (pairs < 0.9)), abs=2e-3)
    for label, stability in model.clusters_["stability"].items():
        best = []
        for again in model.resample_labels_:
            own = (labels == label) & (again >= 0)
            best.append(max((own & (again == k)).sum() / (own | (again == k)).sum() for k in range(again.max() + 1)))
        assert stability == pytest.approx(np.mean(best))
    for i in range(20):
        companions = [np.mean(labels[resample[i]] == labels[i]) for resample in same if resample[i].any()]
        assert model.confidence_[i] == pytest.approx(np.mean(companions))


def test_stability_is_what_refits_on_other_patients_give(groups):
    gaps = []
    for seed, spacing in enumerate([0.18, 0.25]):
        X, _ = groups([40, 30, 20], n_genes=300, spacing=spacing, seed=seed)
        model = quick(n_embeddings=8, min_structure=None).fit(X)
        refits = resampling_stability(
            clone(model).set_params(n_resamples=0), X, model.labels_, n_resamples=15, random_state=1
        )
        gaps += list(model.clusters_["stability"] - refits.clusters["jaccard"])
    assert np.abs(gaps).mean() < 0.09


def test_clusters_cut_from_noise_are_unstable_whatever_the_seeds_say():
    noise = np.random.default_rng(0).normal(size=(100, 300))
    assert quick(n_embeddings=8, n_clusters=3).fit(noise).clusters_["stability"].max() < 0.6


def test_a_patients_samples_are_drawn_together(groups):
    X, _ = groups([30, 30])
    patients = pd.Series(np.arange(60) // 2, name="patient")
    drawn = quick(n_embeddings=8).fit(annotate(pd.DataFrame(X), patients)).resample_labels_ >= 0
    np.testing.assert_array_equal(drawn[:, ::2], drawn[:, 1::2])
    assert set(drawn.sum(axis=1)) == {48}


@pytest.mark.parametrize("setting", [{"n_resamples": 0}, {"refine": False}])
def test_without_resamples_the_figures_are_over_the_runs(overlapping, setting):
    model = quick(n_embeddings=40, **setting).fit(overlapping[0])
    runs, labels = model.run_labels_, model.labels_
    same = (runs[:, :, None] == runs[:, None]) & (runs[:, :, None] >= 0)
    together, pairs = same.mean(axis=0), ~np.eye(len(labels), dtype=bool)
    assert (runs < 0).any()
    np.testing.assert_allclose(model.consensus_matrix_, np.where(pairs, together, 1), atol=1e-6)
    votes = np.array([[np.bincount(labels[run == own]).argmax() if own >= 0 else -1 for own in run] for run in runs])
    np.testing.assert_array_equal(model.run_votes_, votes)
    both = (votes[:, :, None] >= 0) & (votes[:, None] >= 0)
    counted = pairs & both.any(axis=0)
    shares = (both & (votes[:, :, None] == votes[:, None])).sum(axis=0)[counted] / both.sum(axis=0)[counted]
    assert model.pac_ == pytest.approx(np.mean((shares > 0.1) & (shares < 0.9)), abs=2e-3)
    for label, row in model.clusters_.iterrows():
        own, voted = (labels == label) & (votes >= 0), votes == label
        assert row["stability"] == pytest.approx((own & voted).sum() / (own | voted).sum())
    for i in np.flatnonzero(((runs >= 0).mean(axis=0) > 0.25) & (labels >= 0))[:20]:
        shares = [np.mean(labels[run[i] & (labels >= 0)] == labels[i]) for run in same if run[i].any()]
        assert model.confidence_[i] == pytest.approx(np.mean(shares))


def test_perfect_clusters_are_stable_although_the_runs_divide_them(groups, overlapping):
    model = quick().fit(groups([150, 20, 12], n_genes=100, spacing=2)[0])
    assert model.clusters_["size"].tolist() == [150, 20, 12]
    assert (model.run_labels_[:, :150].max(axis=1) > model.run_labels_[:, :150].min(axis=1)).mean() > 0.5
    assert model.clusters_[["stability", "confidence"]].min(axis=None) > 0.95
    assert model.pac_ < 0.02
    assert overlapping[1].clusters_["stability"].max() < 0.95
    assert overlapping[1].pac_ > 0.1


def test_one_seed_gives_one_result_whatever_the_threads(groups):
    X, _ = groups([150, 150], n_genes=1500, spacing=0.15)
    before, state, fits = X.copy(), np.random.get_state()[1].copy(), []  # noqa: NPY002
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(quick(n_jobs=threads).fit(X))
    np.testing.assert_array_equal(fits[0].embeddings_, fits[1].embeddings_)
    np.testing.assert_array_equal(fits[0].labels_, fits[1].labels_)
    assert (quick(n_embeddings=1, random_state=None).fit(X).embeddings_ != fits[0].embeddings_[0]).any()
    np.testing.assert_array_equal(X, before)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_a_disconnected_graph_gives_the_same_result_twice(groups):
    X, truth = groups([4, 3, 3], n_genes=5, spacing=20)
    first, second = (quick(n_neighbors=2, min_structure=None).fit(X) for _ in range(2))
    np.testing.assert_array_equal(first.labels_, truth)
    np.testing.assert_array_equal(first.consensus_matrix_, second.consensus_matrix_)


def test_tiny_cohorts(groups):
    X, truth = groups([5, 5], spacing=20)
    with pytest.raises(ValueError, match="at least 5 samples"):
        quick().fit(X[:3])
    np.testing.assert_array_equal(quick(n_neighbors=15).fit_predict(X), truth)
    for last in ([-1, -1], [0, 0]):
        model = quick(n_neighbors=2, metric="cosine").fit([[1, 1], [1, 1.1], [1.1, 1], [1, 1.2], last])
        assert np.isfinite(model.embeddings_).all()
        assert np.isfinite(model.consensus_matrix_).all()


def test_copies_of_three_samples_are_no_evidence_but_can_be_told_apart(groups):
    X, truth = (np.repeat(array, 50, axis=0) for array in groups([1, 1, 1]))
    assert quick().fit(X).n_clusters_ == 1
    model = quick(n_clusters=3).fit(X)
    np.testing.assert_array_equal(model.labels_, truth)
    np.testing.assert_array_equal(model.predict(X), truth)


def test_runs_of_nothing_but_noise_are_an_error(groups):
    with pytest.raises(ValueError, match="called every sample noise"):
        quick(clusterer=DBSCAN(1e-9)).fit(groups()[0])


def test_score_prefers_the_true_number_to_the_trivial_split(groups):
    X, _ = groups([40, 40, 40, 40])
    X[:40] += 30
    search = GridSearchCV(quick(n_embeddings=8, clusterer="agglomerative"), {"n_clusters": [1, 2, 4, 8]})
    search.set_params(cv=KFold(2, shuffle=True, random_state=0)).fit(X)
    assert search.best_params_ == {"n_clusters": 4}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_embeddings", 0),
        ("n_resamples", -1),
        ("n_neighbors", 1),
        ("n_neighbors", []),
        ("n_neighbors", "many"),
        ("geometry", "flat"),
        ("clusterer", "kmeans"),
        ("clusterer", KMeans),
        ("n_clusters", 500),
        ("n_clusters", "auto"),
        ("metric", ["euclidean", "jaccard"]),
        ("min_cluster_size", 1),
        ("refine", "yes"),
        ("engine", "umap"),
        ("min_structure", -1),
    ],
)
def test_bad_parameters_are_named(groups, name, value):
    with pytest.raises(ValueError, match=name):
        quick(**{name: value}).fit(groups()[0])


def test_counts_are_refused():
    with pytest.raises(ValueError, match="CountNormalizer"):
        quick(n_embeddings=1).fit(make_ffpe_cohort(30, 100, random_state=0).counts)


def test_a_large_cohort_needs_no_square_matrix(groups):
    X, truth = groups([6000, 4000, 2000], n_genes=8, spacing=5)
    model = quick(n_embeddings=8, n_neighbors=15)
    clone(model).fit(X[::100])
    tracemalloc.start()
    labels = model.fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2
    assert adjusted_rand_score(truth, labels) > 0.97


def test_real_subtypes_are_found_with_either_seed(real_cohort):
    X, meta = real_cohort("tcga_ov")
    first, second = (ConsensusUMAPClusterer(random_state=seed).fit_predict(X) for seed in (0, 1))
    assert adjusted_rand_score(first, second) >= 0.95
    assert adjusted_rand_score(meta["subtype"], first) > 0.4
    assert quick().fit(X[::5]).n_clusters_ > 1


@pytest.mark.parametrize("seed", range(40))
def test_any_small_cohort_and_setting_gives_a_sound_result(seed):
    rng = np.random.default_rng(seed)
    n_samples = rng.integers(5, 25)
    X = rng.integers(0, rng.integers(1, 6), (n_samples, rng.integers(1, 15)))
    choices = {
        "n_neighbors": [2, 3, 50, "auto"],
        "geometry": ["euclidean", "spherical", "hyperbolic"],
        "clusterer": CLUSTERERS,
        "metric": ["auto", "cosine", "correlation", "manhattan"],
        "n_clusters": [None, "modal"],
        "min_cluster_size": [None, 2, int(n_samples)],
        "refine": [True, False],
        "min_structure": [None, 0, 4],
    }
    model = quick(n_embeddings=9, **{name: values[rng.integers(len(values))] for name, values in choices.items()})
    affinities = model.fit_transform(X)
    assert np.isfinite(model.embeddings_).all()
    assert set(model.labels_) - {-1} == set(range(model.n_clusters_))
    assert 0 <= model.confidence_.min() <= model.confidence_.max() <= 1 + 1e-9
    np.testing.assert_allclose(affinities.sum(axis=1), 1)
    assert np.isfinite(model.score(X))
    assert model.clusters_["stability"].between(0, 1).all()
    assert len(model.resolutions_) == len(model.level_labels_)
