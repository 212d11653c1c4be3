"""The two pipelines that the package is for, through scikit-learn's own tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score, homogeneity_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import skfrna
from skfrna.datasets import make_ffpe_cohort


def risk_pipeline(batch="batch", n_top=None):
    return make_pipeline(
        skfrna.GeneAligner(),
        skfrna.GeneFilter(n_top=n_top),
        skfrna.NBDistributionSelector(),
        skfrna.PreffectImputer(batch=batch, handle_unknown="average", random_state=0),
        skfrna.CountNormalizer(),
        skfrna.WGCNATransformer(),
        skfrna.MetaGeneClassifier(),
    )


def subtype_pipeline(batch):
    return make_pipeline(
        skfrna.GeneFilter(),
        skfrna.PreffectImputer(batch=batch, random_state=0),
        skfrna.CountNormalizer(),
        skfrna.ConsensusUMAPClusterer(random_state=0),
    )


@pytest.fixture(scope="module")
def study():
    cohort = make_ffpe_cohort(200, 600, n_batches=4, random_state=1)
    return skfrna.annotate(cohort.counts, cohort.clinical[["batch"]]), cohort.clinical


def search(n_jobs=None):
    grid = {"wgcnatransformer__min_module_size": [20, 30]}
    cv = skfrna.AnnotationKFold("batch", n_splits=2)
    return GridSearchCV(risk_pipeline(), grid, scoring="roc_auc", cv=cv, n_jobs=n_jobs, error_score="raise")


def test_search_adapt_and_score_one_patient(study):
    X, clinical = study
    new, y = (clinical.batch == "run4").to_numpy(), clinical.relapsed
    panel = X[new].sample(frac=0.7, axis=1, random_state=0)
    model = skfrna.adapt(search(n_jobs=2).fit(X[~new], y[~new]), panel)
    risk = model.predict_proba(panel)[:, 1]
    assert roc_auc_score(y[new], risk) > 0.75
    assert abs(risk.mean() - y.mean()) < 0.15
    assert_allclose(model.predict_proba(panel[:1])[0, 1], risk[0], atol=1e-4)


def test_nested_cross_validation_holds_batches_out(study):
    X, clinical = study
    cv = skfrna.AnnotationKFold("batch", n_splits=2)
    assert cross_val_score(search(), X, clinical.relapsed, scoring="roc_auc", cv=cv, error_score="raise").min() > 0.7


def test_subtypes_are_found_and_are_not_the_batches(study):
    X, clinical = study
    assert adjusted_rand_score(clinical.subtype, subtype_pipeline("batch").fit_predict(X)) > 0.95


def test_real_ffpe_counts(real_cohort):
    counts, meta = real_cohort("ccrcc_ffpe_rnalater")
    X, cv = skfrna.annotate(counts, meta), skfrna.AnnotationKFold("preservation")
    aucs = cross_val_score(risk_pipeline("preservation", 2000), X, meta.tissue, scoring="roc_auc", cv=cv)
    assert np.mean(aucs) > 0.9


def test_real_subtypes(real_cohort):
    counts, meta = real_cohort("tcga_kirc_pairs")
    assert homogeneity_score(meta.tissue, subtype_pipeline(None).fit_predict(counts)) > 0.8
