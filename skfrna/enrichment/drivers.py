"""Transcription factors that may drive a module."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation
from skfrna.cohort.outcomes import events
from skfrna.cohort.validation import check_number, check_values
from skfrna.metrics.groups import anova, welch_test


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
    table = enrichment.loc[enrichment.qvalue < alpha, ["module", "term", "qvalue"]].sort_values("qvalue", kind="stable")
    table["factor"] = [re.split(r"[\s_]", term.strip())[0].upper() for term in table.term]
    table = table.drop_duplicates(["module", "factor"]).set_index(["module", "factor"])
    signs = []
    for name, (X, y) in cohorts.items():
        padded = np.pad(check_values(X, "driver_factors", allow_nan=True), ((0, 0), (0, 1)), constant_values=np.nan)
        position = {str(gene).upper(): column for column, gene in enumerate(X.columns)}
        columns = np.array([position.get(factor, -1) for _, factor in table.index], dtype=int)
        values, measured = padded[:, columns], np.where(columns >= 0, 1, np.nan)
        t, pvalue = welch_test(values, events(y, X))
        table[f"t[{name}]"], table[f"pvalue[{name}]"] = t, pvalue * measured
        signs.append(np.sign(t) * (pvalue < alpha))
        if grade is not None:
            codes, levels = pd.factorize(annotation(X, grade, allow_missing=True))
            graded = anova(values[codes >= 0], codes[codes >= 0]).pvalue if len(levels) > 1 else np.nan
            table[f"grade_pvalue[{name}]"] = graded * measured
    agreement = np.mean(signs, axis=0)
    return table.assign(driver=np.select([agreement == 1, agreement == -1], ["up", "down"], ""))
