import pytest
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

from skfrna import CountNormalizer, GeneAligner, MetaGeneClassifier, WGCNATransformer, annotate
from skfrna.datasets import make_ffpe_cohort


@pytest.fixture(scope="session")
def relapse_study():
    """A model fitted on 200 simulated patients, and 200 more."""
    cohort = make_ffpe_cohort(400, 600, n_batches=1, dropout=0, random_state=0)
    clinical = cohort.clinical.assign(batch=["a", "b", "c", "d"] * 100)
    X, y = annotate(CountNormalizer().fit_transform(cohort.counts), clinical), clinical.relapsed
    model = make_pipeline(GeneAligner(), WGCNATransformer(), MetaGeneClassifier(alpha=0.001)).fit(X[:200], y[:200])
    return Bunch(model=model, X=X[200:], y=y[200:], clinical=clinical[200:], modules=cohort.modules)
