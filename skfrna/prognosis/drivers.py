"""Whether one meta-gene drives the risk, beyond the small effects that a ridge penalty allows them all."""

import numpy as np
from scipy.special import softmax

from skfrna.cohort.follow_up import Survival
from skfrna.prognosis.ridge_cox import null_residuals
from skfrna.typing import FloatArray, IntArray

# The prior variance of a driver's log hazard ratio: a ratio of 1.6 per standard deviation is usual for one.
_DRIVER_VARIANCE = 0.5**2


def driver_variance(
    meta_genes: FloatArray, ridge_variance: FloatArray, outcome: Survival, strata: IntArray
) -> FloatArray:
    """What to add to the prior variance of each standardised meta-gene: a driver's, times its chance of being one.

    Beforehand the odds are even that there is a driver, and it is any meta-gene alike. The Bayes factors are those
    of the likelihood's normal approximation at no effect. They allow for `ridge_variance`, which must be positive,
    so a risk that many related meta-genes share is put down to none of them.
    """
    residuals, centred = np.empty(len(meta_genes)), meta_genes.copy()
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        residuals[rows] = null_residuals(outcome.take(rows))
        centred[rows] -= centred[rows].mean(axis=0)
    event_rate, ridge_std = outcome.event.mean(), np.sqrt(ridge_variance)
    samples, spreads, axes = np.linalg.svd(centred * ridge_std, full_matrices=False)
    unexplained = 1 / (1 + event_rate * spreads**2)
    score = (residuals @ samples * spreads * unexplained) @ axes / ridge_std
    information = event_rate * (spreads**2 * unexplained) @ axes**2 / ridge_variance
    widening = 1 + _DRIVER_VARIANCE * information
    log_factors = (_DRIVER_VARIANCE * score**2 / widening - np.log(widening)) / 2
    chances = softmax(np.append(log_factors, np.log(max(len(log_factors), 1))))
    return _DRIVER_VARIANCE * chances[:-1]
