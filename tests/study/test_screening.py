"""What a study leaves out or assumes is right, and is on its record."""

import numpy as np
import pandas as pd
import pytest

import skfrna
from skfrna.datasets import make_ffpe_cohort
from skfrna.exceptions import InputError
from skfrna.study import predict_samples

COHORT = make_ffpe_cohort(90, 400, n_modules=2, n_batches=2, dropout=0, random_state=0)
COUNTS, CLINICAL = COHORT.counts, COHORT.clinical
LOGS = skfrna.CountNormalizer().fit_transform(COUNTS)
BARCODES = [f"TCGA-AA-{number:04}-{'11' if number < 12 else '01'}A" for number in range(90)]
SURVIVAL = {"outcome": "relapsed", "time": "time"}


def fit(X, sheet=CLINICAL, cohorts=None, **settings):
    return skfrna.Study(quiet=True, jobs=1, **settings).fit(skfrna.annotate(X, sheet), cohorts)


def left_out(study, option):
    rows = study.decisions_.query("action == 'left out' and option == @option")
    return [name for names in rows.names for name in names]


def with_normals(**settings):
    sheet = CLINICAL.assign(tissue=["normal"] * 12 + ["tumour"] * 78).set_axis(BARCODES)
    return fit(LOGS.set_axis(BARCODES), sheet, **settings)


def test_normal_tissue_is_left_out_on_the_record():
    study = with_normals(**SURVIVAL)
    assert left_out(study, "keep_normals") == BARCODES[:12]
    assert len(study.tables_["subtypes"]) == len(study.tables_["cv_predictions"]) == 78


@pytest.mark.parametrize(
    "settings", [{"keep_normals": True}, {"compare": "tissue"}, {"outcome": "tissue", "event": "tumour"}]
)
def test_normal_tissue_stays_where_it_is_wanted(settings):
    assert len(with_normals(skip="subtypes", **settings).samples_.X) == 90


def test_normal_tissue_to_compare_with_stays_out_of_the_risk_model():
    study = with_normals(compare="tissue", **SURVIVAL)
    assert len(study.samples_.X) == 90
    assert len(study.tables_["cv_predictions"]) == study.tables_["subtype_logrank"].n.item() == 78


def test_a_cohort_of_normal_tissue_names_the_option():
    with pytest.raises(InputError, match="keep_normals=True"):
        fit(LOGS[:12].set_axis(BARCODES[:12]), CLINICAL[:12].set_axis(BARCODES[:12]))


@pytest.fixture(scope="module")
def with_failures():
    counts = COUNTS.copy()
    shares = counts.iloc[0] / counts.iloc[0].sum()
    counts.iloc[:2] = [np.random.default_rng(0).multinomial(reads, shares) for reads in (3, 20)]
    return counts, fit(counts, **SURVIVAL)


def test_failed_libraries_take_no_part_and_keep_their_rows(with_failures):
    counts, study = with_failures
    assert left_out(study, "keep_failed") == ["S0000", "S0001"]
    assert study.tables_["subtypes"].cluster[:2].tolist() == [-1, -1]
    assert study.tables_["sample_qc"].index.equals(counts.index)
    assert len(study.expression_) == len(study.tables_["cv_predictions"]) == 88
    assert len(fit(counts, keep_failed=True, only="denoising").expression_) == 90


@pytest.mark.parametrize("adapting", [False, True])
def test_a_failed_library_is_one_empty_row(with_failures, adapting):
    counts, study = with_failures
    table = predict_samples(study.risk_model_, counts[:8], counts[:30] if adapting else None)
    alone = predict_samples(study.risk_model_, counts[2:8], counts[2:30] if adapting else None)
    assert table.reason[:2].str.startswith("failed library").all() and table.risk_score[:2].isna().all()
    np.testing.assert_allclose(table.risk_score[2:], alone.risk_score, atol=1e-5)


def test_samples_on_another_scale_or_without_the_genes_do_not_stop_the_rest():
    model = fit(LOGS[:70], outcome="relapsed", only="risk").risk_model_
    new = LOGS[70:].copy()
    new.iloc[0] += 9
    new.iloc[1, 40:] = np.nan
    table = predict_samples(model, new)
    assert table.reason.notna().tolist() == [True, True] + [False] * 18
    assert table.predicted[2:].tolist() == model.predict(LOGS[72:]).tolist()


def test_stated_patients_are_not_overridden_by_near_copies():
    X = LOGS.copy()
    X.iloc[1] = X.iloc[0] + np.random.default_rng(0).normal(0, 0.05, X.shape[1])
    study = fit(X, CLINICAL.assign(patient=CLINICAL.index), only="risk", **SURVIVAL)
    fold = study.tables_["cv_predictions"].reset_index("cohort").cohort
    assert study.samples_.n_patients == 90 and len(study.tables_["near_copies"]) == 1
    assert fold["S0000"] == fold["S0001"]


def test_times_in_another_unit_are_asked_about_and_then_converted():
    def validated(factor, **settings):
        later = skfrna.annotate(LOGS[60:], CLINICAL.assign(time=CLINICAL.time * factor))
        return fit(LOGS[:60], cohorts={"later": later}, only="risk", **SURVIVAL, **settings).validation_.calibration

    with pytest.raises(InputError, match="validation_time_factor="):
        validated(16)
    pd.testing.assert_frame_equal(validated(16, validation_time_factor=1 / 16), validated(1))


def test_normal_tissue_validates_nothing_even_where_it_is_compared():
    sheet = CLINICAL.assign(tissue=["normal"] * 12 + ["tumour"] * 78).set_axis(BARCODES)
    X = LOGS.set_axis(BARCODES)
    cohorts = {"later": skfrna.annotate(X[1::2], sheet)}
    study = fit(X[::2], sheet, cohorts, compare="tissue", only=["comparison", "risk"], **SURVIVAL)
    assert len(study.tables_["validation_predictions"]) == 39


def test_a_cohort_without_a_sheet_is_no_error_and_a_tiny_one_refutes_nothing():
    # The command reads the batch where a cohort has it, and otherwise gives an empty column.
    bare = {"later": LOGS[60:86], "tiny": LOGS[86:]}
    cohorts = {name: skfrna.annotate(X, pd.DataFrame({"batch": np.nan}, X.index)) for name, X in bare.items()}
    study = fit(LOGS[:60], cohorts=cohorts, batch="batch", min_module_size=15, **SURVIVAL)
    assert study.validation_ is None
    for table in ("subtype_replication", "module_preservation"):
        assert study.tables_[table].index.unique("cohort").tolist() == ["later"]


def test_failed_libraries_are_nobodys_near_copies(with_failures, monkeypatch):
    pairs = pd.DataFrame({"sample_id": ["S0000", "S0004"], "copy_id": ["S0001", "S0005"], "correlation": 0.99})
    monkeypatch.setattr("skfrna.analysis.screening.near_copies", lambda *_, **__: pairs)
    assert fit(with_failures[0], only="denoising").tables_["near_copies"].copy_id.tolist() == ["S0005"]


def test_an_infinite_value_costs_only_its_sample():
    model, new = fit(LOGS[:70], only="risk", **SURVIVAL).risk_model_, LOGS[70:].copy()
    new.iloc[1, 3] = -np.inf
    table = predict_samples(model, new)
    assert table.reason.dropna().to_dict() == {"S0071": "a value is infinite"}
    np.testing.assert_allclose(table.risk_score.dropna(), model.predict(new.drop("S0071")))
