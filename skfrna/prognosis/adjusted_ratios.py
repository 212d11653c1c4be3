"""Whether a held-out score adds to the clinical terms: its odds or hazard ratio, adjusted for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from skfrna.metrics.estimates import MIN_EVENTS_FOR_INTERVAL, Estimate, ratio_table
from skfrna.prognosis.censoring import round_numbers
from skfrna.prognosis.cox import coded_terms, split_follow_up
from skfrna.prognosis.cox_regression import CoxRegression
from skfrna.prognosis.held_out import HeldOut, Summary
from skfrna.prognosis.observed import ObservedOutcome
from skfrna.prognosis.pooling import fold_dependence, pooled_over_cohorts
from skfrna.typing import FloatArray, IntArray

_SIGNIFICANT = 0.05


class _Ratio(NamedTuple):
    log_ratio: Estimate
    n: int
    adjusted_for: str


class _Regression(NamedTuple):
    """The complete rows of some cohorts or folds. The first of the `terms` is the score."""

    observed: ObservedOutcome
    terms: FloatArray
    sets: IntArray
    adjusted_for: str

    def ratio(self, variance_factor: float = 1.0) -> _Ratio:
        estimate = self.observed.log_ratio(self.terms, self.sets)
        widened = estimate._replace(variance=estimate.variance * variance_factor)
        return _Ratio(widened, len(self.terms), self.adjusted_for)


def adjusted_ratio_table(sets: Sequence[HeldOut], clinical: list[str], summary: Summary) -> pd.DataFrame:
    """Held-out odds or hazard ratios per standard deviation of each predictor, adjusted for the `clinical` terms."""
    rows = {}
    for held in sets:
        for predictor, score in {"model": held.score, **held.modules}.items():
            rows[held.name, predictor] = _regression([held], [score], clinical).ratio()
    if summary == "all folds":
        together = _regression(sets, [held.score for held in sets], clinical)
        rows[summary, "model"] = together.ratio(fold_dependence(len(sets)))
    elif summary:
        ratios = [rows[held.name, "model"] for held in sets]
        shared = [name for name in clinical if all(name in each.adjusted_for.split(", ") for each in ratios)]
        pooled = pooled_over_cohorts([each.log_ratio for each in ratios])
        rows[summary, "model"] = _Ratio(pooled, sum(each.n for each in ratios), ", ".join(shared))
    return _table(rows, "hazard_ratio" if sets[0].observed.is_timed else "odds_ratio", "predictor")


def changing_hazard_tables(
    sets: Sequence[HeldOut], clinical: list[str], summary: Summary
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By cohort, the test of the model's proportional hazards; and where it fails, its ratio early and late."""
    statistics, rows, n_events = {}, {}, []
    groups: dict[str, Sequence[HeldOut]] = {held.name: [held] for held in sets}
    for name, members in ({"all folds": sets} if summary == "all folds" else groups).items():
        whole = _regression(members, [held.score for held in members], clinical)
        outcome, patients = whole.observed.survival, whole.observed.patients
        statistics[name] = np.nan
        if whole.observed.support >= MIN_EVENTS_FOR_INTERVAL:
            fit = CoxRegression(whole.terms, outcome, whole.sets, patients)
            statistics[name] = fit.time_trend_test(np.arange(whole.terms.shape[1]) == 0)[0]
        if not chdtrc(1, statistics[name]) < _SIGNIFICANT:
            continue
        for period, at_risk, part in split_follow_up(outcome, _even_cut(outcome.time[outcome.event])):
            observed = ObservedOutcome(part.event, patients[at_risk], part.time)
            within = _Regression(observed, whole.terms[at_risk], whole.sets[at_risk], whole.adjusted_for)
            rows[name, period] = within.ratio(fold_dependence(len(members)) if len(members) > 1 else 1.0)
            n_events.append(part.event.sum())
    tests = pd.Series(statistics, name="statistic").rename_axis("cohort").to_frame()
    by_period = _table(rows, "hazard_ratio", "period").assign(events=n_events) if rows else pd.DataFrame()
    return tests.assign(pvalue=chdtrc(1, tests["statistic"])), by_period


def _even_cut(event_times: FloatArray) -> FloatArray:
    """The round time that comes closest to halving the events."""
    candidates = round_numbers(event_times.max())
    return candidates[[np.argmin(np.abs((event_times[:, None] <= candidates).mean(axis=0) - 0.5))]]


def _regression(sets: Sequence[HeldOut], scores: Sequence[FloatArray], clinical: list[str]) -> _Regression:
    """The scores, each standardised in its own set, beside the annotations that vary."""
    standardised = np.concatenate([(score - score.mean()) / (score.std(ddof=len(score) > 1) or 1) for score in scores])
    members = np.repeat(range(len(sets)), [len(score) for score in scores])
    table = pd.concat([held.annotations[clinical] for held in sets], ignore_index=True)
    table = table.loc[:, table.nunique() > 1]
    # Entered as a number, a grade whose hazard rises in one step would leave some of its effect to the score.
    table = table.astype({name: "category" for name in table.select_dtypes("number") if name in sets[0].factors})
    rows = table.notna().all(axis=1).to_numpy()
    terms = standardised[rows, None]
    if table[rows].size:
        terms = np.column_stack([terms, coded_terms(table[rows])[0]])
    observed = ObservedOutcome.join([held.observed for held in sets]).take(rows)
    return _Regression(observed, terms, members[rows], ", ".join(table))


def _table(rows: dict[tuple[str, str], _Ratio], measure: str, level: str) -> pd.DataFrame:
    log_ratios, n, adjusted_for = zip(*rows.values(), strict=True)
    coefficients, variances, _, freedom = np.array(log_ratios).T
    index = pd.MultiIndex.from_tuples(rows, names=["cohort", level])
    return ratio_table(measure, coefficients, np.sqrt(variances), index, freedom).assign(n=n, adjusted_for=adjusted_for)
