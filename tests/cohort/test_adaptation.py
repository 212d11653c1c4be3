import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import skfrna
from skfrna import CountNormalizer, GeneAligner, adapt
from skfrna.cohort import gives_relative_risks
from skfrna.cohort.steps import without_scale_check
from skfrna.datasets import make_ffpe_cohort
from skfrna.exceptions import ScaleError

COHORT = make_ffpe_cohort(160, 400, n_batches=1, dropout=0, random_state=0)
COUNTS, Y = COHORT.counts, COHORT.clinical.relapsed.to_numpy()
LOGS = CountNormalizer().fit_transform(COUNTS)
RATES = COUNTS / np.random.default_rng(0).lognormal(0, 0.7, 400)
TPM = RATES.div(RATES.sum(axis=1), axis=0) * 1e6
FORMS = {"counts": COUNTS, "log_counts": np.log2(COUNTS + 1), "linear": TPM, "log": LOGS * 0.6 - 3}


def model_of(scale, *steps):
    normalizer = [skfrna.GeneFilter(), CountNormalizer()] if "counts" in scale else []
    steps = steps or (skfrna.WGCNATransformer(), skfrna.MetaGeneClassifier())
    return make_pipeline(GeneAligner(scale), *normalizer, *steps).fit(FORMS[scale][:100], Y[:100])


def risk(model, X):
    return model.predict_proba(X)[:, 1]


@pytest.mark.parametrize("trained_on", FORMS)
def test_every_scale_to_every_other_also_after_sharing(trained_on, tmp_path):
    model = model_of(trained_on)
    right = risk(model, FORMS[trained_on][100:])
    skfrna.save(skfrna.for_sharing(model), tmp_path / "model")
    for scale, X in FORMS.items():
        # TPM keep each sample's composition, which normalised counts do not.
        tolerance = 0.07 if "linear" in (trained_on, scale) else 0.04
        for stated in (scale, "auto"):
            skfrna.save(adapt(skfrna.load(tmp_path / "model"), X[100:], stated), tmp_path / "adapted")
            adapted = skfrna.load(tmp_path / "adapted")
            assert np.abs(risk(adapted, X[100:]) - right).mean() < tolerance, (scale, stated)
            assert_allclose(risk(adapted, X[100:101]), risk(adapted, X[100:])[:1], atol=1e-6)


def test_any_model_behind_the_normalizer_moves_to_logs():
    sets = {f"set{i}": COUNTS.columns[i::8].tolist() for i in range(4)}
    arrays = FORMS["log"][100:] + np.random.default_rng(0).normal(size=400)
    for step in (skfrna.GeneSetScorer(sets), skfrna.QuantileNormalizer()):
        model = model_of("counts", step)
        assert adapt(model, arrays).transform(arrays).corrwith(model.transform(COUNTS[100:])).median() > 0.9


@pytest.mark.parametrize("keeps_spread", [True, False])
def test_a_normalizer_of_format_1_moves_to_logs(keeps_spread):
    model = model_of("counts", skfrna.WGCNATransformer() if keeps_spread else skfrna.QuantileNormalizer())
    # Format 1 stored no profile.
    del model[2].profile_
    arrays = LOGS[100:] + np.random.default_rng(0).normal(size=400)
    adapted = adapt(model, arrays)
    assert adapted.transform(arrays).corrwith(model.transform(COUNTS[100:])).median() > 0.95
    assert gives_relative_risks(adapted)


@pytest.mark.parametrize("size", [1, 60])
@pytest.mark.parametrize(
    ("trained_on", "other"),
    [
        ("counts", TPM),
        ("log", FORMS["log"] * np.log(2)),
        ("log", FORMS["log"] - 1.58),
        ("log", COUNTS),
        ("linear", TPM / 5),
        ("linear", LOGS),
    ],
)
def test_another_unit_is_refused_for_one_patient_as_for_a_cohort(trained_on, other, size):
    aligner = GeneAligner(trained_on).fit(FORMS[trained_on][:100])
    with pytest.raises(ScaleError, match="adapt"):
        aligner.transform(other[-size:])


def test_fpkm_is_refused_and_estimated_counts_are_not():
    aligner = GeneAligner().fit(COUNTS[:100])
    with pytest.raises(ScaleError, match="FPKM"):
        aligner.transform(TPM[100:] / 3)
    estimated = COUNTS[100:] + np.random.default_rng(0).random(400) * (np.arange(400) % 3 > 0)
    assert_allclose(aligner.transform(estimated), estimated)


@pytest.mark.parametrize("form", [lambda X: X, lambda X: np.log2(X + 1)], ids=["linear", "logged"])
def test_one_patients_fpkm_is_refused_by_a_model_of_tpm(form):
    training = form(TPM[:100])
    aligner = GeneAligner("linear" if training.max(axis=None) > 100 else "log").fit(training)
    for patient in range(100, 160, 6):
        tpm = TPM[patient : patient + 1]
        # FPKM is TPM over the mean length of the sample's transcripts in kilobases.
        with pytest.raises(ScaleError, match="as FPKM do"):
            aligner.transform(form(tpm / 1.5))
        assert aligner.transform(form(tpm)).notna().all(axis=None)
        assert aligner.transform(form(tpm).iloc[:, ::2]).count(axis=1).item() == 200


