import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skfrna import annotate, datasets

REAL = pd.DataFrame({"ESR1": [90, 700, 1, 0], "KRT5": [10, 300, 9, 0]}, index=list("abcd"))
LABELS = ["LumA", "LumA", "Basal", "Basal"]
GENERATORS = [
    datasets.make_nb_counts,
    datasets.make_batch_cohort,
    datasets.make_subtype_cohort,
    datasets.make_matched_tissues,
    datasets.make_ffpe_cohort,
]


@pytest.mark.parametrize("make", GENERATORS)
def test_a_seed_fixes_the_cohort(make):
    first, again, other = (make(24, 20, random_state=seed) for seed in (0, 0, 1))
    assert first.counts.equals(again.counts)
    assert not first.counts.equals(other.counts)
    assert first.rates.index.equals(first.counts.index)
    assert first.rates.columns.equals(first.counts.columns)


@pytest.mark.parametrize("make", GENERATORS[:4])
def test_counts_are_nb_around_their_rates(make):
    cohort = make(1000, 30, theta=4, random_state=0)
    counts, rates = cohort.get("unshifted", cohort.counts).to_numpy(), cohort.rates.to_numpy()
    residuals = ((counts - rates) / np.sqrt(rates + rates**2 / 4))[rates > 1]
    assert abs(residuals.mean()) < 0.03
    assert residuals.var() == pytest.approx(1, abs=0.05)


def test_grid_covers_the_papers_cells():
    cohorts = list(datasets.make_nb_grid(2, 400, random_state=0))
    assert len({cohort.cell for cohort in cohorts}) == 28
    for cohort in cohorts:
        assert (cohort.mean.median(), cohort.theta.iloc[0]) == pytest.approx(cohort.cell, rel=0.03)
        assert np.log(cohort.mean).std() == pytest.approx(0.1, abs=0.02)


def test_dropout_hits_each_gene_at_its_rate():
    cohort = datasets.make_nb_counts(2000, 100, max_dropout=0.6, random_state=0)
    assert_allclose(cohort.dropped.mean(), cohort.dropout, atol=0.04)
    assert stats.kstest(cohort.dropout / 0.6, "uniform").pvalue > 0.01
    assert cohort.counts.equals(cohort.complete.mask(cohort.dropped, 0))


def test_dropout_leaves_nan_and_its_input_alone():
    counts = np.full((50, 4), 9.0)
    counts[::2] = np.nan
    damaged = datasets.add_dropout(counts, 1.0, random_state=0)
    assert np.isnan(damaged.counts[::2]).all()
    assert (damaged.counts == 0).sum() == damaged.dropped.sum() > 0
    assert (counts[1::2] == 9).all()


def test_stick_breaking_picks_pieces_regardless_of_length():
    # Of three pieces, one is then uniform and two are products of two uniforms; by length the mean would be -1.5.
    rng = np.random.RandomState(0)
    pieces = np.array([datasets.stick_breaking(3, random_state=rng) for _ in range(3000)])
    assert np.log(pieces).mean() == pytest.approx(-5 / 3, abs=0.04)
    assert datasets.stick_breaking(900, random_state=0).min() == pytest.approx(1e-8, rel=1e-4)
    assert datasets.stick_breaking(1).tolist() == [1]


def test_only_affected_genes_of_batch_one_are_shifted():
    cohort = datasets.make_batch_cohort(300, 400, n_subtypes=2, affected=0.6, random_state=0)
    added = (cohort.counts - cohort.unshifted).to_numpy()
    hit = np.outer(cohort.clinical.batch == 1, cohort.affected)
    assert (added[~hit] == 0).all()
    assert (added[hit].mean(), added[hit].std()) == pytest.approx((1000, 1), abs=0.1)
    assert cohort.affected.mean() == pytest.approx(0.6, abs=0.08)
    assert_allclose(cohort.rates, 1e6 * cohort.frequencies.loc[cohort.clinical.subtype])


