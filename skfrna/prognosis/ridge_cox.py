"""Cox regression with a ridge penalty, for more terms than patients.

statsmodels' penalised Cox model updates one coefficient at a time in Python, and takes minutes on thousands of genes.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from skfrna.cohort.follow_up import Survival
from skfrna.runtime.blas import one_blas_thread
from skfrna.typing import BoolArray, FloatArray, IntArray

# Added to the diagonal of a Gram matrix, as a share of its mean: enough to factorise it, and too little to move a fit.
_JITTER = 1e-9


class RiskSets:
    """Breslow's partial likelihood, for several models at once: each is a column of the scores.

    Parameters
    ----------
    outcome : Survival
    weights : array of shape (n_samples, n_models or 1)
        How much each sample counts in each model; 0 if that does not see it.
    counted : array of shape (n_samples, n_models), optional
        The samples whose events it counts.
    strata : array of shape (n_samples,), optional
        Groups with their own baseline hazard.
    """

    def __init__(
        self, outcome: Survival, weights: FloatArray, counted: BoolArray | bool = True, strata: IntArray | None = None
    ) -> None:
        self._weights, self._events = weights, weights * (outcome.event[:, None] & counted)
        strata = np.zeros(len(outcome.time), int) if strata is None else strata
        self._strata = []
        for stratum in np.unique(strata):
            rows = np.flatnonzero(strata == stratum)
            rows = rows[np.argsort(outcome.time[rows])]
            times = outcome.time[rows]
            first_tied, last_tied = np.searchsorted(times, times), np.searchsorted(times, times, side="right") - 1
            self._strata.append((rows, first_tied, last_tied))

    def hazard_steps(self, scores: FloatArray) -> FloatArray:
        """What each sample's event adds to the cumulative hazard at a score of zero (Breslow's estimator)."""
        return self._events / self._at_risk(np.exp(scores) * self._weights)

    def log_likelihood(self, scores: FloatArray) -> tuple[float, FloatArray]:
        """Its sum over the models, and its gradient in the scores: the martingale residuals."""
        # The likelihood ignores a shift of all scores; after this one, none overflows or vanishes in ``exp``.
        scores = np.maximum(scores - scores.max(axis=0), np.log(np.finfo(float).tiny) / 2)
        hazard_ratios = np.exp(scores) * self._weights
        at_risk = self._at_risk(hazard_ratios)
        steps, cumulative = self._events / at_risk, np.empty(at_risk.shape)
        for rows, _, last_tied in self._strata:
            cumulative[rows] = np.cumsum(steps[rows], axis=0)[last_tied]
        happened = self._events > 0
        value = self._events[happened] @ (scores[happened] - np.log(at_risk[happened]))
        return float(value), self._events - hazard_ratios * cumulative

    def _at_risk(self, hazard_ratios: FloatArray) -> FloatArray:
        sums = np.empty(hazard_ratios.shape)
        for rows, first_tied, _ in self._strata:
            sums[rows] = np.cumsum(hazard_ratios[rows[::-1]], axis=0)[::-1][first_tied]
        return np.maximum(sums, np.finfo(float).tiny)


class ReducedTerms:
    """At most as many `terms` as there are samples, which give the same ridge fit as all the original ones."""

    def __init__(self, original: FloatArray) -> None:
        self._original = self.terms = original
        if original.shape[1] > len(original):
            gram = original @ original.T
            gram[np.diag_indices_from(gram)] += _JITTER * (gram.diagonal().mean() or 1)
            self.terms = np.linalg.cholesky(gram)

    def expand(self, coefficients: FloatArray) -> FloatArray:
        """The coefficients of the original terms, from those of the reduced ones."""
        if self.terms is self._original:
            return coefficients
        return solve_triangular(self.terms, coefficients, lower=True, trans="T") @ self._original


# NumPy's and SciPy's BLAS take turns here, and the idle threads of each would spin on the other's cores.
@one_blas_thread()
def fit_ridge_cox(
    terms: FloatArray,
    risk_sets: RiskSets,
    penalties: FloatArray,
    *,
    offset: FloatArray | None = None,
    first_at_least: float | None = None,
) -> FloatArray:
    """Terms × models: what maximises each model's likelihood less half its penalty times the sum of squares.

    `offset` is added to the scores. `first_at_least` bounds the first coefficient of a single model.
    """
    shape = terms.shape[1], len(penalties)
    fixed = 0.0 if offset is None else offset[:, None]

    def loss(flat: FloatArray) -> tuple[float, FloatArray]:
        coefficients = flat.reshape(shape)
        value, residuals = risk_sets.log_likelihood(terms @ coefficients + fixed)
        pull = penalties * coefficients
        return float(np.sum(pull * coefficients)) / 2 - value, (pull - terms.T @ residuals).ravel()

    bounds = None if first_at_least is None else [(first_at_least, None)] + [(None, None)] * (shape[0] - 1)
    start = np.zeros(np.prod(shape))
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x.reshape(shape)
