import numpy as np
import pandas as pd
import pytest

from skfrna import GeneMapper

PROBES = {"p1": "ESR1", "p2": "PGR", "p3": "ESR1"}


def test_versions_and_par_y_copies_meet():
    ids = ["ENSG00000000001.20", "ENSG00000000002.1_3", "ENSG00000000001.20_PAR_Y", "ENSG00000000009.2", "AC0001.1"]
    table = pd.DataFrame({"id": ["ENSG00000000001.18", "ENSG00000000002"], "symbol": ["CD99", "NA"]})
    counts = pd.DataFrame([[90, 5, 4, 7, 1]], ["s"], ids)
    kept = GeneMapper(table).fit_transform(counts)
    assert kept.loc["s"].to_dict() == {"CD99": 94, "NA": 5, "ENSG00000000009": 7, "AC0001.1": 1}
    assert list(GeneMapper(table, unmapped="drop").fit(counts).get_feature_names_out()) == ["CD99", "NA"]


@pytest.mark.parametrize("logs", [False, True])
@pytest.mark.parametrize("n_genes", [6, 300])
def test_counts_are_summed_and_logs_averaged(logs, n_genes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(8, 2, (9, n_genes)) if logs else rng.poisson(9, (9, n_genes))).add_prefix("p")
    table = pd.Series(rng.integers(n_genes // 2, size=n_genes), X.columns).map("G{}".format)
    original = X.copy()
    right = X.T.groupby(table, sort=False).agg("mean" if logs else "sum").T.astype(float)
    mapper = GeneMapper(table).fit(X)
    pd.testing.assert_frame_equal(mapper.transform(X), right)
    pd.testing.assert_frame_equal(mapper.transform(X[3:4]), right[3:4])
    pd.testing.assert_frame_equal(X, original)


def test_missing_values():
    X = pd.DataFrame({"p1": [np.nan, np.nan], "p2": [1, 1], "p3": [4, np.nan]})
    assert GeneMapper(PROBES, combine="sum").fit_transform(X).ESR1.isna().all()
    np.testing.assert_array_equal(GeneMapper(PROBES, combine="mean").fit_transform(X).ESR1, [4, np.nan])


def test_old_symbols_join_current_ones_and_other_genes_stay():
    X = pd.DataFrame([[1, 2, 40]], columns=["SEPT2", "SEPTIN2", "ESR1"])
    assert GeneMapper({"SEPT2": "SEPTIN2"}).fit_transform(X).to_dict("list") == {"SEPTIN2": [3], "ESR1": [40]}


def test_an_ambiguous_identifier_is_unmapped():
    pairs = [("a", "X"), ("a", "X"), ("b", "X"), ("b", "Y"), ("c", "X /// Y"), ("d", "---"), ("e", None)]
    mapper = GeneMapper(pd.DataFrame(pairs)).fit(pd.DataFrame([range(5)], columns=list("abcde")))
    assert list(mapper.symbols_) == list("Xbcde")
    assert mapper.mapped_.tolist() == [True, False, False, False, False]


def test_numeric_ids_match_as_text():
    table = pd.DataFrame({"entrez": [2099, np.nan], "symbol": ["ESR1", "X"]})
    for name in (2099, "2099"):
        assert list(GeneMapper(table).fit_transform(pd.DataFrame({name: [1]}))) == ["ESR1"]


def test_repeated_columns_merge_without_a_table():
    X = pd.DataFrame([[1, 2, 40]], columns=["A", "B", "A"])
    assert GeneMapper().fit(X).transform(X).to_dict("list") == {"A": [41], "B": [2]}


@pytest.mark.parametrize(
    ("mapper", "cause"),
    [
        (GeneMapper(PROBES), "X has 'q1'; the table has 'p1'"),
        (GeneMapper("genes.gtf"), "read_gtf"),
        (GeneMapper(combine="max"), "combine"),
    ],
)
def test_errors(mapper, cause):
    with pytest.raises(ValueError, match=cause):
        mapper.fit(pd.DataFrame({"q1": [1]}))
