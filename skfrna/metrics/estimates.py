"""Estimates with their uncertainty: a share of pairs in the right order, such as an AUC, and tables of ratios."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from skfrna.typing import FloatArray, IntArray

# With fewer patients of either outcome, a variance is mostly noise, and often zero.
MIN_EVENTS_FOR_INTERVAL = 5


class Pairs(NamedTuple):
    """For each sample, the weight of the `comparable` pairs that it is in, and of the `concordant` ones among them.

    A pair with tied scores is half concordant.
    """

    concordant: FloatArray
    comparable: FloatArray


class Estimate(NamedTuple):
    """A value, its sampling variance, and the patients with the rarer outcome, on whom both mostly rest.

    `freedom` is finite where the variance comes from a few folds or cohorts, which makes the tests Student's.
    """

    value: float
    variance: float
    support: int
    freedom: float = np.inf

    def bounds(self, confidence: float = 0.95) -> tuple[float, float]:
        """The confidence interval; none from too few events."""
        if self.support < MIN_EVENTS_FOR_INTERVAL:
            return np.nan, np.nan
        margin = float(stdtrit(self.freedom, (1 + confidence) / 2) * np.sqrt(self.variance))
        return self.value - margin, self.value + margin

    def interval(self, confidence: float = 0.95) -> tuple[float, float, float]:
        """The share with its confidence interval, cut to the range from 0 to 1."""
        low, high = self.bounds(confidence)
        if np.isclose(low, high) and np.isclose(abs(self.value - 0.5), 0.5):
            # A perfect order has no variance to estimate. This is the exact bound for as many independent pairs.
            margin = 1 - ((1 - confidence) / 2) ** (1 / self.support)
            low, high = low - margin, high + margin
        return self.value, max(low, 0.0), min(high, 1.0)

    def test(self) -> tuple[float, float]:
        """The statistic of a difference and its two-sided p-value; neither from too few events."""
        if self.support < MIN_EVENTS_FOR_INTERVAL:
            return np.nan, np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            z = self.value / np.sqrt(self.variance) if self.value else 0.0
        return float(z), float(2 * stdtr(self.freedom, -abs(z)))


UNDEFINED = Estimate(np.nan, np.nan, 0)


def concordant_share(pairs: Pairs, support: int, patients: IntArray | None = None) -> Estimate:
    """The share of the comparable pairs that are concordant, with a variance that counts `patients`.

    The variance is the sum of each patient's squared influence, corrected for the share of all pairs that the patient
    is in. For an AUC of independent samples that is exactly the variance of DeLong and colleagues (1988).
    """
    # Each pair is listed under both of its samples.
    n_pairs = pairs.comparable.sum() / 2
    if n_pairs == 0:
        return UNDEFINED
    share = pairs.concordant.sum() / 2 / n_pairs
    concordant, comparable = pairs if patients is None else (np.bincount(patients, each) for each in pairs)
    pairs_without = n_pairs - comparable
    if np.isclose(pairs_without.clip(0) / n_pairs, 0).any():
        return Estimate(float(share), np.nan, support)
    variance = np.sum((concordant - share * comparable) ** 2 / (n_pairs * pairs_without))
    return Estimate(float(share), float(variance), support)


def share_difference(first: Pairs, second: Pairs, support: int, patients: IntArray | None = None) -> Estimate:
    """The concordant share of one score minus that of another, on the same pairs."""
    return concordant_share(Pairs(first.concordant - second.concordant, first.comparable), support, patients)


def ratio_table(
    name: str, coefficients: FloatArray, errors: FloatArray, index: pd.Index, freedom: FloatArray | float = np.inf
) -> pd.DataFrame:
    """Odds or hazard ratios in the column `name`, with Wald's 95% confidence intervals and p-values."""
    margin = stdtrit(freedom, 0.975) * errors
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        columns = {
            name: np.exp(coefficients),
            "low": np.exp(coefficients - margin),
            "high": np.exp(coefficients + margin),
            "pvalue": 2 * stdtr(freedom, -np.abs(coefficients) / errors),
        }
    return pd.DataFrame(columns, index)
