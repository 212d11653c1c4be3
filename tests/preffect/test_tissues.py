import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from skfrna import PreffectImputer, annotate
from skfrna.cohort import annotation_table
from skfrna.datasets import make_matched_tissues, make_nb_counts, make_subtype_cohort
from skfrna.metrics import median_relative_error
from skfrna.preffect import annotation_graph, join_tissues

TISSUES = ["tumour", "stroma"]


def side_by_side(tumour, stroma):
    return tumour.add_prefix("tumour:").join(stroma.add_prefix("stroma:"))


def test_the_joint_latent_separates_crossed_subtypes_and_not_the_samples_without_stroma():
    cohort = make_matched_tissues(320, 25, random_state=0)
    X, paired, kind = cohort.counts.astype(float), np.arange(320) % 10 >= 3, cohort.clinical.combination
    X.loc[~paired, X.columns.str.startswith("stroma:")] = np.nan
    model = PreffectImputer(tissues=TISSUES, output="latent", random_state=0).fit(X)
    latent = model.transform(X)
    found = KMeans(5, n_init=10, random_state=0).fit(latent[paired]).predict(latent)
    assert adjusted_rand_score(kind[paired], found[paired]) > 0.95
    told_by_tumour = (cohort.clinical.subtype != "Basal").to_numpy()
    assert adjusted_rand_score(kind[told_by_tumour], found[told_by_tumour]) > 0.95
    stromal = KMeans(4, n_init=10, random_state=0).fit_predict(model.tissue_latent(X, "stroma")[paired])
    assert adjusted_rand_score(cohort.clinical.stroma[paired], stromal) > 0.95


def test_a_deep_second_tissue_informs_a_shallow_or_absent_first(log_error):
    shallow = make_subtype_cohort(400, 30, n_subtypes=4, library_size=40, theta=1, random_state=0)
    rng = np.random.default_rng(0)
    stroma = rng.poisson(100 * rng.lognormal(0, 1, (4, 30))[shallow.clinical.subtype.factorize()[0]])
    X = side_by_side(shallow.counts.astype(float), pd.DataFrame(stroma, shallow.counts.index))
    model = PreffectImputer(tissues=TISSUES, output="expected", random_state=0).fit(X)
    alone = PreffectImputer(output="expected", random_state=0).fit_transform(shallow.counts)
    assert model.transform(X).columns.equals(shallow.counts.columns)
    assert log_error(model.transform(X) + 0.3, shallow.rates + 0.3) < 0.85 * log_error(alone + 0.3, shallow.rates + 0.3)
    X.iloc[:, :30] = np.nan
    closest = np.corrcoef(model.transform(X), shallow.frequencies)[:400, 400:].argmax(axis=1)
    assert (shallow.frequencies.index[closest] == shallow.clinical.subtype).all()


def test_a_genes_level_in_the_second_tissue_predicts_it_in_the_first(hide):
    rng, frame = np.random.default_rng(0), make_nb_counts(100, 100).counts * 0
    patient = 200 * rng.lognormal(0, 0.5, frame.shape)
    tumour, stroma = frame + rng.poisson(patient), frame + rng.poisson(patient)
    masked = hide(tumour)
    alone = PreffectImputer(random_state=0).fit_transform(masked)
    both = PreffectImputer(tissues=TISSUES, random_state=0).fit_transform(side_by_side(masked, stroma.iloc[:, ::-1]))
    assert median_relative_error(tumour, both, masked.isna()) < 0.5 * median_relative_error(
        tumour, alone, masked.isna()
    )


@pytest.fixture
def long_table(study):
    table = study.clinical[["batch"]].assign(patient=[f"P{row // 2}" for row in range(90)], tissue=TISSUES * 45)
    return annotate(study.counts, table.assign(site=[f"H{row // 2 % 3}" for row in range(90)])).iloc[:-1]


def test_a_long_table_becomes_a_row_per_patient(long_table):
    wide = join_tissues(long_table)
    assert wide.shape == (45, 400) and wide.iloc[-1, 200:].isna().all()
    np.testing.assert_array_equal(wide.iloc[3], np.append(long_table.iloc[6], long_table.iloc[7]))
    assert set(annotation_table(wide)) == {"tumour:batch", "stroma:batch", "site"}
    with pytest.raises(ValueError, match="Duplicate samples"):
        join_tissues(long_table, patient="site")


def test_each_tissue_has_its_own_batch_graph_and_library_size(long_table):
    X = join_tissues(long_table)
    batch = {tissue: f"{tissue}:batch" for tissue in TISSUES}
    graph = {"stroma": annotation_graph(X[:-1], "site")}
    model = PreffectImputer(tissues=TISSUES, batch=batch, graph=graph, max_epochs=3, random_state=0).fit(X)
    np.testing.assert_allclose(model.transform(X).sum(axis=1), X.iloc[:, :200].sum(axis=1), rtol=0.2)
    assert model.attention(X, "stroma")["sample"].nunique() == 44
    with pytest.raises(ValueError, match="no graph"):
        model.attention(X, "tumour")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"tissues": ["tumour"]}, "'stroma:G00000'.*none of the tissues"),
        ({"tissues": [*TISSUES, "blood"]}, "no column of the tissues 'blood'"),
        ({"tissues": TISSUES, "graph": {"blood": "knn"}}, "graph is given for 'blood'"),
        ({"tissues": []}, "one or more"),
    ],
)
def test_a_wrong_layout_is_refused(params, message, long_table):
    with pytest.raises(ValueError, match=message):
        PreffectImputer(**params).fit(join_tissues(long_table))
