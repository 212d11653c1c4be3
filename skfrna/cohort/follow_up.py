"""Survival outcomes: an event, and the time to it or to the end of follow-up."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import first_few
from skfrna.cohort.outcome_words import DASHES, label_key, means_unknown
from skfrna.cohort.outcomes import Labels, per_sample, read_events
from skfrna.exceptions import InputError, Option
from skfrna.typing import BoolArray, Cohort, FloatArray, IntArray, Outcome, PerSample

# The most by which leaving patients out may move a risk: a smaller change rarely alters a decision.
RISK_TOLERANCE = 0.05
# Missing times that fall this unevenly on the two outcomes are no accident.
_BEYOND_CHANCE = 0.01
# Real cohorts of one cancer differ in median follow-up by up to 2.5 times, and months and years by 12.
_MOST_TIMES_APART = 6


class _SurvivalColumns(NamedTuple):
    event: BoolArray
    time: FloatArray
    competing: BoolArray


class Survival(_SurvivalColumns):
    """A checked survival outcome, without missing values. By default nobody has a `competing` event."""

    def __new__(cls, event: BoolArray, time: FloatArray, competing: BoolArray | None = None) -> Self:
        return super().__new__(cls, event, time, np.zeros(len(event), bool) if competing is None else competing)

    def take(self, rows: BoolArray | IntArray) -> "Survival":
        """The outcome of some of the samples."""
        return Survival(self.event[rows], self.time[rows], self.competing[rows])


def survival_outcome(
    status: PerSample,
    time: PerSample,
    follow_up: PerSample | None = None,
    *,
    event: Labels | None = None,
    competing: Labels | None = None,
    unknown: Labels | None = None,
    like: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Build the survival outcome ``y`` from the columns of a clinical sheet.

    Times that are missing for one outcome are refused, since a model would be fitted to the other alone.

    Parameters
    ----------
    status : array-like of shape (n_samples,)
        What happened to each patient: 0 and 1, booleans or labels.
    time : array-like of shape (n_samples,)
        The time to the event, to a competing event, or to the end of follow-up.
    follow_up : array-like of shape (n_samples,), optional
        The end of follow-up for the censored, where the sheet keeps it in a column of its own.
    event : label or list of labels, optional
        The labels of `status` that are the event. It is needed unless :func:`read_events` finds that plain.
    competing : label or list of labels, optional
        The labels that rule the event out, such as death from another cause. ``[]`` says that none does.
    unknown, like : optional
        As in :func:`read_events`.

    Returns
    -------
    DataFrame
        ``event`` and ``time``, indexed as `status` is. Both are missing where either is unknown: ``dropna()`` gives
        the samples to fit on. If there are competing events, the boolean column ``competing`` marks them.

    Examples
    --------
    >>> survival_outcome(["Dead", "Alive"], time=[310, None], follow_up=[120, 900])
       event   time
    0   True  310.0
    1  False  900.0
    >>> survival_outcome([0, 1, 2], time=[5, 3, 4], event=1, competing=2)
       event  time  competing
    0  False   5.0      False
    1   True   3.0      False
    2  False   4.0       True
    """
    labels = status if isinstance(status, pd.Series) else pd.Series(status)
    if isinstance(time, pd.Series) and not isinstance(status, pd.Series):
        labels = pd.Series(per_sample(labels, time, "status"), time.index)
    happened, roles = read_events(labels, event=event, competing=competing, unknown=unknown, timed=True, like=like)
    competitors = set(map(label_key, roles.index[roles["role"] == "competing"]))
    competed = labels.isin([label for label in labels.dropna().unique() if label_key(label) in competitors]).to_numpy()
    times = _times(time, labels, "time")
    ended = happened.to_numpy(bool, na_value=True) | competed
    if follow_up is not None:
        times = np.where(ended, times, np.fmax(times, _times(follow_up, labels, "follow_up")))
    known = happened.notna().to_numpy()
    _refuse_one_sided_missing(ended[known], np.isnan(times[known]), _column_name(time, "time"))
    known = known & ~np.isnan(times)
    outcome = pd.DataFrame({"event": happened.where(known), "time": np.where(known, times, np.nan)})
    return _with_competing(outcome, competed)


def check_time_units(times: PerSample, validation_times: PerSample) -> None:
    """Raise an `InputError` if two cohorts' median times are so far apart that their units must differ."""
    first, second = (pd.Series(column, dtype=float).median() for column in (times, validation_times))
    if max(first, second) > _MOST_TIMES_APART * min(first, second) > 0:
        raise InputError(
            f"The median time is {second:.3g} here and {first:.3g} in the discovery cohort, so their units seem to "
            "differ. State with ",
            Option("validation_time_factor"),
            " what to multiply these times by: 12 for years to months, 0.08333 for months to years, or 1.",
        )


