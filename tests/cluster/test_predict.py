"""New samples, samples that are left out of the fit, and models that hold no sample."""

import pickle
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import skfrna
from skfrna.cluster import ConsensusUMAPClusterer, ConsensusUMAPSearch
from skfrna.cluster.failed_libraries import learn_flat_rule
from skfrna.cluster.graph.cohort_views import view_cohort
from skfrna.cluster.predict import learn_axes, learn_classifier, place
from skfrna.datasets import make_ffpe_cohort
from skfrna.decisions import recording
from skfrna.preprocessing import CountNormalizer


def quick(**parameters):
    return ConsensusUMAPClusterer(**{"n_embeddings": 8, "random_state": 0, **parameters})


def test_a_new_sample_does_not_depend_on_its_neighbours_in_the_call(groups):
    X, _ = groups([70, 50, 40], n_genes=20, spacing=0.7)
    model = quick().fit(X)
    rng = np.random.default_rng(0)
    new = X[::3] + rng.normal(size=X[::3].shape)
    new[rng.random(new.shape) < 0.03] = np.nan
    together = model.transform(new)
    np.testing.assert_allclose(together.sum(axis=1), 1)
    np.testing.assert_allclose(np.vstack([model.transform(row[None]) for row in new]), together, atol=1e-9)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).transform(new[::-1])[::-1], together, atol=1e-9)
    labels = model.predict(new)
    assert labels.tolist() == [model.predict(row[None])[0] for row in new]
    np.testing.assert_array_equal(labels[labels >= 0], together.argmax(axis=1)[labels >= 0])


def test_gaps_and_absent_genes():
    # The groups lie on a line, so shrinking toward the mean would move the outer ones to the middle.
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [60, 55, 50])
    X, new = rng.normal(size=(2, 165, 400)) + np.outer(truth, rng.normal(size=400))
    X[rng.random(X.shape) < 0.02], new[:, :240] = np.nan, np.nan
    model = quick(metric="euclidean").fit(X)
    np.testing.assert_array_equal(model.labels_, truth)
    np.testing.assert_array_equal(model.predict(new), truth)
    with pytest.raises(ValueError, match="Every gene is NaN in samples '0'"):
        model.predict(np.full((1, 400), np.nan))


def test_samples_that_are_mostly_gaps_make_no_subtype_of_their_own(groups):
    X, truth = groups([60, 50, 40], n_genes=200)
    scant = np.arange(150) % 3 == 0
    X[scant, :160] = np.nan
    with pytest.raises(ValueError, match=r"Samples '0', '3'.* more than half of the 200"):
        quick().fit(X)
    np.testing.assert_array_equal(quick().fit(X[~scant]).predict(X), truth)
    np.testing.assert_array_equal(quick().fit_predict(X, leave_out=scant), truth)
    # Genes that every sample lacks set none apart.
    X[:, :160] = np.nan
    np.testing.assert_array_equal(quick().fit_predict(X), truth)


def test_names_survive_transform(groups):
    X = pd.DataFrame(groups()[0]).add_prefix("gene").rename(index="S{}".format)
    affinities = quick(n_embeddings=8).fit_transform(X)
    assert affinities.index.equals(X.index)
    assert affinities.columns.tolist() == ["cluster0", "cluster1", "cluster2"]


def test_a_sample_with_a_handful_of_genes_is_not_placed():
    X, _ = make_blobs(60, n_features=100, random_state=0)
    model = ConsensusUMAPClusterer(8, random_state=0).fit(X)
    X[:, 20:] = np.nan
    assert (model.predict(X) == model.labels_).all()
    X[3, 0] = np.nan
    with pytest.raises(ValueError, match="'3' have fewer than 20 of the model's 100 genes"):
        model.predict(X)


def test_probabilities_are_calibrated_on_new_samples(groups):
    # Many genes and few samples: the training samples look far better separated than new ones do.
    expected, observed = [], []
    for seed in range(4):
        X, truth = groups([400, 400], n_genes=400, spacing=0.11, seed=seed)
        axes = learn_axes(view_cohort(X[::4], lambda: np.arange(200), None))
        classifier = learn_classifier(axes.features, truth[::4], axes.folds)
        chances = classifier.probabilities(place(X[1::2], axes.projection, None).features)
        expected.append(chances.max(axis=1).mean())
        observed.append(np.mean(chances.argmax(axis=1) == truth[1::2]))
    assert np.mean(observed) < 0.9
    assert np.mean(expected) == pytest.approx(np.mean(observed), abs=0.04)


def test_a_tumour_of_another_organ_gets_no_cluster(real_cohort):
    X, meta = real_cohort("carcinoma_su")
    known, new = X[meta["label"].isin(["BR", "OV", "LU"])], np.arange(81) % 4 == 0
    model = quick().fit(known[~new])
    assert np.mean(model.predict(X[meta["label"].isin(["PR", "LI"])]) < 0) >= 0.8
    assert np.sum(model.predict(known[new]) < 0) <= 1


def test_the_cohorts_own_kind_is_placed_with_or_without_gaps(groups):
    X, _ = groups([300, 300, 300], n_genes=300, spacing=1)
    model, new = quick().fit(X[::10]), np.delete(X, np.s_[::10], axis=0)
    assert np.mean(model.predict(new) < 0) < 0.01
    assert np.mean(model.predict(np.where(np.arange(300) < 40, new, np.nan)) < 0) < 0.01
    assert (model.predict(groups([20], n_genes=300, spacing=1, seed=1)[0]) < 0).all()


