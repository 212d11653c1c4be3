"""Kaplan-Meier curves, and the log-rank test between them."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy
from scipy.stats import CensoredData, chi2, ecdf

from skfrna.cohort.follow_up import Survival, check_survival
from skfrna.cohort.names import first_few
from skfrna.cohort.outcomes import marked_patients, per_sample
from skfrna.cohort.validation import check_number
from skfrna.exceptions import InputError
from skfrna.prognosis.ridge_cox import null_residuals
from skfrna.typing import IntArray, Outcome, PerSample

# Cochran's rule. With fewer events to expect in a group, one early event gives a chi-squared far out in its tail.
_LEAST_EXPECTED_EVENTS = 5
_N_SHUFFLES = 9999


class LogRankResult(NamedTuple):
    """The chi-squared statistic, its p-value and its degrees of freedom."""

    statistic: float
    pvalue: float
    df: int


def kaplan_meier(y: Outcome, groups: PerSample | None = None, confidence: float = 0.95) -> pd.DataFrame:
    """The share of patients still free of the event, over time.

    Parameters
    ----------
    y : survival outcome
    groups : array-like of shape (n_samples,), optional
        A curve for each; samples without a group are left out. If it or `y` has the annotation ``patient``, a
        patient counts once in a group. Among a clusterer's labels, -1 is no group; in a named Series or in categories
        it is one.
    confidence : float, default=0.95

    Returns
    -------
    DataFrame
        By ``group`` (``"all"`` without groups) and ``time``, from 0 through every time in the group: the patients
        ``at_risk`` just before it, its ``events`` and ``censored``, and the ``survival`` from then on, with
        Greenwood's interval on the log-log scale from ``low`` to ``high``. That is NaN where the curve is 1 or 0.

    Examples
    --------
    >>> y = pd.DataFrame({"event": [1, 0, 1, 0], "time": [1, 2, 3, 4]})
    >>> kaplan_meier(y).loc["all"].round(2)
          at_risk  events  censored  survival   low  high
    time
    0.0         4       0         0      1.00   NaN   NaN
    1.0         4       1         0      0.75  0.13  0.96
    2.0         3       0         1      0.75  0.13  0.96
    3.0         2       1         0      0.38  0.01  0.81
    4.0         1       0         1      0.38  0.01  0.81
    """
    check_number("confidence", confidence, 0, 1)
    by_group = _patients(y, groups).groupby("group", observed=True)
    return pd.concat({group: _curve(rows, confidence) for group, rows in by_group}, names=["group"])


def logrank_test(y: Outcome, groups: PerSample) -> LogRankResult:
    """The log-rank test that all `groups` share one survival curve. It reads them as `kaplan_meier` does.

    If a group is too small to expect five events, the chi-squared distribution gives p-values that are far too low.
    The p-value then comes from shuffling the patients among the groups, and is at least 0.0001.

    Examples
    --------
    >>> y = pd.DataFrame({"event": [1] * 12, "time": range(1, 13)})
    >>> round(logrank_test(y, list("aaaabababbbb")).pvalue, 3)
    0.008
    """
    from statsmodels.duration.survfunc import survdiff

    table = _patients(y, groups)
    if table["group"].nunique() < 2:
        raise InputError(f"A log-rank test needs two groups; there is only {first_few(table['group'].unique())}.")
    if not table["event"].any():
        raise InputError("A log-rank test needs events, and the groups have no events.")
    # A group that was censored before the first event is never compared, and takes no degree of freedom.
    table = table[table["time"] >= table.loc[table["event"], "time"].min()]
    codes, levels = pd.factorize(table["group"])
    if len(levels) < 2:
        return LogRankResult(0.0, 1.0, 0)
    statistic, _ = survdiff(table["time"].to_numpy(), table["event"].to_numpy(int), codes)
    df, event = len(levels) - 1, table["event"].to_numpy()
    hazard = event - null_residuals(Survival(event=event, time=table["time"].to_numpy()))
    # By its size or by its follow-up: early events, which are what the test looks for, cut the latter short.
    expected = np.maximum(np.bincount(codes) * event.mean(), np.bincount(codes, hazard))
    is_large = expected.min() >= _LEAST_EXPECTED_EVENTS
    pvalue = chi2.sf(statistic, df) if is_large else _pvalue_by_shuffling(table.assign(hazard=hazard))
    return LogRankResult(float(statistic), float(pvalue), df)


def _pvalue_by_shuffling(patients: pd.DataFrame) -> float:
    """It compares the deviance of observed from expected events, which a single patient cannot dominate."""
    # Sorted, so that the order of the rows changes nothing.
    patients = patients.sort_values(["time", "event", "group"])
    event, hazard = patients["event"].to_numpy(), patients["hazard"].to_numpy()
    codes = pd.factorize(patients["group"])[0]

    def deviance(groups: IntArray) -> float:
        observed = np.bincount(groups, event)
        return float(xlogy(observed, observed / np.bincount(groups, hazard)).sum())

    rng = np.random.default_rng(0)
    shuffled = np.array([deviance(rng.permutation(codes)) for _ in range(_N_SHUFFLES)])
    # The same grouping may be summed in another order.
    return float((1 + np.sum(shuffled >= deviance(codes) - 1e-9)) / (1 + _N_SHUFFLES))


def _patients(y: Outcome, groups: PerSample | None) -> pd.DataFrame:
    """The ``event``, ``time`` and ``group`` of each patient in each group."""
    outcome = check_survival(y, groups)
    table = pd.DataFrame(outcome._asdict()).assign(patient=marked_patients(y, groups), group="all")
    if isinstance(getattr(groups, "dtype", None), pd.CategoricalDtype):
        table["group"] = pd.Categorical(groups)
    elif groups is not None:
        table["group"] = per_sample(groups, y, "groups")
    if _are_cluster_labels(groups, table["group"]):
        table = table[table["group"] != -1]
    table = table.dropna().drop_duplicates()
    if table.empty:
        raise InputError("No sample has a group.")
    return table


def _are_cluster_labels(groups: PerSample | None, values: pd.Series) -> bool:
    """Whether `groups` are bare whole numbers from -1 through 0. A named column, such as a copy number, is not."""
    bare = getattr(groups, "name", None) is None and values.dtype.kind == "i"
    return bool(bare and values.min() == -1 and (values == 0).any())


def _curve(patients: pd.DataFrame, confidence: float) -> pd.DataFrame:
    counts = patients.groupby("time")["event"].agg(["size", "sum"])
    counts = counts.reindex(counts.index.union([0.0]).rename("time"), fill_value=0)
    curve = ecdf(CensoredData.right_censored(patients["time"], ~patients["event"])).sf
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The confidence interval is undefined")
        interval = curve.confidence_interval(confidence, method="log-log")
    survival = curve.evaluate(counts.index)
    undefined = np.isin(survival, (0, 1))
    columns = {
        "at_risk": counts["size"].iloc[::-1].cumsum().iloc[::-1],
        "events": counts["sum"],
        "censored": counts["size"] - counts["sum"],
        "survival": survival,
        "low": np.where(undefined, np.nan, interval.low.evaluate(counts.index)),
        "high": np.where(undefined, np.nan, interval.high.evaluate(counts.index)),
    }
    return pd.DataFrame(columns)
