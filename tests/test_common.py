"""What holds for every public estimator."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks, get_tags
from threadpoolctl import threadpool_limits

import skfrna
from skfrna.cohort.validation import CohortEstimator
from skfrna.datasets import make_ffpe_cohort
from skfrna.runtime.blas import blas_threads

COHORT = make_ffpe_cohort(48, 400, n_modules=2, n_batches=2, dropout=0, random_state=0)
CLASSES = [
    cls
    for cls in (*(getattr(skfrna, n) for n in skfrna.__all__), skfrna.prognosis.CohortScaler)
    if isinstance(cls, type) and issubclass(cls, CohortEstimator)
]

# The first column, under each name that the checks give it.
FIRST = {"first": ["x0", "col_0", "col0", "feature0", "var0"]}
# Required parameters, and those that keep the checks quick.
PARAMETERS = {
    "ComBat": {"batch": None},
    "ConsensusUMAPClusterer": {"n_embeddings": 8},
    "GeneSetScorer": {"gene_sets": FIRST, "min_genes": 1},
    "MicroenvironmentScorer": {"markers": FIRST},
    "CohortScaler": {"cohort": None},
    "PreffectImputer": {"max_epochs": 3},
    "ConsensusUMAPSearch": {
        "n_embeddings": 8,
        "n_neighbors": (5,),
        "geometries": ("euclidean",),
        "clusterers": ("hdbscan",),
    },
}
# scikit-learn's own data have no annotations; the cohort here has.
ANNOTATED = {
    "ComBat": {"batch": "batch"},
    "GeneMapper": {"table": {"G00001": "ESR1", "G00002": "ESR1"}},
    "GeneSetScorer": {"gene_sets": {"a": COHORT.counts.columns[:20].tolist()}},
    "MicroenvironmentScorer": {"markers": {"a": COHORT.counts.columns[:20].tolist()}},
    "CohortScaler": {"cohort": "batch"},
    "MetaGeneSurvival": {"covariates": "grade", "network": skfrna.WGCNATransformer(min_module_size=15)},
    "PreffectImputer": {"batch": "batch"},
    "MetaGeneClassifier": {"covariates": "grade"},
    "WGCNATransformer": {"min_module_size": 15},
}
EXPECTED_FAILURES = {
    "GeneAligner": {"check_dataframe_column_names_consistency": "Its job is to take other genes, in any order."},
}


class OnPlainTargets(skfrna.MetaGeneSurvival):
    """scikit-learn's checks know no survival outcome, so their targets stand for the times of events."""

    def fit(self, X, y):
        return super().fit(X, as_survival(y))

    def score(self, X, y):
        return super().score(X, as_survival(y))


def as_survival(y):
    if y is None:
        return None
    return pd.DataFrame({"event": True, "time": 1 + np.unique(np.asarray(y).ravel(), return_inverse=True)[1]})


def on_plain_targets(cls):
    return OnPlainTargets() if cls is skfrna.MetaGeneSurvival else build(cls)


def build(cls, **more):
    estimator = cls(**PARAMETERS.get(cls.__name__, {}) | more)
    return estimator.set_params(random_state=0) if "random_state" in estimator.get_params() else estimator


