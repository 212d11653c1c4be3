"""Meta-genes against grade and against the time to recurrence."""

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation
from skfrna.cohort.design import level_name
from skfrna.cohort.follow_up import check_survival, survival_outcome
from skfrna.cohort.outcomes import per_sample
from skfrna.cohort.patients import patient_codes
from skfrna.cohort.validation import check_values
from skfrna.metrics.estimates import ratio_table
from skfrna.metrics.groups import ColumnTests, anova, by_group, patient_means
from skfrna.prognosis.cox_regression import CoxRegression
from skfrna.typing import PerSample


def module_anova(meta_genes: pd.DataFrame, by: str) -> pd.DataFrame:
    """Test each meta-gene for a difference between the levels of the annotation `by`, such as grade.

    Samples without a level are left out, and a patient's samples at one level count as their mean.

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
    values, codes = patient_means(values, codes, patient_codes(meta_genes))
    by_level = pd.DataFrame(values).groupby(codes).mean()
    means = {f"mean[{level_name(level)}]": by_level.loc[code].to_numpy() for code, level in enumerate(levels)}
    return anova(by_group(values, codes)).table(meta_genes.columns, **means)


def time_to_recurrence(meta_genes: pd.DataFrame, time: PerSample, event: PerSample) -> pd.DataFrame:
    """Test each meta-gene alone against the time to the event, by Cox regression on all patients.

    Samples without a time, an event or that meta-gene are left out. A patient's samples count as their mean.

    Returns
    -------
    DataFrame
        Per module: ``statistic`` (Wald's z, positive if a higher value is riskier), ``pvalue``, ``qvalue``, and the
        ``hazard_ratio`` per standard deviation with its 95% confidence interval ``low`` to ``high``.

    Examples
    --------
    >>> X = pd.DataFrame({"M1": [9, 5, 7, 2, 1, 6, 3, 0]})
    >>> time_to_recurrence(X, time=range(1, 9), event=[1, 1, 1, 0, 1, 1, 0, 0]).round(2)
        statistic  pvalue  qvalue  hazard_ratio   low   high
    M1       1.83    0.07    0.07           3.7  0.91  15.03
    """
    values = check_values(meta_genes, "time_to_recurrence", allow_nan=True)
    for name, column in {"time": time, "event": event}.items():
        per_sample(column, meta_genes, name)
    y = survival_outcome(event, time)
    known = y["time"].notna().to_numpy()
    outcome, patients = check_survival(y[known], min_events=2), patient_codes(meta_genes)[known]

    coefficients, errors = np.full((2, values.shape[1]), np.nan)
    for module, meta_gene in enumerate(values[known].T):
        rows = ~np.isnan(meta_gene)
        if outcome.event[rows].sum() > 1 and np.ptp(meta_gene[rows]) > 0:
            term = (meta_gene[rows] - meta_gene[rows].mean()) / meta_gene[rows].std(ddof=1)
            fit = CoxRegression(term[:, None], outcome.take(rows), np.zeros(len(term), int), patients[rows])
            coefficients[module], errors[module] = fit.coefficients[0], fit.errors[0]
    ratios = ratio_table("hazard_ratio", coefficients, errors, meta_genes.columns)
    tests = ColumnTests(coefficients / errors, ratios.pop("pvalue").fillna(1).to_numpy())
    return pd.concat([tests.table(meta_genes.columns), ratios], axis=1)
