import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skfrna import CountNormalizer, GeneAligner, QuantileNormalizer, adapt
from skfrna.cohort import unusable_samples
from skfrna.cohort.aligner import on_model_scale
from skfrna.datasets import make_ffpe_cohort
from skfrna.decisions import recording
from skfrna.exceptions import ScaleError
from skfrna.io.models.format3 import upgrade_from_3


@pytest.fixture
def counts():
    return make_ffpe_cohort(40, 200, dropout=0, random_state=0).counts


@pytest.fixture
def logs(counts):
    return CountNormalizer().fit_transform(counts)


def test_reorders_drops_and_marks_absent_genes(logs):
    result = GeneAligner().fit(logs).transform(logs.iloc[:, :9:-1].assign(extra="text"))
    pd.testing.assert_frame_equal(result.iloc[:, 10:], logs.iloc[:, 10:])
    assert result.iloc[:, :10].isna().all(axis=None)


def test_no_overlap_shows_both_sides(logs):
    with pytest.raises(ValueError, match=r"'G00000'.*'ENSG00000'"):
        GeneAligner().fit(logs).transform(logs.add_prefix("ENS"))


@pytest.mark.parametrize("change", [np.exp2, lambda X: X - X.mean(), lambda X: X / np.log2(10)])
def test_other_scale_is_refused(logs, change):
    with pytest.raises(ValueError, match="adapt"):
        GeneAligner().fit(logs).transform(change(logs)[:1])


def test_depth_is_no_scale_but_logs_are(counts, logs):
    model = GeneAligner().fit(counts)
    for factor in (1000, 0.01):
        assert_allclose(model.transform((counts * factor).round()), (counts * factor).round())
    with pytest.raises(ValueError, match="trained on counts"):
        model.transform(logs)
    assert_allclose(adapt(model, counts * 5).transform(counts), counts)


def test_adapt_undoes_each_genes_shift_and_scale(logs):
    rng = np.random.default_rng(0)
    other = (logs * rng.uniform(0.1, 0.3, 200) + rng.normal(-5, 1, 200)).iloc[:, 20:].assign(G00020=1.0)
    model = make_pipeline(GeneAligner()).fit(logs)
    adapted = adapt(model, other)
    patient = adapted.transform(other[:1])
    assert_allclose(patient.iloc[:, 21:], logs.iloc[:1, 21:])
    assert patient.iloc[:, :21].isna().all(axis=None)
    assert_allclose(model.transform(logs), logs)
    with pytest.raises(ValueError, match="another scale"):
        adapted.transform(logs)


def test_adapt_refuses_what_it_cannot_learn_from(counts, logs):
    with pytest.raises(ValueError, match="at least 10 samples"):
        adapt(GeneAligner().fit(logs), logs[:9])
    with pytest.raises(ValueError, match="counts throughout"):
        adapt(GeneAligner().fit(counts), logs)
    with pytest.raises(ValueError, match="no step that can adapt"):
        adapt(QuantileNormalizer().fit(logs), logs)


def test_adapt_moves_a_small_panel_too(logs):
    panel = logs.iloc[:, :21]
    assert_allclose(adapt(GeneAligner().fit(panel), panel / 3 + 2).transform(panel / 3 + 2), panel)


@pytest.mark.parametrize("row", [0, 1, 17])
def test_one_sample_on_another_scale_is_refused_among_good_ones(counts, logs, row):
    shares = counts.div(counts.sum(axis=1), axis=0)
    for training, other in [(logs, logs * 0), (counts, logs), (counts, shares), (counts, np.log1p(1e3 * shares))]:
        mixed = training.copy()
        mixed.iloc[row] = other.iloc[row]
        with pytest.raises(ValueError, match=f"samples '{mixed.index[row]}' (the|are)"):
            GeneAligner().fit(training).transform(mixed)


def test_a_failed_sample_does_not_stretch_the_new_platform(logs):
    aligner, other = GeneAligner().fit(logs), logs + 5
    other.iloc[0] = 0
    assert_allclose(adapt(aligner, other).transform(other[1:]), adapt(aligner, other[1:]).transform(other[1:]))


def test_a_very_shallow_samples_denoised_counts_are_counts(counts):
    shallow = counts.copy()
    shallow.iloc[0] *= 100 / counts.iloc[0].sum()
    pd.testing.assert_frame_equal(GeneAligner().fit(counts).transform(shallow), shallow)


