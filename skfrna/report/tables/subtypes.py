"""The tables of the subtypes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skfrna.analysis.results import Results
from skfrna.metrics.estimates import MIN_EVENTS_FOR_INTERVAL
from skfrna.plot.display import ALPHA
from skfrna.plot.groups import subtype_name
from skfrna.plot.text import format_number, format_pvalue
from skfrna.report.summary.subtypes import STABLE, top_markers
from skfrna.report.tables.table import Table, whole
from skfrna.report.words import (
    outcome_names,
    percent,
    population_name,
    quoted,
    sentence_case,
    trait_names,
    trait_phrase,
)

_MARKERS_NAMED = 6


def subtype_tables(study: Results) -> Iterator[Table]:
    """Each subtype's size and markers, what the subtypes go with, and their cross-table with each known class."""
    tables = study.tables
    if study.clusterer is None or study.clusterer.n_clusters_ < 2:
        return
    yield _overview(study)
    if "subtype_microenvironment" in tables:
        yield _microenvironment(study, tables["subtype_microenvironment"])
    agreement, phrases = tables["subtype_agreement"], trait_names(study)
    columns = {
        "Trait": [sentence_case(phrases.get(name, quoted(name))) for name in agreement.index],
        "Samples": whole(agreement["n_samples"]),
        "Association": map(format_number, agreement["association"]),
        "p": map(format_pvalue, agreement["pvalue"]),
        "q": map(format_pvalue, agreement["qvalue"]),
    }
    note = "From 0 to 1, corrected for chance: Cramér's V for classes, and the correlation ratio for numbers."
    yield Table.of("agreement", "What the subtypes go with", columns, note)
    if "subtype_classes" in tables:
        for name, counts in tables["subtype_classes"].groupby(level="annotation", sort=False):
            yield _cross_table(study, str(name), counts.droplevel("annotation"))


def _overview(study: Results) -> Table:
    clusters, n_samples = study.tables["subtype_summary"], len(study.samples.X)
    columns = {
        "Subtype": [subtype_name(label) for label in clusters.index],
        "Samples": [f"{size:,} ({percent(size / n_samples)})" for size in clusters["size"]],
        "Stability": [format_number(value) for value in clusters["stability"]],
        "Distinct": [
            f"{_yes_or_no(row.distinct)} ({format_pvalue(row.distinct_pvalue, 'p')})" for row in clusters.itertuples()
        ],
    }
    note = (
        f"Stability is the mean Jaccard index over resamples of patients, and is doubtful under {STABLE}. A subtype is "
        "distinct if a gap separates it from its nearest one."
    )
    if "name" in clusters:
        columns = {"Cluster": list(map(str, clusters.index))} | columns
        note += " The CSV files and skfrna predict give a subtype as its cluster's number."
    if "subtype_replication" in study.tables:
        for name, found in study.tables["subtype_replication"].groupby(level="cohort", sort=False):
            columns[f"Replicated in {quoted(name)}"] = [
                f"{_yes_or_no(row.replicated)} (r = {format_number(row.correlation)})" for row in found.itertuples()
            ]
    if "subtype_survival" in study.tables:
        curves = dict(list(study.tables["subtype_survival"].groupby(level="cluster")))
        columns["Events"] = whole(curves[label]["events"].sum() if label in curves else 0 for label in clusters.index)
        columns["Median time to the event"] = [_median(curves.get(label)) for label in clusters.index]
        unit = study.settings.time_unit or f"the unit of {quoted(study.settings.time)}"
        note += f" Events are over all follow-up, and times are in {unit}. "
        note += f"A median must be reached while {MIN_EVENTS_FOR_INTERVAL} patients or more are at risk."
    if "subtype_markers" in study.tables:
        columns["Top markers"] = [
            ", ".join(top_markers(study, label, _MARKERS_NAMED)) or "–" for label in clusters.index
        ]
        note += (
            f" Markers are from all expressed genes, at q < {ALPHA}. The same data made the subtypes, so the q-values "
            "of genes, pathways and cell populations rank them, and do not prove the subtypes."
        )
    return Table.of("subtypes", "The subtypes", columns, note)


def _microenvironment(study: Results, tests: pd.DataFrame) -> Table:
    cells = tests["difference"].map(format_number) + np.where(tests["qvalue"] < ALPHA, "*", "")
    populations = tests.index.unique("population")
    columns = {"Score": [sentence_case(population_name(study, name)) for name in populations]}
    columns |= {subtype_name(label): cells[label].tolist() for label in tests.index.unique("cluster")}
    note = (
        f"Each subtype's mean score less that of the others, in standard deviations; a star marks q < {ALPHA}. These "
        "are scores, not fractions. They mean nothing in blood cancers, and a sarcoma's own cells count as stroma."
    )
    return Table.of("microenvironment", "The microenvironment by subtype", columns, note)


def _yes_or_no(verdict: bool) -> str:
    return "Yes" if verdict else "No"


def _median(curve: pd.DataFrame | None) -> str:
    if curve is None:
        return "–"
    risk = curve["incidence"] if "incidence" in curve else 1 - curve["survival"]
    halved = curve.index.get_level_values("time")[(risk >= 0.5) & (curve["at_risk"] >= MIN_EVENTS_FOR_INTERVAL)]
    return format_number(halved[0], 1) if len(halved) else "Not reached"


def _cross_table(study: Results, name: str, counts: pd.DataFrame) -> Table:
    if name == study.settings.outcome:
        counts = counts.rename(index={str(code): labels for code, labels in outcome_names(study).items()})
    title = trait_phrase(study, name)
    columns = {sentence_case(title): list(counts.index)}
    for column in sorted(counts, key=lambda column: "-" in column):
        label, total = int(column.removeprefix("cluster[").removesuffix("]")), max(counts[column].sum(), 1)
        columns[subtype_name(label)] = [f"{number:,} ({percent(number / total)})" for number in counts[column]]
    note = "Samples, and their share of the subtype's samples with a known value."
    return Table.of("agreement", f"The subtypes against {title}", columns, note)
