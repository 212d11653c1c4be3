import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import false_discovery_control, pearsonr, ttest_rel
from sklearn.exceptions import NotFittedError

from skfrna import annotate
from skfrna.coexpression import WGCNATransformer, module_preservation
from skfrna.genome import annotate_genes, hallmarks


@pytest.fixture(scope="module")
def fitted(simulate):
    X = simulate()[0].assign(constant=1.0)
    return X, WGCNATransformer(power=6).fit(X)


def test_summary_genes_and_hubs(fitted):
    X, model = fitted
    assert model.summary_["color"].to_dict() == {"M1": "turquoise", "M2": "blue", "M3": "brown"}
    assert model.summary_["hex"].tolist() == ["#40E0D0", "#0000FF", "#A52A2A"]
    kme = X[model.modules_["M2"]].corrwith(model.transform(X)["M2"])
    assert model.hub_genes(3).query("module == 'M2'")["gene"].tolist() == kme.nlargest(3).index.tolist()
    assert model.summary_.loc["M2", "hub_gene"] == kme.idxmax()
    assert model.summary_.loc["M2", "variance_explained"] == pytest.approx((kme**2).mean())
    assert_allclose(model.genes_.query("module == 'M2'")["kme"], kme)
    assert model.genes_.loc["constant", ["label", "color"]].tolist() == [0, "grey"]


@pytest.mark.parametrize("table", ["modules_", "kme_", "scale_free_", "summary_", "genes_"])
def test_tables_need_a_fit(table):
    with pytest.raises(NotFittedError):
        getattr(WGCNATransformer(), table)


def test_trait_correlations(fitted):
    X, model = fitted
    meta_genes, rng = model.transform(X), np.random.default_rng(0)
    traits = pd.DataFrame({"age": meta_genes["M1"] + rng.normal(0, 2, 60), "site": rng.choice(["a", "b"], 60), "k": 1})
    traits.iloc[:9, :2] = np.nan
    table = model.trait_correlations(annotate(X, traits[["k"]]), traits[::-1])
    for trait, values in {"age": traits["age"], "site=b": 1.0 * (traits["site"] == "b")}.items():
        expected = pearsonr(meta_genes["M1"][9:], values[9:])
        assert_allclose(table.loc[("M1", trait), ["correlation", "pvalue", "n"]], [*expected, 51])
    assert table.xs("k", level="trait")["pvalue"].isna().all()
    assert_allclose(table["qvalue"].dropna(), false_discovery_control(table["pvalue"].dropna()))
    assert model.trait_correlations(X, traits["age"].to_numpy()).iloc[0, 0] == pytest.approx(table.iloc[0, 0])
    with pytest.raises(ValueError, match="not in the index of the annotations: 's0'"):
        model.trait_correlations(X, traits[1:])
    with pytest.raises(ValueError, match="60 samples and traits has 2"):
        model.trait_correlations(X, [1, 2])


def test_trait_tests_count_patients(fitted):
    X, model = fitted
    rng, patients = np.random.default_rng(0), np.arange(60).repeat(4)
    repeats = (X.iloc[patients] + rng.normal(0, 0.3, (240, X.shape[1]))).reset_index(drop=True)
    traits = pd.DataFrame(rng.normal(size=(60, 300))[patients])
    table = model.trait_correlations(annotate(repeats, pd.Series(patients, name="patient")), traits)
    assert set(table["n"]) == {60}
    assert 0.03 < np.mean(table["pvalue"] < 0.05) < 0.07


def test_a_trait_that_varies_within_patients_is_tested_there(fitted):
    X, model = fitted
    samples = pd.DataFrame({"patient": np.arange(60) // 2, "treated": np.arange(60) % 2}, X.index)
    scores = model.transform(X)["M1"].to_numpy()
    row = model.trait_correlations(annotate(X, samples), samples["treated"]).loc[("M1", "treated")]
    assert_allclose(row[["pvalue", "n"]], [ttest_rel(scores[1::2], scores[::2]).pvalue, 30])


def test_traits_match_numeric_sample_ids_to_text(fitted):
    X, model = fitted
    age = pd.Series(model.transform(X)["M1"].to_numpy(), range(100, 160), name="age")
    table = model.trait_correlations(X.set_axis(age.index.astype(str)), age[::-1])
    assert table.loc[("M1", "age"), "correlation"] == pytest.approx(1)


def test_counts_are_refused(fitted):
    X, model = fitted
    uses = [WGCNATransformer().fit, model.transform, model.edge_list, lambda new: module_preservation(model, new, X)]
    for use in uses:
        with pytest.raises(ValueError, match=r"takes log expression.*CountNormalizer"):
            use((2**X).round())


def test_edge_list_has_rs_weights(r_table):
    X, case = r_table("gaps"), "gaps/bicor/signed"
    model = WGCNATransformer(scale_free_fit=0.7, network="signed", correlation="bicor", min_module_size=12).fit(X)
    module = model.genes_.loc["g050", "module"]
    overlap = r_table("genes", case)["overlap_50"].set_axis(X.columns)[model.modules_[module]].drop("g050")
    edges = model.edge_list(X, module, min_weight=overlap.median() * 1.001)
    own = edges[(edges["source"] == "g050") | (edges["target"] == "g050")]
    expected = overlap[overlap > overlap.median() * 1.001].sort_values(ascending=False)
    assert own["source"].where(own["source"] != "g050", own["target"]).tolist() == expected.index.tolist()
    assert_allclose(own["weight"], expected, rtol=1e-4)
    assert len(model.edge_list(X, min_weight=0)) == sum(n * (n - 1) // 2 for n in model.module_sizes_)


def test_preservation_on_another_platform(simulate):
    X, truth = simulate(120, (70, 60, 50, 40, 35))
    model = WGCNATransformer().fit(X[:60])
    cohort = 3 * X[60:] - 20
    cohort.loc[:, truth == 2] = np.random.default_rng(0).normal(size=(60, 60))
    cohort = cohort.iloc[:, 10:-32].iloc[:, ::-1].assign(extra=1)
    table = module_preservation(model, X[:60], cohort, n_permutations=50, random_state=0)
    assert table["n_genes"].tolist() == [60, 60, 50, 40, 3]
    assert (table["z_summary"][["M1", "M3", "M4"]] > 10).all() and table["z_summary"]["M2"] < 2
    assert table["median_rank"].idxmax() == "M2" and np.isnan(table["z_summary"]["M5"])
    again = module_preservation(model.set_params(n_jobs=2), X[:60], cohort, n_permutations=50, random_state=0)
    pd.testing.assert_frame_equal(again, table)
    with pytest.raises(ValueError, match="Only 0 of the model's genes"):
        module_preservation(model, X[:60], cohort.add_prefix("other"))


def test_preservation_takes_counts_under_other_gene_names(simulate):
    X, _ = simulate(n_samples=120)
    genes = annotate_genes(hallmarks()["HALLMARK_E2F_TARGETS"]).dropna(subset="ensembl_id")[:160]
    X.columns = genes.index
    model = WGCNATransformer(6).fit(X[:60])
    counts = pd.DataFrame(np.random.default_rng(0).poisson(2 ** X[60:]), columns=genes["ensembl_id"])
    table = module_preservation(model, X[:60], counts, n_permutations=20, random_state=0)
    assert table["n_genes"].tolist() == [70, 50, 40]
    assert (table["z_summary"] > 2).all()
