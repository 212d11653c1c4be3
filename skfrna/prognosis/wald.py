"""What the logistic and the Cox regressions share: a weak prior, and tables of ratios."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from skfrna.typing import FloatArray

# The standard deviation of a weak prior on a standardised term, after Gelman and colleagues (2008).
PRIOR_STD = 2.5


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
