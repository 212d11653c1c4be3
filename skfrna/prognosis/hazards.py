"""The hazard of one cause of failure, and the risks that the hazards of all causes give together."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import exprel

from skfrna.cohort.follow_up import Survival
from skfrna.prognosis.censoring import round_numbers
from skfrna.prognosis.logistic import PRIOR_STD
from skfrna.prognosis.ridge_cox import ReducedTerms, RiskSets, fit_ridge_cox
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
    """A Cox model of one cause. In each period, the columns' log hazard ratios are ``coef + lateness * trend``.

    Attributes
    ----------
    coef, trend : ndarray of shape (n_columns,)
        Each standardised column's log hazard ratio at the median event, and its change with time.
    shares : ndarray of shape (n_columns,)
        Its share of the score that `coef` gives.
    covariate_coef : ndarray of shape (n_terms,)
    baseline : ndarray of shape (n_times,)
        The cumulative hazard of average values, at each of the baseline's times.
    lateness : ndarray of shape (n_times,)
        The standardised rank, among the events, of the period that ends at each of those times.
    """

    coef: FloatArray
    trend: FloatArray
    shares: FloatArray
    covariate_coef: FloatArray
    baseline: FloatArray
    lateness: FloatArray

    def by_period(self, score: FloatArray, trend: FloatArray) -> FloatArray:
        """Samples × periods: the hazard that each sample accrues in each, from its risk score and that one's trend."""
        log_ratios = score[:, None] + np.outer(trend, self.lateness)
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
    penalty one. `folds` is samples × inner folds, True where a sample is held out. The `weights`, a column, add up to
    one for each patient: those who relapse are often sampled more, which would raise every risk.
    """

    columns: FloatArray
    ridge: ReducedTerms
    ridge_unit: float
    covariates: FloatArray
    strata: IntArray
    folds: BoolArray
    weights: FloatArray
    times: FloatArray

    def fit_cause(self, outcome: Survival, prior: FloatArray | None = None) -> tuple[CauseHazard, FloatArray]:
        """The model of the `outcome`'s event, and each sample's held-out risk score.

        `prior` has the columns' weights in a score of unit variance.
        """
        loadings, held_out = self._fit_scores(outcome, np.zeros(self.columns.shape[1]) if prior is None else prior)
        spreads = np.where(held_out.std(axis=0) > 0, held_out.std(axis=0), 1)
        loadings, held_out = loadings / spreads, held_out / spreads

        in_period = np.searchsorted(self.times, outcome.time)[:, None] == np.arange(len(self.times))
        outcome = _without_ties(outcome)
        terms, weak = np.column_stack([held_out[:, 0], self.covariates]), np.array([1 / PRIOR_STD**2])
        risk_sets = RiskSets(outcome, self.weights, strata=self.strata)
        slopes = fit_ridge_cox(terms, risk_sets, weak, first_at_least=_LEAST_SLOPE)[:, 0]
        coef, risk_score = loadings[:, 0] * slopes[0], terms @ slopes

        lateness = _lateness(outcome.event @ (self.weights * in_period))
        # In this unit the trends have a standard normal prior, so a weak score changes little.
        unit = _TREND_STD * slopes[0]
        trends = unit * self._fit_trends(outcome, risk_score, unit * held_out, lateness, in_period)
        log_ratios = risk_score[:, None] + np.outer(held_out @ trends, lateness)
        accrued = RiskSets(outcome, self.weights, in_period).hazard_steps(log_ratios).sum(axis=0)

        # A column that works against the score would have a negative share, and push the others' sum over one.
        shares = np.maximum(coef * (self.columns @ coef @ self.columns), 0)
        hazard = CauseHazard(
            coef=coef,
            trend=loadings @ trends,
            shares=shares / (shares.sum() or 1),
            covariate_coef=slopes[1:],
            baseline=np.cumsum(accrued),
            lateness=lateness,
        )
        return hazard, risk_score

    def _fit_scores(self, outcome: Survival, prior: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The columns' weights in two scores, and each sample's scores from fits that have not seen its patient.

        The first is of all events. The second is that of the later half less that of the earlier half.
        """
        prior_score = self.columns @ prior
        terms = np.column_stack([_PRIOR_EFFECT_STD * prior_score, self.ridge.terms])
        offset = _PRIOR_EFFECT * prior_score
        # The last fit sees every sample.
        seen = np.column_stack([~self.folds, np.ones(len(terms), bool)])
        is_late = outcome.time > np.median(outcome.time[outcome.event])
        counted = np.repeat(np.column_stack([outcome.event, is_late, ~is_late]), seen.shape[1], axis=1)
        included = np.tile(seen, 3)
        risk_sets = RiskSets(outcome, self.weights * included, counted, self.strata)
        # The same penalty per patient keeps an inner fold's scores on the scale of the final ones.
        overall, late, early = np.hsplit(fit_ridge_cox(terms, risk_sets, included.mean(axis=0), offset=offset), 3)

        loadings, held_out = [], []
        for fitted, expected in ((overall, _PRIOR_EFFECT), (late - early, 0)):
            prior_effect = expected + _PRIOR_EFFECT_STD * fitted[0, -1]
            loadings.append(prior_effect * prior + self.ridge.expand(fitted[1:, -1]) / self.ridge_unit)
            held_out.append(expected * prior_score + (terms @ fitted[:, :-1])[self.folds])
        return np.column_stack(loadings), np.column_stack(held_out)

    def _fit_trends(
        self, outcome: Survival, risk_score: FloatArray, scores: FloatArray, lateness: FloatArray, in_period: BoolArray
    ) -> FloatArray:
        """The coefficients of the two `scores`' products with `lateness`, under a standard normal prior."""
        eventful = in_period[outcome.event].any(axis=0)
        risk_sets, lateness = RiskSets(outcome, self.weights, in_period[:, eventful], self.strata), lateness[eventful]

        def loss(trends: FloatArray) -> tuple[float, FloatArray]:
            value, residuals = risk_sets.log_likelihood(risk_score[:, None] + np.outer(scores @ trends, lateness))
            return float(trends @ trends) / 2 - value, trends - residuals @ lateness @ scores

        # What marked the late events in training cannot mark the early ones.
        return minimize(loss, np.zeros(2), jac=True, method="L-BFGS-B", bounds=[(None, None), (0, None)]).x


def _without_ties(outcome: Survival) -> Survival:
    """The outcome on a scale of ranks, with tied failures in a random order, the same for both causes.

    That is Efron's (1977) likelihood on average. Breslow's makes risks too low where times are in whole years.
    """
    failed = outcome.event | outcome.competing
    order = np.lexsort((np.random.default_rng(0).random(len(failed)), ~failed, outcome.time))
    return Survival(outcome.event, np.argsort(order).astype(float))


def _lateness(n_events: FloatArray) -> FloatArray:
    """Each period's mid-rank among the events: centred, at the unit variance of a uniform rank."""
    return ((np.cumsum(n_events) - n_events / 2) / n_events.sum() - 0.5) * np.sqrt(12)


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
