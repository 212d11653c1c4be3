"""``run.json``: what a run was given, what it ran on, and which files are its own."""

import hashlib
import json
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd

import skfrna
from skfrna.analysis.results import Results
from skfrna.analysis.settings import Settings

RECORD = "run.json"
# The libraries whose arithmetic reaches the results.
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "statsmodels", "numba", "torch", "matplotlib")


def write_record(study: Results, folder: Path, inputs: Iterable[Path], command: Sequence[str] | None) -> None:
    """Record the run, with every file that `folder` now holds as its own."""
    parameters = {field.name: getattr(study.settings, field.name) for field in fields(Settings)}
    if study.settings.gene_sets:
        sets = json.dumps({name: sorted(map(str, genes)) for name, genes in study.settings.gene_sets.items()})
        parameters["gene_sets"] = {
            "n_sets": len(study.settings.gene_sets),
            "sha256": hashlib.sha256(sets.encode()).hexdigest(),
        }
    for name, value in parameters.items():
        if isinstance(value, pd.Series | pd.DataFrame):
            parameters[name] = json.loads(value.to_json())
    record = {
        "command": command,
        "parameters": parameters,
        "inputs": {str(file): checksum(file) for path in inputs for file in _files_in(path)},
        "cohorts": {name: _describe(cohort.X, cohort.scale) for name, cohort in study.all_cohorts.items()},
        "decisions": study.decisions.to_dict("records"),
        "versions": {
            "skfrna": skfrna.__version__,
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in _LIBRARIES},
        },
        "files": {file.relative_to(folder).as_posix(): checksum(file) for file in _files_in(folder)},
    }
    text = json.dumps(record, indent=2, ensure_ascii=False, default=lambda value: np.asarray(value).tolist())
    (folder / RECORD).write_text(text + "\n", encoding="utf-8")


def recorded_files(folder: Path) -> dict[str, str | None]:
    """The files that the run in `folder` recorded as its own, with the checksums that it gave."""
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        files = {RECORD: None, **record["files"]} if "skfrna" in record["versions"] else {}
    except FileNotFoundError:
        files = dict.fromkeys(_listed_in_report(folder))
    except (ValueError, KeyError, TypeError, OSError):
        # Somebody else's file of that name, which is then not ours to replace.
        files = {}
    # A record that was tampered with must not reach outside its folder.
    return {name: digest for name, digest in files.items() if re.fullmatch(r"(figures/)?\w[\w.-]*", name)}


def checksum(file: Path) -> str:
    """The SHA-256 of a file, as ``sha256sum`` gives it."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _listed_in_report(folder: Path) -> list[str]:
    """A folder of release 0.2.0 or earlier has no record, but its report's footer lists its tables."""
    report = folder / "report.html"
    page = report.read_text(encoding="utf-8", errors="replace") if report.is_file() else ""
    _, found, footer = page.partition("<footer>Made by skfrna 0.")
    if not found or not footer.startswith(("1.", "2.")):
        return []
    tables = re.findall(r"<code>(\w+\.csv)</code>", footer)
    return [*tables, report.name, "subtype_model.skfrna", *["risk_model.skfrna"] * ("cv_auc.csv" in tables)]


def _files_in(path: Path) -> list[Path]:
    # A pipe, such as the shell's <(...), has been read to its end.
    return sorted(file for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file())


def _describe(X: pd.DataFrame, scale: str) -> dict[str, int | str]:
    digest = hashlib.sha256(np.ascontiguousarray(X.to_numpy(float)).data)
    digest.update(repr([X.index.tolist(), X.columns.tolist()]).encode())
    return {"scale": scale, "n_samples": len(X), "n_genes": X.shape[1], "sha256": digest.hexdigest()}
