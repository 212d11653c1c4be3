import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from joblib import Memory
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skfrna
from skfrna import AnnotationKFold, CountNormalizer, GeneAligner, GeneFilter, load, save
from skfrna.datasets import make_ffpe_cohort
from skfrna.numerics.moments import Moments


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def again(path):
    def save_and_load(model, **options):
        save(model, path, **options)
        return load(path, **options)

    return save_and_load


@pytest.fixture(scope="module")
def study():
    study = make_ffpe_cohort(45, 80, dropout=0, random_state=0)
    return skfrna.annotate(study.counts, study.clinical.batch), study.clinical.relapsed


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content.decode()) if name == member else content)


def pipeline():
    return make_pipeline(GeneAligner(), CountNormalizer(), StandardScaler(), SelectKBest(k=5), LogisticRegression())


@pytest.mark.parametrize(
    "options",
    [
        {"cv": AnnotationKFold("batch")},
        {"cv": AnnotationKFold("batch"), "scoring": "roc_auc"},
        {"cv": StratifiedKFold(2), "scoring": ["neg_log_loss", "balanced_accuracy"], "refit": "neg_log_loss"},
    ],
)
def test_a_fitted_search(again, study, options):
    grid = [{"countnormalizer": [CountNormalizer(), "passthrough"]}, {"selectkbest__k": np.arange(2, 4)}]
    search = GridSearchCV(pipeline().set_output(transform="pandas"), grid, **options).fit(*study)
    before = pickle.dumps(search)
    loaded = again(search)
    assert pickle.dumps(search) == before
    np.testing.assert_array_equal(loaded.predict_proba(study[0]), search.predict_proba(study[0]))
    pd.testing.assert_frame_equal(*(pd.DataFrame(s.cv_results_).map(repr) for s in (loaded, search)))
    assert loaded.score(*study) == search.score(*study)
    assert clone(loaded).fit(*study).best_score_ == search.best_score_


def test_a_randomised_search(again, study):
    space = {"logisticregression__C": stats.loguniform(0.1, 10), "selectkbest__k": range(2, 9)}
    search = RandomizedSearchCV(pipeline(), space, n_iter=2, cv=2, random_state=0).fit(*study)
    assert clone(again(search)).fit(*study).best_params_ == search.best_params_


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(np.eye(12, dtype="float32"), list("abcdefghijkl"), pd.Index(range(12), name="n")),
        pd.DataFrame({"id": [1, 2], "symbol": ["NA", None], "mixed": [1, "1"], "day": pd.to_datetime([0, 10**18])}),
        pd.DataFrame({"a": pd.array([1, None]), "b": pd.array(["x", None]), "c": pd.Categorical(["y", None])}),
        pd.DataFrame([["a", "b"]], pd.MultiIndex.from_tuples([("s", 1)], names=["sample", "batch"]), ["x", "x"]),
        pd.DataFrame(np.eye(2)).astype("Sparse[float]"),
        pd.DataFrame(),
        pd.Series([1.5, np.nan], ["a", "b"], name="centre"),
        pd.Series(["x", pd.NA], dtype=object),
    ],
)
def test_tables_as_parameters(again, table):
    loaded = again(FunctionTransformer(kw_args={"table": table})).kw_args["table"]
    (pd.testing.assert_frame_equal if table.ndim == 2 else pd.testing.assert_series_equal)(loaded, table)


@pytest.mark.parametrize(
    "value",
    [
        {7: "a", None: "b", (1, 2): "c", False: "d"},
        {"__skfrna__": "json"},
        [*"abcdefgh", 1, 2.5, None, True],
        ("a", [1, (2,)], {3}),
        Path("folder/file"),
        np.float32,
        np.log1p,
        GeneFilter,
    ],
)
def test_other_values_as_parameters(again, value):
    assert repr(again(FunctionTransformer(kw_args={"value": value})).kw_args["value"]) == repr(value)


def test_estimators_with_tables_and_an_adapted_copy(again, study):
    X = study[0]
    logs, ids = CountNormalizer().fit_transform(X), X.index.get_level_values(0)
    graph = pd.DataFrame(np.eye(len(X), k=1) + np.eye(len(X), k=-1), ids, ids)
    imputer = skfrna.PreffectImputer(graph=graph, max_epochs=1, random_state=0).fit(X)
    subtyper = skfrna.CentroidSubtyper(logs[:3].droplevel("batch").T - 5, logs.median()).fit(logs)
    shifted = logs / 2 + 1
    adapted = skfrna.adapt(GeneAligner().fit(logs), shifted)
    cases = [(imputer, "transform", X), (subtyper, "predict", logs), (adapted, "transform", shifted)]
    for model, method, data in cases:
        right = getattr(model, method)(data)
        np.testing.assert_array_equal(getattr(again(model), method)(data), right)


