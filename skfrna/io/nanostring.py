"""NanoString's nCounter: RCC files, the control probes, and the quality that they show."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.io.delimited import find_table
from skfrna.io.expression_file import ExpressionFile, ReadingOptions
from skfrna.io.matrix import stated_matrix, value_columns
from skfrna.io.sheet import Sheet, texts
from skfrna.io.vocabulary import CLASS_HEADINGS, GENE_HEADINGS, all_headings, heading, tidy, tidy_all

_GENE_CLASSES = ("endogenous", "housekeeping")
# How the classes of the controls start, and those of the probes for DNA variants and proteins.
OTHER_CLASSES = (
    *("positive", "negative", "ligation", "spikein", "binding", "purification", "reserved", "message"),
    *("snv", "protein"),
)
# The columns that nSolver can export beside the samples.
_OF_A_PROBE = re.compile(
    r"accession.*|nsprobeid|probeid|analytetype|annotation|speciesname|target(name|sequence)|comments?|.*flag"
    r"|(avg|min|max|median|geomean)(of)?counts?|cv|stddev.*|samples(above|below)threshold|entrez.*|length"
)
# In fM. POS_F lies below the limit of detection, and NanoString leaves it out of the line.
_POSITIVE_CONCENTRATIONS = {"POS_A": 128, "POS_B": 32, "POS_C": 8, "POS_D": 2, "POS_E": 0.5}
# nSolver's default flags: the measure, the range that passes, and the reason otherwise.
_LIMITS = (
    ("imaged_share", 0.75, np.inf, "few fields imaged"),
    ("binding_density", 0.1, 2.25, "binding density out of range"),
    ("positive_linearity", 0.95, np.inf, "positive controls not linear"),
    ("detection_margin", 0, np.inf, "POS_E within the background"),
    ("positive_factor", 0.3, 3, "positive controls unlike the cohort"),
    ("housekeeping_factor", 0.1, 10, "housekeeping genes unlike the cohort"),
)


def read_rcc(path: Path, data: bytes, options: ReadingOptions) -> ExpressionFile:
    """An RCC file: one sample's counts, with the attributes of its lane."""
    text = data.decode()
    counts = _section(text, "Code_Summary")
    if not counts.strip():
        raise ValueError("the RCC file has no complete <Code_Summary>: it may be cut short.")
    if re.search(r"(?m)^Endogenous\ds,", counts):
        raise ValueError("this PlexSet RCC file holds eight samples. Export them from nSolver as a table.")
    lines = (_section(text, "Lane_Attributes") + _section(text, "Sample_Attributes")).splitlines()
    lane = {row[0]: tidy(row[1]) for row in csv.reader(lines) if len(row) > 1}
    sheet = find_table(counts.encode())
    headings = all_headings(sheet.header)
    if not {"name", "count"} <= set(headings):
        raise ValueError(f"an RCC file has the columns Name and Count, and this has {first_few(sheet.header)}.")
    matrix = stated_matrix(sheet, headings.index("name"), [headings.index("count")], ".")
    # miRNA panels append each probe's background factor after a bar.
    matrix = replace(matrix, rows=[name.partition("|")[0] for name in matrix.rows], columns=[""])
    traits = {"cartridge": [lane.get("CartridgeID", "")]}
    file = ExpressionFile(path=path, matrix=matrix, scale="counts", traits=traits, recorded_name=lane.get("ID", ""))
    return without_controls(file, lane)


def read_nsolver(path: Path, sheet: Sheet, options: ReadingOptions) -> ExpressionFile | None:
    """A table of probes × samples with nCounter's code classes."""
    sheet = _below_lane_attributes(sheet)
    headings = all_headings(sheet.header)
    if set(CLASS_HEADINGS).isdisjoint(headings) or not re.search("|".join(_GENE_CLASSES).encode(), sheet.data, re.I):
        return None
    names = next((i for i, name in enumerate(headings) if name in (*GENE_HEADINGS, "name")), None)
    if names is None or not sheet.first_rows:
        return None
    samples = options.samples | options.include
    described = [not name or name in GENE_HEADINGS or _OF_A_PROBE.fullmatch(name) for name in headings]
    others = [i for i, name in enumerate(sheet.header) if i != names and (name in samples or not described[i])]
    values = value_columns(sheet, others, samples)
    if values is None:
        return None
    file = ExpressionFile(path=path, matrix=stated_matrix(sheet, names, values, options.decimal))
    if all_headings(file.matrix.columns) == ["count"]:
        file = replace(file, matrix=replace(file.matrix, columns=[""]), scale="counts")
    return without_controls(file, {})


