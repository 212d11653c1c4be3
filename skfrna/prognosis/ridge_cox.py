"""Cox regression with a ridge penalty, for more terms than patients.

statsmodels' penalised Cox model updates one coefficient at a time in Python, and takes minutes on thousands of genes.
"""

import numpy as np
from scipy.optimize import minimize

from skfrna.cohort.follow_up import Survival
from skfrna.runtime.blas import one_blas_thread
from skfrna.typing import FloatArray, IntArray


class RiskSets:
    """The distinct `times` of an outcome and the events at each, with Breslow's handling of ties."""

    def __init__(self, outcome: Survival) -> None:
        self.event = outcome.event
        self.times, self._tie = np.unique(outcome.time, return_inverse=True)
        self._n_events = np.bincount(self._tie, outcome.event)

    def cumulative_hazard(self, score: FloatArray) -> FloatArray:
        """At each of the `times`, for a patient whose score is zero."""
        return np.cumsum(self._n_events / self._at_risk(score))

    def residuals(self, score: FloatArray) -> FloatArray:
        """Each sample's event less its expected events: the gradient of the log likelihood in its score."""
        score = _in_range(score)
        return self.event - np.exp(score) * self.cumulative_hazard(score)[self._tie]

    def log_likelihood(self, score: FloatArray) -> float:
        """The partial log likelihood."""
        score = _in_range(score)
        return float(score[self.event].sum() - self._n_events @ np.log(self._at_risk(score)))

    def _at_risk(self, score: FloatArray) -> FloatArray:
        return np.cumsum(np.bincount(self._tie, np.exp(score))[::-1], dtype=float)[::-1]


def null_residuals(outcome: Survival) -> FloatArray:
    """Each sample's event less the events expected of it if all had one hazard."""
    return RiskSets(outcome).residuals(np.zeros(len(outcome.event)))


# NumPy's and SciPy's BLAS take turns here, and the idle threads of each would spin on the other's cores.
@one_blas_thread()
def fit_ridge_cox(
    terms: FloatArray,
    outcome: Survival,
    penalty: float,
    strata: IntArray | None = None,
    first_at_least: float | None = None,
) -> FloatArray:
    """The coefficients that maximise the partial log likelihood less ``penalty / 2`` times their sum of squares.

    Each of the `strata` has its own baseline hazard. `first_at_least` bounds the first coefficient.
    """
    strata = np.zeros(len(terms), int) if strata is None else strata
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    risk_sets = [RiskSets(outcome.take(rows)) for rows in members]

    def loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        score, residuals = terms @ coefficients, np.empty(len(terms))
        value = penalty / 2 * float(coefficients @ coefficients)
        for rows, sets in zip(members, risk_sets, strict=True):
            value -= sets.log_likelihood(score[rows])
            residuals[rows] = sets.residuals(score[rows])
        return value, penalty * coefficients - residuals @ terms

    n_terms = terms.shape[1]
    bounds = None if first_at_least is None else [(first_at_least, None)] + [(None, None)] * (n_terms - 1)
    return minimize(loss, np.zeros(n_terms), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x


def _in_range(score: FloatArray) -> FloatArray:
    """The likelihood ignores a shift of all scores; after this one, none overflows or vanishes in ``exp``."""
    return np.maximum(score - score.max(), np.log(np.finfo(float).tiny) / 2)
