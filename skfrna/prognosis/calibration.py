"""How far held-out risks are the observed ones. Under censoring, those are Kaplan-Meier's or Aalen-Johansen's."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from skfrna.metrics.estimates import MIN_EVENTS_FOR_INTERVAL
from skfrna.metrics.groups import patient_units
from skfrna.prognosis.held_out import HeldOut
from skfrna.prognosis.logistic import fit_logistic
from skfrna.prognosis.observed import ObservedOutcome
from skfrna.prognosis.prediction import finite_log_odds
from skfrna.typing import BoolArray, FloatArray, IntArray

# A rate among fewer patients than this is uncertain by over 0.2, and more than ten bins add nothing to a figure.
_PATIENTS_PER_BIN, _MOST_BINS = 25, 10
# Log odds that differ by less are the same.
_ROUNDING = 1e-9


def calibration_table(sets: Sequence[HeldOut], column: str, summary: str | None) -> pd.DataFrame:
    """By cohort: the event rate against the mean of the risks in `column`, their line, and the Brier score."""
    rows = {}
    for name, observed, risk, fold, ranking_only in _cohorts(sets, column, summary):
        event, weights = observed.status
        known = weights > 0
        log_odds = finite_log_odds(risk)[known]
        intercept, slope = np.nan, np.nan
        if observed.support >= MIN_EVENTS_FOR_INTERVAL and np.ptp(log_odds) > _ROUNDING:
            intercept, slope = _calibration_line(log_odds, fold[known], event[known], weights[known])
        rows[name] = {
            "n": len(event),
            "event_rate": _observed(observed, event),
            "mean_risk": risk.mean(),
            "slope": slope,
            "intercept": intercept,
            "brier": _observed(observed, (risk - event) ** 2),
            "ranking_only": int(ranking_only),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("cohort")


def calibration_bins(sets: Sequence[HeldOut], column: str, summary: str | None) -> pd.DataFrame:
    """By cohort and bin of equal size: the mean risk, and the event rate with Wilson's confidence interval."""
    from statsmodels.stats.proportion import proportion_confint

    rows = {}
    for name, observed, risk, _, _ in _cohorts(sets, column, summary):
        n_bins = np.clip(len(risk) // _PATIENTS_PER_BIN, 1, _MOST_BINS)
        bins = np.searchsorted(np.quantile(risk, np.arange(1, n_bins) / n_bins), risk)
        for number, members in enumerate((bins == code for code in np.unique(bins)), start=1):
            part = observed.take(members)
            rate = _observed(part, part.status.event)
            # Kish's effective size: unequal weights count for less.
            size = np.nan if np.isnan(rate) else part.status.weights.sum() ** 2 / np.sum(part.status.weights**2)
            low, high = proportion_confint(rate * size, size, method="wilson")
            rows[name, number] = (members.sum(), risk[members].mean(), rate, low, high)
    index = pd.MultiIndex.from_tuples(rows, names=["cohort", "bin"])
    return pd.DataFrame(list(rows.values()), index, ["n", "mean_risk", "event_rate", "low", "high"])


def _calibration_line(
    log_odds: FloatArray, fold: IntArray, event: BoolArray, weights: FloatArray
) -> tuple[float, float]:
    """The intercept, and the slope within folds if the risks vary there.

    A fold with many events was scored by a model that saw few, so the folds' levels get a slope of their own.
    """
    centre, level = log_odds.mean(), pd.Series(log_odds).groupby(fold).transform("mean").to_numpy()
    terms = np.column_stack([part for part in (log_odds - level, level - centre) if np.ptp(part) > _ROUNDING / 2])
    spreads = terms.std(axis=0)
    at_centre, per_spread = fit_logistic(terms / spreads, event.astype(int), weights).coefficients[0, :2]
    slope = per_spread / spreads[0]
    return at_centre - slope * centre, slope


def _cohorts(
    sets: Sequence[HeldOut], column: str, summary: str | None
) -> Iterator[tuple[str, ObservedOutcome, FloatArray, IntArray, bool]]:
    """Of each set and of all folds together: the name; by patient, outcome, risk and fold; and if risks only rank."""
    # A model gives no risk for a time beyond the follow-up that it was trained on.
    with_risks = [held for held in sets if held.risks[column].notna().all()]
    groups = {held.name: [held] for held in with_risks}
    # Cohorts differ in their event rates and their follow-up, so only folds are put together.
    if summary == "all folds" and with_risks:
        groups[summary] = with_risks
    for name, members in groups.items():
        risk = np.concatenate([held.risks[column] for held in members])
        fold = np.repeat(np.arange(len(members)), [len(held.risks) for held in members])
        observed = ObservedOutcome.join([held.observed for held in members])
        outcomes = observed.event if observed.time is None else np.column_stack(observed.survival)
        first, unit = patient_units(outcomes, observed.patients)
        ranking_only = any(held.ranking_only for held in members)
        yield name, observed.take(first), np.bincount(unit, risk) / np.bincount(unit), fold[first], ranking_only


def _observed(observed: ObservedOutcome, values: np.ndarray) -> float:
    """The mean with weights for censoring; NaN if follow-up ends too early to tell."""
    weights = observed.status.weights
    return float(np.average(values, weights=weights)) if np.isclose(weights.mean(), 1) else np.nan
