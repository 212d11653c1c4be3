"""Likelihood-ratio tests: for zero inflation, and for differences between groups."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy import special, stats

# A cohort is zero-inflated if clearly more than this share of its genes is.
_INFLATED_SHARE = 0.1
# The usual level: any would do, since its false positives are allowed for.
_LEVEL = 0.05


def zero_inflation_test(statistic: np.ndarray, tested: np.ndarray) -> pd.DataFrame:
    """P- and q-values for twice the ZINB's gain over the NB.

    No dropout is the edge of the parameter space, so the null is an even mix of zero and χ²(1).
    """
    pvalue = np.where(statistic > 0, special.chdtrc(1, statistic) / 2, 1.0)
    return pd.DataFrame({"statistic": statistic, "pvalue": pvalue, "qvalue": _qvalues(pvalue, tested)})


def advise_likelihood(test: pd.DataFrame) -> Literal["nb", "zinb"]:
    """``"zinb"`` if the tested genes show zero inflation across the cohort, otherwise ``"nb"``."""
    # Counting small p-values pools the evidence of a cohort too small for any one gene to pass FDR control.
    chance = _INFLATED_SHARE + (1 - _INFLATED_SHARE) * _LEVEL
    widespread = stats.binom.sf((test.pvalue < _LEVEL).sum() - 1, len(test), chance) < 0.01
    # That count cannot be significant among one or two genes.
    return "zinb" if widespread or (test.qvalue < 0.01).all() else "nb"


def group_test(statistic: np.ndarray, sizes: np.ndarray, misfit: np.ndarray, tested: np.ndarray) -> pd.DataFrame:
    """P- and q-values for twice the gain of one NB per group; `sizes` is groups × genes, 0 where left out.

    Small groups overfit θ, which inflates the statistic. It is divided by Bartlett's correction for the
    same test on Gaussian data, its expected value over its degrees of freedom, and by each gene's `misfit`.
    """

    def overfit(n: np.ndarray) -> np.ndarray:
        at_least_two = np.maximum(n, 2)
        return n * (np.log(at_least_two / 2) - special.digamma((at_least_two - 1) / 2))

    df = 2 * np.maximum((sizes > 0).sum(axis=0) - 1, 0)
    tested = tested & (df > 0)
    correction, pvalue = np.ones(len(df)), np.ones(len(df))
    correction[tested] = (overfit(sizes).sum(axis=0) - overfit(sizes.sum(axis=0)))[tested] / df[tested]
    correction[tested] *= misfit[tested]
    pvalue[tested] = special.chdtrc(df, statistic / correction)[tested]
    columns = {"statistic": statistic, "df": df, "correction": correction, "pvalue": pvalue}
    return pd.DataFrame({**columns, "qvalue": _qvalues(pvalue, tested)})


def _qvalues(pvalue: np.ndarray, tested: np.ndarray) -> np.ndarray:
    qvalue = np.ones(len(pvalue))
    qvalue[tested] = stats.false_discovery_control(pvalue[tested])
    return qvalue
