"""What the summary says of the risk model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from skfrna.analysis.results import Results
from skfrna.cohort.follow_up import RISK_TOLERANCE
from skfrna.plot.text import format_interval, format_number, format_pvalue
from skfrna.report.confounders import Check
from skfrna.report.evidence import Evidence, clinical_rival
from skfrna.report.summary.finding import Finding, Level
from skfrna.report.words import count, event_name, listing, percent, quoted, sentence_case

# How far a group's risk may lie outside its interval. With up to twenty groups, one lies just outside by chance.
_GROUP_TOLERANCE = 0.1


def performance(study: Results, evidence: Sequence[Evidence], checks: Sequence[Check]) -> Finding:
    """Whether the model ranks patients, on the strongest evidence that there is."""
    best, folds = evidence[0], evidence[-1]
    held_out = study.settings.hold_out or study.samples.batch
    whole = f", with each {quoted(held_out)} held out whole" if held_out else ""
    if best.external:
        claim, detail, level = _in_other_cohorts(best)
        detail += f" In cross-validation the {_ranking(folds, folds.overall)}{whole}."
    else:
        claim, level = _verdict(folds.ranking().loc[folds.overall], "In cross-validation the risk model")
        detail = f"Its {_ranking(folds, folds.overall)}{whole}."
        if level != "result":
            detail += " There was no independent cohort."
        elif any(check.subject == "outcome" and check.degree == "largely" for check in checks):
            claim, level = f"{claim}, but the outcome is confounded and there was no independent cohort", "warning"
        else:
            claim, level = f"{claim}, but it has not been validated in an independent cohort", "caution"
    return Finding(f"{claim}.", f"{detail} It predicts {event_name(study)}.", level, "risk")


def _in_other_cohorts(evidence: Evidence) -> tuple[str, str, Level]:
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


def _ranking(evidence: Evidence, cohort: str) -> str:
    row = evidence.ranking().loc[cohort]
    size = f"{count(row['n'], 'sample')} with {count(row['events'], 'event')}"
    if np.isnan(row["value"]):
        return f"{evidence.measure} could not be computed from {size}"
    return f"{evidence.measure} was {_with_interval(row)} on {size}"


def _with_interval(row: pd.Series, columns: Sequence[str] = ("value", "low", "high")) -> str:
    value, low, high = row[list(columns)]
    interval = format_interval(low, high)
    return f"{format_number(value)} ({f'95% CI {interval}' if interval else 'too few events for an interval'})"


def added_value(study: Results, evidence: Sequence[Evidence]) -> Finding:
    """Whether the score holds beside the clinical terms, on the strongest evidence that has them."""
    rival = clinical_rival(study)
    if rival is None:
        claim = "Whether the model adds anything to grade or stage is not known."
        return Finding(claim, "The study was given none to compare it with.", "caution", "risk")
    wanted = study.settings.columns("grade", "covariates")
    names = listing(map(quoted, wanted))
    for each in evidence:
        ratios = each.ratios().loc[each.main_rows]
        # A cohort that lacks one of the terms cannot answer for it.
        adjusted = ratios[(ratios["adjusted_for"] == ", ".join(wanted)) & ratios["low"].notna()]
        if len(adjusted):
            cohort = each.overall if each.overall in adjusted.index else adjusted["n"].idxmax()
            return _beside_the_clinic(each, cohort, rival, names)
    detail = "One of them does not vary, or too few patients had each outcome."
    return Finding(f"Whether the model adds anything to {names} could not be tested.", detail, "caution", "risk")


def _beside_the_clinic(evidence: Evidence, cohort: str, rival: str, names: str) -> Finding:
    ratio, alone = evidence.ratios().loc[cohort], evidence.ranking(rival)
    pooled = {"all folds": "in cross-validation", "all cohorts": "over the independent cohorts"}
    where = pooled.get(cohort, f"in {quoted(cohort)}")
    detail = (
        f"Its adjusted {evidence.ratio} per standard deviation was {_with_interval(ratio)}, "
        f"{format_pvalue(ratio['pvalue'], 'p')}."
    )
    if cohort in alone.index and not np.isnan(alone.loc[cohort, "model_gain"]):
        row = alone.loc[cohort]
        detail += (
            f" The {evidence.measure} of {names} alone was "
            f"{format_number(row['value'])}, and the model's gain over it "
            f"{_with_interval(row, ('model_gain', 'gain_low', 'gain_high'))}."
        )
    if ratio["low"] > 1:
        return Finding(f"{sentence_case(where)} the model added information to {names}.", detail, "result", "risk")
    return Finding(
        f"{sentence_case(where)} the model was not shown to add anything to {names}.", detail, "caution", "risk"
    )


def absolute_risks(evidence: Evidence) -> Iterator[Finding]:
    """Any reason not to take the predicted risks at face value."""
    relative = evidence.relative()
    if relative:
        detail = (
            "The model could not tell how that cohort's mix of patients differs from its own. The risks order the "
            "patients there, and are no one's chance of the event."
        )
        yield Finding(f"The risks in {listing(map(quoted, relative))} are relative.", detail, "caution", "risk")
    means, bins = evidence.calibration(), evidence.calibration_bins()
    if means.empty:
        return
    means, bins = means[~means.index.isin(relative)], bins[~bins.index.isin(relative)]
    noise = np.sqrt(means["mean_risk"] * (1 - means["mean_risk"]) / means["n"])
    off = means[(means["mean_risk"] - means["event_rate"]).abs() > (2 * noise).clip(lower=RISK_TOLERANCE)]
    # The mean can be right while the risks are too extreme, or in the wrong order.
    outside = np.maximum(bins["low"] - bins["mean_risk"], bins["mean_risk"] - bins["high"])
    claim = "Do not quote the predicted risks as they stand."
    if len(off):
        errors = listing((_against(evidence, cohort, row) for cohort, row in off.iterrows()), most=3)
        yield Finding(claim, f"The mean predicted risk differed from the observed one: {errors}.", "caution", "risk")
    elif outside.max() > _GROUP_TOLERANCE:
        worst = bins.iloc[outside.argmax()]
        error = _against(evidence, str(worst.name), worst)
        yield Finding(
            claim, f"In one group the predicted risk was far from the observed one: {error}.", "caution", "risk"
        )


def _against(evidence: Evidence, cohort: str, row: pd.Series) -> str:
    where = f"in {quoted(cohort)}" if evidence.external else "in cross-validation"
    when = "" if np.isnan(row["time"]) else f" by time {row['time']:g}"
    return f"{percent(row['mean_risk'])} against {percent(row['event_rate'])}{when} {where}"
