import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skfrna import annotate, differential_expression, gene_set_test
from skfrna.differential import marker_genes
from skfrna.enrichment import compare_genes_and_sets, markers_and_sets
from skfrna.enrichment.null_scores import rotated_scores
from skfrna.exceptions import InputError
from skfrna.genome import hallmarks

ROWS = np.arange(18)
CASE = ROWS % 2 == 1
SETS = {f"set{i}": [f"g{j}" for j in range(30 * i, 30 * i + 30)] for i in range(12)}
REPAIR = "HALLMARK_DNA_REPAIR"


@pytest.fixture
def logs():
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(18, 900))).add_prefix("g")
    values.loc[CASE, SETS["set0"]] += 1
    values.loc[CASE, SETS["set1"]] -= 1
    return values


def walk(t, members):
    """The running sum at every gene, as Subramanian et al. define it."""
    t = t.sort_values(ascending=False)
    is_member = t.index.isin(members)
    return (t.abs() * is_member / t.abs()[is_member].sum() - ~is_member / np.sum(~is_member)).cumsum()


def test_scores_and_leading_edges_follow_the_definition(logs):
    table, t = gene_set_test(logs, CASE, SETS), differential_expression(logs, CASE)["statistic"]
    assert set(table.query("qvalue < 0.01").index) == {"set0", "set1"}
    assert table.loc["set0", "nes"] > 1.5 > -1.5 > table.loc["set1", "nes"]
    for name, row in table.iterrows():
        sums = walk(t, SETS[name])
        peak = sums.abs().idxmax()
        edge = sums.loc[:peak].index if sums[peak] > 0 else sums.loc[peak:].index[::-1]
        assert row["es"] == pytest.approx(sums[peak])
        assert list(row["leading_edge"]) == [gene for gene in edge if gene in SETS[name]]


def test_the_compiled_scores_are_those_of_a_full_sort():
    t = pd.Series(np.random.default_rng(0).normal(size=3000))
    members, bounds, ones = np.arange(400, dtype=np.uint32), np.array([0, 10, 100, 400]), np.ones(3000, np.float32)
    by_rank, across = np.linspace(1, -1, 3000), t.to_numpy(np.float32)[None].copy()
    rotations, shuffles = (
        (np.zeros(1, np.float32), across, 1e9 * ones, ones),
        (0 * ones, np.tile(ones, 2), np.zeros(1, int)),
    )
    means, scores = rotated_scores(0 * ones, rotations, shuffles, by_rank, (members, bounds), True)
    sets = np.split(members, bounds[1:-1])
    assert_allclose(scores[0], [walk(t, genes).abs().max() for genes in sets], atol=2e-3)
    ranks = t.rank(ascending=False).to_numpy(int) - 1
    assert_allclose(means[0], [abs(by_rank[ranks[genes]].mean()) for genes in sets], atol=2e-3)


def test_one_fit_gives_the_tables_of_both(logs):
    X = annotate(logs.mask(np.eye(18, 900, dtype=bool)), pd.DataFrame({"case": CASE, "age": ROWS**2}))
    options = {"design": "~ case + age", "contrast": "case"}
    genes, sets, t = compare_genes_and_sets(X, gene_sets=SETS, **options)
    assert_frame_equal(genes, differential_expression(X, **options))
    assert_frame_equal(sets, gene_set_test(X, gene_sets=SETS, **options))
    assert_allclose(t[sets["comparison"].iloc[0]], genes["statistic"])