@estimator_checks.parametrize_with_checks(
    [on_plain_targets(cls) for cls in CLASSES],
    expected_failed_checks=lambda e: EXPECTED_FAILURES.get(type(e).__name__, {}),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("cls", CLASSES)
def test_names_and_set_output(cls):
    checks = [estimator_checks.check_dataframe_column_names_consistency]
    if hasattr(cls, "transform"):
        checks += [
            estimator_checks.check_get_feature_names_out_error,
            estimator_checks.check_transformer_get_feature_names_out,
            estimator_checks.check_transformer_get_feature_names_out_pandas,
            estimator_checks.check_set_output_transform,
            estimator_checks.check_set_output_transform_pandas,
            estimator_checks.check_global_output_transform_pandas,
        ]
    for check in checks:
        if check.__name__ not in EXPECTED_FAILURES.get(cls.__name__, {}):
            check(cls.__name__, on_plain_targets(cls))


@pytest.fixture(scope="module", params=CLASSES)
def fitted(request):
    """(estimator, X, y), fitted on the kind of values that it takes."""
    estimator = build(request.param, **ANNOTATED.get(request.param.__name__, {}))
    X = skfrna.annotate(COHORT.counts, COHORT.clinical[["batch", "grade"]])
    X = X if get_tags(estimator).input_tags.positive_only else skfrna.CountNormalizer().fit_transform(X)
    y = COHORT.clinical.subtype.to_numpy()
    if request.param is skfrna.MetaGeneSurvival:
        y = np.rec.fromarrays([COHORT.clinical.relapsed == 1, COHORT.clinical.time], names="event,time")
    return estimator.fit(X, y), X, y


def result(estimator, X):
    method = next(name for name in ("predict_proba", "transform", "predict") if hasattr(estimator, name))
    return np.asarray(getattr(estimator, method)(X), dtype=float)


def test_a_row_does_not_depend_on_its_neighbours(fitted):
    estimator, X, _ = fitted
    whole, rng = result(estimator, X), np.random.default_rng(0)
    for size in (1, 1, 7, len(X)):
        rows = rng.permutation(len(X))[:size]
        assert_allclose(result(estimator, X.iloc[rows]), whole[rows], rtol=1e-4, atol=1e-6)


def test_gene_order_does_not_matter_after_the_aligner(fitted):
    estimator, X, _ = fitted
    shuffled = skfrna.GeneAligner().fit(X).transform(X.sample(frac=1, axis=1, random_state=0))
    assert_allclose(result(estimator, shuffled), result(estimator, X), rtol=1e-6, atol=1e-9)


def test_a_second_fit_forgets_the_first_and_changes_no_input(fitted):
    estimator, X, y = fitted
    before, labels, state = X.copy(), y.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    again = clone(estimator).fit(X.iloc[10:, :300], y[10:]).fit(X, y)
    assert_array_equal(result(again, X), result(estimator, X))
    pd.testing.assert_frame_equal(X, before)
    assert_array_equal(y, labels)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_output_is_no_view_of_the_input(fitted):
    estimator, X, _ = fitted
    assert not np.shares_memory(result(estimator, X), X.to_numpy())


def test_n_jobs_changes_nothing(fitted):
    estimator, X, y = fitted
    twin = clone(estimator).set_params(**{"n_jobs": 2} if "n_jobs" in estimator.get_params() else {})
    assert_array_equal(result(twin.fit(X, y), X), result(estimator, X))


def test_saved_and_pickled_models_give_the_same_output(fitted, tmp_path):
    estimator, X, _ = fitted
    skfrna.save(estimator, tmp_path / "model")
    for again in (skfrna.load(tmp_path / "model"), pickle.loads(pickle.dumps(estimator))):
        assert_array_equal(result(again, X), result(estimator, X))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda X: X.assign(G00003=np.inf), "infinity.*'G00003'"),
        (lambda X: X.rename(columns={"G00004": "G00003"}), "Duplicate gene names: 'G00003'"),
        (lambda X: X.rename(index={"S0002": "S0001"}), "Duplicate sample ids: 'S0001'"),
        (lambda X: X.assign(G00003="high"), "'G00003' hold something else"),
    ],
    ids=["infinity", "duplicate gene", "duplicate sample", "text"],
)
def test_bad_input_is_named(fitted, damage, cause):
    estimator, X, y = fitted
    if isinstance(estimator, skfrna.GeneMapper) and "Duplicate gene" in cause:
        pytest.skip("Merging repeated genes is its job.")
    with pytest.raises(ValueError, match=cause):
        clone(estimator).fit(damage(X), y)


@pytest.mark.parametrize(
    ("name", "unwanted"),
    [
        ("__version__", "sklearn pandas numba torch umap matplotlib"),
        ("MetaGeneClassifier", "numba torch umap matplotlib skops statsmodels"),
        ("WGCNATransformer", "torch umap hdbscan matplotlib skops"),
        ("ConsensusUMAPClusterer", "torch umap matplotlib skops"),
        ("PreffectImputer", "umap hdbscan skops skorch torch_geometric"),
    ],
)
def test_nobody_pays_for_another_estimators_imports(name, unwanted):
    code = f"import sys, skfrna; skfrna.{name}; print(*set({unwanted!r}.split()) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_a_fit_that_fails_leaves_nothing_of_the_one_before(fitted):
    estimator, X, y = fitted
    twin, renamed = pickle.loads(pickle.dumps(estimator)), X.add_prefix("other")
    with pytest.raises(ValueError, match="infinity"):
        twin.fit(renamed.assign(otherG00003=np.inf), y)
    with pytest.raises(NotFittedError):
        result(twin, renamed)


@pytest.mark.parametrize("cls", [skfrna.ComBat, skfrna.PreffectImputer])
def test_the_outcome_cannot_be_preserved(cls):
    X, outcome = skfrna.annotate(COHORT.counts, COHORT.clinical), COHORT.clinical.relapsed
    X = np.log2(X + 1) if cls is skfrna.ComBat else X
    for name, y in [
        ("relapsed", outcome),
        ("relapsed", np.where(outcome, "no", "yes")),
        ("time", COHORT.clinical.time),
    ]:
        with pytest.raises(ValueError, match=f"'{name}' in preserve is the outcome"):
            cls(batch="batch", preserve=["grade", name]).fit(X, y)
    for y in (outcome, COHORT.clinical.time**2, outcome.astype("boolean").shift(), np.zeros(len(X), "?,f")):
        assert cls(batch="batch", preserve=["grade", "time"]).fit_transform(X, y).shape == X.shape


def test_blas_keeps_its_threads(fitted):
    estimator, X, y = fitted
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        Parallel(2, prefer="threads")(delayed(clone(estimator).fit)(X, y) for _ in range(2))
        assert blas_threads() == before


def test_numpy_strings_are_gene_names(fitted, tmp_path):
    estimator, X, y = fitted
    refitted = clone(estimator).fit(X.set_axis(list(np.array(X.columns, dtype=str)), axis=1), y)
    skfrna.save(refitted, tmp_path / "model.skfrna")
    assert_array_equal(refitted.feature_names_in_, X.columns)
    assert_allclose(result(skfrna.load(tmp_path / "model.skfrna"), X), result(estimator, X), rtol=1e-4, atol=1e-6)
