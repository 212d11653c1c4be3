"""What happened to some held-out patients, and how well a score predicted it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skfrna.cohort.follow_up import Survival
from skfrna.metrics.concordance import survival_pairs
from skfrna.metrics.estimates import (
    MIN_EVENTS_FOR_INTERVAL,
    UNDEFINED,
    Estimate,
    Pairs,
    concordant_share,
    share_difference,
)
from skfrna.metrics.groups import patient_means
from skfrna.metrics.roc import case_control_pairs, rarer_outcome
from skfrna.prognosis.censoring import Status, status_at
from skfrna.prognosis.cox_regression import CoxRegression
from skfrna.prognosis.logistic import fit_logistic
from skfrna.prognosis.rank_tests import expected_events
from skfrna.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class ObservedOutcome:
    """An outcome of one of three kinds: an `event` alone, its `time` too, or the event by a `horizon`.

    A `competing` event censors the time, and rules out the event by a horizon.
    """

    event: BoolArray
    patients: IntArray
    time: FloatArray | None = None
    horizon: float | None = None
    competing: BoolArray | None = None

    @classmethod
    def join(cls, parts: Sequence["ObservedOutcome"]) -> "ObservedOutcome":
        """The outcomes of several folds as one."""
        event = np.concatenate([part.event for part in parts])
        patients = np.concatenate([part.patients for part in parts])
        if parts[0].time is None:
            return cls(event, patients)
        time = np.concatenate([part.survival.time for part in parts])
        competing = np.concatenate([part.survival.competing for part in parts])
        return cls(event, patients, time, parts[0].horizon, competing)

    def take(self, rows: BoolArray | IntArray) -> "ObservedOutcome":
        """The outcome of some of the samples."""
        time = None if self.time is None else self.time[rows]
        competing = None if self.competing is None else self.competing[rows]
        return ObservedOutcome(self.event[rows], self.patients[rows], time, self.horizon, competing)

    def at(self, horizon: float) -> "ObservedOutcome":
        """The event by `horizon`."""
        return replace(self, horizon=horizon)

    @property
    def is_timed(self) -> bool:
        """Whether it is the time to the event that is judged."""
        return self.time is not None and self.horizon is None

    @property
    def survival(self) -> Survival:
        assert self.time is not None
        return Survival(self.event, self.time, self.competing)

    @cached_property
    def status(self) -> Status:
        """The events that count, and each sample's weight."""
        if self.horizon is None:
            return Status(self.event, np.ones(len(self.event)))
        return status_at(self.survival, self.horizon)

    @cached_property
    def support(self) -> int:
        """The patients with an event or, if there is no time to tell them apart, with the rarer outcome."""
        event, weights = self.status
        if self.is_timed:
            return len(np.unique(self.patients[event]))
        return rarer_outcome(event[weights > 0], self.patients[weights > 0])

    def discrimination(self, score: FloatArray) -> Estimate:
        """The AUC or the C-index of a score."""
        return concordant_share(self._pairs(score), self.support, self.patients) if self.support else UNDEFINED

    def gain(self, score: FloatArray, other: FloatArray) -> Estimate:
        """The discrimination of `score` less that of the `other`."""
        if not self.support:
            return UNDEFINED
        return share_difference(self._pairs(score), self._pairs(other), self.support, self.patients)

    def residuals(self) -> FloatArray:
        """Each sample's event less the average's; with times, the martingale residuals."""
        if self.is_timed:
            return self.event - expected_events(Survival(self.event, self.survival.time))
        event, weights = self.status
        return weights * (event - np.mean(weights * event))

    def log_ratio(self, terms: FloatArray, sets: IntArray) -> Estimate:
        """The log hazard or odds ratio of the first of the `terms`. Each of the `sets` has its own baseline.

        A patient's samples count as their mean.
        """
        informative = [code for code in np.unique(sets) if self.take(sets == code).support]
        rows = np.isin(sets, informative) & (self.status.weights > 0)
        # A term that only tells the sets apart is in their baselines already.
        varies = (
            sum((np.ptp(terms[rows & (sets == code)], axis=0) for code in informative), np.zeros(terms.shape[1])) > 0
        )
        if not varies[0]:
            return UNDEFINED
        terms, sets = terms[rows][:, varies], sets[rows]
        if self.is_timed:
            cox = CoxRegression(terms, self.survival.take(rows), sets, self.patients[rows])
            coefficients, errors = cox.coefficients, cox.errors
        else:
            event, weights = self.status
            terms, outcomes = patient_means(
                terms, np.column_stack([event[rows], weights[rows], sets]), self.patients[rows]
            )
            event, weights, sets = outcomes.T
            terms = np.column_stack([terms, sets[:, None] == informative[1:]])
            fit = fit_logistic(terms, event.astype(int), None if self.horizon is None else weights)
            coefficients, errors = fit.coefficients[0, 1:], fit.errors[0, 1:]
        variance = errors[0] ** 2 if self.support >= MIN_EVENTS_FOR_INTERVAL else np.nan
        return Estimate(coefficients[0], variance, self.support)

    def _pairs(self, score: FloatArray) -> Pairs:
        if self.is_timed:
            return survival_pairs(self.survival, score)
        return case_control_pairs(self.status.event, score, self.status.weights)
