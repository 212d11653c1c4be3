import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from skfrna import ComBat, GeneAligner, adapt, annotate


def batched(sizes, n_genes=60, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.repeat(range(len(sizes)), sizes)
    clean = pd.DataFrame(rng.normal(8, 1, (len(codes), n_genes))).add_prefix("g")
    X = clean + rng.normal(0, 2, (len(sizes), n_genes))[codes]
    return annotate(X, pd.DataFrame({"batch": np.array(list("ABCD"))[codes]}))


@pytest.mark.parametrize(
    ("source", "answer", "params"),
    [
        ("expression", "combat", {}),
        ("expression", "combat_preserve", {"preserve": ["tumour", "age"]}),
        ("expression", "combat_reference", {"preserve": ["tumour", "age"], "reference": 2}),
        ("expression", "combat_mean_only", {"mean_only": True}),
        ("gapped", "combat_gapped", {"preserve": ["tumour", "age"]}),
    ],
)
def test_matches_sva(r_output, source, answer, params):
    X = annotate(r_output(source), r_output("samples"))
    assert_allclose(ComBat("batch", **params).fit_transform(X), r_output(answer), rtol=0, atol=1e-4)


@pytest.mark.parametrize("mean_only", [False, True])
def test_gene_constant_in_a_batch_passes_through(mean_only):
    X = batched([8, 8, 8])
    model = ComBat("batch", mean_only=mean_only)
    without = model.fit_transform(X)
    flag = np.repeat([1.0, 0, 0], 8)
    result = model.fit_transform(X.assign(flag=flag, never=np.nan))
    assert model.unadjusted_.tolist() == ["flag", "never"]
    assert_array_equal(result.flag, flag)
    assert_allclose(result[X.columns], without)


def test_batch_of_one_needs_mean_only():
    X = batched([10, 10, 1])
    model = ComBat("batch", mean_only=True)
    assert np.isfinite(model.fit_transform(X)).all(axis=None)
    assert not len(model.unadjusted_)
    with pytest.raises(ValueError, match=r"'C'.*mean_only"):
        ComBat("batch").fit(X)


@pytest.mark.parametrize("dtype", [bool, float])
def test_confounded_design_is_refused(dtype):
    X = annotate(batched([6, 6, 6]), pd.DataFrame({"treated": np.repeat([0, 1, 0], 6).astype(dtype)}))
    with pytest.raises(ValueError, match=r"'treated' is confounded with 'batch' \(batches 'B'\)"):
        ComBat("batch", preserve="treated").fit(X)


def test_new_batch_is_refused_averaged_or_adapted():
    X = batched([40, 40, 40])
    train, new = X[:80], X[80:]
    model = ComBat("batch").fit(train)
    with pytest.raises(ValueError, match=r"'C'.*'A', 'B'.*adapt"):
        model.transform(new)
    adapted = adapt(model, new)
    assert_allclose(adapted.transform(train), model.transform(train))
    assert (adapted.transform(new).mean() - model.transform(train).mean()).abs().max() < 0.2
    assert_allclose(adapted.transform(new[:1]), adapted.transform(new)[:1])
    assert model.batches_.tolist() == ["A", "B"]
    assert_allclose(model.set_params(handle_unknown="average").transform(new), new, atol=0.3)


def test_one_training_batch_is_the_reference_for_the_next():
    X = batched([40, 40])
    model = ComBat("batch").fit(X[:40])
    assert_array_equal(model.transform(X[:40]), X[:40])
    assert (adapt(model, X[40:]).transform(X[40:]).mean() - X[:40].mean()).abs().max() < 0.2


def test_counts_and_unknown_reference_are_refused():
    X = batched([5, 5])
    with pytest.raises(ValueError, match="takes log expression"):
        ComBat("batch").fit(2**X)
    with pytest.raises(ValueError, match="takes log expression"):
        ComBat("batch").fit(X).transform(2**X)
    with pytest.raises(ValueError, match="'Z' is none of the batches"):
        ComBat("batch", reference="Z").fit(X)


def test_gene_that_one_platform_lacks_is_adjusted_on_the_others():
    X = batched([30, 30, 30])
    gene = np.r_[np.full(30, np.nan), X.g0[30:60] - X.g0[30:60].mean() + 5, X.g0[60:] - X.g0[60:].mean() + 9]
    result = ComBat("batch").fit_transform(X.assign(g0=gene)).g0
    assert result[:30].isna().all()
    assert_allclose([result[30:60].mean(), result[60:].mean()], 7, atol=0.1)


@pytest.mark.parametrize("reference", [None, "B"])
def test_known_batch_is_not_corrected_twice_behind_an_adapted_aligner(reference):
    X = batched([60, 60])
    model = make_pipeline(GeneAligner(), ComBat("batch", reference=reference, handle_unknown="average"))
    centre = model.fit_transform(X).mean()
    adapted = adapt(model, X[:60])
    assert_allclose(adapted.transform(X[:60]).mean(), centre, atol=0.3)
    unseen = annotate(X[:60], pd.Series(["Z"] * 60, name="batch"))
    assert_allclose(adapted.transform(unseen), adapted.transform(X[:60]))


def test_default_reads_no_annotation_but_the_batch():
    X, y = batched([20, 20]), pd.Series([0, 1] * 20, name="relapsed")
    expected = ComBat("batch").fit_transform(X)
    assert_array_equal(ComBat("batch").fit(annotate(X, y), y).transform(annotate(X, 1 - y)), expected)


@pytest.mark.parametrize("batch", ["batch", None])
def test_technical_effects_are_removed_and_correlated_biology_is_kept(batch):
    rng = np.random.default_rng(0)
    X = batched([150, 150]) if batch else batched([300])
    tumour = rng.random(300) < 0.5
    quality, kit = rng.normal(7 + tumour, 1), rng.choice(["x", "y"], 300)
    X = X + np.outer(quality, rng.normal(size=60)) + np.outer(kit == "y", rng.normal(size=60)) + 3 * tumour[:, None]
    X = annotate(X, pd.DataFrame({"rin": quality, "kit": kit, "tumour": tumour}))
    model = ComBat(batch, preserve="tumour", remove=["rin", "kit"]).fit(X[::2])
    adjusted = model.transform(X[1::2])
    terms = np.column_stack([quality, kit == "y", tumour, np.ones(300)])[1::2]
    effects = np.linalg.lstsq(terms, adjusted)[0]
    assert np.abs(effects[:3] - [[0], [0], [3]]).mean(axis=1).max() < 0.3
    assert_allclose(model.transform(X[1:2]), adjusted[:1])


def test_a_removed_annotation_may_be_neither_preserved_nor_the_outcome():
    X = annotate(batched([20]), pd.Series(list("xy") * 10, name="kit"))
    with pytest.raises(ValueError, match="confounded"):
        ComBat(preserve="kit", remove="kit").fit(X)
    with pytest.raises(ValueError, match="'kit' in remove is the outcome"):
        ComBat(remove="kit").fit(X, pd.DataFrame({"event": [True, False] * 10, "time": np.arange(20.0)}))


def test_a_new_level_to_remove_is_refused_or_averaged():
    X = annotate(batched([21]), pd.Series([*"xy" * 10, "z"], name="kit"))
    with pytest.raises(ValueError, match="not trained on: 'z'"):
        ComBat(remove="kit").fit(X[:20]).transform(X)
    assert_allclose(ComBat(remove="kit", handle_unknown="average").fit(X[:20]).transform(X)[20:], X[20:])
