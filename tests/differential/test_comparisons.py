import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skfrna import annotate, differential_expression
from skfrna.differential import marker_genes
from skfrna.differential.least_squares import Design, fit_genes
from skfrna.differential.moderation import f_test
from skfrna.exceptions import InputError

ROWS = np.arange(24)
CASE = ROWS % 2 == 1


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    means = rng.lognormal(4, 1.5, 200) * rng.uniform(0.5, 2, (12, 1)).repeat(2, axis=0)
    return (
        pd.DataFrame(rng.negative_binomial(10, 10 / (10 + means)), dtype=float).add_prefix("g").add_prefix("s", axis=0)
    )


@pytest.fixture
def logs():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(24, 40)))


def with_annotations(X, **columns):
    return annotate(X, pd.DataFrame(columns, X.index))


@pytest.mark.parametrize("seed", range(4))
def test_weighted_fits_with_gaps_match_statsmodels(seed):
    rng = np.random.default_rng(seed)
    terms, strata = rng.normal(size=(30, 3)), rng.permutation(30) % 6
    values, weights = rng.normal(size=(30, 5)), rng.gamma(2, size=(30, 5))
    values[(rng.random(values.shape) < 0.2) | np.outer(strata == 2, [1, 0, 0, 0, 0]).astype(bool)] = np.nan
    # The last term is there twice.
    fit = fit_genes(values, Design(terms[:, [0, 1, 2, 2]], strata, 2), weights)
    for gene, known in enumerate(~np.isnan(values.T)):
        design = np.hstack([terms[known], pd.get_dummies(strata[known])])
        expected = sm.WLS(values[known, gene], design, weights[known, gene]).fit()
        assert_allclose(fit.effects[gene], expected.params[:2], atol=1e-5)
        assert fit.freedom[gene, 0] == expected.df_resid
        assert_allclose(f_test(fit)[1][gene], expected.f_test(np.eye(design.shape[1])[:2]).pvalue, rtol=1e-4)


def test_reference_sets_the_direction(counts):
    tissue = np.where(CASE, "tumour", "normal")
    table, flipped = differential_expression(counts, tissue), differential_expression(counts, tissue, "tumour")
    assert (table.columns.name, flipped.columns.name) == ("tumour vs normal", "normal vs tumour")
    assert_allclose(table["statistic"], -flipped["statistic"], atol=1e-6)
    ordered = with_annotations(counts, tissue=pd.Categorical(tissue, ["tumour", "unused", "normal"]))
    assert_frame_equal(differential_expression(ordered, "tissue"), flipped)


def test_a_few_whole_numbers_are_groups_and_others_a_trend(logs):
    for grade in (ROWS % 3 + 1, ROWS % 3 + 1.0):
        assert differential_expression(logs, grade).columns.name == "2, 3 vs 1"
    twice = pd.concat([logs, logs + 1], ignore_index=True)
    nodes = with_annotations(twice, nodes=np.arange(48) % 13, patient=range(48))
    assert differential_expression(nodes, "nodes").columns.name == "per unit of nodes"
    assert differential_expression(logs, ROWS % 3 / 2).columns.name == "per unit of group"
    table = differential_expression(logs, ROWS % 3 + 1, reference=2)
    assert table.columns.name == "1, 3 vs 2"
    assert_allclose(table["log_fold_change"].abs(), table.filter(like="[").abs().max(axis=1))


def test_every_scale_of_counts_gives_one_answer(counts):
    table = differential_expression(counts, CASE)
    assert_frame_equal(differential_expression(np.log2(counts + 1), CASE), table)
    assert_frame_equal(differential_expression(counts.astype(int), CASE, scale="counts"), table)
    as_logs = differential_expression(np.log2(counts + 20), CASE, scale="log")
    assert_allclose(
        differential_expression(counts + 20, CASE, scale="linear").log_fold_change.median(),
        as_logs.log_fold_change.median(),
        atol=0.01,
    )


def test_samples_without_a_group_or_reads_are_left_out(counts):
    groups = pd.Series(np.where(CASE, "b", "a"), counts.index, name="group").mask(ROWS == 0)
    counts.iloc[1], counts.iloc[2] = 0, np.nan
    assert_frame_equal(differential_expression(counts, groups), differential_expression(counts[3:], groups[3:]))


def test_a_gene_that_cannot_be_tested_has_no_pvalue(counts):
    counts = counts.assign(silent=0, one_sided=counts["g0"].where(CASE), gapped=counts["g0"].where(ROWS > 5))
    table = differential_expression(counts, CASE)
    assert table.index.tolist() == counts.columns.tolist()
    assert table.loc[["silent", "one_sided"], ["log_fold_change", "pvalue", "qvalue"]].isna().all(axis=None)
    assert table.loc["gapped"].notna().all()