@pytest.mark.parametrize("estimator", [quick(), ConsensusUMAPSearch(15, "euclidean", "hdbscan", 8, random_state=0)])
def test_samples_that_are_left_out_shape_nothing_and_are_placed_afterwards(groups, estimator):
    X, truth = groups([50, 40, 30, 12], n_genes=200, spacing=1)
    out = (truth == 3) | (np.arange(len(X)) % 10 == 1)
    model = estimator.fit(X, leave_out=out)
    model = getattr(model, "best_estimator_", model)
    np.testing.assert_array_equal(model.labels_, np.where(truth == 3, -1, truth))
    np.testing.assert_array_equal(model.in_fit_, ~out)
    assert np.isnan(model.embeddings_[:, out]).all()
    assert pd.Series(model.labels_at(2)).groupby(truth).nunique().eq(1).all()
    assert (model.labels_at(2) < 0).tolist() == (truth == 3).tolist()
    assert model.clusters_["size"].tolist() == [50, 40, 30]
    with pytest.raises(ValueError, match="True or False"):
        estimator.fit(X, leave_out=out.astype(int))
    with pytest.raises(ValueError, match="leaves 0 samples"):
        estimator.fit(X, leave_out=np.ones(len(X), bool))


def test_failed_libraries_form_no_subtype():
    study, rng = make_ffpe_cohort(120, 500, n_batches=1, random_state=0), np.random.default_rng(0)
    counts, failed = study.counts.fillna(0).to_numpy(copy=True), np.arange(120) % 6 == 0
    # Reads from genomic DNA fall on every gene alike.
    counts[failed] = rng.poisson(20, (20, 500))
    X = CountNormalizer().fit_transform(counts)
    with recording() as decisions:
        model = quick().fit(X)
    np.testing.assert_array_equal(model.labels_ < 0, failed)
    assert [len(decision.names) for decision in decisions] == [20]
    assert (model.predict(X[failed]) < 0).all()
    assert adjusted_rand_score(study.clinical["subtype"][~failed], model.labels_[~failed]) > 0.95


def test_a_real_subtype_that_is_far_from_the_rest_is_no_failed_library(real_cohort):
    assert quick().fit(real_cohort("lung_bhattacharjee")[0]).in_fit_.all()


@pytest.mark.parametrize("n_genes", [100, 300, 2000])
def test_no_subtype_fails_on_a_panel_of_variable_genes_or_beside_one_other(real_cohort, n_genes):
    X, meta = real_cohort("lung_bhattacharjee")
    largest, *others = meta["label"].value_counts().index
    for cohort in [X, *(X[meta["label"].isin([largest, other])] for other in others)]:
        panel = cohort[cohort.var().nlargest(n_genes).index].to_numpy()
        assert learn_flat_rule(panel, np.ones(len(panel), bool)) is None


def test_among_log_ratios_the_samples_like_the_reference_have_not_failed(groups):
    X, truth = groups([60, 20], n_genes=300, spacing=1)
    np.testing.assert_array_equal(quick().fit_predict(X - X[truth == 1].mean(axis=0)), truth)


def test_failed_libraries_are_found_among_logs_that_go_below_zero():
    rng, failed = np.random.default_rng(0), np.arange(60) < 10
    counts = rng.poisson(np.where(failed[:, None], 20, rng.lognormal(3, 2, 20_000)))
    log_cpm = np.log2((counts + 0.5) / counts.sum(axis=1, keepdims=True) * 1e6)
    rule = learn_flat_rule(log_cpm, np.ones(60, bool))
    assert rule.levels.min() < 0
    np.testing.assert_array_equal(rule.marks(log_cpm), failed)


def test_the_sarcomas_clusters_do_not_follow_depth(real_cohort):
    counts, _ = real_cohort("sarcoma_ffpe_ff")
    X = CountNormalizer().fit_transform(skfrna.GeneFilter(n_top=5000).fit_transform(counts))
    depth, in_fit = counts.sum(axis=1), quick().fit(X).in_fit_
    assert 10 < np.sum(~in_fit) < 25
    assert depth[~in_fit].median() < depth[in_fit].median() / 20


@pytest.mark.parametrize("estimator", [quick(), ConsensusUMAPSearch(15, "euclidean", "hdbscan", 8, random_state=0)])
def test_a_shared_model_holds_no_sample_and_predicts_the_same(groups, estimator, tmp_path):
    X = pd.DataFrame(groups([20, 15, 12], n_genes=120)[0]).add_prefix("G").rename(index="patient{}".format)
    model = estimator.fit(X)
    skfrna.save(skfrna.for_sharing(model), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        shapes = [np.load(BytesIO(archive.read(name))).shape for name in archive.namelist() if name.endswith(".npy")]
    assert shapes
    assert not any(47 in shape for shape in shapes)
    shared = skfrna.load(tmp_path / "model")
    pd.testing.assert_frame_equal(shared.transform(X + 0.1), model.transform(X + 0.1))
    np.testing.assert_array_equal(shared.predict(X), model.labels_)
    with pytest.raises(ValueError, match="made for sharing"):
        getattr(shared, "best_estimator_", shared).labels_at(2)


def test_a_model_of_format_1_never_gives_minus_one_and_asks_for_a_refit_at_other_k():
    model = skfrna.load(Path(__file__).parents[1] / "io/models/saved/format-1.skfrna")["consensus"][-1]
    strangers = pd.DataFrame(np.random.default_rng(0).normal(size=(5, model.n_features_in_)))
    assert (model.predict(strangers.set_axis(model.feature_names_in_, axis=1)) >= 0).all()
    assert model.clusters_["size"].sum() == np.sum(model.labels_ >= 0)
    with pytest.raises(ValueError, match="Refit"):
        model.labels_at(2)
