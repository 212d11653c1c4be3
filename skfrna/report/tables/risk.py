"""The tables of the risk model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from skfrna.analysis.results import Results
from skfrna.plot.text import format_number, format_pvalue
from skfrna.report.performance import Performance, clinical_rival, performance_of, row_name
from skfrna.report.tables.table import Table, estimates, whole
from skfrna.report.words import annotations_in, gene_names, has_competing_events, percent, sentence_case

_GENES_NAMED, _LEADING_GENES = 8, 5


def risk_tables(study: Results) -> Iterator[Table]:
    """How the model fared, alone and beside the clinical terms; its calibration; and what it rests on."""
    evidence = performance_of(study)
    if not evidence:
        return
    note = (
        f"Of two patients, the {evidence[0].measure} is how often the one who fared worse had the higher score: 0.5 is "
        "chance. An estimate from too few events has no confidence interval."
    )
    if evidence[0].is_timed and has_competing_events(study):
        note += " C-indices and hazard ratios are cause-specific: a competing event censors the time."
    yield _performance("performance", "The model's performance", [(each, each.main_rows) for each in evidence], note)
    rival = clinical_rival(study)
    if rival is not None:
        yield _gain(study, evidence, rival)
    yield from _calibration(evidence, study.settings.time_unit)
    yield _terms(study, evidence[0])
    folds = evidence[-1]
    yield _performance(
        "diagnostics", "Each fold of the cross-validation", [(folds, list(folds.result.cohorts.index))], ""
    )
    if evidence[0].external and len(evidence[0].result.coverage):
        coverage = evidence[0].result.coverage.query("selected")["coverage"].groupby(level="cohort", sort=False)
        columns = {
            "Cohort": coverage.min().index,
            "Mean": map(percent, coverage.mean()),
            "Least covered module": map(percent, coverage.min()),
        }
        yield Table.of("diagnostics", "How much of the model's modules each cohort measured", columns)


def _performance(place: str, title: str, parts: Sequence[tuple[Performance, list[str]]], note: str) -> Table:
    ranking = pd.concat(each.ranking().loc[rows] for each, rows in parts)
    ratios = pd.concat(each.ratios().loc[rows] for each, rows in parts)
    kind = parts[0][0]
    columns = {
        "Judged on": map(row_name, ranking.index),
        "Samples": whole(ranking["n"]),
        "Events": whole(ranking["events"]),
        f"{kind.measure} (95% CI)": estimates(ranking),
        f"{sentence_case(kind.ratio)} per SD (95% CI)": estimates(ratios),
        "p": map(format_pvalue, ratios["pvalue"]),
    }
    if ratios["adjusted_for"].any():
        columns["Ratio adjusted for"] = ratios["adjusted_for"].replace("", "Nothing")
        columns["Samples in the ratio"] = whole(ratios["n"])
    return Table.of(place, title, columns, note)


def _gain(study: Results, evidence: Sequence[Performance], rival: str) -> Table:
    table = pd.concat(each.ranking(rival).reindex(each.main_rows) for each in evidence).dropna(subset="value")
    names, measure = annotations_in(study, "grade", "covariates"), evidence[0].measure
    columns = {
        "Judged on": map(row_name, table.index),
        "Samples": whole(table["n"]),
        f"{measure} of {names} alone (95% CI)": estimates(table),
        "The model's gain (95% CI)": estimates(table, "model_gain", "gain_low", "gain_high"),
        "p": map(format_pvalue, table["pvalue"]),
    }
    note = (
        f"The gain is the model's {measure} less that of {names}, on the same samples. A model can add information, as "
        "its adjusted ratio shows, without ranking better."
    )
    return Table.of("performance", f"The model against {names}", columns, note)


def _calibration(evidence: Sequence[Performance], unit: str | None) -> Iterator[Table]:
    parts = [_without_idle_slopes(each) for each in evidence if len(each.calibration())]
    if not parts:
        return
    table = pd.concat(parts)
    columns = {
        "Judged on": [row_name(name) + " (ranking only)" * bool(only) for name, only in table["ranking_only"].items()]
    }
    if evidence[0].is_timed:
        columns[f"By time ({unit})" if unit else "By time"] = [f"{time:g}" for time in table["time"]]
    columns |= {
        "Mean predicted risk": [*map(percent, table["mean_risk"])],
        "Observed risk": [*map(percent, table["event_rate"])],
        "Slope": [*map(format_number, table["slope"])],
    }
    note = (
        "Well calibrated risks have the observed mean and a slope of 1. Under 1 they are too extreme, and over 1 too "
        "moderate. There is a slope only where the model beats chance."
    )
    yield Table.of("calibration", "Predicted against observed risk", columns, note)


def _without_idle_slopes(evidence: Performance) -> pd.DataFrame:
    """The calibration. Where the risks hardly vary, their slope is noise."""
    table = evidence.calibration()
    beats_chance = evidence.ranking()["low"].reindex(table.index).to_numpy() > 0.5
    return table.assign(slope=table["slope"].where(beats_chance))


def _with_arrows(study: Results, genes: pd.DataFrame) -> str:
    """The first of these rows of ``gene_risk``, each with the sign of its weight."""
    weights = genes["log_hazard_ratio"].head(_LEADING_GENES)
    named = zip(gene_names(study, weights.index), weights, strict=True)
    return ", ".join(name + ("↑" if weight > 0 else "↓") for name, weight in named)


def _terms(study: Results, evidence: Performance) -> Table:
    doubt = "" if evidence.beats_chance else " The model was not shown to beat chance, so these may be noise."
    if "module_risk" in study.tables and study.network is None:
        genes = study.tables["gene_risk"].head(_GENES_NAMED)
        columns = {
            "Gene": gene_names(study, genes.index),
            "Share of the score": map(percent, genes["share"]),
            "Higher expression means": np.where(genes["log_hazard_ratio"] > 0, "Higher risk", "Lower risk"),
        }
        return Table.of("model", "What carries the risk", columns, f"The genes with the largest contributions.{doubt}")
    if "module_risk" in study.tables:
        modules = study.tables["module_risk"]
        by_module = study.tables["gene_risk"].groupby("module")
        columns = {
            "Module": modules.rename(index={"none": "No module"}).index,
            "Genes": whole(modules["n_genes"]),
            "Share of the score": map(percent, modules["share"]),
            "Correlation with the score": map(format_number, modules["correlation"]),
            "Leading genes": [_with_arrows(study, by_module.get_group(name)) for name in modules.index],
        }
        note = (
            "The correlation is that of the module's meta-gene. Single genes may run against it: ↑ means that a gene's "
            "expression raises the score, and ↓ that it lowers it."
        )
        return Table.of("model", "What carries the risk", columns, note + doubt, rest_in="module_risk")
    terms = study.tables["training_odds_ratios"]
    columns = {
        "Term": gene_names(study, terms.index),
        "Odds ratio in training": map(format_number, terms["odds_ratio"]),
    }
    note = (
        "Per standard deviation, or for a level. The terms were chosen on these samples, so the ratios are too "
        "large and have no confidence interval. Quote the held-out ones above."
    )
    return Table.of("model", "What carries the risk", columns, note + doubt)