def test_no_training_sample_is_refused_nor_a_held_out_series():
    series = np.arange(160) % 2
    X = skfrna.annotate(LOGS.add(9.0 * series, axis=0), pd.Series(series, LOGS.index, name="series"))
    X.iloc[0] -= 9
    aligner = GeneAligner().fit(X)
    for rows in (X, X[:1], X[1:2], X[series == 1], X[:3]):
        assert_allclose(aligner.transform(rows), rows)
    model = make_pipeline(GeneAligner(), skfrna.WGCNATransformer(), skfrna.MetaGeneClassifier())
    folds = {"cv": skfrna.AnnotationKFold("series"), "error_score": "raise"}
    with pytest.raises(ScaleError):
        cross_val_score(model, X, Y, **folds)
    assert len(cross_val_score(without_scale_check(model), X, Y, **folds)) == 2


@pytest.fixture(scope="module")
def breast(real_cohort):
    X, meta = real_cohort("tcga_brca")
    chance = meta.pam50.map({"Basal": 0.7, "Her2": 0.6, "LumB": 0.4}).fillna(0.15)
    return X.iloc[:, 1::6], meta.pam50, (np.random.default_rng(1).random(len(X)) < chance).to_numpy(int)


@pytest.mark.parametrize("steps", [["aligner"], ["combat"], ["aligner", "combat"]])
def test_another_run_keeps_its_case_mix(breast, steps):
    X, subtype, y = breast
    X = skfrna.annotate(X, pd.Series(np.where(np.arange(len(X)) % 2, "new", "old"), X.index, name="run"))
    known = {"aligner": GeneAligner(), "combat": skfrna.ComBat("run", handle_unknown="average")}
    model = make_pipeline(*map(known.get, steps), skfrna.WGCNATransformer(), skfrna.MetaGeneClassifier())
    model.fit(X[::2], y[::2])
    for name in ("Basal", "LumA"):
        clinic = X[1::2][(subtype[1::2] == name).to_numpy()]
        shifted = clinic + np.random.default_rng(0).normal(scale=0.7, size=X.shape[1])
        adapted = adapt(model, shifted)
        assert abs(risk(model, clinic).mean() - y.mean()) > 0.1
        assert np.abs(risk(adapted, shifted) - risk(model, clinic)).mean() < 0.05
        assert not gives_relative_risks(adapted)
        assert gives_relative_risks(adapt(model, clinic - clinic.median()))
    assert not gives_relative_risks(model)


def test_another_kind_of_platform_gives_relative_risks(breast, real_cohort):
    arrays = real_cohort("os_breast_duke")[0]
    aligner = GeneAligner().fit(breast[0])
    adapted = adapt(aligner, arrays)
    shared = breast[0].columns.isin(arrays.columns)
    assert gives_relative_risks(adapted)
    assert_allclose(adapted.transform(arrays).mean()[shared], aligner.mean_[shared])


@pytest.mark.parametrize("denoised", [False, True])
def test_a_count_model_without_batches_learns_a_new_run_and_keeps_its_case_mix(denoised):
    imputer = [skfrna.PreffectImputer(max_epochs=1, random_state=0)] * denoised
    preparation = make_pipeline(GeneAligner(), *imputer, CountNormalizer())
    model = make_pipeline(preparation, skfrna.WGCNATransformer(min_module_size=15), skfrna.MetaGeneClassifier())
    model.fit(COUNTS[:100], Y[:100])
    clinic = COUNTS[100:][COHORT.activity[1][100:] > 0]
    runs = [(clinic * effect).round() for effect in np.random.default_rng(0).lognormal(0, 0.4, (8, 400))]
    run, adapted = runs[0], adapt(model, runs[0])
    right = model[0].transform(clinic).mean()
    before, after = ((each[0].transform(run).mean() - right).std() for each in (model, adapted))
    assert after < 0.5 * before and not gives_relative_risks(adapted)
    # Over several runs, since by chance each moves a module of 24 genes as a whole, which looks like case mix.
    mean_risk = np.mean([risk(adapt(model, each), each) for each in runs])
    assert mean_risk == pytest.approx(risk(model, clinic).mean(), abs=0.06)
    assert risk(model, clinic).mean() > Y[:100].mean() + 0.1
    assert_allclose(risk(adapted, run[:1]), risk(adapted, run)[:1], atol=1e-5)


def test_a_cohort_without_variation_is_refused_as_such():
    with pytest.raises(ValueError, match="No gene of the model varies"):
        adapt(GeneAligner().fit(LOGS), LOGS * 0 + 0.5, "log")


def test_two_laboratories_on_one_array_are_one_kind_of_platform(real_cohort):
    freije, phillips, nutt = (real_cohort(f"os_glioma_{name}")[0] for name in ("freije", "phillips", "nutt"))
    aligner = GeneAligner().fit(freije)
    assert [gives_relative_risks(adapt(aligner, each)) for each in (phillips, nutt)] == [False, True]


def test_tpm_passes_without_a_gene_that_takes_a_third_of_one_tumour(real_cohort):
    counts = real_cohort("tcga_kirc_pairs")[0]
    tpm = counts.div(counts.sum(axis=1), axis=0) * 1e6
    assert GeneAligner("linear").fit(tpm).transform(tpm.drop(columns="gene0290")).shape == tpm.shape


def test_fpkm_is_refused_where_a_floor_raises_the_training_totals(real_cohort):
    counts = real_cohort("sarcoma_ffpe_ff")[0]
    tpm = counts.div(counts.sum(axis=1), axis=0) * 1e6
    with pytest.raises(ScaleError, match="as FPKM do"):
        GeneAligner("linear").fit(tpm[:41]).transform(tpm[41:42] / 1.7)
