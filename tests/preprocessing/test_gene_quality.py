import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skfrna import annotate
from skfrna.decisions import recording
from skfrna.genome import annotate_genes
from skfrna.preprocessing.gene_quality import gene_qc

Y_GENES = ["RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY", "UTY", "USP9Y"]
SEX = np.array(["female", "male"] * 10)


def simulate(sex=SEX, depth=1.0, background=0.0):
    rng = np.random.default_rng(0)
    means = pd.DataFrame([np.r_[np.zeros(100), rng.lognormal(5, 1.5, 400)]] * len(sex)).add_prefix("G")
    means[Y_GENES] = np.outer(sex == "male", [900, 400, 200, 100, 50, 50])
    means = means.assign(XIST=(sex == "female") * 2000, **{"MT-CO1": 9000, "MT-RNR2": 20_000, "MTOR": 500})
    return pd.DataFrame(rng.poisson(means * depth + background), columns=means.columns)


@pytest.mark.parametrize("sex", [SEX, SEX[::2], SEX[1::2], SEX[:1]], ids=["both", "women", "men", "one"])
@pytest.mark.parametrize("lacking", [[], ["XIST"]])
def test_sex_is_inferred_for_each_sample_alone(sex, lacking):
    assert gene_qc(simulate(sex).drop(columns=lacking))["inferred_sex"].tolist() == sex.tolist()


def test_ensembl_ids_give_the_same_table():
    X = simulate()
    ids = (annotate_genes(X.columns)["ensembl_id"].dropna() + ".3").to_dict()
    table = gene_qc(X.rename(columns=ids))
    pd.testing.assert_frame_equal(table, gene_qc(X))
    assert_allclose(table["mitochondrial_share"], (X["MT-CO1"] + X["MT-RNR2"]) / X.sum(axis=1))


def test_logs_have_a_sex_only_with_xist_and_no_share_of_reads():
    logs = np.log2(simulate() / 3.3 + 0.7)
    assert gene_qc(logs, scale="log").to_dict("list") == {"inferred_sex": SEX.tolist()}
    assert gene_qc(logs.drop(columns="XIST"), scale="log").shape == (20, 0)


@pytest.mark.parametrize(("depth", "background"), [(0.001, 0), (0.01, 0), (0.01, 30), (1, 100), (0, 0)])
def test_shallow_and_contaminated_libraries_get_no_wrong_sex(depth, background):
    X = annotate(simulate(depth=depth, background=background).drop(columns="XIST"), pd.Series(SEX, name="sex"))
    assert not gene_qc(X, scale="counts")["sex_mismatch"].any()


def test_a_swap_is_found_and_other_labels_are_on_the_record():
    sheet = pd.Series(["M", " Female", "unknown", None, *SEX[4:]], name="Gender")
    X = simulate().astype(float)
    X.iloc[5] = np.nan
    with recording() as made:
        table = gene_qc(annotate(X, sheet))
    assert table.index[table["sex_mismatch"]].tolist() == [0, 1]
    assert [decision.names for decision in made] == [("unknown",)]


def test_codes_are_not_guessed():
    X = annotate(simulate(), pd.Series([1, 2] * 10, name="sex"))
    assert "sex_mismatch" not in gene_qc(X)
    with pytest.raises(ValueError, match="female and male; it has '1', '2'"):
        gene_qc(X, "sex")


def test_unnamed_genes_give_no_column():
    assert gene_qc(simulate().to_numpy()).shape == (20, 0)


@pytest.mark.parametrize("name", ["luad_ffpe_frozen", "ccrcc_ffpe_rnalater"])
def test_a_real_patients_samples_have_one_sex(real_cohort, name):
    counts, meta = real_cohort(name)
    sex = gene_qc(counts)["inferred_sex"]
    assert sex.notna().mean() > 0.95
    assert sex.nunique() == 2
    assert (sex.groupby(meta["patient"]).nunique() == 1).all()
