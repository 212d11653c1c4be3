import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import skfrna
from skfrna.cli import main
from skfrna.datasets import make_ffpe_cohort
from skfrna.report.folds import make_folds
from skfrna.report.options import StudyOptions
from skfrna.report.outcome import implied_event, read_outcome
from skfrna.report.study import _pooled, run_study

MARKUP, FORMULA = "<script>alert(1)</script>", "=1+1"
RUN = "run counts.tsv --annotations clinical.csv --quiet --jobs 1"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """150 discovery samples in three batches, and 50 of a fourth as counts and on an array."""
    folder, cohort = tmp_path_factory.mktemp("study"), make_ffpe_cohort(200, 600, n_batches=4, random_state=0)
    names = {"S0000": MARKUP, "S0001": FORMULA}
    counts = cohort.counts.rename(names).rename(columns=lambda gene: f"<b>{gene}")
    clinical = cohort.clinical.rename(names).replace({"batch": {"run1": MARKUP, "run2": FORMULA}})
    clinical["status"] = clinical.relapsed.map({1: "Recurred", 0: "well"})
    clinical["vague"] = clinical.status.mask(np.arange(200) % 10 == 0, "Unknown")
    clinical["size"] = clinical.age.mask(np.arange(200) % 10 == 1)
    clinical["lone"] = clinical.batch.mask(np.arange(200) == 5, "extra")
    clinical["nested"] = clinical.relapsed * 2 + np.arange(200) % 2
    clinical["unused"] = [">90", *range(199)]
    new, logs = (clinical.batch == "run4").to_numpy(), skfrna.CountNormalizer().fit_transform(counts) / 3 - 2
    for name, X in {"counts": counts[~new], "new": counts[new], "patient": counts[new][:1]}.items():
        X.T.to_csv(folder / f"{name}.tsv", sep="\t", index_label="gene")
    logs[~new].to_csv(folder / "logs.csv")
    logs[new].iloc[:, ::2].to_csv(folder / "array.csv")
    clinical.to_csv(folder / "clinical.csv")
    clinical[["relapsed"]].to_csv(folder / "outcomes.csv")
    clinical[["vague", "size"]].to_csv(folder / "vague.csv")
    clinical[10:].to_csv(folder / "short.csv")
    with pd.ExcelWriter(folder / "book.xlsx") as book:
        clinical[:9].to_excel(book, sheet_name="pilot")
        clinical.to_excel(book, sheet_name="all")
    sets = (f"{MARKUP}{k}\t\t" + "\t".join(counts.columns[cohort.modules == k]) for k in (1, 2))
    (folder / "sets.gmt").write_text("\n".join(sets))
    return folder, clinical


@pytest.fixture
def command(files, monkeypatch, capsys):
    monkeypatch.chdir(files[0])
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.fixture(scope="module")
def results(files):
    more = "--outcome relapsed --batch batch --grade grade --traits age --gene-sets sets.gmt --out out"
    cohorts = "--validate new.tsv clinical.csv --validate array.csv outcomes.csv"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(files[0])
        assert main(f"{RUN} {more} {cohorts}".split()) == 0
    return files[0] / "out"


def model_aucs(path):
    return pd.read_csv(path).query("predictor == 'model' and stratum == 'all'").set_index("cohort")


def test_run_recovers_the_truth(results, files):
    subtypes = pd.read_csv(results / "subtypes.csv")
    assert adjusted_rand_score(files[1].query("batch != 'run4'").subtype, subtypes.cluster) > 0.95
    folds = model_aucs(results / "cv_auc.csv")
    assert folds.n.tolist() == [150, 50, 50, 50]
    assert folds.auc["all folds"] > 0.75
    assert (model_aucs(results / "validation_auc.csv").auc[["new", "array"]] > 0.7).all()


