import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from skfrna import CountNormalizer, GeneAligner, GeneFilter, QuantileNormalizer, adapt, annotate
from skfrna.datasets import make_ffpe_cohort
from skfrna.preprocessing import failed_libraries, sample_qc


def test_the_figures():
    counts = pd.DataFrame([[70, 20, 10, 0], [0, 0, 0, 0]], ["a", "b"])
    table = sample_qc(annotate(counts, pd.Series({"a": 1, "b": 2}, name="batch")))
    assert table.loc["a", ["depth", "detected_genes", "top_share", "missing_share"]].tolist() == [100, 3, 0.7, 0]
    assert table.reason.to_dict() == {"a": "", "b": "empty"}


@pytest.mark.parametrize("seed", range(3))
def test_batches_and_subtypes_are_not_outliers(seed):
    counts = make_ffpe_cohort(60, 600, random_state=seed).counts
    assert not sample_qc(counts).outlier.any()
    assert not sample_qc(np.log2(counts.div(counts.sum(axis=1), axis=0) * 1e5 + 1)).outlier.any()


@pytest.mark.filterwarnings("error")
def test_failed_libraries_are_flagged():
    rng = np.random.default_rng(0)
    counts = make_ffpe_cohort(60, 1000, random_state=0).counts.to_numpy(copy=True)
    counts[0] //= 50
    counts[1, :5] = 100 * np.nansum(counts[1])
    counts[2] = rng.permutation(counts[2])
    counts[3, :900] = 0
    counts[4] = np.nan
    original = counts.copy()
    table = sample_qc(counts)
    assert table.index[table.outlier].tolist() == [0, 1, 2, 3, 4]
    for reason, found in zip(
        ["low depth", "top genes", "unlike", "too few reads", "empty"], table.reason, strict=False
    ):
        assert reason in found
    np.testing.assert_array_equal(counts, original)


@pytest.mark.parametrize("centred", [False, True])
def test_log_expression(centred):
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.5, (40, 300)) + (0 if centred else rng.normal(8, 1.5, 300))
    logs[0] += rng.normal(0, 2, 300)
    logs[1] += 4
    table = sample_qc(logs)
    assert table.reason[table.outlier].to_dict() == {0: "unlike the cohort", 1: "shifted"}
    assert table.depth.isna().all() and (table.detected_genes == 300).all()


@pytest.fixture(scope="module")
def transcriptome():
    """Counts with silent genes, the last three samples being of another tissue."""
    rng = np.random.default_rng(0)
    levels = np.tile(rng.lognormal(0, 2.5, 4000), (40, 1))
    levels[-3:, :400] = rng.permutation(levels[0, :400])
    rates = levels * rng.gamma(5, size=levels.shape)
    return pd.DataFrame(rng.poisson(1e6 * rates / rates.sum(axis=1, keepdims=True))).add_prefix("g")


def test_new_libraries_are_judged_one_at_a_time(transcriptome):
    rng = np.random.default_rng(1)
    model = make_pipeline(GeneAligner(), GeneFilter(n_top=100), CountNormalizer()).fit(transcriptome[:30])
    shares = transcriptome.iloc[31] / transcriptome.iloc[31].sum()
    libraries = {reads: rng.multinomial(reads, shares) for reads in (0, 3, 20, 50_000)}
    libraries["DNA"] = rng.multinomial(500_000, 0.7 * shares + 0.3 / len(shares))
    libraries["other tissue"] = transcriptome.iloc[-1].to_numpy()
    new = pd.DataFrame(libraries, transcriptome.columns).T
    table = failed_libraries(new, model)
    assert table.reason.tolist() == ["empty", "too few reads", "too few reads", "", "genomic DNA", ""]
    assert table.background["DNA"] == pytest.approx(0.3, abs=0.03)
    alone = pd.concat([failed_libraries(new.iloc[[row], ::-1], model) for row in range(len(new))])
    pd.testing.assert_frame_equal(alone, table)
    assert failed_libraries(new.iloc[:, :3000], model).reason.equals(table.reason)