def _below_lane_attributes(sheet: Sheet) -> Sheet:
    """nSolver's export names the samples, lists their lanes' attributes, and only then heads the probes' columns."""
    position = next((i for i, row in enumerate(sheet.first_rows) if heading(row.cells[0]) == "codeclass"), None)
    if position is None:
        return sheet
    attributes = [row.cells[0] for row in sheet.first_rows[:position]]
    record("left out", "rows", attributes, "nSolver describes the lanes in them")
    labels = tidy_all(sheet.first_rows[position].cells)
    for _ in range(position + 1):
        sheet = sheet.without_first_row()
    return sheet.with_header(
        [labels[0], *(name or label for label, name in zip(labels[1:], sheet.header[1:], strict=True))]
    )


def _section(text: str, name: str) -> str:
    body, closed, _ = text.partition(f"<{name}>")[2].partition(f"</{name}>")
    return body if closed else ""


def without_controls(file: ExpressionFile, lane: dict[str, str]) -> ExpressionFile:
    """A `file` with the measures of its control probes in place of their rows, if it has code classes."""
    matrix, column = file.matrix, file.matrix.description(CLASS_HEADINGS)
    classes = pd.Series([] if column is None else texts(column), dtype=object).str.lower()
    if not classes.str.startswith(_GENE_CLASSES).any():
        return file
    counts = pd.DataFrame(matrix.values, pd.Index(matrix.rows).str[: len("POS_A")])
    positive = counts[classes.str.startswith("positive").to_numpy()].groupby(level=0).mean()
    positive = positive.reindex(list(_POSITIVE_CONCENTRATIONS))
    negative = counts[classes.str.startswith("negative").to_numpy()]
    housekeeping = counts[classes.str.startswith("housekeeping").to_numpy()]
    background = negative.mean() + 2 * negative.std()
    numbers = pd.to_numeric(pd.Series(lane, ["FovCounted", "FovCount", "BindingDensity"], object), errors="coerce")
    with np.errstate(invalid="ignore", divide="ignore"):
        linearity = _logs(positive.fillna(0)).corrwith(np.log2(pd.Series(_POSITIVE_CONCENTRATIONS))) ** 2
        measures = {
            "imaged_share": numbers["FovCounted"] / numbers["FovCount"],
            "binding_density": numbers["BindingDensity"],
            # Controls that are all alike, as in a failed lane, have no correlation.
            "positive_linearity": linearity.fillna(0).where(positive.notna().all()),
            "background": background,
            "detection_margin": positive.loc["POS_E"] - background,
            "positive_mean": 2 ** _logs(positive).mean(),
            "housekeeping_mean": 2 ** _logs(housekeeping).mean(),
        }
    others = classes.str.startswith(OTHER_CLASSES).to_numpy(bool)
    record("left out", "probes", pd.Index(matrix.rows)[others], "their code class is a control, a variant or a protein")
    return replace(file, matrix=matrix.with_rows(~others), controls=pd.DataFrame(measures))


def _logs(counts: pd.DataFrame) -> pd.DataFrame:
    return np.log2(counts.clip(lower=1))


def flag_lanes(measures: pd.DataFrame) -> pd.DataFrame:
    """The `measures` of a cohort's controls, with each sample's scaling factors, ``outlier`` and ``reason``."""
    table = measures.assign(
        positive_factor=measures.positive_mean.mean() / measures.positive_mean,
        housekeeping_factor=measures.housekeeping_mean.mean() / measures.housekeeping_mean,
    )
    failed = pd.DataFrame({reason: (table[name] < low) | (table[name] > high) for name, low, high, reason in _LIMITS})
    reasons = ["; ".join(failed.columns[row]) for row in failed.to_numpy()]
    return table.assign(outlier=failed.any(axis=1), reason=reasons)
