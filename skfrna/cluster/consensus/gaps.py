"""Whether a gap separates a cluster from its nearest one, or the two are regions of one continuum.

Two clusters are projected on the line between their centres. A density with one peak is nowhere lower between two
points than at both of them, so a window at the midpoint must hold as many patients as the emptier window at a centre.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtr

from skfrna.cluster.consensus.structure import MOST_COMPONENTS
from skfrna.typing import FloatArray, IntArray

# As a share of the line. Narrower windows hold too few patients, and wider ones reach into the clusters' flanks.
_WINDOW = 1 / 3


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
    """Each of `own` on the line from their centre, at 0, to that of `other`, at 1.

    The line is drawn without the point itself, which would otherwise tilt it and open a gap that is not there.
    """
    centres = (own.sum(axis=0) - own) / (len(own) - 1) if len(own) > 1 else own
    lines = other.mean(axis=0) - centres
    return np.sum((own - centres) * lines, axis=1) / (np.sum(lines**2, axis=1) + 1e-30)


def _gap_pvalue(positions: FloatArray) -> float:
    """The binomial test of the count at the midpoint against the lower of those at the centres."""
    first, middle, second = (np.sum(np.abs(positions - place) < _WINDOW / 2) for place in (0, 0.5, 1))
    return float(bdtr(middle, middle + min(first, second), 0.5))
