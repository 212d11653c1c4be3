import hashlib
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import skfrna
from skfrna.cli.arguments import _SCALES, make_parser
from skfrna.cohort.scale import StatedScale
from skfrna.io import read_expression

RUN = "run counts.tsv --annotations clinical.csv --quiet --jobs 1"


def model_rows(path):
    return pd.read_csv(path).query("predictor == 'model' and stratum == 'all'").set_index("cohort")


def test_run_recovers_the_truth(results, files):
    subtypes = pd.read_csv(results / "subtypes.csv")
    assert adjusted_rand_score(files[1].query("batch != 'run4'").subtype, subtypes.cluster) > 0.95
    folds = model_rows(results / "cv_auc.csv")
    assert folds.n.tolist() == [150, 50, 50, 50]
    assert folds.auc["all folds"] > 0.75
    assert model_rows(results / "validation_auc.csv").auc["new"] > 0.7
    assert len(read_expression(results / "expression.tsv")) == 150


def test_names_stay_text_and_the_page_stands_alone(results):
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed((results / "report.html").read_text(encoding="utf-8"))
    assert "script" not in dict(tags)
    assert any("<b>G0" in piece for piece in text)
    assert all(a.get("src", a.get("href", "#")).startswith(("data:", "#")) for _, a in tags)
    for path in results.glob("*.csv"):
        assert not pd.read_csv(path, header=None, dtype=str).stack().str.startswith("=").any()


def test_the_record_has_the_command_the_inputs_and_every_file(results):
    record = json.loads((results / "run.json").read_text(encoding="utf-8"))
    assert record["command"][:3] == ["skfrna", "run", "counts.tsv"]
    assert record["parameters"]["grade"] == "grade" and record["versions"]["skfrna"] == skfrna.__version__
    assert set(record["inputs"]) == {"counts.tsv", "clinical.csv", "sets.gmt", "new.tsv"}
    assert record["inputs"]["sets.gmt"] == hashlib.sha256(results.with_name("sets.gmt").read_bytes()).hexdigest()
    written = {path.relative_to(results).as_posix() for path in results.rglob("*") if path.is_file()}
    assert set(record["files"]) == written - {"run.json", ".lock"}


def test_a_survival_study_from_a_sheet_with_two_columns_of_times(command, files):
    outcome = "--outcome relapsed --time days_to_relapse --follow-up last_seen --covariates age"
    status, _, said = command(f"run logs.csv --annotations clinical.csv --quiet --batch batch --out timed {outcome}")
    assert status == 0 and "scale 'log'" in said and "'1' = event" in said
    folds = model_rows("timed/cv_concordance.csv")
    assert folds.n["all folds"] == 150 and folds.c_index["all folds"] > 0.65
    predict = "predict timed/risk_model.skfrna new.tsv --annotations clinical.csv --times 3 --out timed.csv"
    assert "--adapt" in command(predict)[2]
    assert command(f"{predict} --adapt new.tsv")[0] == 0
    risks = pd.read_csv("timed.csv")
    assert set(risks.risk_group) == {"low", "high"}
    assert ((risks["risk[3]_low"] < risks["risk[3]"]) & (risks["risk[3]"] < risks["risk[3]_high"])).all()


def test_an_excluded_sample_needs_no_row_and_is_named(command, files, tmp_path):
    files[1].drop("S0007").to_csv(tmp_path / "sheet.csv")
    run = f"run logs.csv --annotations {tmp_path}/sheet.csv --traits age --quiet --jobs 1 --out {tmp_path}/out"
    status, _, said = command(f"{run} --exclude S0007 --clusters 2")
    assert status == 0 and "Left out samples 'S0007'" in said
    subtypes = pd.read_csv(tmp_path / "out/subtypes.csv")
    assert (len(subtypes), subtypes.cluster.max()) == (149, 1)


def test_a_validation_cohorts_sample_is_excluded_as_the_error_advises(command, files, tmp_path):
    sample = pd.read_csv("array.csv", index_col=0).index[0]
    files[1].drop(sample).to_csv(tmp_path / "sheet.csv")
    run = "run logs.csv --annotations clinical.csv --outcome relapsed --time time --only risk --quiet --jobs 1"
    run += f" --validate array.csv {tmp_path}/sheet.csv --out {tmp_path}/out"
    assert "--exclude array:NAME" in command(run)[2]
    assert command(f"{run} --exclude array:{sample} S0007")[0] == 0
    left_out = pd.read_csv(tmp_path / "out/left_out.csv")
    assert left_out[["cohort", "sample"]].to_numpy().tolist() == [["discovery", "S0007"], ["array", sample]]


def test_a_gene_can_be_excluded(command, tmp_path):
    gene = pd.read_csv("logs.csv", index_col=0).columns[0]
    assert command(f"run logs.csv --only modules --quiet --exclude {gene} --out {tmp_path}")[0] == 0
    assert read_expression(tmp_path / "expression.tsv").shape[1] == 599