def test_pseudo_synthetic_labels_may_come_in_any_form():
    by_id = pd.Series(LABELS, REAL.index, name="pam50")[::-1]
    for counts, labels in [(REAL, LABELS), (REAL, by_id), (annotate(REAL, by_id), "pam50"), (REAL.to_numpy(), LABELS)]:
        cohort = datasets.make_pseudo_synthetic(counts, labels, 400, random_state=0)
        assert_allclose(cohort.frequencies.loc[["Basal", "LumA"]], [[0.1, 0.9], [0.8, 0.2]])
        assert_allclose(cohort.counts.groupby(cohort.clinical.subtype).mean(), 1e5 * cohort.frequencies, rtol=0.12)


def test_graph_is_corrupted_at_the_given_rates():
    labels = datasets.make_subtype_cohort(200, random_state=0).clinical.subtype
    made = datasets.make_sample_graph(labels, false_negatives=0.8, false_positives=0.3, random_state=0)
    graph, same = made.graph.to_numpy(), labels.to_numpy()[:, None] == labels.to_numpy()
    assert made.graph.columns.equals(labels.index)
    assert (made.intact + np.eye(200) == same).all(axis=None)
    assert (graph == graph.T).all()
    assert graph.trace() == 0
    assert (graph[same].mean(), graph[~same].mean()) == pytest.approx((0.2, 0.3), abs=0.025)


def test_matched_tissues_need_each_other():
    cohort = datasets.make_matched_tissues(random_state=0)
    assert cohort.clinical.combination.value_counts().sort_index().tolist() == [125, 125, 250, 250, 250]
    kinds = cohort.rates.drop_duplicates()
    assert [len(kinds.filter(like=tissue).drop_duplicates()) for tissue in ("tumour:", "stroma:", ":")] == [4, 4, 5]
    assert_allclose(cohort.frequencies["stroma"].iloc[:, :50], 0.2 / 50)
    assert_allclose(cohort.rates.filter(like="tumour:").sum(axis=1), 1e5)


def test_matched_tissues_take_real_markers():
    markers = pd.DataFrame({"ESR1": [9, 8, 2, 1, 5], "KRT5": 1}, ["LumB", "LumA", "Her2", "Basal", "Normal"])
    cohort = datasets.make_matched_tissues(16, 3, tumour_frequencies=markers, random_state=0)
    assert_allclose(cohort.rates.loc[cohort.clinical.subtype == "LumB", "tumour:ESR1"], 1e5 * 0.8 * 0.9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.make_nb_counts(0), "n_samples"),
        (lambda: datasets.make_nb_counts(5, 5, theta=0), "theta"),
        (lambda: datasets.make_nb_counts(5, 5, max_dropout=2), "max_dropout"),
        (lambda: datasets.make_batch_cohort(5, 5, affected=-1), "affected"),
        (lambda: datasets.make_subtype_cohort(library_size=0), "library_size"),
        (lambda: datasets.make_pseudo_synthetic(-REAL), "Negative"),
        (lambda: datasets.make_pseudo_synthetic(REAL, LABELS[:3]), "4 samples"),
        (lambda: datasets.make_pseudo_synthetic(REAL, ["x", None, "y", "y"]), "missing for samples 'b'"),
        (lambda: datasets.make_pseudo_synthetic(REAL, list("xxyz")), "subtypes 'z'"),
        (lambda: datasets.make_sample_graph(["A", None]), "missing for samples '1'"),
        (lambda: datasets.make_matched_tissues(tumour_frequencies=REAL), "'Basal'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_cohort_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="fewer"):
        datasets.make_nb_counts(10**7, 10**6)


@pytest.mark.parametrize(("name", "value"), [("n_samples", 0), ("n_subtypes", 0), ("n_batches", 0), ("dropout", 3)])
def test_ffpe_cohort_names_a_bad_parameter(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        datasets.make_ffpe_cohort(**{name: value})
