"""Hazard ratios of a table's columns, and whether they hold throughout follow-up."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from skfrna.cohort.annotations import annotate, sample_ids
from skfrna.cohort.design import design_matrix, learn_coding, term_names
from skfrna.cohort.follow_up import Survival, check_survival
from skfrna.cohort.names import first_few
from skfrna.cohort.outcomes import marked_patients, per_sample
from skfrna.decisions import record
from skfrna.exceptions import InputError
from skfrna.metrics.estimates import ratio_table
from skfrna.prognosis.censoring import check_within_follow_up
from skfrna.prognosis.cox_regression import CoxRegression
from skfrna.typing import BoolArray, FloatArray, IntArray, Outcome, PerSample


def hazard_ratios(
    y: Outcome,
    table: pd.DataFrame | pd.Series,
    strata: PerSample | None = None,
    *,
    periods: PerSample | float | None = None,
) -> pd.DataFrame:
    """Fit one Cox model to the columns of `table`, with Efron's handling of ties.

    Parameters
    ----------
    y : survival outcome
        With competing events, the ratios are those of the cause-specific hazard.
    table : DataFrame or Series
        A number's ratio is per unit. Text, booleans and categoricals are compared with their first level. Samples
        with a missing value are left out. If it or `y` has the annotation ``patient``, a patient's samples count as
        their mean.
    strata : array-like of shape (n_samples,), optional
        Groups with their own baseline hazard, such as cohorts.
    periods : float or list of float, optional
        Times at which to cut follow-up, for hazards that are not proportional. Each period gets its own model, on
        the patients still at risk at its start.

    Returns
    -------
    DataFrame
        By any ``period`` and by term, adjusted for the others: ``hazard_ratio``, its 95% confidence interval ``low``
        to ``high``, Wald's ``pvalue``, and the ``n`` rows and their ``events`` that the model used.

    Examples
    --------
    >>> y = pd.DataFrame({"event": [1, 1, 1, 0, 1, 1, 0, 0], "time": range(1, 9)})
    >>> hazard_ratios(y, pd.DataFrame({"size": [9, 5, 7, 2, 1, 6, 3, 0]})).round(2)
          hazard_ratio   low  high  pvalue  n  events
    term
    size          1.52  0.97  2.37    0.07  8       5
    """
    (terms, outcome, stratum, patients), coded = _complete_rows(y, table, strata)

    def ratios(rows: BoolArray, part: Survival) -> pd.DataFrame:
        fit, units = CoxRegression(terms[rows], part, stratum[rows], patients[rows]), coded["unit"].to_numpy()
        found = ratio_table("hazard_ratio", fit.coefficients / units, fit.errors / units, coded.index)
        return found.assign(n=rows.sum(), events=part.event.sum())

    if periods is None:
        return ratios(np.ones(len(terms), bool), outcome)
    cuts = np.unique(check_within_follow_up(periods, outcome.time.max(), "periods"))
    parts = {name: ratios(rows, part) for name, rows, part in split_follow_up(outcome, cuts) if rows.any()}
    return pd.concat(parts, names=["period"])


def proportional_hazards_test(
    y: Outcome, table: pd.DataFrame | pd.Series, strata: PerSample | None = None
) -> pd.DataFrame:
    """Test each term of the model of :func:`hazard_ratios` for a hazard ratio that changes with time.

    This is the test of Grambsch and Therneau (1994) on the scaled Schoenfeld residuals, as R's ``cox.zph`` with its
    default ``km`` transform. Where it fails, give ``hazard_ratios`` some `periods`.

    Returns
    -------
    DataFrame
        By column of `table`: the chi-squared ``statistic``, its degrees of freedom ``df``, and the ``pvalue``.

    Examples
    --------
    >>> y = pd.DataFrame({"event": [1, 1, 1, 0, 1, 1, 0, 0], "time": range(1, 9)})
    >>> proportional_hazards_test(y, pd.DataFrame({"size": [9, 5, 7, 2, 1, 6, 3, 0]})).round(2)
          statistic  df  pvalue
    term
    size       0.51   1    0.48
    """
    rows, coded = _complete_rows(y, table, strata)
    fit, columns = CoxRegression(*rows), pd.Index(coded["column"].unique(), name="term")
    tests = [fit.time_trend_test((coded["column"] == column).to_numpy()) for column in columns]
    found = pd.DataFrame(tests, columns, ["statistic", "df"])
    return found.assign(pvalue=chdtrc(found["df"], found["statistic"]))


def split_follow_up(outcome: Survival, cuts: FloatArray) -> Iterator[tuple[str, BoolArray, Survival]]:
    """Each period's name, the samples at risk at its start, and their outcome censored at its end."""
    for start, end in pairwise([-np.inf, *cuts, np.inf]):
        rows = outcome.time > start
        name = f"after {start:g}" if end == np.inf else f"{max(start, 0):g} to {end:g}"
        event = outcome.event & (outcome.time <= end)
        yield name, rows, Survival(event, np.minimum(outcome.time, end)).take(rows)


def coded_terms(table: pd.DataFrame) -> tuple[FloatArray, pd.DataFrame]:
    """A complete table as standardised numbers and indicators; and by term, its ``column`` and its ``unit``."""
    rows = pd.DataFrame(index=pd.RangeIndex(len(table), name="row number"))
    annotated = annotate(rows, table.set_axis(rows.index))
    coding = learn_coding(annotated, list(table))
    terms = [
        (term, name, learned[1] if learned.dtype.kind == "f" else 1.0)
        for name, learned in coding.items()
        for term in term_names({name: learned})
    ]
    return design_matrix(annotated, coding), pd.DataFrame(terms, columns=["term", "column", "unit"]).set_index("term")


def _complete_rows(
    y: Outcome, table: pd.DataFrame | pd.Series, strata: PerSample | None
) -> tuple[tuple[FloatArray, Survival, IntArray, IntArray], pd.DataFrame]:
    """What `CoxRegression` takes, of the samples that have every term; and the terms' table."""
    table = pd.DataFrame(table).rename(columns=str).infer_objects()
    outcome, patients = check_survival(y, table, min_events=2), marked_patients(table, y)
    stratum = np.zeros(len(table), int) if strata is None else pd.factorize(per_sample(strata, table, "strata"))[0]
    complete = table.notna().all(axis=1).to_numpy() & (stratum >= 0)
    record("left out", "samples", sample_ids(table)[~complete], "a term of the Cox model is missing for them")
    if outcome.event[complete].sum() < 2:
        raise InputError(f"Under two events are left among the samples that have all of {first_few(table.columns)}.")
    terms, coded = coded_terms(table[complete])
    constant = [name for name in table if table.loc[complete, name].nunique() < 2]
    if constant or np.linalg.matrix_rank(terms - terms.mean(axis=0)) < len(coded):
        raise InputError(f"The terms {first_few(constant or coded.index, 10)} are constant, or determine one another.")
    return (terms, outcome.take(complete), stratum[complete], patients[complete]), coded