def test_a_cache_is_kept_and_not_created_by_loading(path, study):
    cache = path.with_name("cache")
    save(pipeline().set_params(memory=Memory(cache, verbose=0)).fit(*study), path)
    cache.rename(path.with_name("moved"))
    loaded = load(path)
    assert not cache.exists()
    loaded.fit(*study)
    assert any(cache.rglob("output.pkl"))


def test_optimisers_and_callbacks(again):
    import torch
    from skorch.callbacks import Checkpoint, EarlyStopping, LRScheduler

    callbacks = [EarlyStopping(patience=3), ("rate", LRScheduler(torch.optim.lr_scheduler.StepLR, step_size=2))]
    loaded = again(skfrna.PreffectImputer(optimizer=torch.optim.AdamW, callbacks=callbacks, device=torch.device("cpu")))
    assert (loaded.optimizer, loaded.device) == (torch.optim.AdamW, "cpu")
    assert vars(loaded.callbacks[0]) == vars(callbacks[0])
    assert vars(loaded.callbacks[1][1]) == vars(callbacks[1][1])
    with pytest.raises(ValueError, match=r"cannot be saved.*Checkpoint"):
        again(skfrna.PreffectImputer(callbacks=[Checkpoint()]))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (make_pipeline(FunctionTransformer(lambda X: X)), r"model.steps\[0\]\[1\].func is <lambda>"),
        (FunctionTransformer(json.dumps), "'json.dumps'.*trusted="),
        (GridSearchCV(GeneFilter(), {}, cv=(fold for fold in [])), r"model\.cv is"),
        (GeneFilter(Moments(1, 2, 3)), "min_cpm is skfrna.numerics.moments.Moments"),
    ],
)
def test_what_could_not_be_loaded_is_refused_and_the_earlier_file_stays(path, model, cause):
    path.write_text("earlier")
    with pytest.raises(ValueError, match=f"cannot be saved.*{cause}"):
        save(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_other_code_needs_trust(path, again):
    assert again(FunctionTransformer(json.dumps), trusted=[json.dumps]).func is json.dumps
    assert load(path, trusted=["json.dumps"]).func is json.dumps
    with pytest.raises(ValueError, match=r"'json.dumps'.*trusted="):
        load(path)


@pytest.mark.parametrize("name", ["save", "io.write_table", "os.system", "Unknown"])
def test_a_file_can_name_only_estimators(path, name):
    save(GeneFilter, path)
    rewrite(path, "model.json", lambda text: text.replace("GeneFilter", name))
    with pytest.raises(ValueError, match=f"needs '{name}'"):
        load(path)


def test_a_parameter_added_later_takes_its_default(again):
    old = GeneFilter()
    del old.min_cpm
    assert again(old).min_cpm == GeneFilter().min_cpm


def test_a_newer_format(path):
    save(GeneFilter(), path)
    rewrite(path, "skfrna.json", lambda _: json.dumps({"format": 99, "skfrna": "9.0"}))
    with pytest.raises(ValueError, match=r"format 99, from skfrna 9.0.*Upgrade"):
        load(path)


def test_a_damaged_file(path, study):
    model = GeneAligner().fit(study[0])
    save(model, path)
    whole = path.read_bytes()
    start = whole.index(b".npy") + 100
    changed = whole[:start] + bytes(8) + whole[start + 8 :]
    for content in (b"", whole[:-100], changed, pickle.dumps(BaseEstimator())):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or is not a model"):
            load(path)


def test_modules_given_as_views_and_groups(again):
    logs = np.log2(make_ffpe_cohort(20, 12, dropout=0, random_state=0).counts + 1)
    groups = pd.Series(["a", "b"] * 6, logs.columns).groupby(lambda gene: gene[-1] > "3").groups
    for modules in ({"M": frozenset(logs)}, {"M": dict.fromkeys(logs).keys()}, groups):
        model = skfrna.WGCNATransformer(modules=modules).fit(logs)
        pd.testing.assert_frame_equal(again(model).fit_transform(logs), model.transform(logs))


@pytest.mark.parametrize("name", ["model.json", "others.skops"])
def test_a_small_file_that_would_fill_the_memory_is_refused(path, name):
    text, inner = b"[" + b"[]," * 10_000_000 + b"[]]", io.BytesIO()
    with zipfile.ZipFile(inner, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("schema.json", text)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("skfrna.json", json.dumps({"format": 3, "skfrna": "0.4.0"}))
        archive.writestr(name, text if name == "model.json" else inner.getvalue())
    with pytest.raises(ValueError, match="500 MB of memory plus 50 times its size"):
        load(path)


def test_a_model_that_packs_too_well_still_opens(again, monkeypatch):
    monkeypatch.setattr("skfrna.io.models.size._ALLOWANCE", 0)
    model = GeneFilter()
    model.tallies = np.zeros(1_000_000, int)
    np.testing.assert_array_equal(again(model).tallies, model.tallies)