def test_names_stay_text_and_the_page_stands_alone(results):
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        text.append,
    )
    parser.feed((results / "report.html").read_text(encoding="utf-8"))
    assert "script" not in dict(tags)
    assert any(piece.startswith("<b>G0") for piece in text)
    assert sum(tag == "img" for tag, _ in tags) == 12
    assert all(a.get("src", a.get("href", "#")).startswith(("data:", "#")) for _, a in tags)
    for path in results.glob("*.csv"):
        assert not pd.read_csv(path, header=None, dtype=str).stack().str.startswith("=").any()


def test_predict_one_patient_as_in_its_cohort(results, command, files):
    assert command("predict out/risk_model.skfrna new.tsv --adapt new.tsv --out all.csv") == (0, "", "")
    together = pd.read_csv("all.csv", index_col=0)["probability[1]"]
    assert roc_auc_score(files[1].query("batch == 'run4'").relapsed, together) > 0.7
    _, printed, _ = command("predict out/risk_model.skfrna patient.tsv --adapt new.tsv")
    assert_allclose(float(printed.split(",")[-1]), together.iloc[0], atol=1e-4)
    assert "average batch" in command("predict out/risk_model.skfrna patient.tsv")[2]


def test_predict_subtypes_in_known_batches(results, command):
    assert command("predict out/subtype_model.skfrna counts.tsv --annotations clinical.csv --out calls.csv") == (
        0,
        "",
        "",
    )
    assert np.mean(pd.read_csv("calls.csv").predicted == pd.read_csv(results / "subtypes.csv").cluster) > 0.98


def test_log_scale_censored_outcome_and_a_second_run(command, files):
    run = "run logs.csv --annotations clinical.csv --quiet --batch batch --out logs"
    assert command(f"{run} --outcome Status --event recurred --time time --horizon 5 --covariates age")[0] == 0
    clinical = files[1].query("batch != 'run4'")
    assert model_aucs("logs/cv_auc.csv").n["all folds"] == ((clinical.time >= 5) | (clinical.relapsed == 1)).sum()
    predict = "predict logs/risk_model.skfrna new.tsv --annotations clinical.csv --out sequenced.csv"
    assert "adapt" in command(predict)[2]
    assert command(f"{predict} --adapt new.tsv")[0] == 0
    assert (
        roc_auc_score(files[1].query("batch == 'run4'").relapsed, pd.read_csv("sequenced.csv")["probability[1]"]) > 0.7
    )

    (files[0] / "logs/notes.txt").write_text("mine")
    assert command(run)[0] == 0
    left = {path.name for path in (files[0] / "logs").iterdir()}
    assert "notes.txt" in left
    assert not {"risk_model.skfrna", "cv_auc.csv"} & left


def test_sheet_as_clinicians_keep_it(command, files):
    run = "run logs.csv --annotations clinical.csv --quiet --jobs 1 --out vague --outcome vague --covariates size"
    assert command(f"{run} --batch lone --text-columns grade --validate new.tsv vague.csv")[0] == 0
    known = files[1].query("batch != 'run4' and vague != 'Unknown'").dropna(subset="size")
    folds = model_aucs("vague/cv_auc.csv")
    assert (folds.n["all folds"], folds.events["all folds"]) == (len(known), known.relapsed.sum())
    assert "<b>Recurred</b>" in (files[0] / "vague/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("event", "other"),
    [
        ("Relapse", "no relapse"),
        ("Dead", "Living"),
        ("Yes", "no"),
        ("yes", "no"),
        ("Recurred", "disease-free"),
        ("Relapse", "Stable"),
        ("Dead", "Survived"),
        ("DOD", "NED"),
        ("Met", "NoMet"),
        ("+", "-"),
        ("With tumor", "Tumor free (NED)"),
        ("Recurrence", "Recurrence-free survival"),
        ("Relapse+", "Relapse-"),
    ],
)
def test_event_is_not_just_the_label_that_sorts_last(event, other):
    assert (implied_event(pd.Series([event, other])) or max(event, other)) == event


