import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skfrna import CountNormalizer, from_anndata, to_anndata
from skfrna.cohort import drop_annotations
from skfrna.io import read_annotations, read_cohort, write_expression


@pytest.fixture
def adata():
    counts = np.random.default_rng(0).poisson(50, (3, 60)).astype(float)
    obs = {"sample": ["x", "x", "y"], "age": [61, np.nan, 48], "lab": ["A", None, 7], "relapsed": [True, False, True]}
    var = pd.DataFrame(index=[f"G{i}" for i in range(60)])
    return anndata.AnnData(
        sparse.csr_matrix(counts), pd.DataFrame(obs, ["a", "b", "c"]), var, layers={"twice": 2 * counts}
    )


def test_there_and_back_through_an_estimator(adata):
    logs = CountNormalizer().fit_transform(from_anndata(adata))
    back = to_anndata(logs)
    np.testing.assert_allclose(back.X, CountNormalizer().fit_transform(adata.X.toarray()))
    assert back.obs_names.equals(adata.obs_names) and back.var_names.equals(adata.var_names)
    assert list(back.obs) == list(adata.obs) and back.obs["sample"].tolist() == ["x", "x", "y"]
    adata.obs["G0"] = drop_annotations(logs)["G0"]
    assert adata.obs.G0.tolist() == logs.G0.tolist()


def test_a_layer_is_copied(adata):
    X = from_anndata(adata, "twice")
    np.testing.assert_array_equal(X, 2 * adata.X.toarray())
    assert not np.shares_memory(X.to_numpy(), adata.layers["twice"])
    with pytest.raises(ValueError, match=r"no 'raw'.*layer=.*'twice'"):
        from_anndata(adata, "raw")


def test_annotations_of_any_type_reach_the_file(adata, tmp_path):
    write_expression(from_anndata(adata), tmp_path / "x.h5ad")
    sheet = read_annotations(tmp_path / "x.h5ad", samples=["a", "b", "c"], text_columns=["lab"]).fillna("?")
    assert sheet[["age", "lab"]].to_dict("list") == {"age": [61, "?", 48], "lab": ["A", "?", "7"]}
    backed = anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    np.testing.assert_array_equal(from_anndata(backed), adata.X.toarray())


def test_the_names_of_obs_are_its_ids(adata, tmp_path):
    anndata.AnnData(obs=adata.obs[["sample", "age"]]).write_h5ad(tmp_path / "x.h5ad")
    assert list(read_annotations(tmp_path / "x.h5ad").index) == ["a", "b", "c"]


def test_counts_in_raw_and_symbols_in_feature_name(tmp_path):
    whole = anndata.AnnData(np.array([[5.0, 9.0]]), var=pd.DataFrame({"feature_name": ["ESR1", "PGR"]}, ["E1", "E2"]))
    logs = whole[:, ["E2"]].copy()
    logs.X, logs.raw = np.log1p(logs.X), whole
    assert from_anndata(logs, "raw").to_dict("list") == {"E1": [5], "E2": [9]}
    logs.write_h5ad(tmp_path / "x.h5ad")
    assert read_cohort(tmp_path / "x.h5ad", sheet="raw", symbols=True).X.to_dict("list") == {"ESR1": [5], "PGR": [9]}
    assert read_cohort(tmp_path / "x.h5ad").decisions[["names", "option"]].to_numpy().tolist() == [[("raw",), "sheet"]]


def test_a_slash_in_the_name_of_an_annotation(adata, tmp_path):
    adata.obs["ER/PR"] = ["+", "-", "+"]
    write_expression(from_anndata(adata), tmp_path / "x.h5ad")
    assert anndata.read_h5ad(tmp_path / "x.h5ad").obs.ER_PR.tolist() == ["+", "-", "+"]
    adata.obs["ER_PR"] = 1
    with pytest.raises(ValueError, match="ER_PR"):
        to_anndata(from_anndata(adata))
