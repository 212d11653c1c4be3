"""Transcription factors that may drive a module."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation
from skfrna.cohort.outcomes import Labels, events
from skfrna.cohort.scale import StatedScale
from skfrna.cohort.validation import check_number
from skfrna.differential import differential_expression
from skfrna.enrichment.membership import upper_case
from skfrna.exceptions import located
from skfrna.genome import match_genes
from skfrna.typing import PerSample

_FACTOR_END = re.compile(r"[\s_]")


def driver_factors(
    enrichment: pd.DataFrame,
    cohorts: Mapping[str, tuple[pd.DataFrame, PerSample]],
    *,
    grade: str | None = None,
    alpha: float = 0.05,
    event: Labels | None = None,
    batch: str | None = None,
    scale: StatedScale = "auto",
) -> pd.DataFrame:
    """Find factors whose targets are enriched in a module and whose own expression follows the outcome.

    The tests are those of :func:`~skfrna.differential_expression`, which adjusts for the batch and counts patients.

    Parameters
    ----------
    enrichment : DataFrame
        From :func:`enrich`, with sets of targets whose terms begin with the factor's symbol, as in
        ``E2F4 ENCODE`` or ``E2F4_TARGET_GENES``.
    cohorts : dict of name to (X, outcome)
        Observed counts or expression, of all genes: neither denoised nor corrected for batches.
    grade : str, optional
        An annotation to test each factor against as well, with each of its values as a group.
    alpha : float, default=0.05
        The threshold for the enrichment's q-value and for each cohort's p-value.
    event : label or list of labels, optional
        Which outcome is the event, where the labels do not say.
    batch, scale
        As in :func:`~skfrna.differential_expression`.

    Returns
    -------
    DataFrame
        By module and enriched factor: its best ``term`` and ``qvalue``; per cohort ``t[name]``,
        ``pvalue[name]`` and ``grade_pvalue[name]`` (NaN where it is not measured); and ``driver``, which is
        ``"up"`` or ``"down"`` if the samples with the event differ in that direction in every cohort, and
        else empty.

    Examples
    --------
    >>> from skfrna.enrichment import enrich
    >>> targets = enrich({"M1": ["TOP2A", "MKI67"]}, {"E2F4 ENCODE": ["TOP2A", "MKI67"]}, universe=1000)
    >>> X = pd.DataFrame({"E2F4": [1.2, 2.4, 3.1, 7.5, 8.2, 9.9]})
    >>> driver_factors(targets, {"first": (X, [0, 0, 0, 1, 1, 1])}).driver.to_dict()
    {('M1', 'E2F4'): 'up'}
    """
    check_number("alpha", alpha, 0, 1)
    if not cohorts:
        raise ValueError("cohorts is empty: pass {name: (X, y)}.")
    enriched = enrichment[enrichment["qvalue"] < alpha].sort_values("qvalue", kind="stable")
    factors = upper_case(_FACTOR_END.split(term.strip())[0] for term in enriched["term"])
    table = enriched[["term", "qvalue"]].set_axis(pd.MultiIndex.from_arrays([enriched["module"], factors]))
    table = table[~table.index.duplicated()].rename_axis(["module", "factor"])

    def test(X: pd.DataFrame, group: PerSample) -> pd.DataFrame:
        genes = differential_expression(X, group, batch=batch, scale=scale)
        rows = match_genes(table.index.get_level_values("factor"), genes.index, any_case=True, reuse=True)
        return genes.reset_index(drop=True).reindex(rows).set_axis(table.index)

    signs = []
    for name, (X, y) in cohorts.items():
        with located(f"Cohort {name!r}"):
            outcome = test(X, pd.Series(events(y, X, event), name="outcome"))
            table[f"t[{name}]"], table[f"pvalue[{name}]"] = outcome["statistic"], outcome["pvalue"]
            signs.append(np.sign(outcome["statistic"]) * (outcome["pvalue"] < alpha))
            if grade is not None:
                grades = annotation(X, grade, allow_missing=True).astype("category")
                table[f"grade_pvalue[{name}]"] = test(X, grades)["pvalue"] if grades.nunique() > 1 else np.nan
    agreement = np.mean(signs, axis=0)
    table["driver"] = np.select([agreement == 1, agreement == -1], ["up", "down"], "")
    return table
