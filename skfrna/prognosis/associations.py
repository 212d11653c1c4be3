"""Meta-genes against grade and against the time to recurrence."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import pearsonr

from skfrna.cohort.annotations import annotation
from skfrna.cohort.design import level_name
from skfrna.cohort.validation import check_values
from skfrna.metrics.groups import ColumnTests, anova
from skfrna.prognosis.censoring import check_follow_up


def module_anova(meta_genes: pd.DataFrame, by: str) -> pd.DataFrame:
    """Test each meta-gene for a difference between the levels of the annotation `by`, such as grade.

    Samples without a level are left out.

    Returns
    -------
    DataFrame
        Per module: ``statistic`` (F), ``pvalue``, ``qvalue`` and the mean at each level.

    Examples
    --------
    >>> from skfrna import annotate
    >>> X = annotate(pd.DataFrame({"M1": [1, 2, 4, 5]}), pd.Series([1, 1, 3, 3], name="grade"))
    >>> module_anova(X, "grade").round(2)
        statistic  pvalue  qvalue  mean[1]  mean[3]
    M1       18.0    0.05    0.05      1.5      4.5
    """
    values = check_values(meta_genes, "module_anova", allow_nan=True)
    codes, levels = pd.factorize(annotation(meta_genes, by, allow_missing=True), sort=True)
    if len(levels) < 2:
        raise ValueError(f"The annotation {by!r} has {len(levels)} level(s); an ANOVA needs two.")
    table = anova(values[codes >= 0], codes[codes >= 0]).table(meta_genes.columns)
    for code, level in enumerate(levels):
        table[f"mean[{level_name(level)}]"] = meta_genes[codes == code].mean()
    return table


def time_to_recurrence(meta_genes: pd.DataFrame, time: Any, event: Any) -> pd.DataFrame:
    """Correlate each meta-gene with the time to recurrence, among the patients who had one.

    Returns
    -------
    DataFrame
        Per module: ``statistic`` (Pearson's r), ``pvalue`` and ``qvalue``.

    Examples
    --------
    >>> X = pd.DataFrame({"M1": [3, 2, 1, 9]})
    >>> time_to_recurrence(X, time=[1, 2, 3, 9], event=[1, 1, 1, 0]).statistic.round(2).tolist()
    [-1.0]
    """
    values = check_values(meta_genes, "time_to_recurrence", allow_nan=True)
    times, flags = check_follow_up(time, event, meta_genes)
    relapsed = (flags == 1) & ~np.isnan(times)
    if relapsed.sum() < 3:
        raise ValueError(
            f"A correlation needs three patients with a recurrence and its time; there are {relapsed.sum()}."
        )
    results = []
    for column in values.T:
        used = relapsed & ~np.isnan(column)
        results.append(tuple(pearsonr(column[used], times[used])) if used.sum() >= 3 else (np.nan, np.nan))
    statistic, pvalue = np.transpose(results)
    return ColumnTests(statistic, np.nan_to_num(pvalue, nan=1)).table(meta_genes.columns)
