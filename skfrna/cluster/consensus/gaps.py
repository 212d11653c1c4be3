"""Whether a gap separates a cluster from its nearest one, or the two are regions of one continuum.

Two clusters are projected on their linear discriminant. Wherever a density with one peak is cut, it only falls on one
side, and there the mean distance from the cut is at most √3 standard deviations (Johnson and Rogers 1951). So a gap is
a cut from which both sides lie farther than that.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from skfrna.cluster.consensus.structure import MOST_COMPONENTS, SMALLEST_GROUP
from skfrna.typing import FloatArray, IntArray


def gap_tests(scores: FloatArray, labels: IntArray, patients: IntArray) -> tuple[IntArray, FloatArray]:
    """Each cluster's nearest one in the principal component `scores`, and the p-value of a gap between the two.

    A patient counts once in a cluster. A lone cluster has the nearest -1, and the p-value NaN.
    """
    means = pd.DataFrame(scores[:, :MOST_COMPONENTS], dtype=float).groupby([labels, patients]).mean()
    clusters = [means.loc[label].to_numpy() for label in range(labels.max() + 1)]
    nearest, pvalues = np.full(len(clusters), -1), np.full(len(clusters), np.nan)
    for label, own in enumerate(clusters if len(clusters) > 1 else []):
        others = np.delete(np.arange(len(clusters)), label)
        pairs = [(_positions(own, clusters[other]), 1 - _positions(clusters[other], own)) for other in others]
        # The nearest is the one that it overlaps most, which a wide cluster may do from farther away.
        closest = np.argmax([mine.var() + theirs.var() for mine, theirs in pairs])
        nearest[label], pvalues[label] = others[closest], _gap_pvalue(np.concatenate(pairs[closest]))
    return nearest, pvalues


def _positions(own: FloatArray, other: FloatArray) -> FloatArray:
    """Each of `own` on the discriminant that leads from their centre, at 0, to that of `other`, at 1.

    It is learned without the point itself, which would otherwise tilt it and open a gap that is not there.
    """
    inflation = len(own) / max(len(own) - 1, 1)
    mine, theirs = own - own.mean(axis=0), other - other.mean(axis=0)
    scatter = mine.T @ mine + theirs.T @ theirs
    # Shrunk halfway to a sphere, since a cluster may have fewer patients than components.
    inverse = np.linalg.inv(scatter + (scatter.diagonal().mean() or 1) * np.eye(len(scatter)))
    offsets = inflation * mine
    lines = other.mean(axis=0) - (own - offsets)
    # Sherman and Morrison's formula takes each point out of the scatter.
    pulls = offsets @ inverse
    directions = lines @ inverse + pulls * (np.vecdot(pulls, lines) / (inflation - np.vecdot(pulls, offsets)))[:, None]
    return np.vecdot(offsets, directions) / (np.vecdot(lines, directions) + 1e-30)


def _gap_pvalue(positions: FloatArray) -> float:
    """The p-value of the weaker side, at the best cut between the centres.

    Asking both sides more than makes up for the choice of the cut, as simulated continua show.
    """
    cuts = np.linspace(0, 1, 21)
    return float(ndtr(-max(min(_clearance(positions - cut), _clearance(cut - positions)) for cut in cuts)))


def _clearance(distances: FloatArray) -> float:
    """How much farther from 0 the positive `distances` lie than a uniform's would, as a normal deviate."""
    beyond = distances[distances > 0]
    if len(beyond) < SMALLEST_GROUP:
        return -np.inf
    ratio = beyond.mean() / (np.sqrt(3) * beyond.std(ddof=1) + 1e-12)
    # For a uniform, the log mean has the variance 1 / 3n, and the log standard deviation 1 / 5n.
    return float(np.log(ratio) / np.sqrt((1 / 3 + 1 / 5) / (len(beyond) - 1)))
