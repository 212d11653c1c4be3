"""Tests of whether each column differs between groups of samples, or follows a number."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc
from scipy.stats import f_oneway, false_discovery_control, ttest_ind_from_stats

from skfrna.numerics.moments import gene_moments
from skfrna.typing import BoolArray, FloatArray, IntArray, NameArray


class ColumnTests(NamedTuple):
    """A statistic and a p-value per column; the p-value is 1 where there is nothing to test."""

    statistic: FloatArray
    pvalue: FloatArray

    def table(self, columns: pd.Index, **more: FloatArray) -> pd.DataFrame:
        """The tests by column name, with Benjamini–Hochberg q-values and then any `more` columns."""
        return pd.DataFrame({**self._asdict(), "qvalue": false_discovery_control(self.pvalue), **more}, columns)


def welch_test(values: FloatArray, in_group: BoolArray) -> ColumnTests:
    """Welch's t-test, positive where the samples `in_group` are higher. NaN is left out."""
    a, b = gene_moments(values[in_group]), gene_moments(values[~in_group])
    # A lone sample is taken to vary as the other group does.
    std_a = np.sqrt(np.where(a.n > 1, a.variance, b.variance))
    std_b = np.sqrt(np.where(b.n > 1, b.variance, a.variance))
    with np.errstate(invalid="ignore", divide="ignore"):
        t, pvalue = ttest_ind_from_stats(a.mean, std_a, a.n, b.mean, std_b, b.n, equal_var=False)
    return ColumnTests(t, np.nan_to_num(pvalue, nan=1))


def by_group(values: FloatArray, labels: IntArray) -> list[FloatArray]:
    """The rows of each group, in sorted order. Samples labelled -1 are left out."""
    return [values[labels == level] for level in np.unique(labels[labels >= 0])]


def anova(groups: Sequence[FloatArray]) -> ColumnTests:
    """One-way analysis of variance between the groups of `by_group`. NaN is left out."""
    with warnings.catch_warnings():
        # scipy warns of each column that has nothing to test.
        warnings.simplefilter("ignore", RuntimeWarning)
        f, pvalue = f_oneway(*groups, nan_policy="omit")
    return ColumnTests(f, np.nan_to_num(pvalue, nan=1))


def patient_means(values: FloatArray, labels: NameArray, patients: IntArray) -> tuple[FloatArray, NameArray]:
    """One row, and its label, for each patient with each label: what a test may count as independent."""
    if len(np.unique(patients)) == len(patients):
        return values, labels
    first, unit = patient_units(labels, patients)
    return pd.DataFrame(values).groupby(unit).mean().to_numpy(), labels[first]


def patient_units(labels: NameArray, patients: IntArray) -> tuple[IntArray, IntArray]:
    """A unit is a patient with one label: the first sample of each unit, and the unit of each sample.

    `labels` may have several columns, such as an event and its time.
    """
    _, first, unit = np.unique(np.column_stack([patients, labels]), axis=0, return_index=True, return_inverse=True)
    return first, unit.ravel()


def correlation_pvalue(correlation: FloatArray, n: IntArray) -> FloatArray:
    """The two-sided p-value of Pearson's `correlation` among `n` samples."""
    return betainc(np.maximum(n - 2, 1) / 2, 0.5, 1 - correlation**2)
