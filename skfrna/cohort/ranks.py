"""Ranks, several times faster than scipy's, whose stable sort ties do not need."""

import numpy as np


def midranks(values: np.ndarray) -> np.ndarray:
    """Ranks along the last axis, from zero. Ties share their mean rank, and NaN stays NaN.

    >>> midranks(np.array([7, np.nan, 2, 7]))
    array([1.5, nan, 0. , 1.5])
    """
    width = values.shape[-1]
    rows = np.ascontiguousarray(values).reshape(-1, width)
    missing = np.isnan(rows)
    # NaN would take the sort off its vectorised path.
    order = np.argsort(np.where(missing, np.inf, rows) if missing.any() else rows, axis=1)
    order = (order + width * np.arange(len(rows))[:, None]).ravel()
    ordered = rows.ravel()[order]
    opens_run = np.ones(rows.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=opens_run[1:-1])
    opens_run[::width] = True
    starts = np.flatnonzero(opens_run)
    lengths = np.diff(starts)
    ranks = np.empty(rows.size)
    ranks[order] = np.repeat((starts[:-1] + (lengths - 1) / 2), lengths)
    ranks = ranks.reshape(rows.shape) - width * np.arange(len(rows))[:, None]
    ranks[missing] = np.nan
    return ranks.reshape(values.shape)