@pytest.mark.parametrize("n_batches", [2, 8])
def test_folds_hold_batches_and_patients_out(n_batches):
    patient = np.arange(80) // 2
    batch = (patient + np.arange(80) % 2) % n_batches
    X = skfrna.annotate(pd.DataFrame({"ESR1": range(80)}), pd.DataFrame({"patient": patient, "batch": batch}))
    folds = make_folds(X, patient // 20, "batch", seed=0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(80))
    for train, test in folds:
        assert len(train) >= 20
        assert not {*patient[train]} & {*patient[test]}
        assert not {*batch[train]} & {*batch[test]}


def test_repeated_patients_do_not_pass_for_skill(command, tmp_path):
    logs = pd.read_csv("logs.csv", index_col=0)[2:62]
    twice = pd.concat([logs, logs.add_suffix("b", axis=0)])
    twice.to_csv(tmp_path / "twice.csv")
    sheet = pd.DataFrame({"Patient ID": [*range(60)] * 2, "coin": [0, 1] * 60}, twice.index)
    sheet.to_csv(tmp_path / "sheet.csv")
    run = f"run {tmp_path}/twice.csv --annotations {tmp_path}/sheet.csv --outcome coin --quiet --jobs 1"
    assert command(f"{run} --out {tmp_path}/out")[0] == 0
    fold = pd.read_csv(tmp_path / "out/cv_predictions.csv").set_index("sample").cohort
    assert (fold.groupby(sheet["Patient ID"]).nunique() == 1).all()


def test_batches_of_one_outcome_are_called_out(command, tmp_path):
    run = f"run logs.csv --annotations clinical.csv --outcome relapsed --batch nested --quiet --jobs 1 --out {tmp_path}"
    assert command(run)[0] == 0
    assert "No nested has both outcomes" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_noise_gives_a_report_without_modules(command, tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 200))).add_prefix("g").add_prefix("s", axis=0)
    noise.to_csv(tmp_path / "noise.csv", index_label="sample")
    assert command(f"run {tmp_path}/noise.csv --quiet --jobs 1 --out {tmp_path}/out")[0] == 0
    assert "No gene module" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "out/subtypes.csv")) == 60


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--outcome relapse", "no column 'relapse'"),
        ("--outcome subtype", "--event"),
        ("--outcome status --time time --horizon 5", "--event"),
        ("--outcome relapsed --time time", "--horizon"),
        ("--outcome relapsed --time time --horizon 99", "needs two outcomes"),
        ("--outcome relapsed --covariates relapsed", "part of the outcome"),
        ("--outcome relapsed --validate counts.tsv clinical.csv", "repeats training samples"),
        ("--annotations short.csv", "samples have no row"),
        ("--annotations book.xlsx", "with --annotations-sheet."),
        ("--gene-sets nowhere.gmt", "nowhere.gmt"),
        ("--out clinical.csv/results", "Cannot write"),
    ],
)
def test_error_is_one_line_and_leaves_the_results(results, command, arguments, cause):
    before = {path: path.read_bytes() for path in results.iterdir()}
    status, _, message = command(f"{RUN} --out out {arguments}")
    assert (status, message.count("\n")) == (1, 1)
    assert cause in message
    assert {path: path.read_bytes() for path in results.iterdir()} == before


