"""The hazard of one cause of failure, and the risks that the hazards of all causes give together."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import exprel

from skfrna.cohort.follow_up import Survival
from skfrna.prognosis.censoring import round_numbers
from skfrna.prognosis.ridge_cox import ReducedTerms, RiskSets, fit_ridge_cox
from skfrna.prognosis.wald import PRIOR_STD
from skfrna.schema import Schema
from skfrna.typing import BoolArray, FloatArray, IntArray

# The log hazard ratio per standard deviation of a prior's score: likely 1.1 to 1.5, and possibly under 1.
_PRIOR_EFFECT, _PRIOR_EFFECT_STD = 0.25, 0.15
# A score that did not hold in the inner folds still orders patients, at a hazard ratio of 1.01 per standard deviation.
_LEAST_SLOPE = 0.01
# Of the change in a score's effect, per standard deviation of the events' rank in time, as a share of its mean effect.
# An effect that has faded to nothing by the last event is then about one standard deviation out.
_TREND_STD = 0.5
# The baseline hazard is kept at this many round times or more, so that it gives away no patient's own.
_BASELINE_STEPS = 40


@dataclass(frozen=True, kw_only=True)
class CauseHazard:
    """A Cox model of one cause.

    Attributes
    ----------
    coef, shares : ndarray of shape (n_columns,)
        Each standardised column's log hazard ratio, and its share of the score that they add up to.
    covariate_coef : ndarray of shape (n_terms,)
    baseline : ndarray of shape (n_times,)
        The cumulative hazard at a score of zero, at each of the baseline's times.
    time_factors : ndarray of shape (n_times,)
        What multiplies the columns' score in the period that ends at each of those times.
    """

    coef: FloatArray
    shares: FloatArray
    covariate_coef: FloatArray
    baseline: FloatArray
    time_factors: FloatArray

    def by_period(self, score: FloatArray, covariates: FloatArray) -> FloatArray:
        """Samples × periods: the hazard that each sample accrues in each."""
        log_ratios = np.outer(score, self.time_factors) + (covariates @ self.covariate_coef)[:, None]
        # Far beyond a certain event, and short of an overflow.
        return np.exp(np.minimum(log_ratios, np.log(np.finfo(float).max) / 2)) * np.diff(self.baseline, prepend=0)


HAZARD_SCHEMA = Schema({name: name for name in CauseHazard.__annotations__})


def baseline_times(longest: float) -> FloatArray:
    """Round times from zero to the `longest` follow-up."""
    step = round_numbers(longest / _BASELINE_STEPS)[-1]
    # The last time is rounded up to a tenth of a step.
    end = np.ceil(np.round(10 * longest / step, 9)) * step / 10
    return np.append(np.arange(np.ceil(longest / step - 1e-9)) * step, max(end, longest))


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """What the models of all causes learn from.

    `columns` are standardised, and `ridge` holds them centred as need be, in the `ridge_unit` that makes their
    penalty one. `folds` is samples × inner folds, True where a sample is held out.
    """

    columns: FloatArray
    ridge: ReducedTerms
    ridge_unit: float
    covariates: FloatArray
    strata: IntArray
    folds: BoolArray
    times: FloatArray

    def fit_cause(self, outcome: Survival, prior: FloatArray | None = None) -> tuple[CauseHazard, FloatArray]:
        """The model of the `outcome`'s event, and each sample's held-out risk score.

        `prior` has the columns' weights in a score of unit variance.
        """
        weights, held_out = self._fit_score(outcome, np.zeros(self.columns.shape[1]) if prior is None else prior)

        spread = held_out.std() or 1.0
        terms, weak = np.column_stack([held_out / spread, self.covariates]), np.array([1 / PRIOR_STD**2])
        slopes = fit_ridge_cox(terms, RiskSets(outcome, self.strata), weak, first_at_least=_LEAST_SLOPE)[:, 0]
        coef, covariate_coef = weights * slopes[0] / spread, slopes[1:]

        baseline, time_factors = self._fit_periods(outcome, terms[:, 0] * slopes[0], self.covariates @ covariate_coef)
        # A column that works against the score would have a negative share, and push the others' sum over one.
        shares = np.maximum(coef * (self.columns @ coef @ self.columns), 0)
        hazard = CauseHazard(
            coef=coef,
            shares=shares / (shares.sum() or 1),
            covariate_coef=covariate_coef,
            baseline=baseline,
            time_factors=time_factors,
        )
        return hazard, terms @ slopes

    def _fit_score(self, outcome: Survival, prior: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The weight of each column, and each sample's score from a fit that has not seen its patient."""
        prior_score = self.columns @ prior
        terms = np.column_stack([_PRIOR_EFFECT_STD * prior_score, self.ridge.terms])
        offset = _PRIOR_EFFECT * prior_score
        # The last model sees every sample.
        included = np.column_stack([~self.folds, np.ones(len(terms), bool)])
        # The same penalty per patient keeps an inner fold's scores on the scale of the final ones.
        penalties = included.mean(axis=0)
        fitted = fit_ridge_cox(terms, RiskSets(outcome, self.strata, included=included), penalties, offset=offset)
        held_out = offset + (terms @ fitted[:, :-1])[self.folds]
        prior_effect = _PRIOR_EFFECT + _PRIOR_EFFECT_STD * fitted[0, -1]
        return prior_effect * prior + self.ridge.expand(fitted[1:, -1]) / self.ridge_unit, held_out

    def _fit_periods(self, outcome: Survival, score: FloatArray, fixed: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The baseline hazard, and the factors of `score`, which are linear in the rank of an event's time."""
        in_period = np.searchsorted(self.times, outcome.time)[:, None] == np.arange(len(self.times))
        n_events = np.sum(in_period & outcome.event[:, None], axis=0)
        mid_ranks = (np.cumsum(n_events) - n_events / 2) / n_events.sum()
        # Centred, at the unit variance of a uniform rank.
        lateness = (mid_ranks - 0.5) * np.sqrt(12)
        eventful = n_events > 0
        within_strata = RiskSets(outcome, self.strata, counted=in_period[:, eventful])

        def scores(trend: float) -> FloatArray:
            return np.outer(score, 1 + trend * lateness[eventful]) + fixed[:, None]

        def loss(trend: float) -> float:
            return (trend / _TREND_STD) ** 2 / 2 - within_strata.log_likelihood(scores(trend))[0]

        trend = minimize_scalar(loss, bracket=(0, _TREND_STD), tol=1e-4).x
        accrued = np.zeros(len(self.times))
        accrued[eventful] = RiskSets(outcome, counted=in_period[:, eventful]).hazard_steps(scores(trend)).sum(axis=0)
        return np.cumsum(accrued), 1 + trend * lateness


def cumulative_incidences(by_period: list[FloatArray], ends: FloatArray, times: FloatArray) -> FloatArray:
    """Samples × `times`: the risk of the first cause, from each cause's hazards in the periods with these `ends`.

    A hazard is constant within a period, except that the first period is the instant zero. Past the last, it is NaN.
    """
    own, total = by_period[0], np.sum(by_period, axis=0)
    survived = np.exp(-np.cumsum(np.pad(total[:, :-1], ((0, 0), (1, 0))), axis=1))
    risks = np.full((len(own), len(times)), np.nan)
    for place in np.flatnonzero(times <= ends[-1]):
        elapsed = np.append(1, np.clip((times[place] - ends[:-1]) / np.diff(ends), 0, 1))
        risks[:, place] = np.sum(survived * own * elapsed * exprel(-total * elapsed), axis=1)
    return risks.clip(max=1)
