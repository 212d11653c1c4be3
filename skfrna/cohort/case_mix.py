"""Split a new cohort's difference from the training one into its platform, to remove, and its case mix, to keep.

Another mix of cases moves the genes' means along the training cohort's leading components. Another run moves each
gene on its own. Another kind of platform also moves whole modules, by several standard deviations, so that there the
two cannot be told apart.
"""

from typing import NamedTuple

import numpy as np

from skfrna.cohort.profile import GeneProfile, gene_weights
from skfrna.cohort.scale import MIN_GENES_TO_JUDGE_SCALE
from skfrna.cohort.validation import is_flat
from skfrna.numerics.blocks import take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.typing import FloatArray

# Fewer values give a gene no usable spread.
_MIN_VALUES = 3
# Runs of one platform share over 90% of the variance in their genes' levels, two kinds of array about half, and a
# centred cohort none.
_SAME_PLATFORM = 0.75
# In standard deviations of the first component: a larger error is as large as most differences of case mix.
_LARGEST_ERROR = 1 / 3


class Platform(NamedTuple):
    """The mean and standard deviation that the training cohort would have there; NaN for a gene not measured.

    Unless `case_mix_known`, they are the new cohort's own: its mix of cases is taken to be the training cohort's.
    """

    mean: FloatArray
    std: FloatArray
    case_mix_known: bool


def learn_platform(training: GeneProfile, logs: FloatArray) -> Platform:
    """Learn the platform of `logs`, a cohort with the genes of `training`."""
    # A failed sample, the same in every gene, would pass for variation in all of them.
    failed = is_flat(logs) & (logs.shape[1] >= MIN_GENES_TO_JUDGE_SCALE)
    logs = logs if failed.all() else logs[~failed]
    n, mean, variance = gene_moments(logs)
    # A gene that never varies on this platform, or is hardly ever measured, tells nothing.
    measured = (n >= _MIN_VALUES) & ((variance > 0) | (training.std == 0))
    mean, std = np.where(measured, mean, np.nan), np.where(measured, np.sqrt(variance), np.nan)
    mix = _case_mix(training, logs, mean)
    if mix is None:
        return Platform(mean, std, case_mix_known=False)
    shift, variance = mix
    unit = std / np.sqrt(np.where(variance > 0, variance, np.inf))
    return Platform(mean - unit * shift, unit * training.std, case_mix_known=True)


def _case_mix(training: GeneProfile, logs: FloatArray, mean: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Each gene's shift and variance had the cohort been measured as the training one was; None if unknowable."""
    genes = np.flatnonzero((training.std > 0) & ~np.isnan(mean))
    if not len(training.components) or len(genes) < MIN_GENES_TO_JUDGE_SCALE:
        return None
    weights = gene_weights(training.std)[genes]
    # The new means are a constant, plus a unit times the training means moved along the components.
    terms = np.vstack([training.mean[genes], np.ones(len(genes)), training.components[:, genes]]) * weights
    levels = mean[genes] * weights
    solver = np.linalg.pinv(terms.T)
    coefficients = solver @ levels
    unit, noise = coefficients[0], np.var(levels - coefficients @ terms)
    errors = np.sqrt(noise) * np.linalg.norm(solver, axis=1)
    shared = unit**2 * np.var((training.mean[genes] - training.mean[genes].mean()) * weights)
    if shared <= _SAME_PLATFORM * (shared + noise) or errors[2] >= _LARGEST_ERROR * unit:
        return None
    # A cohort is seldom over a standard deviation from the training one, so a doubtful move is shrunk.
    move = coefficients[2:] / unit / (1 + (errors[2:] / unit) ** 2)
    deviations = np.nan_to_num(take_genes(logs, genes) - mean[genes], copy=False)
    scores = deviations @ (np.linalg.pinv(terms[2:]) * weights[:, None]) / unit
    # One subtype alone varies less along the components than the training cohort does, and that is no platform's doing.
    narrowing = scores.T @ scores / (len(logs) - 1) - np.eye(len(move))
    variance = training.std**2 + np.sum(training.components * (narrowing @ training.components), axis=0)
    return move @ training.components, variance