def test_each_unusable_sample_has_its_reason_and_the_rest_pass(logs):
    model, new = make_pipeline(GeneAligner()).fit(logs[:30]), logs[30:].copy()
    new.iloc[0] += 8
    new.iloc[1, 3:] = np.nan
    reasons = unusable_samples(model, new)
    assert reasons.str.partition(":")[0].tolist() == ["another scale", "too few of the model's genes", *[""] * 8]
    assert_allclose(model.transform(new[2:]), logs[32:])
    new.iloc[2:7] += 8
    with pytest.raises(ScaleError, match="adapt"):
        unusable_samples(model, new)


@pytest.mark.parametrize(("n_trained", "n_shared"), [(5, 5), (30, 30), (200, 12)])
def test_a_few_genes_show_another_scale(logs, n_trained, n_shared):
    aligner, new = GeneAligner().fit(logs.iloc[:30, :n_trained]), logs.iloc[30:, :n_shared]
    assert len(aligner.transform(new)) == 10
    with pytest.raises(ScaleError):
        aligner.transform(new[:1] + 8)


@pytest.mark.parametrize("name", ["nki150", "os_dlbcl_chop", "tcga_ov"])
def test_a_model_of_twelve_samples_takes_the_rest_of_its_cohort(real_cohort, name):
    X = real_cohort(name)[0].sample(frac=1, random_state=0)
    assert_allclose(GeneAligner().fit(X[:12]).transform(X[12:]), X[12:])


@pytest.mark.parametrize("text", [{}, {"note": "text"}])
def test_genes_are_found_under_other_names_on_the_record(logs, text):
    training = logs.iloc[:, :3].set_axis(["NUF2", "TP53", "ESR1"], axis=1)
    new = training.iloc[:, :2].set_axis(["CDCA1", "ENSG00000141510.18"], axis=1).assign(**text)
    with recording() as made:
        assert_allclose(GeneAligner().fit(training).transform(new), training.assign(ESR1=np.nan))
    assert "ESR1" in str(made) and "CDCA1" in str(made)


def test_an_aligner_of_format_3_matches_identical_names_and_still_guards():
    training = pd.DataFrame(np.random.default_rng(0).normal(8, size=(20, 2)), columns=["NUF2", "TP53"])
    aligner = GeneAligner().fit(training)
    entry = {"name": "GeneAligner", "fitted": aligner._schema.record_of(aligner) | {"ranges": {}}}
    vars(aligner).update(aligner._schema.attributes_from(upgrade_from_3(entry)["fitted"]))
    assert aligner.transform(training.rename(columns={"NUF2": "CDCA1"})).count().tolist() == [0, 20]
    with pytest.raises(ScaleError):
        aligner.transform(training + 8)


def test_a_samples_reason_does_not_depend_on_the_good_samples_beside_it():
    logs = np.random.default_rng(0).normal(8, size=(400, 2000)) + np.random.default_rng(1).normal(0, 0.2, (400, 1))
    aligner, good = GeneAligner().fit(logs[:20]), logs[20:]
    shifted = good[0] + np.linspace(0, 3, 31)[:, None]
    shifted[:, 100:1900] = np.nan
    beside_one, beside_all = (
        [unusable_samples(aligner, np.vstack([sample, others])).tolist()[:2] for sample in shifted]
        for others in (good[1:2], good[1:])
    )
    assert beside_one == beside_all
    assert beside_one[0] == ["", ""]
    assert beside_one[-1] == ["another scale: the values are shifted", ""]


@pytest.mark.parametrize(("trained", "stated"), [("counts", "log_counts"), ("log_counts", "counts")])
def test_counts_and_their_logs_convert_to_each_other(counts, trained, stated):
    forms = {"counts": counts, "log_counts": np.log1p(counts)}
    aligner = GeneAligner(trained).fit(forms[trained])
    for scale in (stated, "auto"):
        np.testing.assert_allclose(aligner.transform(on_model_scale(aligner, forms[stated], scale)), counts)
    assert on_model_scale(aligner, forms[trained], "auto") is forms[trained]
    with pytest.raises(ScaleError, match="the samples are TPM"):
        on_model_scale(aligner, counts, "linear")
