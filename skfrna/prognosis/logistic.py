"""Logistic regression by Newton's method, with the covariance that intervals need."""

from typing import Any, NamedTuple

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
    # Samples run along the last axis, since numpy is slow along a short one.
    design = np.vstack([np.ones(len(terms)), terms.T])
    outcome = (np.arange(codes.max() + 1)[:, None] == codes).astype(float)
    scaled = np.ones(len(terms)) if weights is None else weights / weights.mean()
    coefficients, covariance, converged = _newton(design, outcome, scaled, None)
    if penalized := not converged:
        # The prior treats all classes alike, whichever is the baseline, and leaves the intercepts free.
        between_classes = 2 * (np.eye(len(outcome) - 1) - 1 / len(outcome))
        prior = np.kron(between_classes, np.diag(np.r_[1e-8, np.ones(terms.shape[1])]))
        coefficients, covariance, _ = _newton(design, outcome, scaled, prior / _PRIOR_STD**2)
    elif weights is not None:
        residuals = scaled * (outcome - np.exp(_log_probabilities(coefficients @ design)))[1:]
        scores = (residuals[:, None] * design).reshape(-1, len(terms))
        covariance = covariance @ scores @ scores.T @ covariance
    return LogisticFit(coefficients, np.sqrt(covariance.diagonal()).reshape(coefficients.shape), penalized)


def class_probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Samples × classes, from each further class's log odds against the first."""
    return np.exp(_log_probabilities(log_odds.T)).T


def odds_ratio_table(coefficients: np.ndarray, errors: np.ndarray, index: pd.Index, **more: Any) -> pd.DataFrame:
    """Odds ratios with Wald's 95% intervals and p-values, and then any `more` columns."""
    margin = ndtri(0.975) * errors
    columns = {
        "odds_ratio": np.exp(coefficients),
        "low": np.exp(coefficients - margin),
        "high": np.exp(coefficients + margin),
        "pvalue": 2 * ndtr(-np.abs(coefficients) / np.maximum(errors, 1e-300)),
    }
    return pd.DataFrame(columns | more, index)


def _log_probabilities(log_odds: np.ndarray) -> np.ndarray:
    logits = np.zeros((len(log_odds) + 1, log_odds.shape[1]))
    logits[1:] = log_odds
    logits -= logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def _newton(
    design: np.ndarray, outcome: np.ndarray, weights: np.ndarray, prior: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    n_contrasts, weighted = len(outcome) - 1, outcome * weights
    size, same_class = n_contrasts * len(design), np.eye(n_contrasts)[:, :, None]
    penalty = np.zeros((size, size)) if prior is None else prior

    def evaluate(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = _log_probabilities(flat.reshape(n_contrasts, -1) @ design)
        return np.vdot(weighted, logs) - flat @ penalty @ flat / 2, np.exp(logs[1:])

    flat, covariance, converged = np.zeros(size), np.eye(size), False
    objective, fitted = evaluate(flat)
    for _ in range(100):
        expected = weights * fitted
        gradient = ((weighted[1:] - expected) @ design.T).ravel() - penalty @ flat
        blocks = (design * (expected[:, None] * (same_class - fitted))[:, :, None]) @ design.T
        sizes, axes = np.linalg.eigh(blocks.swapaxes(1, 2).reshape(size, size) + penalty)
        steepest = np.abs(flat.reshape(n_contrasts, -1)[:, 1:]).max(initial=0)
        if prior is None and (sizes[0] < 1e-10 * sizes[-1] or steepest > _SEPARATED):
            break
        covariance = (axes / sizes) @ axes.T
        step = covariance @ gradient
        if converged := bool(np.abs(step).max() < 1e-9):
            break
        while (trial := evaluate(flat + step))[0] < objective - 1e-9:
            step /= 2
        flat, (objective, fitted) = flat + step, trial
    return flat.reshape(n_contrasts, -1), covariance, converged