def test_failure_while_writing_leaves_the_results(results, command, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("skfrna.report.folder.save", full_disk)
    before = {path: path.read_bytes() for path in results.iterdir()}
    assert command("run logs.csv --quiet --out out") == (1, "", "skfrna: No space left on device\n")
    assert {path: path.read_bytes() for path in results.iterdir()} == before


def test_other_files_are_never_replaced(command, tmp_path):
    (tmp_path / "subtypes.csv").write_text("mine")
    assert "would replace" in command(f"{RUN} --out {tmp_path}")[2]
    assert "would overwrite" in command("predict model new.tsv --out new.tsv")[2]


def test_advice_is_for_the_command(results, command):
    assert command("predict out/risk_model.skfrna array.csv")[2].endswith("with --adapt.\n")
    assert "it is a folder" in command("predict out/risk_model.skfrna patient.tsv --out out")[2]


def test_messages_name_options_not_parameters(command, tmp_path):
    (tmp_path / "square.csv").write_text(",a,b\nc,1,2\nd,3,4\n")
    assert "--genes-in" in command(f"run {tmp_path}/square.csv --out {tmp_path}/out")[2]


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


def test_an_outcome_that_is_not_known_is_no_non_event():
    status = ["Yes", "No", "pending", "Not evaluable", "-", "Lost to follow-up"]
    X = skfrna.annotate(pd.DataFrame(index=range(6)), pd.DataFrame({"status": status, "years": 5}))
    plain, timed = (StudyOptions("status", "yes", *time) for time in [(), ("years", 5)])
    assert read_outcome(X, plain).dropna().to_dict() == {0: 1, 1: 0}
    assert read_outcome(X, timed).dropna().to_dict() == {0: 1, 1: 0, 5: 0}


def test_an_empty_library_is_left_out_and_named(results, command, files):
    pd.read_csv("patient.tsv", sep="\t", index_col=0).assign(failed=0).to_csv("two.tsv", sep="\t")
    status, out, error = command("predict out/risk_model.skfrna two.tsv")
    assert (status, len(out.splitlines())) == (0, 2) and "'failed', which are left out" in error


def test_training_samples_under_new_ids_validate_nothing(command, files):
    pd.read_csv("counts.tsv", sep="\t", index_col=0).iloc[:, 2:22].add_prefix("V").to_csv("renamed.tsv", sep="\t")
    files[1][["relapsed"]].add_prefix("V", axis=0).to_csv("renamed.csv")
    status, _, error = command(f"{RUN} --outcome relapsed --validate renamed.tsv renamed.csv --out never")
    assert status == 1 and "repeats training samples" in error


def test_a_dash_is_no_unless_another_label_says_so():
    for status, known in [(["Yes", "-", "unknown"], 2), (["Local", "Distant", "-"], 3), (["Yes", "No", "-"], 2)]:
        X = skfrna.annotate(pd.DataFrame(index=range(3)), pd.Series(status, name="status"))
        assert read_outcome(X, StudyOptions("status", status[0])).count() == known


def test_outcomes_that_leave_a_doubt_are_asked_about(command, files):
    with pytest.raises(ValueError, match="say with --event"):
        implied_event(pd.Series(["Alive with disease", "NED"]))
    files[1][["status"]].mask(np.arange(200)[:, None] % 7 == 0, "Relapsed").to_csv("other_words.csv")
    assert "holds 'Relapsed'" in command(f"{RUN} --outcome status --validate new.tsv other_words.csv --out never")[2]


def test_a_lone_sample_leaves_the_other_batches_adjusted():
    cohort = make_ffpe_cohort(90, 300, n_batches=2, dropout=0, random_state=0)
    batch = cohort.clinical.batch.mask(np.arange(90) == 0, "extra")
    study = run_study(skfrna.annotate(np.log2(cohort.counts + 1), batch), StudyOptions(batch="batch", quiet=True))
    means = study.expression.groupby(batch.to_numpy()).mean()
    assert study.lone == ["S0000"] and (means.loc["run1"] - means.loc["run2"]).abs().mean() < 0.12


def test_a_small_batch_leaves_a_validation_cohorts_others_apart():
    batches = pd.Series([*"aaaaaabbbbbccc"])
    assert "".join(_pooled(batches, 5)) == "aaaaaabbbbbaaa"
    assert _pooled(pd.concat([batches, pd.Series([*"dd"])], ignore_index=True), 5).nunique() == 3
