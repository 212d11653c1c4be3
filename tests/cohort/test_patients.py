import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skfrna import CountNormalizer, annotate
from skfrna.cohort import copies, near_copies, patient_codes
from skfrna.cohort.folds import make_folds
from skfrna.cohort.patients import fold_units, replicate_codes
from skfrna.datasets import make_ffpe_cohort
from skfrna.decisions import recording
from skfrna.genome import annotate_genes, hallmarks
from skfrna.preprocessing import sample_qc


def population(rng, size=30, n_genes=300):
    return 8 + 0.2 * rng.normal(size=(size, 8)) @ rng.normal(size=(8, n_genes)) + 0.6 * rng.normal(size=(size, n_genes))


@pytest.mark.parametrize("repeats", [1, 2, 3, 5])
def test_replicates_are_one_patient(repeats):
    rng = np.random.default_rng(repeats)
    X = np.repeat(population(rng), repeats, axis=0) + 0.15 * rng.normal(size=(30 * repeats, 300))
    assert_array_equal(patient_codes(X), np.repeat(range(30), repeats))


def test_any_number_of_exact_copies_but_no_empty_libraries():
    counts = make_ffpe_cohort(12, 200, random_state=0).counts.to_numpy()
    X = np.vstack([counts, counts[[3] * 9], np.zeros((2, 200))])
    assert_array_equal(patient_codes(sparse.csr_array(X)), [*range(12), *[3] * 9, 12, 13])
    assert_array_equal(patient_codes(counts[[0, 1, 0]]), [0, 1, 0])


def test_the_annotation_overrules_the_values():
    X = pd.DataFrame(population(np.random.default_rng(0), 4)[[0, 0, 1, 2, 3]])
    assert_array_equal(patient_codes(annotate(X, pd.Series([None, None, 7, 2, 7], name="patient"))), [0, 1, 2, 3, 2])


@pytest.mark.parametrize("size", [2, 3, 5])
def test_a_small_remote_subtype_is_no_patient(size):
    rng = np.random.default_rng(size)
    X = population(rng, 60)
    X[:size] += rng.normal(scale=3, size=300)
    assert near_copies(X).empty


@pytest.mark.parametrize(("rank", "n_columns"), [(3, 3), (12, 12), (2, 100), (4, 100), (8, 100)])
def test_few_independent_columns_join_nobody(rank, n_columns):
    rng = np.random.default_rng(rank)
    assert near_copies(rng.normal(size=(400, rank)) @ rng.normal(size=(rank, n_columns))).empty


def test_the_shortlist_of_a_large_cohort_finds_the_same(monkeypatch):
    rng = np.random.default_rng(0)
    X = population(rng, 500)
    X[:20] = X[-20:] + 0.3 * rng.normal(size=(20, 300))
    exact = near_copies(X)
    monkeypatch.setattr(copies, "_MAX_EXACT_PAIRS", 0)
    assert len(exact) == 20
    pd.testing.assert_frame_equal(near_copies(X), exact)


def test_between_counts_and_another_platforms_logs():
    rng = np.random.default_rng(0)
    counts = make_ffpe_cohort(80, 400, dropout=0, random_state=0).counts
    arrays = CountNormalizer().fit_transform(counts)[40:].iloc[:, :100:-1].rename(str.lower)
    arrays = arrays * rng.uniform(0.3, 1, 299) + rng.normal(0, 2, 299) + rng.normal(0, 0.2, arrays.shape)
    pairs = near_copies(counts[:50], arrays)
    assert pairs.sample_id.tolist() == counts.index[40:50].tolist()
    assert pairs.copy_id.tolist() == arrays.index[:10].tolist()
    assert near_copies(counts, arrays.add_prefix("other")).empty


def test_one_sample_against_a_cohort():
    counts = make_ffpe_cohort(41, 400, dropout=0, random_state=0).counts
    assert near_copies(counts[:40], (counts[7:8] * 1.7).round()).sample_id.tolist() == ["S0007"]
    assert near_copies(counts[40:], counts[:40]).empty


def test_quality_control_names_the_copies_and_the_shifted_array():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(population(rng), [f"s{i}" for i in range(30)])
    X.loc["s9"] = X.loc["s4"] + 0.1 * rng.normal(size=300)
    X.loc["s0"] += 9
    for table in (sample_qc(X), sample_qc(2**X, scale="linear")):
        assert table.near_copies[table.near_copies != ""].to_dict() == {"s4": "s9", "s9": "s4"}
        assert table.reason[table.outlier].to_dict() == {"s0": "shifted"}


@pytest.mark.parametrize("name", ["tcga_brca_blind", "tcga_ov", "tcga_kirc_pairs", "carcinoma_su", "stomach_tcga"])
def test_real_strangers_are_not_joined(real_cohort, name):
    assert near_copies(real_cohort(name)[0]).empty


def test_real_cohorts_that_share_patients(real_cohort):
    nki, veer, vdx = (real_cohort(name) for name in ("nki150", "veer97", "vdx150"))
    pairs = near_copies(nki[0], veer[0])
    assert len(pairs) >= 40
    ages = nki[1].age[pairs.sample_id].to_numpy() - veer[1].age[pairs.copy_id].to_numpy()
    assert np.mean(np.abs(ages[~np.isnan(ages)]) <= 1) > 0.9
    assert near_copies(nki[0], vdx[0]).empty


def test_near_copies_of_two_stated_patients_share_a_fold():
    X = pd.DataFrame(population(np.random.default_rng(0), 20)[[*range(20), 0, 1]])
    X = annotate(X, pd.Series([*range(21), 5], name="patient"))
    assert patient_codes(X).max() == 20
    for units in (fold_units(X), fold_units(X, near_copies(X))):
        assert units[0] == units[20] != units[1] == units[5] == units[21]
    assert_array_equal(fold_units(X[:20], near_copies(X)), range(20))
    assert all((0 in fold.test) == (20 in fold.test) for fold in make_folds(X, np.arange(22) % 2))


def test_near_copies_are_replicates_only_where_a_comparison_has_no_other():
    rng = np.random.default_rng(0)
    X = np.repeat(population(rng, 12), 3, axis=0) + 0.1 * rng.normal(size=(36, 300))
    with recording() as made:
        assert_array_equal(replicate_codes(X, np.repeat(range(12), 3)), range(36))
        assert_array_equal(replicate_codes(X, np.repeat(["a", "b"], 18)), np.repeat(range(12), 3))
    assert [(decision.action, len(decision.names)) for decision in made] == [("assumed", 36), ("merged", 36)]
    stated = annotate(pd.DataFrame(X), pd.Series(np.repeat(range(12), 3), name="patient"))
    assert replicate_codes(stated, np.repeat(range(12), 3)).max() == 11


def test_near_copies_are_found_under_other_gene_names():
    genes = annotate_genes(hallmarks()["HALLMARK_E2F_TARGETS"]).dropna(subset="ensembl_id")
    X = pd.DataFrame(population(np.random.default_rng(0), 30, len(genes)), columns=genes.index)
    assert near_copies(X, X[4:5].set_axis(genes.ensembl_id, axis=1) + 0.01).sample_id.tolist() == [4]


def test_a_patient_is_the_same_as_a_number_and_as_text():
    X = annotate(pd.DataFrame({"ESR1": range(4)}), pd.Series([7, "7", 7.0, None], name="patient"))
    assert patient_codes(X).tolist() == [0, 0, 0, 1]
