"""Write a study's results, so that a failure leaves the earlier ones whole."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from skfrna.cohort.names import first_few
from skfrna.io import save, write_table
from skfrna.report.page import render_page
from skfrna.report.study import Study
from skfrna.report.tables import TABLE_NAMES, study_tables

REPORT, RISK_MODEL, SUBTYPE_MODEL = "report.html", "risk_model.skfrna", "subtype_model.skfrna"
_FILES = [*(f"{name}.csv" for name in TABLE_NAMES), RISK_MODEL, SUBTYPE_MODEL, REPORT]


def check_folder(folder: Path, inputs: set[Path]) -> None:
    """Refuse, before the work, a folder that cannot be written or where results would replace other files."""
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"Cannot write to {folder}: {nearest} is a file, or read-only.")
    earlier_run = (folder / SUBTYPE_MODEL).exists()
    present = [path for file in _FILES if (path := folder / file).exists()]
    if taken := [path for path in present if not earlier_run or path.is_dir() or path.resolve() in inputs]:
        raise ValueError(f"The results would replace {first_few(taken)}. Name another folder.")


def write_results(study: Study, folder: Path, gene_sets: Mapping[str, list[str]] | None = None) -> None:
    """Write the tables, models and report. An earlier run's files are replaced or removed; others are left."""
    tables = study_tables(study, gene_sets)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as name:
        draft = Path(name)
        for title, table in tables.items():
            write_table(table, draft / f"{title}.csv")
        save(study.subtype_model, draft / SUBTYPE_MODEL)
        if study.risk:
            save(study.risk.model, draft / RISK_MODEL)
        (draft / REPORT).write_text(render_page(study, tables), encoding="utf-8")
        for file in _FILES:
            if (draft / file).exists():
                (draft / file).replace(folder / file)
            else:
                (folder / file).unlink(missing_ok=True)
