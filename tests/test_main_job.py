"""The two pipelines that the package is for, through scikit-learn's own tools."""

import numpy as np
import pandas as pd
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


def test_an_empty_library_changes_no_module_and_gets_no_risk(study):
    X, y = study[0].copy(), study[1].relapsed
    X.iloc[0] = 0
    model, without = risk_pipeline().fit(X, y), risk_pipeline().fit(X[1:], y[1:])
    assert adjusted_rand_score(model[-2].labels_, without[-2].labels_) > 0.9
    assert model[-1].left_out_.tolist() == ["S0000"]
    with pytest.raises(ValueError, match="missing for samples 'S0000'"):
        model.predict_proba(X[:5])


@pytest.mark.parametrize("step", [skfrna.PreffectImputer, skfrna.ComBat])
def test_adapt_learns_no_batch_from_a_few_patients(study, step):
    X = np.log2(study[0] + 1) if step is skfrna.ComBat else study[0]
    new = (study[1].batch == "run4").to_numpy()
    model = step(batch="batch").fit(X[~new])
    with pytest.raises(ValueError, match="new batches 'run4' have under 5 samples"):
        skfrna.adapt(model, pd.concat([X[~new][:10], X[new][:4]]))
    assert "run4" in skfrna.adapt(model, pd.concat([X[~new][:10], X[new][:5]])).batches_


def test_a_copy_under_another_id_is_not_tested_on(study):
    X, y = study[0].droplevel("batch"), study[1].relapsed
    twice, folds = pd.concat([X, X[:1].rename(lambda _: "copy")]), [(np.arange(100), np.arange(100, 201))]
    with pytest.raises(ValueError, match="tests 'copy' and trains on the same patients or on copies"):
        skfrna.prognosis.cross_validate_risk(risk_pipeline(None), twice, [*y, 0], cv=folds)
