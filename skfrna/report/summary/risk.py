"""What the summary says of the risk model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from skfrna.analysis.results import Results
from skfrna.analysis.risk import held_out
from skfrna.cohort.follow_up import RISK_TOLERANCE
from skfrna.plot.text import format_interval, format_number, format_pvalue, format_time
from skfrna.report.confounders import Check
from skfrna.report.performance import Performance, clinical_rival, performance_of
from skfrna.report.summary.confounding import confounded
from skfrna.report.summary.finding import Finding, Level, sentences
from skfrna.report.words import (
    annotations_in,
    count,
    event_name,
    has_competing_events,
    hazard_name,
    listing,
    percent,
    prior_name,
    quoted,
    sentence_case,
)

# How far a group's risk may lie outside its interval. With up to twenty groups, one lies just outside by chance.
_GROUP_TOLERANCE = 0.1
_GAIN = ("model_gain", "gain_low", "gain_high")


def findings(study: Results, checks: Sequence[Check]) -> Iterator[Finding]:
    """Whether the model ranks patients, on the strongest evidence that there is, and how far its risks hold."""
    evidence = performance_of(study)
    if not evidence:
        return
    best, folds, group = evidence[0], evidence[-1], held_out(study)
    whole = f", with each {quoted(group)} held out whole" if group else ""
    qualifiers = list(confounded(check for check in checks if check.subject == "outcome"))
    if best.external:
        claim, detail, level = _in_other_cohorts(best)
        detail += f" In cross-validation the {_ranking(folds, folds.overall)}{whole}."
    else:
        claim, level = _verdict(folds.ranking().loc[folds.overall], "In cross-validation the risk model")
        detail = f"Its {_ranking(folds, folds.overall)}{whole}."
        if level == "result":
            qualifiers.append(Finding("It has not been validated in an independent cohort.", level="caution"))
    detail = sentences(detail, f"It predicts {event_name(study)}.", _competing_events(study), _prior_alone(study, best))
    qualifiers += [_added_value(study, evidence), *_changing_hazards(study, evidence), *_absolute_risks(study, best)]
    yield Finding(f"{claim}.", detail, level, tuple(qualifiers))


def _competing_events(study: Results) -> str:
    if study.outcome is None or not has_competing_events(study):
        return ""
    labels = study.outcome.roles.query("role == 'competing'").index
    return f"Its risks are cumulative incidences, which allow for {listing(map(quoted, labels))}."


def _prior_alone(study: Results, evidence: Performance) -> str:
    alone = evidence.ranking("prior").dropna(subset="value")
    if evidence.overall not in alone.index:
        return ""
    row = alone.loc[evidence.overall]
    return (
        f"Its prior alone, {prior_name(study)}, had a C-index of {format_number(row['value'])} "
        f"{evidence.where(evidence.overall)}, and the model's gain over that was {_with_interval(row, _GAIN)}."
    )


def _changing_hazards(study: Results, evidence: Sequence[Performance]) -> Iterator[Finding]:
    found = []
    for each in evidence:
        ratios = each.result.hazard_ratios_by_period
        for cohort in () if ratios.empty else ratios.index.unique("cohort"):
            test = format_pvalue(each.result.proportional_hazards.loc[cohort, "pvalue"], "p")
            periods = (
                f"{_with_interval(row, ('hazard_ratio', 'low', 'high'))} {_period(study, period)}"
                for period, row in ratios.loc[cohort].iterrows()
            )
            adjusted = "adjusted " if ratios.loc[cohort, "adjusted_for"].any() else ""
            found.append(
                f"Hazards were not proportional {each.where(cohort)} ({test}): the {adjusted}{hazard_name(study)} per "
                f"standard deviation was {listing(periods)}."
            )
    if found:
        detail = sentences(*found, "The predicted risks allow for such a change, but one hazard ratio is an average.")
        yield Finding("The score's effect changes with time.", detail, "caution")


def _period(study: Results, period: str) -> str:
    """A period of follow-up, such as "0 to 5" or "after 5", in a sentence."""
    preposition, times = "after" if period.startswith("after") else "from", period.removeprefix("after ")
    unit = study.settings.time_unit
    return f"{preposition} {times} {unit}" if unit else f"{preposition} time {times}"


def _in_other_cohorts(evidence: Performance) -> tuple[str, str, Level]:
    """The claim, its detail and its level."""
    ranking, cohorts = evidence.ranking(), pd.Index(evidence.judged)
    overall, measured = ranking.loc[evidence.overall], _ranking(evidence, evidence.overall)
    others = [quoted(name) for name in evidence.result.cohorts.index if name not in (*cohorts, evidence.overall)]
    too_small = f" There were too few events to judge it in {listing(others)}." if others else ""
    if len(cohorts) < 2:
        claim, level = _verdict(overall, f"In the independent cohort {quoted(evidence.overall)} the risk model")
        return claim, f"Its {measured}.{too_small}", level
    claim, level = _verdict(overall, f"Over {len(cohorts)} independent cohorts the risk model")
    held = ranking.loc[cohorts, "low"] > 0.5
    if level == "result" and not held.all():
        unproven = listing(map(quoted, cohorts[~held]), "or")
        claim, level = f"{claim}, but this was not shown in {unproven} alone", "caution"
    elif level != "result" and held.any():
        claim += f", although it did in {listing(map(quoted, cohorts[held]))}"
        level = "caution" if held.all() else level
    each = listing(f"{_with_interval(ranking.loc[name])} in {quoted(name)}" for name in cohorts)
    return claim, f"Its pooled {measured}: {each}.{too_small}", level


def _verdict(row: pd.Series, subject: str) -> tuple[str, Level]:
    if np.isnan(row["low"]):
        return f"{subject} could not be judged: too few patients of each outcome were tested together", "warning"
    if row["low"] > 0.5:
        return f"{subject} ranked patients better than chance", "result"
    if row["high"] < 0.5:
        return f"{subject} ranked patients the wrong way round", "warning"
    return f"{subject} was not shown to rank patients better than chance", "warning"


def _ranking(evidence: Performance, cohort: str) -> str:
    row = evidence.ranking().loc[cohort]
    size = f"{count(row['n'], 'sample')} with {count(row['events'], 'event')}"
    if np.isnan(row["value"]):
        return f"{evidence.measure} could not be computed from {size}"
    return f"{evidence.measure} was {_with_interval(row)} on {size}"


def _with_interval(row: pd.Series, columns: Sequence[str] = ("value", "low", "high")) -> str:
    value, low, high = row[list(columns)]
    interval = format_interval(low, high)
    return f"{format_number(value)} ({f'95% CI {interval}' if interval else 'too few events for an interval'})"


def _added_value(study: Results, evidence: Sequence[Performance]) -> Finding:
    """Whether the score holds beside the clinical terms, on the strongest evidence that has them."""
    rival = clinical_rival(study)
    if rival is None:
        claim = "Whether the model adds anything to grade or stage is not known."
        return Finding(claim, "The study was given none to compare it with.")
    wanted = study.settings.columns("grade", "covariates")
    names = annotations_in(study, "grade", "covariates")
    for each in evidence:
        ratios = each.ratios().loc[each.main_rows]
        # A cohort that lacks one of the terms cannot answer for it.
        adjusted = ratios[(ratios["adjusted_for"] == ", ".join(wanted)) & ratios["low"].notna()]
        if len(adjusted):
            cohort = each.overall if each.overall in adjusted.index else adjusted["n"].idxmax()
            return _beside_the_clinic(each, cohort, rival, names)
    detail = "One of them does not vary, or too few patients had each outcome."
    return Finding(f"Whether the model adds anything to {names} could not be tested.", detail, "caution")


def _beside_the_clinic(evidence: Performance, cohort: str, rival: str, names: str) -> Finding:
    ratio, alone = evidence.ratios().loc[cohort], evidence.ranking(rival)
    where = evidence.where(cohort)
    detail = (
        f"Its adjusted {evidence.ratio} per standard deviation was {_with_interval(ratio)}, "
        f"{format_pvalue(ratio['pvalue'], 'p')}."
    )
    if cohort in alone.index and not np.isnan(alone.loc[cohort, "model_gain"]):
        row = alone.loc[cohort]
        detail += (
            f" The {evidence.measure} of {names} alone was "
            f"{format_number(row['value'])}, and the model's gain over it "
            f"{_with_interval(row, _GAIN)}."
        )
    if ratio["low"] > 1:
        return Finding(f"{sentence_case(where)} the model added information to {names}.", detail, "result")
    return Finding(f"{sentence_case(where)} the model was not shown to add anything to {names}.", detail, "caution")


def _absolute_risks(study: Results, evidence: Performance) -> Iterator[Finding]:
    """Any reason not to take the predicted risks at face value."""
    relative = evidence.result.cohorts.query("ranking_only == 1").index.tolist()
    if relative:
        detail = (
            "The model could not tell the case mix there from the platform, and took it to be the training cohort's. "
            "If predicted and observed risks agree, that is because the cohorts happen to be alike."
        )
        claim = f"In {listing(map(quoted, relative))} the score ranks patients, and is not calibrated."
        yield Finding(claim, detail, "caution")
    means, bins = evidence.calibration(), evidence.calibration(in_groups=True)
    if means.empty:
        return
    means, bins = means[~means.index.isin(relative)], bins[~bins.index.isin(relative)]
    noise = np.sqrt(means["mean_risk"] * (1 - means["mean_risk"]) / means["n"])
    off = means[(means["mean_risk"] - means["event_rate"]).abs() > (2 * noise).clip(lower=RISK_TOLERANCE)]
    # The mean can be right while the risks are too extreme, or in the wrong order.
    outside = np.maximum(bins["low"] - bins["mean_risk"], bins["mean_risk"] - bins["high"])
    claim = "Do not quote the predicted risks as they stand."
    if len(off):
        errors = listing((_against(study, evidence, cohort, row) for cohort, row in off.iterrows()), most=3)
        yield Finding(claim, f"The mean predicted risk differed from the observed one: {errors}.", "caution")
    elif outside.max() > _GROUP_TOLERANCE:
        worst = bins.iloc[outside.argmax()]
        error = _against(study, evidence, str(worst.name), worst)
        yield Finding(claim, f"In one group the predicted risk was far from the observed one: {error}.", "caution")


def _against(study: Results, evidence: Performance, cohort: str, row: pd.Series) -> str:
    when = "" if np.isnan(row["time"]) else f" by {format_time(row['time'], study.settings.time_unit)}"
    return f"{percent(row['mean_risk'])} against {percent(row['event_rate'])}{when} {evidence.where(cohort)}"
