"""Times to an event, which many patients have not had by the end of their follow-up."""

from typing import Any

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.design import level_name
from skfrna.cohort.names import first_few
from skfrna.cohort.outcomes import per_sample
from skfrna.cohort.validation import check_number


def outcome_at_horizon(time: Any, event: Any, horizon: float) -> pd.Series:
    """Whether each patient had the event by `horizon`, for those in whom that is known.

    Patients censored before the horizon are left out, as are those without a time or event: they are not
    known to be free of relapse. An event after the horizon counts as none.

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
    >>> outcome_at_horizon(time=[2, 2, 7, 7], event=[1, 0, 1, 0], horizon=5).to_dict()
    {0: 1, 2: 0, 3: 0}
    """
    check_number("horizon", horizon, 0)
    times, flags = check_follow_up(time, event, time)
    happened = (flags == 1) & (times <= horizon)
    known = happened | ((times >= horizon) & ~np.isnan(flags))
    index = time.index if isinstance(time, pd.Series) else pd.RangeIndex(len(times))
    return pd.Series(happened[known].astype(int), index[known], name=getattr(event, "name", None))


def check_follow_up(time: Any, event: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Times and 0/1 event flags as floats, one per sample of `X`; NaN where unknown."""
    times, flags = per_sample(time, X, "time"), per_sample(event, X, "event")
    numbers = np.asarray(pd.to_numeric(times, errors="coerce"), dtype=float)
    if (wrong := pd.notna(times) & ~(np.isfinite(numbers) & (numbers >= 0))).any():
        raise ValueError(
            f"time must be a number of zero or more; it is not for samples {first_few(sample_ids(X)[wrong])}."
        )
    flags = np.where(pd.isna(flags), np.nan, flags.astype(object) if flags.dtype.kind not in "biuf" else flags)
    if (wrong := pd.notna(flags) & (flags != 0) & (flags != 1)).any():
        raise ValueError(
            f"event must be 1 (event) or 0 (censored), and holds {first_few(map(level_name, pd.unique(flags[wrong])))}."
        )
    return numbers, flags.astype(float)
