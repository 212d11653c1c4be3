from io import StringIO

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

pytestmark = pytest.mark.usefixtures("results")
PREDICT = "predict out/risk_model.skfrna"


def table(printed):
    return pd.read_csv(StringIO(printed), index_col=0)


def test_one_patient_as_in_its_cohort(command, files):
    assert command(f"{PREDICT} new.tsv --adapt new.tsv --out all.csv")[:2] == (0, "")
    together = pd.read_csv("all.csv", index_col=0)
    assert roc_auc_score(files[1].query("batch == 'run4'").relapsed, together["probability[1]"]) > 0.7
    assert together["probability[1]"].between(together["probability[1]_low"], together["probability[1]_high"]).all()
    alone = table(command(f"{PREDICT} patient.tsv --adapt new.tsv")[1])
    assert_allclose(alone.astype(float), together[:1].astype(float), atol=1e-4)
    assert "average batch" in command(f"{PREDICT} patient.tsv")[2]


def test_subtypes_in_known_batches(results, command):
    status, printed, said = command("predict out/subtype_model.skfrna counts.tsv --annotations clinical.csv")
    assert status == 0 and "average batch" not in said
    assert np.mean(table(printed).predicted.to_numpy() == pd.read_csv(results / "subtypes.csv").cluster) > 0.98


@pytest.mark.parametrize("other", ["array.csv", "tpm.tsv --scale linear"])
def test_another_scale_is_refused_until_adapted(command, files, other):
    assert command(f"{PREDICT} {other}")[2].endswith("with --adapt.\n")
    risks = table(command(f"{PREDICT} {other} --adapt {other.split()[0]}")[1])["probability[1]"]
    assert roc_auc_score(files[1].query("batch == 'run4'").relapsed, risks) > 0.7


def test_a_column_of_the_cohort_to_adapt_to_is_excluded_as_the_error_advises(command, tmp_path):
    counts = pd.read_csv("new.tsv", sep="\t", index_col=0).astype(object)
    counts.iloc[3, -1] = "oops"
    counts.to_csv(tmp_path / "run.tsv", sep="\t")
    predict = f"{PREDICT} patient.tsv --adapt {tmp_path}/run.tsv"
    assert "--exclude adapt:NAME" in command(predict)[2]
    assert command(f"{predict} --exclude adapt:{counts.columns[-1]}")[0] == 0


def test_an_empty_library_is_an_empty_row_with_its_reason(command):
    pd.read_csv("patient.tsv", sep="\t", index_col=0).assign(failed=0).to_csv("two.tsv", sep="\t")
    status, printed, said = command(f"{PREDICT} two.tsv")
    assert status == 0 and "Left out samples 'failed'" in said
    assert table(printed).predicted.notna().tolist() == [True, False]
    assert table(printed).reason["failed"] == "failed library: empty"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("--out patient.tsv", "would overwrite"), ("--out out", "it is a folder"), ("--times 5", "--times is for")],
)
def test_refusals(command, arguments, cause):
    status, _, message = command(f"{PREDICT} patient.tsv {arguments}")
    assert status == 1 and cause in message


def test_predictions_are_not_written_under_another_formats_name(command):
    assert "end its name in .csv" in command(f"{PREDICT} patient.tsv --out risks.xlsx")[2]


def test_samples_on_another_scale_than_the_cohort_to_adapt_to(command):
    assert command(f"{PREDICT} array.csv --adapt new.tsv")[2].endswith("the cohort in --adapt.\n")


def test_risks_for_another_run_are_said_to_be_the_training_patients(command):
    assert "risks of training patients" in command(f"{PREDICT} patient.tsv --adapt new.tsv")[2]
    logs = pd.read_csv("array.csv", index_col=0)
    (logs - logs.mean()).to_csv("centred.csv")
    said = command(f"{PREDICT} centred.csv --adapt centred.csv")[2]
    assert "rank these patients" in said and "risks of training patients" not in said


@pytest.mark.parametrize("line", ["denoise new.tsv --out d.tsv --seed -1", "run new.tsv --out o --jobs 0"])
def test_a_number_out_of_range_names_its_option(command, capsys, line):
    with pytest.raises(SystemExit):
        command(line)
    assert f"{line.split()[-2]}: must be" in capsys.readouterr().err


def test_too_few_samples_name_no_class(command):
    assert command("denoise patient.tsv --out d.tsv")[2].endswith(
        "skfrna: This takes at least 3 samples; got 1 sample(s).\n"
    )
