"""Logistic regression by Newton's method, with the covariance that intervals need."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

# The prior's standard deviation for a standardised term, where maximum likelihood has no answer.
_PRIOR_STD = 2.5
# Log odds per standard deviation that only separation produces.
_SEPARATED = 15.0


class LogisticFit(NamedTuple):
    """Coefficients and standard errors, (classes - 1) × (1 + terms): against the first class, intercept first."""

    coefficients: np.ndarray
    errors: np.ndarray
    penalized: bool


def fit_logistic(terms: np.ndarray, codes: np.ndarray, weights: np.ndarray | None = None) -> LogisticFit:
    """Fit class `codes` by maximum likelihood; under separation or collinearity, with a weak Gaussian prior.

    With `weights`, which are no counts of observations, the standard errors are the sandwich ones.
    """
    design = np.hstack([np.ones((len(terms), 1)), terms])
    outcome = np.eye(codes.max() + 1)[codes]
    scaled = np.ones(len(terms)) if weights is None else weights / weights.mean()
    n_contrasts = outcome.shape[1] - 1
    # The prior treats all classes alike, whichever is the baseline, and leaves the intercepts free.
    prior = np.kron(2 * (np.eye(n_contrasts) - 1 / outcome.shape[1]), np.diag(np.r_[1e-8, np.ones(terms.shape[1])]))
    for penalized in (False, True):
        coefficients, covariance, converged = _newton(design, outcome, scaled, penalized * prior / _PRIOR_STD**2)
        if converged:
            break
    if weights is not None and not penalized:
        residuals = scaled[:, None] * (outcome - class_probabilities(design @ coefficients.T))[:, 1:]
        scores = (residuals[:, :, None] * design[:, None]).reshape(len(design), -1)
        covariance = covariance @ scores.T @ scores @ covariance
    return LogisticFit(coefficients, np.sqrt(covariance.diagonal()).reshape(coefficients.shape), penalized)


def class_probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Samples × classes, from each further class's log odds against the first."""
    return np.exp(_log_probabilities(log_odds))


def odds_ratio_table(coefficients: np.ndarray, errors: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """Odds ratios with Wald's 95% intervals and p-values."""
    margin = ndtri(0.975) * errors
    columns = {
        "odds_ratio": np.exp(coefficients),
        "low": np.exp(coefficients - margin),
        "high": np.exp(coefficients + margin),
        "pvalue": 2 * ndtr(-np.abs(coefficients) / np.maximum(errors, 1e-300)),
    }
    return pd.DataFrame(columns, index)


def _log_probabilities(log_odds: np.ndarray) -> np.ndarray:
    logits = np.hstack([np.zeros((len(log_odds), 1)), log_odds])
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def _newton(
    design: np.ndarray, outcome: np.ndarray, weights: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    n_contrasts = outcome.shape[1] - 1

    def evaluate(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = _log_probabilities(design @ flat.reshape(n_contrasts, -1).T)
        return weights @ (outcome * logs).sum(axis=1) - flat @ penalty @ flat / 2, np.exp(logs[:, 1:])

    flat, covariance, converged = np.zeros(len(penalty)), np.eye(len(penalty)), False
    objective, fitted = evaluate(flat)
    for _ in range(100):
        gradient = ((weights[:, None] * (outcome[:, 1:] - fitted)).T @ design).ravel() - penalty @ flat
        curvature = weights[:, None, None] * fitted[:, :, None] * (np.eye(n_contrasts) - fitted[:, None])
        blocks = (design.T * curvature.transpose(1, 2, 0)[:, :, None]) @ design
        sizes, axes = np.linalg.eigh(blocks.swapaxes(1, 2).reshape(penalty.shape) + penalty)
        runaway = (
            sizes[0] < 1e-10 * sizes[-1] or np.abs(flat.reshape(n_contrasts, -1)[:, 1:]).max(initial=0) > _SEPARATED
        )
        if runaway and not penalty.any():
            break
        covariance = (axes / sizes) @ axes.T
        step = covariance @ gradient
        if converged := bool(np.abs(step).max() < 1e-9):
            break
        while (trial := evaluate(flat + step))[0] < objective - 1e-9:
            step /= 2
        flat, (objective, fitted) = flat + step, trial
    return flat.reshape(n_contrasts, -1), covariance, converged
