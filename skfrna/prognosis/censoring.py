"""Estimates from censored follow-up: the life table, and the outcome at a fixed time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.follow_up import RISK_TOLERANCE, Survival, check_survival, survival_outcome
from skfrna.cohort.validation import check_number
from skfrna.exceptions import InputError, Option
from skfrna.typing import BoolArray, FloatArray, IntArray, Outcome, PerSample

# The tail of a Kaplan-Meier curve is unreliable once under 10 to 20% of the patients remain (Pocock et al. 2002).
_STILL_FOLLOWED = 0.15


class LifeTable(NamedTuple):
    """At each of the `times`: the patients `at_risk` just before, the `events` and the `competing` ones."""

    times: FloatArray
    at_risk: IntArray
    events: IntArray
    competing: IntArray

    @property
    def survival(self) -> FloatArray:
        """Kaplan-Meier's estimate of the share without an event of either kind."""
        return np.cumprod(1 - (self.events + self.competing) / np.maximum(self.at_risk, 1))

    @property
    def survival_before(self) -> FloatArray:
        """The same just before each time."""
        return np.append(1, self.survival[:-1])

    @property
    def incidence(self) -> FloatArray:
        """Aalen and Johansen's estimate of the share that has had the event."""
        return np.cumsum(self.survival_before * self.events / np.maximum(self.at_risk, 1))


class Status(NamedTuple):
    """Whether each sample had the `event` by some time, and its weight: 0 if that is not known."""

    event: BoolArray
    weights: FloatArray


def life_table(outcome: Survival, times: FloatArray | None = None) -> LifeTable:
    """The life table at the outcome's own times, or at sorted `times` that include them."""
    times = np.unique(outcome.time) if times is None else times
    place = np.searchsorted(times, outcome.time)
    leaving, events, competing = (
        np.bincount(each, minlength=len(times)) for each in (place, place[outcome.event], place[outcome.competing])
    )
    return LifeTable(times, np.cumsum(leaving[::-1])[::-1], events, competing)


def status_at(outcome: Survival, horizon: float) -> Status:
    """The outcome at `horizon`, with inverse probability of censoring weights.

    The weighted event rate is Kaplan-Meier's or, with competing events, Aalen and Johansen's: after one of those a
    patient is known not to have the event. If follow-up ends before the horizon, the weights have a mean under 1.
    """
    failed = (outcome.event | outcome.competing) & (outcome.time <= horizon)
    if not len(failed):
        return Status(failed, np.zeros(0))
    table = life_table(outcome)
    weights = failed * (table.survival_before / table.at_risk)[np.searchsorted(table.times, outcome.time)]
    followed = ~failed & (outcome.time >= horizon)
    weights[followed] = (1 - weights.sum()) / max(followed.sum(), 1)
    return Status(failed & outcome.event, weights * len(failed))


def check_within_follow_up(times: PerSample | float, longest: float, parameter: str) -> FloatArray:
    """`times` as an array, if none is negative or beyond the `longest` follow-up."""
    checked = np.atleast_1d(np.asarray(times, dtype=float))
    if checked.ndim > 1 or not len(checked) or not (checked >= 0).all():
        raise InputError(Option(parameter), f" takes times of zero or more; got {times!r}.")
    if checked.max() > longest:
        raise InputError(
            f"The time {checked.max():g} in ",
            Option(parameter),
            f" is beyond all follow-up, which ends at {longest:g}. Is it in the unit of the outcome's times?",
        )
    return checked


def round_numbers(up_to: float) -> FloatArray:
    """The last few of the numbers 1, 2, 5, 10, 20, … and their fractions that do not exceed `up_to`."""
    exponent = int(np.floor(np.log10(up_to)))
    numbers = np.array([float(f"{digit}e{power}") for power in (exponent - 1, exponent) for digit in (1, 2, 5)])
    return numbers[numbers <= up_to]


def default_times(y: Outcome) -> FloatArray:
    """The two latest round times at which enough patients are still followed to judge a risk.

    Examples
    --------
    >>> default_times(pd.DataFrame({"event": [0, 1] * 7, "time": range(1, 15)})).tolist()
    [5.0, 10.0]
    """
    times = check_survival(y).time
    if not times.any():
        raise InputError("Every time of the outcome is zero.")
    return round_numbers(float(np.quantile(times[times > 0], 1 - _STILL_FOLLOWED)))[-2:]


def outcome_at_horizon(time: PerSample, event: PerSample, horizon: float) -> pd.Series:
    """Whether each patient had the event by `horizon`, for those in whom that is known.

    Patients censored before the horizon are left out while early events stay, which inflates the event rate. The
    function refuses where it would move by over 0.05. ``MetaGeneClassifier(horizon=)`` has no such bias.

    Parameters
    ----------
    time : array-like of shape (n_samples,)
        Time to the event or to the end of follow-up.
    event : array-like of shape (n_samples,)
        1 or True for an event, 0 or False for censoring.
    horizon : float
        In the unit of `time`.

    Returns
    -------
    Series of 0 and 1
        Indexed as `time` is, or by position; ``X.loc[y.index]`` picks the matching samples.

    Examples
    --------
    >>> outcome_at_horizon(time=[1, 2, 7, 7], event=[0, 1, 1, 0], horizon=5).to_dict()
    {1: 1, 2: 0, 3: 0}
    """
    check_number("horizon", horizon, 0)
    table = survival_outcome(event, time)
    table = table.set_axis(time.index if isinstance(time, pd.Series) else pd.RangeIndex(len(table))).dropna()
    outcome = check_survival(table)
    check_within_follow_up(horizon, outcome.time.max(initial=0), "horizon")
    happened, weights = status_at(outcome, horizon)
    known = weights > 0
    plain_rate, true_rate = happened[known].mean(), np.average(happened, weights=weights)
    if abs(plain_rate - true_rate) > RISK_TOLERANCE:
        raise InputError(
            f"Leaving out the {np.sum(~known)} patients censored before {horizon:g} would move the event rate from "
            f"{true_rate:.2f} to {plain_rate:.2f}.",
            advice="Fit MetaGeneClassifier(horizon=) on the survival outcome: it weights for censoring.",
        )
    return pd.Series(happened[known].astype(int), table.index[known], name=getattr(event, "name", None))
