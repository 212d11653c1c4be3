"""Kaplan-Meier and cumulative incidence curves, and the tests between them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri, xlogy

from skfrna.cohort.follow_up import Survival, check_survival
from skfrna.cohort.groups import is_unassigned
from skfrna.cohort.names import first_few
from skfrna.cohort.outcomes import marked_patients, per_sample
from skfrna.cohort.validation import check_number
from skfrna.exceptions import InputError
from skfrna.prognosis.censoring import LifeTable, life_table
from skfrna.prognosis.rank_tests import expected_events, gray_statistic, logrank_statistic
from skfrna.typing import FloatArray, IntArray, Outcome, PerSample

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
        Competing events count as censored, which overstates the risk: for that, use :func:`cumulative_incidence`.
    groups : array-like of shape (n_samples,), optional
        A curve for each; samples without a group are left out. If it or `y` has the annotation ``patient``, a
        patient counts once in a group. Among a clusterer's labels, -1 is no group; in a named Series or in categories
        it is one.
    confidence : float, default=0.95

    Returns
    -------
    DataFrame
        By ``group`` (``"all"`` without groups) and ``time``, from 0 through every time in the group: the patients
        ``at_risk`` just before it, its ``events`` and ``censored``, and the ``survival`` from then on, with Greenwood's
        confidence interval on the log-log scale from ``low`` to ``high``. That is NaN where the curve is 1 or 0.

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
    patients = _patients(y, groups).assign(competing=False)
    return _curves(patients, "survival", confidence).drop(columns="competing")


def cumulative_incidence(y: Outcome, groups: PerSample | None = None, confidence: float = 0.95) -> pd.DataFrame:
    """The share of patients who have had the event, where a competing event can come first (Aalen and Johansen 1978).

    It takes what :func:`kaplan_meier` takes, and its table has the ``competing`` events too, and ``incidence`` in
    place of ``survival``. The confidence interval is the delta method's, on the log-log scale.

    Examples
    --------
    >>> y = pd.DataFrame({"event": [1, 0, 1, 0], "time": [1, 2, 3, 4], "competing": [0, 1, 0, 0]})
    >>> cumulative_incidence(y).loc["all", "incidence"].round(2).tolist()
    [0.0, 0.25, 0.25, 0.5, 0.5]
    """
    return _curves(_patients(y, groups), "incidence", confidence)


def logrank_test(y: Outcome, groups: PerSample) -> LogRankResult:
    """The log-rank test that all `groups` share one survival curve. It reads them, and `y`, as `kaplan_meier` does.

    If a group is too small to expect five events, the chi-squared distribution gives p-values that are far too low.
    The p-value is then a permutation test's, and at least 0.0001.

    Examples
    --------
    >>> y = pd.DataFrame({"event": [1] * 12, "time": range(1, 13)})
    >>> round(logrank_test(y, list("aaaabababbbb")).pvalue, 3)
    0.008
    """
    return _test(_patients(y, groups).assign(competing=False), logrank_statistic, "A log-rank test")


def gray_test(y: Outcome, groups: PerSample) -> LogRankResult:
    """Gray's (1988) test that all `groups` share one cumulative incidence. In all else it is as `logrank_test`.

    Examples
    --------
    >>> y = pd.DataFrame({"event": [1, 1, 0] * 10, "time": range(1, 31), "competing": [0, 0, 1] * 10})
    >>> round(gray_test(y, list("ab" * 15)).pvalue, 2)
    0.99
    """
    return _test(_patients(y, groups), gray_statistic, "Gray's test")


def _test(patients: pd.DataFrame, statistic_of: Callable[[list[LifeTable]], float], name: str) -> LogRankResult:
    if patients["group"].nunique() < 2:
        raise InputError(f"{name} needs two groups; there is only {first_few(patients['group'].unique())}.")
    if not patients["event"].any():
        raise InputError(f"{name} needs events, and the groups have no events.")
    # A group that had left before the first event is never compared, and takes no degree of freedom.
    last_seen = patients.groupby("group", observed=True)["time"].transform("max")
    patients = patients[last_seen >= patients.loc[patients["event"], "time"].min()]
    # Sorted, so that the order of the rows changes no permutation.
    patients = patients.sort_values(["time", "event", "competing", "group"])
    codes, levels = pd.factorize(patients["group"])
    if len(levels) < 2:
        return LogRankResult(0.0, 1.0, 0)
    outcome, df = _outcome(patients), len(levels) - 1
    times = np.unique(outcome.time)
    statistic = statistic_of([life_table(outcome.take(codes == code), times) for code in range(len(levels))])

    expected = expected_events(outcome)
    codes, event, expected = codes[expected > 0], outcome.event[expected > 0], expected[expected > 0]
    # By its size or by its follow-up: early events, which are what the test looks for, cut the latter short.
    is_large = np.maximum(np.bincount(codes) * event.mean(), np.bincount(codes, expected)) >= _LEAST_EXPECTED_EVENTS
    pvalue = chdtrc(df, statistic) if is_large.all() else _permutation_pvalue(codes, event * 1.0, expected)
    return LogRankResult(statistic, float(pvalue), df)


def _permutation_pvalue(codes: IntArray, event: FloatArray, expected: FloatArray) -> float:
    """It compares the deviance of observed from expected events, which a single patient cannot dominate."""

    def deviance(groups: IntArray) -> float:
        observed = np.bincount(groups, event)
        return float(xlogy(observed, observed / np.bincount(groups, expected)).sum())

    rng = np.random.default_rng(0)
    shuffled = np.array([deviance(rng.permutation(codes)) for _ in range(_N_SHUFFLES)])
    # The same grouping may be summed in another order.
    return float((1 + np.sum(shuffled >= deviance(codes) - 1e-9)) / (1 + _N_SHUFFLES))


def _patients(y: Outcome, groups: PerSample | None) -> pd.DataFrame:
    """The ``event``, ``time``, ``competing`` and ``group`` of each patient in each group."""
    table = pd.DataFrame(check_survival(y, groups)._asdict()).assign(patient=marked_patients(y, groups), group="all")
    if groups is not None:
        labels = per_sample(groups, y, "groups")
        keeps_order = isinstance(getattr(groups, "dtype", None), pd.CategoricalDtype)
        table = table.assign(group=pd.Categorical(groups) if keeps_order else labels)[~is_unassigned(groups)]
    table = table.dropna().drop_duplicates()
    if table.empty:
        raise InputError("No sample has a group.")
    return table


def _outcome(patients: pd.DataFrame) -> Survival:
    return Survival(*(patients[column].to_numpy() for column in ("event", "time", "competing")))


def _curves(patients: pd.DataFrame, measure: str, confidence: float) -> pd.DataFrame:
    check_number("confidence", confidence, 0, 1)
    by_group = patients.groupby("group", observed=True)
    return pd.concat({group: _curve(_outcome(rows), measure, confidence) for group, rows in by_group}, names=["group"])


def _curve(outcome: Survival, measure: str, confidence: float) -> pd.DataFrame:
    table = life_table(outcome, np.union1d(outcome.time, 0.0))
    share = table.survival if measure == "survival" else table.incidence
    inner = np.where(np.isclose(share, 0) | np.isclose(share, 1), np.nan, share)
    margin = ndtri((1 + confidence) / 2) * np.sqrt(_incidence_variance(table)) / np.abs(inner * np.log(inner))
    columns = {
        "at_risk": table.at_risk,
        "events": table.events,
        "competing": table.competing,
        "censored": table.at_risk - np.append(table.at_risk[1:], 0) - table.events - table.competing,
        measure: share,
        "low": inner ** np.exp(margin),
        "high": inner ** np.exp(-margin),
    }
    return pd.DataFrame(columns, pd.Index(table.times, name="time"))


def _incidence_variance(table: LifeTable) -> FloatArray:
    """By the delta method (Marubini and Valsecchi 1995). Without competing events it is Greenwood's."""
    at_risk, failures, incidence = table.at_risk.astype(float), table.events + table.competing, table.incidence
    greenwood = failures / (at_risk * np.maximum(at_risk - failures, 1))
    covariance = table.survival_before * table.events / at_risk**2
    own = table.survival_before * covariance * (1 - table.events / at_risk)
    # Sums over earlier times of the rise since then, and of its square, expanded so that each is one pass.
    squares = incidence**2 * np.cumsum(greenwood) - 2 * incidence * np.cumsum(incidence * greenwood)
    squares += np.cumsum(incidence**2 * greenwood)
    products = incidence * np.cumsum(covariance) - np.cumsum(incidence * covariance)
    return np.maximum(squares + np.cumsum(own) - 2 * products, 0)
