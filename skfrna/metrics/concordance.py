"""Harrell's C-index. statsmodels has none, and the other libraries give it no variance or are under the GPL."""

from typing import NamedTuple

import numpy as np

from skfrna.cohort.follow_up import Survival, check_survival
from skfrna.cohort.outcomes import finite_per_sample, marked_patients
from skfrna.cohort.validation import check_number
from skfrna.metrics.estimates import Pairs, concordant_share
from skfrna.typing import BoolArray, FloatArray, IntArray, Outcome, PerSample


class ConcordanceInterval(NamedTuple):
    """A C-index and its confidence interval."""

    c: float
    low: float
    high: float


def concordance_interval(y: Outcome, score: PerSample, confidence: float = 0.95) -> ConcordanceInterval:
    """Harrell's C-index of a risk score, with its confidence interval.

    It is the share of the pairs of patients, among those whose order is known, in which the one with the higher
    score had the event first. The interval is NaN with under five events. It counts patients if `score` or `y` has
    the annotation ``patient``.

    Examples
    --------
    >>> import pandas as pd
    >>> y = pd.DataFrame({"event": [1, 1, 1, 0, 1, 1, 0, 0], "time": range(1, 9)})
    >>> [round(x, 2) for x in concordance_interval(y, [9, 5, 7, 2, 1, 6, 3, 0])]
    [0.83, 0.6, 1.0]
    """
    check_number("confidence", confidence, 0, 1)
    outcome = check_survival(y, score, min_events=1)
    pairs = survival_pairs(outcome, finite_per_sample(score, "score"))
    patients = marked_patients(score, y)
    estimate = concordant_share(pairs, len(np.unique(patients[outcome.event])), patients)
    return ConcordanceInterval(*estimate.interval(confidence))


def survival_pairs(outcome: Survival, score: FloatArray) -> Pairs:
    """The pairs in which one sample is known to have had the event first."""
    # A patient censored on the day of another's event outlived that event.
    order = 2 * np.unique(outcome.time, return_inverse=True)[1] + ~outcome.event
    rank = np.unique(score, return_inverse=True)[1]
    everyone = np.ones(len(rank), bool)
    as_first = _pairs_with_later(order, rank, everyone) * outcome.event
    as_second = _pairs_with_later(order.max() - order, rank.max() - rank, outcome.event)
    return Pairs(*(as_first + as_second))


def _pairs_with_later(order: IntArray, rank: IntArray, partners: BoolArray) -> FloatArray:
    """For each sample, how many of the `partners` later in `order` have a lower `rank`, and how many there are.

    As in a merge sort, each pair is met once: at the highest bit in which the two places in the order differ.
    """
    counts, n_ranks = np.zeros((2, len(order))), rank.max() + 1
    for bit in range(int(order.max()).bit_length()):
        block_start = (order >> (bit + 1)) * n_ranks
        in_later_half = (order >> bit) % 2 == 1
        later = np.sort((block_start + rank)[in_later_half & partners])
        first, lower, lower_or_tied, last = (
            np.searchsorted(later, block_start + offset) for offset in (0, rank, rank + 1, n_ranks)
        )
        counts += ~in_later_half * np.array([(lower + lower_or_tied) / 2 - first, last - first])
    return counts