def test_each_group_is_tested_against_the_rest(logs):
    labels = np.where(CASE, 2, ROWS // 2 % 3 - 1)
    genes, sets, _ = markers_and_sets(logs, labels, SETS)
    assert_frame_equal(genes, marker_genes(logs, labels))
    assert sets.index.unique("group").tolist() == [0, 1, 2]
    assert set(sets.loc[2].query("qvalue < 0.01").index) == {"set0", "set1"}


def test_three_groups_give_each_set_its_strongest_contrast(logs):
    row = gene_set_test(logs, np.where(CASE, "c", np.where(ROWS < 9, "a", "b")), SETS).loc["set0"]
    assert (row["comparison"], row["nes"]) == ("c", row["nes[c]"])
    assert row["qvalue"] < 0.01


def test_sets_that_x_lacks(logs):
    sets = {"few": ["g1", "g2"], "all": logs.columns}
    assert gene_set_test(logs, CASE, {**sets, "kept": SETS["set0"]}).index.tolist() == ["kept"]
    with pytest.raises(InputError, match="No gene set has min_genes=5"):
        gene_set_test(logs, CASE, sets)
    assert compare_genes_and_sets(logs, CASE, sets).sets.empty
    assert markers_and_sets(logs, CASE, {}).sets.empty


def test_one_true_set_is_found_among_thousands(logs):
    rng = np.random.default_rng(0)
    sets = {f"random{i}": logs.columns[60 + rng.choice(840, 10, replace=False)] for i in range(3000)}
    table = gene_set_test(logs, CASE, {**sets, "true": SETS["set0"]})
    assert table.query("qvalue < 0.05").index.tolist() == ["true"]


@pytest.fixture(scope="module")
def tumours(real_cohort):
    counts = real_cohort("lusc_tcga_raw")[0].iloc[:200]
    return counts.loc[:, counts.mean() >= 10].iloc[:, ::6].astype(int)


@pytest.fixture(scope="module")
def sets(tumours):
    return {name: tumours.columns.intersection(genes) for name, genes in hallmarks().items()}


def split(tumours, patients, kept, rng):
    counts = pd.DataFrame(rng.binomial(rng.permutation(tumours.to_numpy())[patients], kept), columns=tumours.columns)
    return annotate(counts, pd.Series(patients, name="patient"))


@pytest.mark.parametrize(
    ("patients", "depth", "changed"),
    [
        pytest.param(np.arange(6), 1, 0, id="three a group"),
        pytest.param(np.arange(20), 0.1, 0, id="unequal depths"),
        pytest.param(np.arange(20), 1, 0.1, id="random genes change"),
        pytest.param(np.arange(20), 1, 1, id="all genes change"),
        pytest.param(np.repeat(np.arange(12), [1, 1, 3, 3] * 3), 0.5, 0, id="repeated patients"),
    ],
)
def test_null_sets_keep_their_error_rate(tumours, sets, patients, depth, changed):
    is_case, tables = patients % 2 == 1, []
    for rng in map(np.random.default_rng, range(80)):
        effects = rng.normal(0, 2, tumours.shape[1]) * (rng.random(tumours.shape[1]) < changed)
        kept = 0.1 * np.where(is_case, depth, 1)[:, None] * np.exp2(np.minimum(np.outer(2 * is_case - 1, effects), 0))
        tables.append(
            gene_set_test(split(tumours, patients, kept, rng), is_case, sets, scale="counts", n_rotations=199)
        )
    assert 0.02 <= np.mean([np.mean(table["pvalue"] < 0.05) for table in tables]) <= 0.07
    # Eight or more of 80 happen one time in twenty at a true rate of 5%.
    assert sum((table["qvalue"] < 0.05).any() for table in tables) < 8


def test_a_planted_set_is_found(tumours, sets):
    patients, rows = np.arange(40), []
    kept = 1 - 0.3 * np.outer(patients % 2 == 0, tumours.columns.isin(sets[REPAIR]))
    for rng in map(np.random.default_rng, range(10)):
        rows.append(gene_set_test(split(tumours, patients, kept, rng), patients % 2, sets, scale="counts").loc[REPAIR])
    assert np.mean([row["qvalue"] < 0.05 and row["nes"] > 0 for row in rows]) >= 0.6


def test_a_set_stands_out_among_thousands_of_changed_genes(real_cohort):
    table = gene_set_test(annotate(*real_cohort("ccrcc_ffpe_rnalater")), "tissue", covariates="preservation")
    called = table.query("qvalue < 0.01")["nes"]
    assert called["HALLMARK_HYPOXIA"] > 0 > called["HALLMARK_OXIDATIVE_PHOSPHORYLATION"]


def test_the_sets_of_a_shallow_group_come_from_its_own_fit():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [10, 10, 4])
    means = rng.lognormal(4, 1.5, 900) * np.where(labels == 2, 0.01, 1)[:, None]
    means[labels == 1, :30] *= 2
    means[labels == 2, 30:60] *= 8
    counts = pd.DataFrame(rng.poisson(rng.gamma(5, means / 5))).add_prefix("g")
    sets = markers_and_sets(counts, labels, SETS).sets
    assert sets.query("qvalue < 0.01 and nes > 0").index.tolist() == [(1, "set0"), (2, "set1")]
    assert set(gene_set_test(counts, labels, SETS).query("qvalue < 0.01").index) == {"set0", "set1"}
