import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from skfrna.cluster import (
    ConsensusUMAPClusterer,
    annotation_agreement,
    reproducibility_curve,
    resampling_stability,
)
from skfrna.cohort import annotate
from skfrna.datasets import make_ffpe_cohort
from skfrna.preprocessing import CountNormalizer


@pytest.fixture(scope="module")
def cohort():
    return make_ffpe_cohort(120, 300, random_state=0)


def test_agreement_has_scipys_pvalues_and_finds_the_batch(cohort):
    clinical = cohort.clinical.assign(run=cohort.clinical["batch"].map({"run1": 1, "run2": 3, "run3": 2}), one="x")
    clinical = clinical.assign(patient=clinical.index + "p", age=clinical["age"].mask(np.arange(120) < 10))
    labels = pd.factorize(clinical["batch"])[0]
    labels[-5:] = -1
    table = annotation_agreement(annotate(cohort.counts, clinical), labels)
    assert set(table.index[:2]) == {"batch", "run"}
    np.testing.assert_allclose(table.loc[["batch", "run"], ["association", "ari"]], 1)
    assert table["association"][2:].max() < 0.3
    assert table.loc["one", "association"] == 0
    assert "patient" not in table.index
    crossed = pd.crosstab(labels[:-5], clinical["subtype"][:-5])
    assert table.loc["subtype", "pvalue"] == pytest.approx(stats.chi2_contingency(crossed).pvalue)
    ages = [ages for _, ages in clinical["age"][10:-5].groupby(labels[10:-5])]
    assert table.loc["age", "pvalue"] == pytest.approx(stats.kruskal(*ages).pvalue)
    assert table.loc["age", "n_samples"] == 105


def test_clusters_that_follow_depth_are_shown(cohort):
    depth, expression = cohort.counts.sum(axis=1), CountNormalizer().fit_transform(cohort.counts)
    labels = pd.qcut(depth, 3, labels=False)
    assert annotation_agreement(cohort.counts, labels).loc["depth", "association"] > 0.9
    assert annotation_agreement(expression, labels, depth=depth).loc["depth", "association"] > 0.9
    assert annotation_agreement(expression, labels).empty
    for trivial in (0, -1):
        assert annotation_agreement(cohort.counts, np.full(120, trivial)).loc["depth", "pvalue"] == 1
        annotated = annotate(expression, cohort.clinical["batch"])
        assert annotation_agreement(annotated, np.full(120, trivial)).loc["batch", "association"] == 0


def test_resampling_tells_real_clusters_from_arbitrary_ones(groups):
    X, _ = groups([150, 30], n_genes=200)
    found = resampling_stability(KMeans(4, n_init=5), X, n_resamples=10, random_state=0)
    clusters = found.clusters.set_index("size")
    assert clusters.loc[30].tolist() == [1, 1, 0]
    assert clusters.drop(30)["jaccard"].max() < 0.6
    assert found.resamples["n_clusters"].tolist() == [4] * 10
    again = resampling_stability(KMeans(4, n_init=5), X, n_resamples=10, random_state=0, n_jobs=2)
    pd.testing.assert_frame_equal(again.clusters, found.clusters)


def test_resampling_takes_a_pipeline_and_named_labels():
    cohort = make_ffpe_cohort(90, 400, n_batches=1, random_state=0)
    pipeline = make_pipeline(CountNormalizer(), ConsensusUMAPClusterer(16))
    found = resampling_stability(pipeline, cohort.counts, cohort.clinical["subtype"], n_resamples=2, random_state=0)
    assert found.clusters.index.tolist() == ["A", "B", "C"]
    assert found.clusters["recovered"].eq(1).all()


def test_the_curve_is_the_agreement_of_separate_fits_and_rises(groups):
    X, _ = groups([70, 50, 40], n_genes=20, spacing=0.7)
    model = ConsensusUMAPClusterer(n_clusters="modal", refine=False, random_state=3)
    curve = reproducibility_curve(model, X, [40, 1, 10], n_repeats=2)
    assert not hasattr(model, "n_features_in_")
    fits = [model.set_params(n_embeddings=10, random_state=seed).fit_predict(X) for seed in (3, 4)]
    assert curve.loc[10, "ari"] == adjusted_rand_score(*fits)
    assert curve.loc[1, "ari"] < curve.loc[40, "ari"]


@pytest.mark.parametrize("seed", range(3))
def test_agreement_has_scikit_learns_rand_index(seed):
    labels, noise = np.random.default_rng(seed).integers(3, size=(2, 50))
    X = annotate(pd.DataFrame(np.ones((50, 2))), pd.Series(labels + noise, name="site"))
    assert annotation_agreement(X, labels).ari["site"] == pytest.approx(adjusted_rand_score(labels, labels + noise))


def test_agreement_tests_only_the_chosen_annotations(cohort):
    X, labels = annotate(cohort.counts, cohort.clinical[["batch", "age"]]), cohort.clinical["subtype"]
    assert sorted(annotation_agreement(X, labels, annotations="batch").index) == ["batch", "depth"]
    with pytest.raises(ValueError, match="no annotation 'stage'"):
        annotation_agreement(X, labels, annotations=["stage"])


def test_resampling_draws_whole_patients(groups):
    class CountsSamples(KMeans):
        def fit_predict(self, X):
            assert X.groupby("patient").size().eq(3).all()
            return super().fit_predict(X)

    X = annotate(pd.DataFrame(groups([30, 30])[0]), pd.Series(np.arange(60) // 3, name="patient"))
    assert resampling_stability(CountsSamples(2), X, n_resamples=3, random_state=0).resamples["ari"].eq(1).all()


def test_replicates_add_no_evidence_to_an_agreement(cohort):
    clinical = cohort.clinical[["batch", "age"]].assign(patient=np.arange(120)).reset_index(drop=True)
    thrice, labels = clinical.loc[clinical.index.repeat(3)].reset_index(drop=True), np.arange(120) % 3
    once = annotation_agreement(annotate(pd.DataFrame(np.full((120, 2), -1.0)), clinical), labels)
    again = annotation_agreement(annotate(pd.DataFrame(np.full((360, 2), -1.0)), thrice), labels.repeat(3))
    pd.testing.assert_series_equal(again["pvalue"], once["pvalue"])
