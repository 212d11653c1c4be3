import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skfrna.enrichment import chromosomal_linkage, chromosome_enrichment

GENES = [f"G{i}" for i in range(60)]
POSITIONS = pd.DataFrame({"gene": GENES, "chromosome": np.repeat(["1", "X"], 30), "start": range(0, 6000, 100)})
POSITIONS["end"] = POSITIONS.start + 10


def test_amplicon_stands_out():
    [row] = chromosome_enrichment({"M1": [*GENES[30:50], "UNPLACED"]}, POSITIONS, [*GENES, "UNPLACED"]).itertuples()
    assert (row.term, row.overlap, row.expected) == ("X", 20, 10)
    assert_allclose(row.pvalue, stats.hypergeom.sf(19, 60, 30, 20))


def test_neighbours_are_found_alike_only_if_they_are():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 60)).cumsum(axis=1), columns=GENES)
    result = chromosomal_linkage(X, POSITIONS, random_state=0)
    assert len(result.pairs) == 30 * 29
    assert_allclose(result.statistic, stats.spearmanr(result.pairs.distance, result.pairs.correlation).statistic)
    assert result.pvalue == 0.001
    shuffles = (X.set_axis(rng.permutation(GENES), axis=1) for _ in range(30))
    pvalues = [chromosomal_linkage(X, POSITIONS, n_permutations=99, random_state=0).pvalue for X in shuffles]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_unknown_genes_are_shown():
    with pytest.raises(ValueError, match=r"'ESR1'.*'G0'"):
        chromosomal_linkage(pd.DataFrame({"ESR1": [1, 2, 3]}), POSITIONS)


def test_numeric_ids_and_nullable_dtypes_change_nothing():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 60)), columns=GENES)
    numbered = POSITIONS.assign(gene=range(100, 160)).convert_dtypes()
    result = chromosomal_linkage(X.set_axis(range(100, 160), axis=1).convert_dtypes(), numbered, random_state=0)
    assert_allclose(result[1:], chromosomal_linkage(X, POSITIONS, random_state=0)[1:])
    as_a_model_holds_them = [str(gene) for gene in numbered.gene]
    [row] = chromosome_enrichment({"M1": as_a_model_holds_them[30:50]}, numbered, as_a_model_holds_them).itertuples()
    assert (row.term, row.overlap) == ("X", 20)


def test_positions_are_found_under_other_names():
    positions = pd.DataFrame({"chromosome": [17, 17, 6], "start": 0, "end": 9}, ["TP53", "ERBB2", "ESR1"])
    genes = ["ENSG00000141510.4", "HER2", "ESR1"]
    table = chromosome_enrichment({"M1": genes[:2]}, positions, genes)
    assert table[["term", "genes"]].to_numpy().tolist() == [["17", "ENSG00000141510.4;HER2"]]
