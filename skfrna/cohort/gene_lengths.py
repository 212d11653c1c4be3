"""The gene lengths to which counts are scaled, so that samples that were read apart can be put on the same ones."""

import json

import numpy as np
import pandas as pd

from skfrna.typing import Cohort, FloatArray

_KEY = "gene_lengths"


def state_lengths(X: pd.DataFrame, lengths: pd.Series) -> None:
    """Note in ``X.attrs`` that its counts are each gene's abundance times these `lengths`."""
    # As text, since pandas copies attrs in every operation, compares them in concat, and writes them to Parquet.
    X.attrs[_KEY] = json.dumps(dict(zip(lengths.index.tolist(), lengths.tolist(), strict=True)))


def stated_lengths(X: Cohort) -> pd.Series | None:
    """The lengths to which the counts of `X` are scaled, by gene; None if it states none."""
    text = getattr(X, "attrs", {}).get(_KEY)
    return None if text is None else pd.Series(json.loads(text), dtype=float)


def with_lengths(X: Cohort, lengths: pd.Series | None) -> Cohort:
    """The counts that `X` would have beside a cohort of these `lengths`. Unless both state theirs, `X` itself."""
    own = None if lengths is None else stated_lengths(X)
    if lengths is None or own is None or own.equals(lengths):
        return X
    assert isinstance(X, pd.DataFrame)
    genes = X.select_dtypes("number")
    ratios = (lengths / own).reindex(genes.columns).replace(np.inf, np.nan).fillna(1)
    counts = genes.to_numpy(float)
    scaled = pd.DataFrame(at_library_sizes(counts * ratios.to_numpy(), counts), X.index, genes.columns, copy=False)
    state_lengths(scaled, lengths.combine_first(own))
    return scaled


def at_library_sizes(shares: FloatArray, counts: FloatArray) -> FloatArray:
    """Each row of `shares`, scaled to the sum of that row of `counts`."""
    totals = np.nansum(shares, axis=1, keepdims=True)
    return shares * (np.nansum(counts, axis=1, keepdims=True) / np.where(totals > 0, totals, 1))