def test_another_tissue_has_not_failed_even_on_a_panel_of_its_markers(transcriptome):
    assert not failed_libraries(transcriptome).failed.any()
    assert not failed_libraries(transcriptome.iloc[:, :400]).failed.any()


@pytest.mark.parametrize("n_genes", [8, 40, 200])
def test_twenty_reads_fail_on_any_panel(transcriptome, n_genes):
    panel = transcriptome[transcriptome.mean().nlargest(n_genes).index].copy()
    panel.iloc[0] = np.random.default_rng(0).multinomial(20, np.full(n_genes, 1 / n_genes))
    assert failed_libraries(panel).query("failed").index.tolist() == [0]


def test_a_sample_without_a_small_panels_markers_has_not_failed():
    tumours, normal = np.tile([9000] * 6 + [300] * 6, (20, 1)), [0] * 6 + [300] * 6
    assert not failed_libraries(np.vstack([tumours, normal])).failed.any()


def test_a_shallower_run_of_sparse_counts_has_not_failed():
    rng = np.random.default_rng(0)
    micro_rnas = rng.poisson(np.r_[rng.lognormal(6, 2, 200), np.full(2000, 0.5)], (30, 2200))
    model = make_pipeline(GeneAligner()).fit(micro_rnas)
    assert not failed_libraries(rng.binomial(micro_rnas, 0.1), model).failed.any()


@pytest.mark.parametrize("logs", [False, True])
def test_an_adapted_model_judges_libraries_by_their_own_run(transcriptome, logs):
    steps = make_pipeline(GeneAligner(), QuantileNormalizer() if logs else CountNormalizer())
    model = steps.fit(CountNormalizer().fit_transform(transcriptome) if logs else transcriptome)
    # Probes give every gene a floor.
    run = transcriptome + np.random.default_rng(0).poisson(100, transcriptome.shape)
    adapted = adapt(model, run, "counts")
    run.iloc[0] = np.random.default_rng(0).multinomial(20, run.iloc[0] / run.iloc[0].sum())
    assert failed_libraries(run, adapted).query("failed").reason.to_dict() == {0: "too few reads"}


def test_a_model_of_logs_fails_only_an_empty_sample():
    logs = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (10, 30))).add_prefix("g")
    model = make_pipeline(GeneAligner("log")).fit(logs)
    logs.iloc[2] = np.nan
    assert failed_libraries(logs, model).query("failed").index.tolist() == [2]


def test_a_cohort_full_of_zeros_has_not_failed(transcriptome):
    rng = np.random.default_rng(0)
    with_dropout = transcriptome * (rng.random(transcriptome.shape) > 0.4)
    shallow = rng.binomial(transcriptome, 0.001)
    assert not failed_libraries(with_dropout).failed.any() and not failed_libraries(shallow).failed.any()


def test_near_copies_at_hand_are_used(transcriptome):
    copies = pd.DataFrame({"sample_id": [0], "copy_id": [2]})
    assert sample_qc(transcriptome[:4], copies=copies).near_copies.tolist() == ["2", "", "0", ""]


@pytest.mark.parametrize("name", ["ccrcc_ffpe_rnalater", "tcga_kirc_pairs", "sarcoma_mirna_two_runs"])
def test_no_sound_library_fails(name, real_cohort):
    counts = real_cohort(name)[0]
    for panel in (counts, *(GeneFilter(n_top=size).fit_transform(counts) for size in (200, 2000))):
        assert not failed_libraries(panel).failed.any()


def test_sarcomas_of_genomic_dna_fail(real_cohort):
    counts, meta = real_cohort("sarcoma_ffpe_ff")
    for cohort in (counts, counts[meta.preservation == "FFPE"]):
        table = failed_libraries(cohort).query("failed")
        assert table.reason[["S946", "T900"]].eq("genomic DNA").all()
        assert meta.preservation[table.index].eq("FFPE").all() and len(table) <= 12
