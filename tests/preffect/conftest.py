import numpy as np
import pytest

from skfrna import PreffectImputer, annotate
from skfrna.datasets import make_ffpe_cohort


@pytest.fixture(scope="session")
def study():
    """A cohort with three batches and a few gaps; `X` is its annotated counts."""
    study = make_ffpe_cohort(90, 200, random_state=0)
    study.X = annotate(study.counts, study.clinical[["batch", "subtype", "age"]])
    return study


@pytest.fixture(scope="session")
def fitted(study):
    """A model of the study's first 75 samples, with networks. Copy it before changing it."""
    return PreffectImputer(batch="batch", max_epochs=200, random_state=0, device="cpu").fit(study.X[:75])


@pytest.fixture(scope="session")
def log_error():
    """The root mean square difference between two tables' log frequencies."""

    def error(first, second):
        first, second = (np.asarray(each, dtype=float) for each in (first, second))
        first, second = (np.log(each / each.sum(axis=1, keepdims=True) + 1e-5) for each in (first, second))
        return np.sqrt(np.mean((first - second) ** 2))

    return error


@pytest.fixture(scope="session")
def hide():
    """A table with a random share of its counts set to NaN."""
    return lambda counts, share=0.1: counts.mask(np.random.default_rng(0).random(counts.shape) < share)
