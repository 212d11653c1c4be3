"""Whether the networks have anything to learn from a sample's own counts, told without training them.

What they mend is a linear path that understates fold changes, as it does for genes that are off in whole subtypes.
One scoring step on the hidden counts gives the log-likelihood that stretching the fold changes would gain.
"""

from math import ceil

import numpy as np
from scipy.special import expit

from skfrna.preffect.holdout import Split
from skfrna.preffect.linear.dispersion import mean_scores
from skfrna.preffect.linear.model import LinearModel

# In nats a count. Below the first, the networks gain about 1% at best and lose as often. Beyond a panel they make
# every call several times slower, which only the second repays.
_LEAST_ON_A_PANEL, _LEAST_BEYOND = 0.006, 0.02
_PANEL_GENES = 1000
# Enough to tell those from 0.
_MOST_COUNTS = 10_000
# The 99th percentile of the gain by chance, in nats.
_CHANCE = 4.6


def underfits(linear: LinearModel, split: Split) -> bool:
    """Whether training is worth its time."""
    least = _LEAST_ON_A_PANEL if len(split.reader.columns) <= _PANEL_GENES else _LEAST_BEYOND
    return bool(len(split.rows)) and _gain_per_count(linear, split) > least


def _gain_per_count(linear: LinearModel, split: Split) -> float:
    rows = split.rows[:: ceil(split.hidden_genes[split.rows].size / _MOST_COUNTS)]
    uncorrected = linear.predict(linear.levels.sized(split.masked.take(rows)))
    hidden = np.arange(len(rows))[:, None], split.hidden_genes[rows]
    counts, model = split.full.counts[rows], uncorrected.distribution
    gradient, information = (
        each[hidden].ravel() for each in mean_scores(model, np.fmax(counts, 0), model.informative(counts))
    )
    deviation, scarcity = uncorrected.deviation[hidden].ravel(), expit(1 - np.log(model.mean[hidden].ravel()))
    terms = np.stack([deviation, deviation * scarcity]).astype(float)
    score = terms @ gradient
    step = np.linalg.lstsq((terms * information) @ terms.T, score)[0]
    return float(score @ step / 2 - _CHANCE) / len(gradient)