def test_repeated_patients_do_not_pass_for_skill(command, tmp_path):
    logs = pd.read_csv("logs.csv", index_col=0)[2:122]
    logs.to_csv(tmp_path / "twice.csv")
    sheet = pd.DataFrame({"Patient ID": [*range(60)] * 2, "coin": [0, 1] * 60}, logs.index)
    sheet.to_csv(tmp_path / "sheet.csv")
    run = f"run {tmp_path}/twice.csv --annotations {tmp_path}/sheet.csv --outcome coin --quiet --jobs 1"
    assert command(f"{run} --out {tmp_path}/out")[0] == 0
    fold = pd.read_csv(tmp_path / "out/cv_predictions.csv").set_index("sample").cohort
    assert (fold.groupby(sheet["Patient ID"]).nunique() == 1).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--outcome relapse", "no column 'relapse'"),
        ("--outcome subtype", "--event"),
        ("--outcome status", "--event"),
        ("--outcome relapsed --horizon 5", "--horizon needs --time"),
        ("--outcome relapsed --time time --horizon 99", "--horizon"),
        ("--outcome relapsed --time days_to_relapse", "--follow-up"),
        ("--outcome relapsed --covariates relapsed", "part of the outcome"),
        ("--outcome relapsed --validate counts.tsv clinical.csv", "only repeats samples"),
        ("--outcome relapsed --validate tpm.tsv clinical.csv", "--validation-scale linear"),
        ("--batch surrogate", "--remove"),
        ("--scale log", "--scale counts"),
        ("--exclude nobody", "--exclude"),
        ("--gene-sets nowhere.gmt", "nowhere.gmt"),
        ("--out clinical.csv/results", "Cannot write"),
    ],
)
def test_an_error_is_one_line_and_leaves_the_results(results, command, arguments, cause):
    before = {path: path.read_bytes() for path in results.glob("*.*")}
    status, _, message = command(f"{RUN} --out out {arguments}")
    assert (status, message.count("\n")) == (1, 1)
    assert cause in message
    assert {path: path.read_bytes() for path in results.glob("*.*")} == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run tpm.tsv", "--scale linear"),
        ("run counts.tsv --annotations short.csv --traits age", "have no row"),
        ("run counts.tsv --annotations book.xlsx --traits age", "--annotations-sheet"),
        ("run counts.tsv --traits age", "--annotations"),
        ("run counts.tsv --annotations clinical.csv --batch site --traits subtype", "A hospital"),
    ],
)
def test_a_doubt_is_asked_about_in_options(command, line, cause):
    status, _, message = command(f"{line} --out never")
    assert status == 1 and cause in message and not re.search(r"\w=", message)


def test_every_parameter_of_a_study_is_an_option_with_its_default():
    arguments = vars(make_parser().parse_args(["run", "counts.tsv", "--out", "out"]))
    parameters = skfrna.Study().get_params()
    assert {name: arguments[name] for name in parameters} == parameters
    assert tuple(_SCALES) == get_args(StatedScale)


def test_demo_recovers_the_truth(command):
    status, printed, _ = command("demo --quiet")
    assert status == 0
    assert "3 found, 3 true; ARI 1.00" in printed
    assert "7 found, 7 true" in printed


def test_help_loads_nothing_heavy():
    code = "import atexit, sys, skfrna.cli as cli; atexit.register(lambda: print(*sys.modules)); cli.main(['--help'])"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "usage:" in words
    assert not {"torch", "umap", "numpy"} & set(words)


@pytest.mark.parametrize("name", ["risk_model", "subtype_model"])
def test_the_models_hold_no_patient(results, name):
    with np.load(results / f"{name}.skfrna") as archive:
        members = [archive[member] for member in archive]
    arrays = [member for member in members if isinstance(member, np.ndarray)]
    assert len(arrays) > 10 and not any(150 in array.shape for array in arrays)
    assert not any("S0005" in str(member.tolist() if isinstance(member, np.ndarray) else member) for member in members)


def test_an_earlier_studys_gene_risks_serve_as_the_prior_and_a_file_as_centroids(command, files, tmp_path):
    run = "run logs.csv --annotations clinical.csv --quiet --jobs 1 --batch batch --outcome relapsed --time time"
    assert command(f"{run} --only risk --out {tmp_path}/first")[0] == 0
    logs = pd.read_csv("logs.csv", index_col=0)
    (logs - logs.median()).groupby(files[1].subtype).mean().T.to_csv(tmp_path / "centroids.csv", index_label="gene")
    more = f"--prior {tmp_path}/first/gene_risk.csv --centroids {tmp_path}/centroids.csv --centring cohort"
    assert command(f"{run} {more} --skip modules --out {tmp_path}/second")[0] == 0
    assert pd.read_csv(tmp_path / "second/cv_concordance.csv").query("predictor == 'prior'").c_index.min() > 0.7
    assert pd.read_csv(tmp_path / "second/subtype_agreement.csv", index_col=0).association["known_subtype"] > 0.95
    assert "--prior is for a survival model" in command(f"{run} {more} --horizon 3 --out never")[2]
