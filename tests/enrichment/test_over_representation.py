import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skfrna import WGCNATransformer, annotate
from skfrna.enrichment import driver_factors, enrich
from skfrna.enrichment.hypergeometric import log_upper_tail
from skfrna.io import read_gmt

GENES = np.array([f"G{i}" for i in range(500)])


def test_statistics_match_scipy():
    rng = np.random.default_rng(0)
    modules = {f"M{i}": rng.choice(GENES, size) for i, size in enumerate([5, 60, 400])}
    sets = {f"term {i}": [*rng.choice(GENES, rng.integers(1, 300)), "UNMEASURED"] for i in range(40)}
    table = enrich(modules, sets, GENES)
    assert len(table) == sum(bool(set(a) & set(b)) for a in modules.values() for b in sets.values())
    for row in table.itertuples():
        module, members = set(modules[row.module]), set(sets[row.term]) - {"UNMEASURED"}
        assert set(row.genes.split(";")) == module & members
        assert_allclose(row.pvalue, stats.hypergeom.sf(len(module & members) - 1, 500, len(members), len(module)))
    for _, rows in table.groupby("module"):
        of_all_sets = [*rows.pvalue, *[1] * (len(sets) - len(rows))]
        assert_allclose(rows.qvalue, stats.false_discovery_control(of_all_sets)[: len(rows)])
    assert table.module.value_counts()["M0"] < len(sets)


def test_random_lists_seldom_have_a_term(data_folder):
    sets = read_gmt(data_folder / "annotation" / "go_biological_process_2021.gmt.gz")
    universe, rng = np.array(sorted(set().union(*sets.values()))), np.random.default_rng(1)
    table = enrich({str(i): rng.choice(universe, 30, replace=False) for i in range(300)}, sets, universe)
    assert table.module[table.qvalue < 0.05].nunique() / 300 <= 0.05


def test_a_term_says_which_way_its_genes_run():
    rng = np.random.default_rng(0)
    signs = np.repeat([1, -1, 0], [60, 30, 110])
    X = pd.DataFrame(rng.normal(size=(40, 1)) * signs + rng.normal(0, 0.3, (40, 200)), columns=GENES[:200])
    model = WGCNATransformer(modules={"M1": GENES[:90]}).fit(X)
    sets = {"along": GENES[:30], "against": GENES[57:100], "both": GENES[50:70]}
    table = enrich(model, sets).set_index("term").loc[list(sets)]
    assert table.direction.tolist() == ["up", "down", "mixed"]
    assert table.n_against.tolist() == [0, 30, 10]


def test_no_shared_gene_gives_an_empty_table():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 50)), columns=GENES[:50])
    table = enrich(WGCNATransformer(modules={"M1": GENES[:20]}).fit(X), {"apart": GENES[30:40]})
    assert table.empty
    assert "direction" in table


def test_tail_does_not_underflow():
    result = log_upper_tail(np.array([900, 1]), np.array([1000, 5000]), np.array([1000, 5000]), 20000)
    assert_allclose(result, [stats.hypergeom.logsf(899, 20000, 1000, 1000), 0], atol=1e-7)


def test_matches_enrichr(data_folder):
    folder = data_folder / "annotation"
    with gzip.open(folder / "hallmark_v7.0.gmt.gz", "rt") as lines:
        sets = {term: genes for term, _, *genes in (line.rstrip().split("\t") for line in lines)}
    answer = pd.read_csv(folder / "enrichr_example.result.csv", index_col="gmt_term")
    genes = (folder / "enrichr_example.genes.txt").read_text().split()
    table = enrich({"list": genes}, sets, 20000).set_index("term").loc[answer.index]
    same = table.overlap.astype(str) + "/" + table.set_size.astype(str) == answer.Overlap
    assert same.sum() == 3
    expected = answer.loc[same, ["P-value", "Odds Ratio", "Combined Score"]]
    assert_allclose(table.loc[same, ["pvalue", "odds_ratio", "combined_score"]], expected, rtol=3e-4)


def test_universe_of_a_model_is_its_measured_genes():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 50)), columns=GENES[:50])
    model, panel = WGCNATransformer(modules={"M1": GENES[:20]}).fit(X), {"whole panel": np.char.lower(GENES[:50])}
    assert_allclose(enrich(model, panel).pvalue, 1)
    assert enrich(model, panel, 20000).pvalue.item() < 1e-30


@pytest.mark.parametrize(
    ("modules", "universe", "cause"),
    [
        ({"M1": ["G1"]}, None, "need a universe"),
        ({"M1": ["ENSG1"]}, GENES, "modules hold no gene"),
        ({"M1": "G1"}, GENES, "list of genes"),
        ({"M1": GENES[:5]}, 3, "smaller than"),
        (["G1"], GENES, "dict of name to genes"),
    ],
)
def test_bad_input(modules, universe, cause):
    with pytest.raises(ValueError, match=cause):
        enrich(modules, {"term": ["G1", "G2"]}, universe)


def test_drivers_must_agree_in_every_cohort():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    factors = ["UP", "DOWN", "FLIPS", "FLAT", "ABSENT"]
    sets = {f"{factor} CHEA": GENES[:20] for factor in factors} | {"UP_2": GENES[:10], "BYSTANDER": GENES[19:300]}
    cohorts = {}
    for name, flip in {"first": 2, "second": -2}.items():
        X = pd.DataFrame(
            rng.normal(size=(60, 5)) + np.outer(y, [2, -2, flip, 0, 2]), columns=[*factors[:4], "BYSTANDER"]
        )
        cohorts[name] = annotate(X, pd.Series(y + 1, name="grade")), y
    table = driver_factors(enrich({"M1": GENES[:20]}, sets, GENES), cohorts, grade="grade").loc["M1"]
    assert table.driver.to_dict() == {"UP": "up", "DOWN": "down", "FLIPS": "", "FLAT": "", "ABSENT": ""}
    assert table["grade_pvalue[first]"]["UP"] < 1e-6
    assert np.isnan(table["pvalue[first]"]["ABSENT"])
    assert driver_factors(enrich({"M1": GENES[:20]}, {"ALL": GENES}, GENES), cohorts).empty


def test_a_driver_is_tested_within_batches_and_against_the_event():
    rng, late = np.random.default_rng(0), np.arange(200) % 2
    died = rng.random(200) < 0.2 + 0.6 * late
    X = pd.DataFrame(rng.normal(size=(200, 2)) + 2 * np.column_stack([late, died]), columns=["BATCH", "REAL"])
    targets = enrich({"M1": GENES[:20]}, {"BATCH": GENES[:20], "REAL": GENES[:20]}, GENES)

    def drivers(X, y, **options):
        return driver_factors(targets, {"a": (X, y)}, **options).driver["M1"].to_dict()

    assert drivers(X, died) == {"BATCH": "up", "REAL": "up"}
    X = annotate(X, pd.Series(late, name="batch"))
    assert drivers(X, np.where(died, "dead", "living")) == {"BATCH": "", "REAL": "up"}
    assert drivers(X, np.where(died, "A", "B"), event="B") == {"BATCH": "", "REAL": "down"}