def test_thinning_follows_neither_order_nor_writes_to_the_input(counts):
    counts[CASE] = np.random.default_rng(0).binomial(counts[CASE].astype(int), 0.2)
    counts.iloc[0, 0], counts.iloc[2, 1] = np.nan, 7.5
    X = with_annotations(counts, case=CASE)
    before = X.copy()
    table = differential_expression(X, "case")
    assert_frame_equal(differential_expression(X.iloc[::-1, ::-1], "case")[::-1], table)
    assert_frame_equal(X, before)


def test_copies_of_a_patient_add_nothing(logs):
    X = with_annotations(logs.iloc[ROWS.repeat(3)].reset_index(drop=True), patient=ROWS.repeat(3))
    X.iloc[::3, 0] = np.nan
    table = differential_expression(X, CASE.repeat(3))
    assert_allclose(table["log_fold_change"], differential_expression(logs, CASE)["log_fold_change"], atol=1e-6)
    assert_allclose(table["pvalue"], differential_expression(logs, CASE)["pvalue"], rtol=0.05)


def test_one_patient_in_both_groups_does_not_cost_the_others(logs):
    logs.loc[CASE, 0] += 3
    patients = np.array([0, 0, *ROWS[2:]])
    assert differential_expression(with_annotations(logs, patient=patients), CASE).loc[0, "pvalue"] < 1e-6


def test_a_batch_within_which_patients_lie_is_harmless(logs):
    paired = with_annotations(logs, patient=ROWS // 2)
    nested = with_annotations(logs, patient=ROWS // 2, run=ROWS // 8)
    table = differential_expression(nested, CASE, covariates="patient", batch="run")
    assert_frame_equal(table, differential_expression(paired, CASE), atol=1e-6)


@pytest.mark.parametrize(
    ("annotations", "options", "cause"),
    [
        ({"batch": ROWS % 4, "age": ROWS}, {"covariates": "age"}, "'case' is confounded with 'batch':"),
        ({"a": CASE + ROWS, "b": ROWS}, {"covariates": ["a", "b"]}, "'case' is confounded with 'a', 'b'"),
        ({"patient": ROWS % 2}, {}, "24 samples of 2 patients are too few"),
        ({}, {"reference": "tumour"}, "reference='tumour' is none of the groups of 'case': 'False', 'True'"),
        ({"case": "tumour"}, {}, "2 to 50 groups; it has 'tumour'"),
        ({"case": 3.5}, {}, "numbers that differ"),
        ({"case": np.nan}, {}, "numbers that differ"),
        ({}, {"batch": "run"}, "no annotation 'run'"),
        ({"age": np.where(ROWS, 60, np.nan)}, {"covariates": "age"}, "'age' is missing for samples 's0'"),
        ({}, {"scale": "tpm"}, "scale"),
    ],
)
def test_bad_designs_are_refused(counts, annotations, options, cause):
    with pytest.raises(ValueError, match=cause):
        differential_expression(with_annotations(counts, **{"case": CASE, **annotations}), "case", **options)


def test_ids_are_no_groups_and_zeros_no_data():
    X = np.random.default_rng(0).normal(size=(120, 5))
    with pytest.raises(InputError, match="2 to 50 groups"):
        marker_genes(X, np.arange(120) // 2)
    with pytest.raises(InputError, match="zero or missing"):
        differential_expression(0 * X, np.arange(120) % 2)


def test_groups_in_another_order_are_refused(counts):
    with pytest.raises(ValueError, match="another order"):
        differential_expression(counts, pd.Series(CASE, counts.index)[::-1])


def test_markers_compare_a_group_with_the_mean_of_the_rest(logs):
    labels = np.array([-1, np.nan, *[0] * 4, *[1] * 6, *[2] * 12])
    table = marker_genes(logs, labels)
    assert table.index.unique("group").tolist() == [0, 1, 2]
    assert table.loc[1, "statistic"].is_monotonic_decreasing
    expected = logs[labels == 1].mean() - logs[np.isin(labels, [0, 2])].mean()
    assert_allclose(table.loc[1, "log_fold_change"].sort_index(), expected, atol=1e-6)


@pytest.mark.parametrize("alone", [0, 2])
def test_a_group_that_is_a_batch_has_no_markers_and_spares_the_others(logs, alone):
    labels = ROWS % 3
    X = with_annotations(logs, batch=labels == alone)
    table, others = marker_genes(X, labels), marker_genes(logs, np.where(labels == alone, -1, labels))
    assert table.loc[alone, "pvalue"].isna().all()
    assert_allclose(
        table.loc[1, "log_fold_change"].sort_index(), others.loc[1, "log_fold_change"].sort_index(), atol=1e-5
    )
    with pytest.raises(InputError, match="confounded with 'batch'"):
        marker_genes(with_annotations(logs, batch=labels), labels)


def test_cluster_labels_are_groups_and_no_trend():
    labels = np.arange(30) % 3
    logs = np.random.default_rng(0).normal(size=(30, 20))
    logs[labels == 1, 0] += 4
    table = differential_expression(logs, labels, scale="log")
    assert table.columns.name == "1, 2 vs 0"
    assert table.loc[0, "qvalue"] < 1e-6
