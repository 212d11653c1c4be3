"""Transcription factors that may drive a module."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation
from skfrna.cohort.outcomes import events
from skfrna.cohort.validation import check_number, check_values
from skfrna.metrics.groups import anova, group_moments, welch_test

_FACTOR_END = re.compile(r"[\s_]")


def driver_factors(
    enrichment: pd.DataFrame,
    cohorts: Mapping[str, tuple[pd.DataFrame, Any]],
    *,
    grade: str | None = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Find factors whose targets are enriched in a module and whose own expression follows the outcome.

    Parameters
    ----------
    enrichment : DataFrame
        From :func:`enrich`, with sets of targets whose terms begin with the factor's symbol, as in
        ``E2F4 ENCODE`` or ``E2F4_TARGET_GENES``.
    cohorts : dict of name to (log expression, outcome)
    grade : str, optional
        An annotation to test each factor against as well, by ANOVA.
    alpha : float, default=0.05
        The threshold for the enrichment's q-value and for each cohort's t-test.

    Returns
    -------
    DataFrame
        By module and enriched factor: its best ``term`` and ``qvalue``; per cohort ``t[name]``,
        ``pvalue[name]`` and ``grade_pvalue[name]`` (NaN where it is not measured); and ``driver``, which is
        ``"up"`` or ``"down"`` if it differs in that direction in every cohort, and else empty.

    Examples
    --------
    >>> from skfrna.enrichment import enrich
    >>> targets = enrich({"M1": ["TOP2A", "MKI67"]}, {"E2F4 ENCODE": ["TOP2A", "MKI67"]}, universe=1000)
    >>> X = pd.DataFrame({"E2F4": [1, 2, 3, 7, 8, 9]})
    >>> driver_factors(targets, {"first": (X, [0, 0, 0, 1, 1, 1])}).driver.to_dict()
    {('M1', 'E2F4'): 'up'}
    """
    check_number("alpha", alpha, 0, 1)
    if not cohorts:
        raise ValueError("cohorts is empty: pass {name: (X, y)}.")
    module, term, qvalue = (enrichment[column].to_numpy() for column in ("module", "term", "qvalue"))
    best: dict[tuple[Any, str], int] = {}
    for row in np.argsort(qvalue, kind="stable")[: np.count_nonzero(qvalue < alpha)].tolist():
        best.setdefault((module[row], _FACTOR_END.split(term[row].strip())[0].upper()), row)
    rows, factors = list(best.values()), [factor for _, factor in best]
    table, signs = {"term": term[rows], "qvalue": qvalue[rows]}, []
    for name, (X, y) in cohorts.items():
        position = {str(gene).upper(): column for column, gene in enumerate(X.columns.tolist())}
        columns = np.array([position.get(factor, -1) for factor in factors], dtype=int)
        measured, values = np.where(columns >= 0, 1, np.nan), np.full((len(X), len(columns)), np.nan)
        if len(used := np.unique(columns[columns >= 0])):
            values = check_values(X.take(used, axis=1), "driver_factors", allow_nan=True)
            values = values[:, np.searchsorted(used, columns)] * measured
        t, pvalue = welch_test(values, events(y, X))
        table[f"t[{name}]"], table[f"pvalue[{name}]"] = t, pvalue * measured
        signs.append(np.sign(t) * (pvalue < alpha))
        if grade is not None:
            codes, levels = pd.factorize(annotation(X, grade, allow_missing=True))
            graded = anova(group_moments(values, codes)).pvalue if len(levels) > 1 else np.nan
            table[f"grade_pvalue[{name}]"] = graded * measured
    agreement = np.mean(signs, axis=0)
    table["driver"] = np.select([agreement == 1, agreement == -1], ["up", "down"], "")
    return pd.DataFrame(table, pd.MultiIndex.from_arrays([module[rows], factors], names=["module", "factor"]))
