"""New samples: their coordinates on the training cohort's principal axes, and their neighbours' votes."""

import numpy as np

from skfrna.cluster.neighbors import squared_distances

_RIDGE = 0.02
_ROWS_AT_ONCE = 256


def project(view: np.ndarray, missing: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Coordinates on the orthonormal `axes`; for a row with gaps, by least squares over the genes it has."""
    axes = axes.astype(view.dtype, copy=False)
    scores = view @ axes
    previous = None
    for row in np.flatnonzero(missing.any(axis=1)):
        # Absent genes are mostly the same for a whole cohort.
        if previous is None or (missing[row] != missing[previous]).any():
            lost, previous = axes[missing[row]], row
            overlap = lost.T @ lost
            restore = np.linalg.inv((1 + _RIDGE) * np.eye(len(overlap)) - overlap)
        # Only what the filled-in values fail to explain is extrapolated.
        scores[row] += restore @ (overlap @ scores[row] - view[row, missing[row]] @ lost)
    return scores


def neighbour_votes(scores: np.ndarray, known: np.ndarray, labels: np.ndarray, n_neighbors: int) -> np.ndarray:
    """Samples × clusters: each cluster's share of the weight of the nearest `known` samples.

    The weight is overwhelming for an identical sample and falls to zero at the last neighbour, so that
    rounding cannot change a vote by swapping two neighbours.
    """
    votes = np.zeros((len(scores), labels.max() + 1))
    known, labels = known[labels >= 0].astype(float), labels[labels >= 0]
    last = min(n_neighbors, len(known) - 1)
    for start in range(0, len(scores), _ROWS_AT_ONCE):
        apart = np.maximum(squared_distances(scores[start : start + _ROWS_AT_ONCE], known), 0)
        # The margin keeps ties, as among identical samples, in the vote.
        edge = np.partition(apart, last, axis=1)[:, [last]] * (1 + 1e-6) + 1e-9
        rows, voters = np.nonzero(apart < edge)
        share = apart[rows, voters] / edge[rows, 0]
        np.add.at(votes, (start + rows, labels[voters]), (1 - share) / (share + 1e-3))
    return votes / votes.sum(axis=1, keepdims=True)
