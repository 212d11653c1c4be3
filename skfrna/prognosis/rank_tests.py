"""The log-rank statistic and Gray's, from each group's life table at the same times."""

import numpy as np

from skfrna.cohort.follow_up import Survival
from skfrna.prognosis.censoring import LifeTable, life_table
from skfrna.typing import FloatArray


def logrank_statistic(groups: list[LifeTable]) -> float:
    """The chi-squared of each group's events against those that its share of the patients at risk would have."""
    at_risk, events = np.array([group.at_risk for group in groups]), np.array([group.events for group in groups])
    all_at_risk, all_events = at_risk.sum(axis=0), events.sum(axis=0)
    shares = at_risk / all_at_risk
    spread = all_events * _tie_factor(all_events, all_at_risk)
    covariance = np.diag(shares @ spread) - (shares * spread) @ shares.T
    return _chi_squared(events.sum(axis=1) - shares @ all_events, covariance)


def gray_statistic(groups: list[LifeTable]) -> float:
    """The same for the subdistribution hazard, with the covariance of Gray (1988, section 2)."""
    events = np.array([group.events for group in groups])
    uncensored = np.array([_uncensored(group) for group in groups])
    # A patient with a competing event stays in the risk set, for as long as they would have been followed.
    at_risk = uncensored * [1 - np.append(0, group.incidence[:-1]) for group in groups]
    all_events, all_uncensored = events.sum(axis=0), uncensored.sum(axis=0)
    excess = events.sum(axis=1) - _ratio(at_risk, at_risk.sum(axis=0)) @ all_events

    # The incidence that all groups share under the null hypothesis.
    rise = all_events / all_uncensored
    free = 1 - np.cumsum(rise)
    hazard = _ratio(rise, free + rise)
    covariance = np.zeros((len(groups), len(groups)))
    for place, group in enumerate(groups):
        # How an event in this group moves each group's excess: at once, and through the later risk sets.
        at_once = uncensored * ((np.arange(len(groups)) == place)[:, None] - uncensored[place] / all_uncensored)
        accrued = np.cumsum(at_once * hazard, axis=1)
        later = accrued[:, -1:] - accrued
        by_competing = _ratio(free, group.survival) * later
        by_event = at_once + later - by_competing

        ties = _tie_factor(all_events, all_uncensored * group.survival_before)
        covariance += (by_event * _ratio(rise, uncensored[place]) * ties) @ by_event.T
        ties = _tie_factor(group.competing, group.at_risk)
        covariance += (by_competing * _ratio(group.competing, uncensored[place] ** 2) * ties) @ by_competing.T
    return _chi_squared(excess, covariance)


def expected_events(outcome: Survival) -> FloatArray:
    """Each patient's events if all shared one cumulative incidence: their cumulative subdistribution hazard."""
    table = life_table(outcome)
    uncensored, place = _uncensored(table), np.searchsorted(table.times, outcome.time)
    hazard = _ratio(table.events, uncensored * (1 - np.append(0, table.incidence[:-1])))
    accrued = np.cumsum(uncensored * hazard)
    after_competing = (accrued[-1] - accrued) / uncensored
    return np.cumsum(hazard)[place] + outcome.competing * after_competing[place]


def _uncensored(table: LifeTable) -> FloatArray:
    """How many would be at risk if nobody ever failed."""
    return _ratio(table.at_risk, table.survival_before)


def _tie_factor(failures: np.ndarray, at_risk: np.ndarray) -> FloatArray:
    """Tied failures are drawn without replacement, which lowers their variance."""
    return np.where(failures > 1, 1 - _ratio(failures - 1, at_risk - 1), 1)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> FloatArray:
    """Zero where nobody is left."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _chi_squared(excess: FloatArray, covariance: FloatArray) -> float:
    # The groups' excesses add up to zero, so the first tells nothing more.
    return float(excess[1:] @ np.linalg.pinv(covariance[1:, 1:]) @ excess[1:])
