import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from skfrna.cluster import CentroidSubtyper
from skfrna.cohort import annotate


@pytest.fixture(scope="module")
def pam50(real_cohort, data_folder):
    centroids = pd.read_csv(data_folder / "subtypes/pam50_centroids.csv", index_col=0)
    return *real_cohort("pam50_reference"), centroids


@pytest.fixture
def study():
    """Samples, their subtypes and the centroids."""
    rng, genes = np.random.default_rng(0), [f"G{i}" for i in range(60)]
    centroids = pd.DataFrame(rng.normal(size=(60, 3)), genes, list("ABC"))
    y = pd.Series(list("ABC") * 20, [f"S{i}" for i in range(60)])
    return centroids.T.loc[y].set_axis(y.index) + rng.normal(8, 3, 60) + rng.normal(0, 0.5, (60, 60)), y, centroids


@pytest.mark.filterwarnings("error")
def test_the_pam50_reference_is_reproduced(pam50):
    X, meta, centroids = pam50
    model = CentroidSubtyper(centroids, "cohort").fit(X.iloc[:, ::-1])
    np.testing.assert_array_equal(model.predict(X.iloc[:, ::-1]), meta["call"])
    np.testing.assert_allclose(model.transform(X.iloc[:, ::-1]), meta["cor_" + centroids.columns], atol=1e-3)


def test_a_lopsided_cohort_is_called_right_with_medians_or_balance(pam50):
    X, meta, centroids = pam50
    luminal = meta["call"].isin(["LumA", "LumB"])
    assert CentroidSubtyper(centroids, X[luminal].median()).fit(X).score(X[luminal], meta["call"][luminal]) < 0.6
    assert CentroidSubtyper(centroids, X.median()).fit(X[luminal]).score(X[luminal], meta["call"][luminal]) == 1
    mostly = luminal | (np.arange(200) % 8 == 0)
    cohort = annotate(X[mostly], luminal.rename("er"))
    assert CentroidSubtyper(centroids, balance="er").fit(cohort).score(cohort, meta["call"][mostly]) > 0.85


def test_correlations_are_scipys_with_gaps_and_ties(study):
    X, _, centroids = study
    X = X.round().mask(np.random.default_rng(1).random(X.shape) < 0.1).drop(columns="G7").assign(other=1.0)
    model = CentroidSubtyper(centroids, "cohort").fit(X)
    pd.testing.assert_series_equal(model.centre_, X.median().drop("other"), check_names=False)
    assert model.absent_genes_.tolist() == ["G7"]
    for sample, row in model.transform(X)[:10].iterrows():
        centred = (X.loc[sample] - X.median()).drop("other").dropna()
        np.testing.assert_allclose(row, [spearmanr(centred, centroids.loc[centred.index, c])[0] for c in centroids])
        np.testing.assert_array_equal(model.transform(X.loc[[sample]]).iloc[0], row)


def test_balanced_medians_are_those_of_a_cohort_with_equal_groups(study):
    X, _, centroids = study
    er = pd.Series(["+"] * 40 + ["-"] * 10 + [None] * 10, X.index, name="er")
    model = CentroidSubtyper(centroids, balance="er").fit(annotate(X, er))
    np.testing.assert_allclose(model.centre_, pd.concat([X[:40], *[X[40:50]] * 4]).median())


def test_learned_centroids_call_a_dominant_class_right(groups):
    X, y = groups([360, 20, 20], n_genes=100, spacing=0.7)
    assert CentroidSubtyper().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.97


def test_y_in_another_order_is_refused(study):
    X, y, _ = study
    with pytest.raises(ValueError, match="another order"):
        CentroidSubtyper().fit(X, y[::-1])


def test_one_sample_arrays_and_numeric_gene_ids(study):
    X, y, centroids = study
    assert CentroidSubtyper(centroids, X.median()).fit(X[:1]).predict(X[:1]) == ["A"]
    centred = (X - X.median()).to_numpy()
    np.testing.assert_array_equal(CentroidSubtyper(centroids, 0).fit(centred).predict(centred), y)
    X, centroids = X.set_axis(np.arange(60) + 100, axis=1), centroids.set_axis(np.arange(60) + 100)
    np.testing.assert_array_equal(CentroidSubtyper(centroids[::-1], X.median()).fit(X).predict(X), y)


def test_bad_input_is_named(study):
    X, y, centroids = study
    fitted, one_kind = CentroidSubtyper(centroids, "cohort").fit(X), annotate(X, pd.Series("+", X.index, name="er"))
    cases = {
        "y is None": lambda: CentroidSubtyper().fit(X),
        "only one class": lambda: CentroidSubtyper().fit(X, ["A"] * 60),
        "y is NaN for samples 'S0'": lambda: CentroidSubtyper().fit(X, y.where(y != "A")),
        "0 of the 60 centroid genes.*'G0'.*'probeG0'": lambda: CentroidSubtyper(centroids, 0).fit(
            X.add_prefix("probe")
        ),
        "cannot be centred on themselves": lambda: CentroidSubtyper(centroids, "cohort").fit(X[:3]),
        "so say how": lambda: CentroidSubtyper(centroids).fit(X),
        "centre must be": lambda: CentroidSubtyper(centroids, "mix").fit(X),
        "no finite value for 'G0'": lambda: CentroidSubtyper(centroids, X.median()[1:]).fit(X),
        "cannot be balanced": lambda: CentroidSubtyper(centroids, balance="er").fit(one_kind),
        "set only one": lambda: CentroidSubtyper(centroids, 0, balance="er").fit(X),
        "genes as the index": lambda: CentroidSubtyper(centroids.reset_index()).fit(X),
        "holds counts": lambda: fitted.predict(2**X),
        "same value for every gene": lambda: fitted.predict(X * 0),
        "stated to be centred": lambda: CentroidSubtyper(centroids, 0).fit(X),
        "a row for each gene": lambda: CentroidSubtyper(centroids.T, "cohort").fit(X),
        "less than min_coverage": lambda: fitted.predict(X.iloc[:, :20].reindex(columns=X.columns)),
    }
    for message, call in cases.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_centroids_and_centres_find_genes_under_their_former_symbols():
    centroids = pd.DataFrame({"luminal": [1, -0.5, -1], "basal": [-1, 1, 0.5]}, ["ESR1", "CDCA1", "KNTC2"])
    X = pd.DataFrame({"NDC80": [6, 12], "ESR1": [12, 5], "NUF2": [7, 13]})
    subtyper = CentroidSubtyper(centroids, pd.Series({"ESR1": 10, "CDCA1": 8, "KNTC2": 9})).fit(X)
    assert subtyper.centre_.to_dict() == {"ESR1": 10, "NUF2": 8, "NDC80": 9}
    assert subtyper.predict(X).tolist() == ["luminal", "basal"]
