"""Correlations between meta-genes and clinical traits."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from skfrna.coexpression.correlation import pearson
from skfrna.cohort.annotations import annotate, annotation, sample_ids
from skfrna.cohort.validation import check_values
from skfrna.metrics.groups import correlation_pvalue


def correlate_traits(meta_genes: pd.DataFrame, traits: Any) -> pd.DataFrame:
    """One row per module and trait: Pearson's correlation, its p-value, the q-value over the table, and n."""
    table = _numeric(traits)
    values = check_values(table, "trait_correlations", allow_nan=True)
    correlation = pearson(meta_genes.to_numpy(), values).ravel()
    n = (meta_genes.notna().to_numpy(float).T @ ~np.isnan(values)).ravel()
    correlation[n < 3] = np.nan
    pvalue = correlation_pvalue(correlation, n)
    qvalue, tested = pvalue.copy(), ~np.isnan(pvalue)
    qvalue[tested] = false_discovery_control(pvalue[tested])
    index = pd.MultiIndex.from_product([meta_genes.columns, table.columns], names=["module", "trait"])
    return pd.DataFrame({"correlation": correlation, "pvalue": pvalue, "qvalue": qvalue, "n": n.astype(int)}, index)


def match_samples(X: Any, traits: Any) -> pd.DataFrame:
    """The traits of the samples of `X`: by sample id if both are labelled, otherwise by position."""
    table, ids = pd.DataFrame(traits), sample_ids(X)
    if not (isinstance(X, pd.DataFrame) and isinstance(traits, pd.DataFrame | pd.Series)):
        if len(table) != len(ids):
            raise ValueError(f"X has {len(ids)} samples and traits has {len(table)}.")
        return table
    # Row numbers, since an index level would not keep each trait's type.
    rows = pd.Series(range(len(table)), table.index, name="row")
    return table.iloc[annotation(annotate(X, rows), "row").to_numpy()]


def _numeric(traits: pd.DataFrame) -> pd.DataFrame:
    """Numbers as they are, and one 0/1 column for each level of any other trait."""
    columns = {}
    for name, trait in traits.infer_objects().items():
        if pd.api.types.is_numeric_dtype(trait):
            columns[str(name)] = trait.astype(float)
        else:
            for level, indicator in pd.get_dummies(trait, dtype=float).items():
                columns[f"{name}={level}"] = indicator.where(trait.notna())
    return pd.DataFrame(columns)
