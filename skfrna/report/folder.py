"""Write a study's results, so that a failure leaves the earlier ones whole and no file of the user's is lost."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from skfrna.analysis.results import Results
from skfrna.cohort.names import first_few
from skfrna.exceptions import InputError
from skfrna.io import for_sharing, save, write_expression, write_table
from skfrna.report.record import RECORD, checksum, recorded_files, write_record
from skfrna.typing import FilePath

REPORT, EXPRESSION = "report.html", "expression.tsv"
RISK_MODEL, SUBTYPE_MODEL = "risk_model.skfrna", "subtype_model.skfrna"
_OF_EVERY_RUN = (REPORT, RECORD, EXPRESSION, SUBTYPE_MODEL, "sample_qc.csv", "subtypes.csv")
_DRAFT, _LOCK = ".unfinished-", ".lock"


def check_folder(folder: Path, inputs: Iterable[Path] = (), names: Iterable[str] = _OF_EVERY_RUN) -> None:
    """Refuse a folder that cannot be written, or where the files `names` would replace any but an earlier run's."""
    resolved = folder.expanduser().resolve()
    nearest = next(path for path in (resolved, *resolved.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {nearest} is a file, or read-only.")
    replaceable = _own_files(resolved, inputs)
    taken = [folder / name for name in names if os.path.lexists(resolved / name) and name not in replaceable]
    if taken:
        raise InputError(
            f"The results would replace {first_few(taken)}, which are inputs, or not as an earlier run left them. "
            "Move them, or name another folder."
        )


def write_folder(study: Results, path: FilePath, *, inputs: Iterable[FilePath], command: Sequence[str] | None) -> None:
    """Write all of a study's files. An earlier run's are replaced or removed, and others are left."""
    folder, sources = Path(path).expanduser(), [Path(each).expanduser() for each in inputs]
    check_folder(folder, names=())
    folder.mkdir(parents=True, exist_ok=True)
    # A second run into the folder waits here, so any draft that a run finds is that of one that was killed.
    with FileLock(folder / _LOCK):
        check_folder(folder, sources)
        _replace_files(study, folder, sources, command)


def _replace_files(study: Results, folder: Path, sources: list[Path], command: Sequence[str] | None) -> None:
    unfinished = list(folder.glob(f"{_DRAFT}*"))
    with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=folder) as name:
        draft = Path(name)
        _write_files(study, draft)
        write_record(study, draft, sources, command)
        # The record goes last, so that it never lists a file that has not arrived.
        names = sorted(recorded_files(draft), key=lambda file: file == RECORD)
        check_folder(folder, sources, names)
        for outdated in _own_files(folder, sources).difference(names):
            (folder / outdated).unlink()
        for file in names:
            (folder / file).parent.mkdir(exist_ok=True)
            (draft / file).replace(folder / file)
    # What a killed run left behind holds patients' tables.
    for leftover in unfinished:
        shutil.rmtree(leftover, ignore_errors=True)


def _write_files(study: Results, folder: Path) -> None:
    from skfrna.report.page import write_report

    with ThreadPoolExecutor(1) as pool:
        # Arrow writes without the GIL. Single precision holds a log value to a millionth, in half the text.
        logs = None if study.expression is None else study.expression.astype("float32")
        expression = None if logs is None else pool.submit(write_expression, logs, folder / EXPRESSION)
        for name, table in study.tables.items():
            write_table(table, folder / f"{name}.csv")
        for name, model in {SUBTYPE_MODEL: study.subtype_model, RISK_MODEL: study.risk_model}.items():
            if model is not None:
                save(model if study.settings.whole_models else for_sharing(model), folder / name)
        write_report(study, folder)
        if expression is not None:
            expression.result()


def _own_files(folder: Path, inputs: Iterable[Path]) -> set[str]:
    """The files that are as an earlier run wrote them, even one that was killed while it moved them into place."""
    own, sources = set(), {path.resolve() for path in inputs}
    for run in (folder, *folder.glob(f"{_DRAFT}*")):
        for name, digest in recorded_files(run).items():
            file = folder / name
            # Only a finished run vouches for a file without its checksum.
            vouched = digest is not None or run == folder
            with suppress(OSError):
                if vouched and file.is_file() and file.resolve() not in sources and digest in (None, checksum(file)):
                    own.add(name)
    return own
