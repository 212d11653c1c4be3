"""Cox regression on a few terms, with Efron's handling of ties, and the test of its proportional hazards.

statsmodels' model loops over the event times in Python, and lacks the weighted information that the test needs.
"""

from typing import NamedTuple

import numpy as np

from skfrna.cohort.follow_up import Survival
from skfrna.metrics.groups import patient_means
from skfrna.prognosis.censoring import life_table
from skfrna.typing import BoolArray, FloatArray, IntArray

# From zero Newton's method needs about five steps. An infinite coefficient grows by one a step, until it adds nothing.
_MAX_STEPS = 50
# A gain in the log likelihood that moves no printed digit.
_CONVERGED = 1e-9


class _Derivatives(NamedTuple):
    log_likelihood: float
    score: FloatArray
    information: FloatArray


class CoxRegression:
    """The fit of standardised `terms`. Each of the `strata` has its own baseline hazard.

    A patient's samples count as their mean, since robust errors would be too small with a few dozen patients.

    Attributes
    ----------
    coefficients, errors : ndarray of shape (n_terms,)
        NaN for a term that is constant in every risk set, or that the later terms determine.
    """

    def __init__(self, terms: FloatArray, outcome: Survival, strata: IntArray, patients: IntArray) -> None:
        terms, outcomes = patient_means(terms, np.column_stack([outcome.event, outcome.time, strata]), patients)
        order = np.argsort(outcomes[:, 1], kind="stable")
        event, self._time, strata = outcomes[order].T
        self._event, self._terms = event == 1, terms[order] - terms.mean(axis=0)
        self._strata = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata[self._event])]

        self._estimable = _independent(self._derivatives(np.zeros(terms.shape[1])).information)
        self._terms = self._terms[:, self._estimable]
        self.coefficients, self.errors = np.full((2, terms.shape[1]), np.nan)
        if self._estimable.any():
            self.coefficients[self._estimable], information = self._maximise()
            self.errors[self._estimable] = _standard_errors(information)

    def time_trend_test(self, columns: BoolArray) -> tuple[float, int]:
        """The chi-squared statistic, and its degrees of freedom, for a change in these terms' effects with time.

        It is the score test of Grambsch and Therneau (1994), with time as one minus Kaplan-Meier's estimate.
        """
        table, tested = life_table(Survival(self._event, self._time)), columns[self._estimable]
        lateness = 1 - table.survival_before[np.searchsorted(table.times, self._time)]
        if not tested.any() or not np.ptp(lateness[self._event]):
            return np.nan, 0
        lateness -= lateness[self._event].mean()
        fitted = self.coefficients[self._estimable]
        plain, mixed, squared = (self._derivatives(fitted, lateness**power) for power in range(3))
        shared = mixed.information[tested]
        variance = squared.information[np.ix_(tested, tested)] - shared @ np.linalg.pinv(plain.information) @ shared.T
        return float(mixed.score[tested] @ np.linalg.pinv(variance) @ mixed.score[tested]), int(tested.sum())

    def _maximise(self) -> tuple[FloatArray, FloatArray]:
        coefficients = np.zeros(self._terms.shape[1])
        here = self._derivatives(coefficients)
        step = np.linalg.lstsq(here.information, here.score)[0]
        for _ in range(_MAX_STEPS):
            there = self._derivatives(coefficients + step)
            gain = there.log_likelihood - here.log_likelihood
            if not gain > -_CONVERGED:
                step /= 2
                continue
            coefficients, here = coefficients + step, there
            if gain < _CONVERGED:
                break
            step = np.linalg.lstsq(here.information, here.score)[0]
        return coefficients, here.information

    def _derivatives(self, coefficients: FloatArray, weights: FloatArray | None = None) -> _Derivatives:
        """The sums over the events, each with its weight."""
        weights = np.ones(len(self._time)) if weights is None else weights
        value, score, information = 0.0, np.zeros(len(coefficients)), np.zeros((len(coefficients),) * 2)
        for rows in self._strata:
            part = _in_stratum(self._terms[rows], self._event[rows], self._time[rows], coefficients, weights[rows])
            value, score, information = value + part.log_likelihood, score + part.score, information + part.information
        return _Derivatives(value, score, information)


def _in_stratum(
    terms: FloatArray, event: BoolArray, time: FloatArray, coefficients: FloatArray, weights: FloatArray
) -> _Derivatives:
    """The samples are in the order of their times."""
    scores = terms @ coefficients
    scores = np.maximum(scores - scores.max(), np.log(np.finfo(float).tiny) / 2)
    weighted = np.exp(scores)[:, None] * np.column_stack([np.ones(len(terms)), terms])
    event_times, weights = time[event], weights[event]
    _, first, tie, n_tied = np.unique(event_times, return_index=True, return_inverse=True, return_counts=True)

    # Each of a tie's events finds a further equal share of them gone from the risk set.
    gone = (np.arange(len(tie)) - first[tie]) / n_tied[tie]
    at_risk = np.cumsum(weighted[::-1], axis=0)[::-1][np.searchsorted(time, event_times)]
    at_risk -= gone[:, None] * np.add.reduceat(weighted[event], first)[tie]
    totals, means = at_risk[:, 0], at_risk[:, 1:] / at_risk[:, :1]

    hazards = np.append(0, np.cumsum(weights / totals))[np.searchsorted(event_times, time, side="right")]
    hazards[event] -= np.bincount(tie, weights * gone / totals)[tie]
    information = (hazards * weighted[:, 1:].T) @ terms - (weights * means.T) @ means
    return _Derivatives(weights @ (scores[event] - np.log(totals)), weights @ (terms[event] - means), information)


def _independent(information: FloatArray) -> BoolArray:
    """The terms that add to the later ones. The first, which is the one in question, must add to all the others."""
    kept = np.zeros(len(information), bool)
    for term in reversed(range(len(kept))):
        kept[term] = True
        kept[term] = np.linalg.eigvalsh(information[np.ix_(kept, kept)])[0] > np.sqrt(np.finfo(float).eps)
    return kept


def _standard_errors(information: FloatArray) -> FloatArray:
    # An infinite coefficient, as of a level without events, has no information: its CI is unbounded.
    sizes, axes = np.linalg.eigh(information)
    return np.sqrt(axes**2 @ (1 / np.maximum(sizes, np.finfo(float).eps)))
