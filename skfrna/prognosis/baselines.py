"""Clinical annotations as risk scores, for a model to beat."""

import numpy as np
import pandas as pd

from skfrna.cohort.design import level_name
from skfrna.typing import FloatArray


def level_score(values: pd.Series, rated: pd.Series, residuals: FloatArray) -> FloatArray:
    """Each level's mean residual among the `rated` samples, and the average for a level that they lack. NaN stays."""
    by_level = pd.Series(residuals).groupby([*map(level_name, rated)]).mean()
    scores = by_level.reindex([*map(level_name, values)], fill_value=0.0).to_numpy()
    return np.where(values.isna(), np.nan, scores)


def clinical_scores(
    table: pd.DataFrame, rated: pd.DataFrame, residuals: FloatArray, grade: str | None
) -> dict[str, FloatArray]:
    """A score for each column of `table` and, if there are several, for all together as ``"clinical"``.

    What is risky is learned from the `rated` samples and their `residuals`, except that a higher `grade` always is.
    """
    scores = {name: _score(table[name], rated[name], residuals, signed=name != grade) for name in table}
    if len(scores) < 2:
        return scores
    terms = np.column_stack([_score(rated[name], rated[name], residuals, signed=name != grade) for name in table])
    complete = ~np.isnan(terms).any(axis=1)
    if not complete.any():
        return scores
    weights = np.linalg.lstsq(terms[complete] - terms[complete].mean(axis=0), residuals[complete])[0]
    return scores | {"clinical": np.column_stack(list(scores.values())) @ weights}


def _score(values: pd.Series, rated: pd.Series, residuals: FloatArray, *, signed: bool) -> FloatArray:
    if values.dtype.kind not in "fiu":
        return level_score(values, rated, residuals)
    trend = np.nansum((rated - rated.mean()).to_numpy(float, na_value=np.nan) * residuals)
    return values.to_numpy(float, na_value=np.nan) * (-1 if signed and trend < 0 else 1)
