"""The tables of the subtypes."""

from collections.abc import Iterator

import pandas as pd

from skfrna.analysis.results import Results
from skfrna.plot.display import ALPHA
from skfrna.plot.groups import subtype_name
from skfrna.plot.heatmaps import best_markers
from skfrna.plot.text import format_number, format_pvalue
from skfrna.report.tables.table import Table, whole
from skfrna.report.words import outcome_names, percent, quoted

_MARKERS_NAMED = 6


def subtype_tables(study: Results) -> Iterator[Table]:
    """Each subtype's size and markers, what the subtypes go with, and their cross-table with each known class."""
    tables = study.tables
    if study.clusterer.n_clusters_ < 2:
        return
    yield _overview(study)
    agreement = tables["subtype_agreement"]
    columns = {
        "Trait": agreement.rename(index={"depth": "Sequencing depth"} if study.samples.are_counts else {}).index,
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
    }
    note = "Stability is 1 if every run finds the subtype, and doubtful under 0.75."
    if "subtype_survival" in study.tables:
        curves = dict(list(study.tables["subtype_survival"].groupby(level="cluster")))
        columns["Events"] = whole(curves[label]["events"].sum() if label in curves else 0 for label in clusters.index)
        columns["Median time to the event"] = [_median(curves.get(label)) for label in clusters.index]
        note += f" Events are over all follow-up, and times are in the unit of {quoted(study.settings.time)}."
    markers = study.tables.get("subtype_markers")
    if markers is not None:
        by_cluster = (markers[markers.index.isin([label], level="cluster")] for label in clusters.index)
        columns["Surest markers"] = [", ".join(best_markers(own, _MARKERS_NAMED, ALPHA)) or "–" for own in by_cluster]
        note += (
            f" Markers are from all expressed genes, at q < {ALPHA}. The same data made the subtypes, so their "
            "q-values rank genes and do not prove the subtypes."
        )
    return Table.of("subtypes", "The subtypes", columns, note)


def _median(curve: pd.DataFrame | None) -> str:
    if curve is None:
        return "–"
    halved = curve.index.get_level_values("time")[curve["survival"] <= 0.5]
    return format_number(halved[0], 1) if len(halved) else "Not reached"


def _cross_table(study: Results, name: str, counts: pd.DataFrame) -> Table:
    if name == study.settings.outcome:
        counts = counts.rename(index={str(code): labels for code, labels in outcome_names(study).items()})
    columns = {quoted(name): list(counts.index)}
    for column in sorted(counts, key=lambda column: "-" in column):
        label, total = int(column.removeprefix("cluster[").removesuffix("]")), max(counts[column].sum(), 1)
        columns[subtype_name(label)] = [f"{number:,} ({percent(number / total)})" for number in counts[column]]
    note = "Samples, and their share of the subtype's samples with a known value."
    return Table.of("agreement", f"The subtypes against {quoted(name)}", columns, note)
