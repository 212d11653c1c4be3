"""The area under the ROC curve, with the variance of DeLong, DeLong and Clarke-Pearson (1988)."""

from typing import NamedTuple

import numpy as np

from skfrna.cohort.outcomes import Labels, events, finite_per_sample, marked_patients, per_sample
from skfrna.cohort.validation import check_number
from skfrna.metrics.estimates import Pairs, concordant_share, share_difference
from skfrna.typing import BoolArray, FloatArray, IntArray, PerSample


class AUCInterval(NamedTuple):
    """An AUC and its confidence interval."""

    auc: float
    low: float
    high: float


class DeLongResult(NamedTuple):
    """The z statistic, its two-sided p-value, and the first AUC minus the second."""

    statistic: float
    pvalue: float
    difference: float


def auc_interval(
    y: PerSample, score: PerSample, confidence: float = 0.95, *, event: Labels | None = None
) -> AUCInterval:
    """The AUC of `score` with DeLong's confidence interval.

    A higher score stands for the event, which `event` names unless the labels leave no doubt. An AUC under 0.5 is
    never folded upwards. The interval is NaN if either outcome has under five patients. It counts patients if `score`
    or `y` has the annotation ``patient``.

    Examples
    --------
    >>> [round(x, 2) for x in auc_interval([0] * 5 + [1] * 5, [1, 2, 3, 5, 8, 4, 6, 7, 9, 10])]
    [0.84, 0.57, 1.0]
    """
    check_number("confidence", confidence, 0, 1)
    happened, patients = events(y, score, event), marked_patients(score, y)
    pairs = case_control_pairs(happened, finite_per_sample(score, "score"))
    return AUCInterval(*concordant_share(pairs, rarer_outcome(happened, patients), patients).interval(confidence))


def delong_test(y: PerSample, score_a: PerSample, score_b: PerSample, *, event: Labels | None = None) -> DeLongResult:
    """DeLong's test that two scores of the same samples have the same AUC. It reads `y` as `auc_interval` does.

    Examples
    --------
    >>> round(delong_test([0] * 5 + [1] * 5, range(10), [1, 2, 3, 5, 8, 4, 6, 7, 9, 10]).pvalue, 2)
    0.25
    """
    happened, patients = events(y, score_a, event), marked_patients(score_a, y)
    for reference in (y, score_a):
        per_sample(score_b, reference, "score_b")
    first = case_control_pairs(happened, finite_per_sample(score_a, "score_a"))
    second = case_control_pairs(happened, finite_per_sample(score_b, "score_b"))
    difference = share_difference(first, second, rarer_outcome(happened, patients), patients)
    return DeLongResult(*difference.test(), difference.value)


def case_control_pairs(event: BoolArray, score: FloatArray, weights: FloatArray | None = None) -> Pairs:
    """The pairs of a sample with the event and one without, each weighing the product of their `weights`."""
    weights = np.ones(len(event)) if weights is None else weights
    distinct, tie = np.unique(score, return_inverse=True)
    at_score = np.bincount(tie + len(distinct) * event, weights, 2 * len(distinct)).reshape(2, -1)
    controls_below, cases_below = at_score.cumsum(axis=1) - at_score / 2
    controls, cases = at_score.sum(axis=1)
    concordant = np.where(event, controls_below[tie], cases - cases_below[tie])
    return Pairs(weights * concordant, weights * np.where(event, controls, cases))


def rarer_outcome(event: BoolArray, patients: IntArray) -> int:
    """The number of patients with the event or of those without, whichever is less."""
    return min(len(np.unique(patients[event])), len(np.unique(patients[~event])))