def is_survival(y: Outcome | None) -> bool:
    """Whether `y` has the form of a survival outcome rather than of labels."""
    if isinstance(y, pd.DataFrame):
        return {"event", "time"} <= set(y.columns)
    return isinstance(y, np.ndarray) and len(y.dtype.names or ()) == 2


def survival_table(y: Outcome | None, X: Cohort | PerSample | None = None) -> pd.DataFrame:
    """Either form of a survival outcome as that of :func:`survival_outcome`, checked against the samples of `X`."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not is_survival(y):
        raise InputError(
            "y must be a survival outcome: a DataFrame with the columns 'event' and 'time', or a structured array "
            "of (event, time)."
        )
    table = pd.DataFrame(y)
    if not is_survival(table):
        # scikit-survival's arrays may have any names; the event is the boolean field, or else the first.
        fields = sorted(table, key=lambda name: table[name].dtype != bool)
        table = table[fields].set_axis(["event", "time"], axis=1)
    if X is not None:
        per_sample(table["time"], X, "y")
        table = table.set_axis(sample_ids(X))
    outcome = survival_outcome(table["event"], table["time"])
    if "competing" not in table:
        return outcome
    competed = read_events(table["competing"]).happened.to_numpy(bool, na_value=False)
    both = competed & outcome["event"].to_numpy(bool, na_value=False)
    if both.any():
        raise InputError(f"Samples {first_few(sample_ids(table)[both])} have both the event and a competing one.")
    return _with_competing(outcome, competed)


def check_survival(y: Outcome | None, X: Cohort | PerSample | None = None, *, min_events: int = 0) -> Survival:
    """The events and times of a survival outcome, which every sample of `X` must have."""
    table = survival_table(y, X)
    missing = table["time"].isna().to_numpy()
    if missing.any():
        raise InputError(
            f"The event or its time is missing for samples {first_few(sample_ids(table)[missing])}. Leave them out."
        )
    competing = table["competing"].to_numpy(bool) if "competing" in table else None
    outcome = Survival(table["event"].to_numpy(bool), table["time"].to_numpy(float), competing)
    n_events = outcome.event.sum()
    if n_events < min_events:
        found = ("no events", "one event")[n_events] if n_events < 2 else f"{n_events} events"
        raise InputError(f"The outcome has {found} among {len(table)} samples; at least {min_events} are needed.")
    return outcome


def _with_competing(outcome: pd.DataFrame, competed: BoolArray) -> pd.DataFrame:
    competed = competed & outcome["time"].notna().to_numpy()
    return outcome.assign(competing=competed) if competed.any() else outcome


def _column_name(column: PerSample, default: str) -> str:
    return str(getattr(column, "name", None) or default)


def _times(column: PerSample, samples: pd.Series, parameter: str) -> FloatArray:
    """A column of times as numbers, NaN where the sheet says that it has none."""
    cells = pd.Series(per_sample(column, samples, parameter))
    if cells.dtype.kind in "bmM":
        raise InputError(f"{_column_name(column, parameter)!r} holds {cells.dtype} values. Give times as numbers.")
    times = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    wrong = cells.notna().to_numpy() & ~(np.isfinite(times) & (times >= 0))
    keys = [label_key(cell) for cell in cells[wrong]]
    wrong[wrong] = [not (means_unknown(key) or key in DASHES) for key in keys]
    if wrong.any():
        raise InputError(
            f"A time must be a number of zero or more; {_column_name(column, parameter)!r} holds "
            f"{first_few(cells[wrong].unique())}, for samples {first_few(sample_ids(samples)[wrong])}."
        )
    return times


def _refuse_one_sided_missing(event: BoolArray, missing: BoolArray, column: str) -> None:
    if not missing.any():
        return
    if missing.all():
        raise InputError(f"{column!r} holds no time for any sample with a known outcome.")
    # Rows are the outcomes, and columns whether the time is missing.
    counts = np.bincount(2 * event + missing, minlength=4).reshape(2, 2)
    moved = event[~missing].mean() - event.mean()
    one_outcome_lost = (counts[:, 0] == 0) & (counts[:, 1] > 0)
    if one_outcome_lost.any() or (abs(moved) > RISK_TOLERANCE and fisher_exact(counts).pvalue < _BEYOND_CHANCE):
        finding = (
            f"{column!r} is missing for {counts[0, 1]} of the {counts[0].sum()} samples without an event and for "
            f"{counts[1, 1]} of the {counts[1].sum()} with one, so leaving them out would distort every risk."
        )
        if moved < 0:
            raise InputError(finding, " Fill in the times of the events.")
        raise InputError(
            finding, " If another column holds the end of follow-up, give it as ", Option("follow_up"), "."
        )
