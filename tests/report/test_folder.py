"""A run replaces and removes only what an earlier run recorded as its own."""

import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import pandas as pd
import pytest

import skfrna
from skfrna.datasets import make_ffpe_cohort


@pytest.fixture(scope="module")
def fitted():
    return skfrna.Study(quiet=True, jobs=1).fit(make_ffpe_cohort(30, 150, n_modules=1, random_state=0).counts)


@pytest.fixture
def study(fitted, monkeypatch):
    """With one table of its own, and a report that costs nothing."""
    monkeypatch.setattr("skfrna.report.page.write_report", lambda _, folder: (folder / "report.html").touch())
    twin = copy(fitted)
    twin.tables_ = fitted.tables_ | {"extra": pd.DataFrame({"a": [1]})}
    return twin


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_a_rerun_removes_its_own_outdated_files_and_no_others(study, tmp_path):
    study.write(tmp_path)
    assert {path.stem for path in tmp_path.glob("*.csv")} == set(study.tables_)
    (tmp_path / "enrichment.csv").write_text("mine")
    (tmp_path / "count_families.csv").write_text("mine now")
    del study.tables_["extra"], study.tables_["count_families"]
    study.write(tmp_path)
    assert not (tmp_path / "extra.csv").exists()
    assert [contents(tmp_path)[name] for name in ("enrichment.csv", "count_families.csv")] == [b"mine", b"mine now"]


@pytest.mark.parametrize("name", ["subtypes.csv", "extra.csv", "run.json"])
@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_file_of_the_users_is_never_replaced(study, tmp_path, name, earlier_run):
    if earlier_run:
        study.write(tmp_path)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"would replace.*{name}"):
        study.write(tmp_path)
    assert contents(tmp_path) == before


def test_an_input_is_never_replaced(study, tmp_path):
    study.write(tmp_path)
    with pytest.raises(ValueError, match=r"would replace.*expression\.tsv"):
        study.write(tmp_path, inputs=[tmp_path / "expression.tsv"])


def test_a_failure_while_writing_leaves_the_results(study, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    study.write(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr("skfrna.report.folder.save", full_disk)
    with pytest.raises(OSError, match="No space"):
        study.write(tmp_path)
    assert contents(tmp_path) == before


def test_a_run_killed_halfway_through_its_moves_is_cleared(study, tmp_path):
    draft = tmp_path / ".unfinished-killed"
    study.write(draft)
    for name in ("extra.csv", "subtypes.csv"):
        shutil.move(draft / name, tmp_path / name)
    del study.tables_["extra"]
    study.write(tmp_path)
    assert not draft.exists() and not (tmp_path / "extra.csv").exists()


def test_two_runs_into_one_folder_at_once_both_finish(study, tmp_path, monkeypatch):
    drafting = threading.Event()

    def slow_report(_, folder):
        if not drafting.is_set():
            drafting.set()
            time.sleep(1)
        (folder / "report.html").touch()

    monkeypatch.setattr("skfrna.report.page.write_report", slow_report)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(study.write, tmp_path)
        drafting.wait()
        study.write(tmp_path)
        first.result()
    assert {path.stem for path in tmp_path.glob("*.csv")} == set(study.tables_)


def test_a_folder_of_an_older_release_is_known_by_its_report(study, tmp_path):
    footer = "<footer>Made by skfrna 0.2.0 with seed 0. <code>subtypes.csv</code>, <code>old.csv</code>.</footer>"
    for name in ("report.html", "subtypes.csv", "old.csv", "subtype_model.skfrna", "enrichment.csv"):
        (tmp_path / name).write_text(footer)
    study.write(tmp_path)
    assert [name for name, content in contents(tmp_path).items() if content == footer.encode()] == ["enrichment.csv"]


def test_a_record_cannot_reach_outside_its_folder(study, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    study.write(tmp_path / "out")
    record = json.loads((tmp_path / "out/run.json").read_text())
    record["files"]["../thesis.txt"] = None
    (tmp_path / "out/run.json").write_text(json.dumps(record))
    study.write(tmp_path / "out")
    assert (tmp_path / "thesis.txt").exists()


def test_whole_models_keep_their_samples(study, tmp_path):
    study.set_params(whole_models=True).write(tmp_path)
    assert len(skfrna.load(tmp_path / "subtype_model.skfrna")[-1].labels_) == 30
