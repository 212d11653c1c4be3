"""scikit-learn's logistic regression, with the standard errors that confidence intervals need.

statsmodels has them, but takes no weights for more than two classes and has no answer under separation.
"""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import LinAlgWarning
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from skfrna.typing import FloatArray, IntArray

# The standard deviation of a weak prior on a standardised term, after Gelman and colleagues (2008).
PRIOR_STD = 2.5
# So wide a prior that it moves no printed digit, while it stops a separated fit at a finite value.
_FLAT_PRIOR_STD = 1e5
# Log odds per standard deviation that only perfect separation produces.
_SEPARATED = 15.0


class LogisticFit(NamedTuple):
    """Coefficients and standard errors, (classes - 1) × (1 + terms): against the first class, intercept first."""

    coefficients: FloatArray
    errors: FloatArray
    penalized: bool


def fit_logistic(
    terms: FloatArray, codes: IntArray, weights: FloatArray | None = None, patients: IntArray | None = None
) -> LogisticFit:
    """Fit class `codes` by maximum likelihood; under separation or collinearity, with a weak Gaussian prior.

    With `weights`, which are no counts of observations, the errors are the sandwich ones, and count the `patients`.
    """
    design = np.column_stack([np.ones(len(terms)), terms])
    scaled = np.ones(len(terms)) if weights is None else weights / weights.mean()
    penalized = bool(np.linalg.matrix_rank(design, rtol=1 / _FLAT_PRIOR_STD) < design.shape[1])
    if not penalized:
        with warnings.catch_warnings():
            # The solver struggles only under separation, and that fit is replaced.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.simplefilter("ignore", LinAlgWarning)
            coefficients = _coefficients(terms, codes, scaled, _FLAT_PRIOR_STD)
        penalized = bool(np.abs(coefficients[:, 1:]).max() > _SEPARATED)
    if penalized:
        coefficients = _coefficients(terms, codes, scaled, PRIOR_STD)

    fitted = class_probabilities(design @ coefficients.T)[:, 1:]
    identity = np.eye(fitted.shape[1])
    curvature = (scaled[:, None] * fitted)[:, :, None] * (identity - fitted[:, None, :])
    information = np.einsum("nkl,ni,nj->kilj", curvature, design, design).reshape(coefficients.size, -1)
    if penalized:
        # The prior treats all classes alike, whichever is the baseline, and leaves the intercepts free.
        between_classes = 2 * (identity - 1 / (len(identity) + 1))
        information += np.kron(between_classes, np.diag(np.arange(design.shape[1]) > 0)) / PRIOR_STD**2
    covariance = np.linalg.pinv(information, hermitian=True)
    if weights is not None:
        residuals = scaled[:, None] * ((codes[:, None] == np.arange(1, len(identity) + 1)) - fitted)
        scores = (residuals[:, :, None] * design[:, None]).reshape(len(design), -1)
        if patients is not None:
            scores = pd.DataFrame(scores).groupby(patients).sum().to_numpy()
        robust = covariance @ scores.T @ scores @ covariance
        # A separated fit leaves no residuals to measure.
        covariance = np.maximum(robust, covariance) if penalized else robust
    return LogisticFit(coefficients, np.sqrt(covariance.diagonal()).reshape(coefficients.shape), penalized)


def class_probabilities(log_odds: FloatArray) -> FloatArray:
    """Samples × classes, from each further class's log odds against the first."""
    return softmax(np.pad(log_odds, ((0, 0), (1, 0))), axis=1)


def _coefficients(terms: FloatArray, codes: IntArray, weights: FloatArray, prior_std: float) -> FloatArray:
    from sklearn.linear_model import LogisticRegression

    binary = codes.max() == 1
    # With more classes each has its own coefficient, and a contrast is the difference of two.
    variance = prior_std**2 if binary else prior_std**2 / 2
    model = LogisticRegression(C=variance, solver="newton-cholesky", tol=1e-11).fit(terms, codes, weights)
    by_class = np.column_stack([model.intercept_, model.coef_])
    return by_class if binary else by_class[1:] - by_class[0]
