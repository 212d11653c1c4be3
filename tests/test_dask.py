"""The same results on a Dask cluster as on one core."""

import joblib
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skfrna
from skfrna.datasets import make_ffpe_cohort

COHORT = make_ffpe_cohort(90, 3000, dropout=0, random_state=0)
LOGS = skfrna.CountNormalizer().fit_transform(COHORT.counts.iloc[:, :600])


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


def consensus(n_jobs):
    return skfrna.ConsensusUMAPClusterer(32, n_jobs=n_jobs, random_state=0).fit(LOGS).consensus_matrix_


def sweep(n_jobs):
    return (
        skfrna.ConsensusUMAPSearch([10], ["spherical"], n_embeddings=24, n_jobs=n_jobs, random_state=0)
        .fit(LOGS)
        .setting_labels_
    )


def distributions(n_jobs):
    return skfrna.NBDistributionSelector(n_jobs=n_jobs).fit(COHORT.counts).log_likelihood_


def grid_search(n_jobs):
    model = make_pipeline(skfrna.WGCNATransformer(), skfrna.MetaGeneClassifier())
    cv, grid = skfrna.AnnotationKFold("batch"), {"wgcnatransformer__min_module_size": [20, 30]}
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=cv, n_jobs=n_jobs, error_score="raise")
    return search.fit(skfrna.annotate(LOGS, COHORT.clinical), COHORT.clinical.relapsed).cv_results_["mean_test_score"]


@pytest.mark.parametrize("work", [consensus, sweep, distributions, grid_search])
def test_same_result(client, work):
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        spread = work(-1)
    assert stream.data, "nothing ran on the cluster"
    assert_allclose(spread, work(1), rtol=1e-9)
