"""Fits per batch or subtype, and their gain over one shared fit."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skfrna.distributions.families import MEAN, NB, THETA
from skfrna.distributions.fits import FITS_SCHEMA, Fits, fit_families
from skfrna.numerics.blocks import gene_blocks
from skfrna.runtime import run_tasks
from skfrna.schema import Part, Schema

# Above this θ a gene is as good as Poisson, and rounding error swamps the derivatives in θ.
_LARGEST_THETA = 1e6


class GroupGain(NamedTuple):
    """Per gene, twice the log-likelihood that one NB per group gains; the groups × genes counts behind it; and
    the factor by which departures from the NB inflate that gain.
    """

    statistic: np.ndarray
    sizes: np.ndarray
    misfit: np.ndarray


class GroupFits(NamedTuple):
    """The fits within each level of the annotation `name`, each level's `best` families, and their `gain`."""

    name: str
    levels: np.ndarray
    # Each training sample's level.
    labels: np.ndarray
    fits: list[Fits]
    best: np.ndarray
    gain: GroupGain


GROUPS_SCHEMA = Schema(
    annotation="name",
    levels="levels",
    sample_levels="labels",
    fits=Part("fits", Fits, FITS_SCHEMA, many=True),
    best_family="best",
    gain=Part("gain", GroupGain, Schema(statistic="statistic", n_counts="sizes", misfit="misfit")),
)


def group_gain(counts: np.ndarray, exposure: np.ndarray, members: np.ndarray, n_jobs: int | None) -> GroupGain:
    """Compare one NB per group with a shared one, on all the counts: trimming would narrow each group."""
    tasks = [(counts[:, block], exposure, members) for block in gene_blocks(counts)]
    return GroupGain(*map(np.hstack, zip(*run_tasks(_block_gain, tasks, n_jobs=n_jobs), strict=True)))


def _block_gain(block: np.ndarray, exposure: np.ndarray, members: np.ndarray) -> GroupGain:
    counts = block.astype(float)
    for rows in members & (exposure > 0):
        # A lone count has no dispersion, and would pass for a group that differs.
        counts[np.ix_(rows, (~np.isnan(counts[rows])).sum(axis=0) < 2)] = np.nan
    shared, *apart = (fit_families(counts, exposure * rows, [NB], ks=False, n_jobs=1) for rows in (True, *members))
    gain = sum(fits.log_likelihood[:, NB] for fits in apart) - shared.log_likelihood[:, NB]
    misfit = _misfit(counts[exposure > 0], exposure[exposure > 0], shared.parameters[:, NB])
    return GroupGain(2 * np.maximum(gain, 0), np.array([fits.n_counts for fits in apart]), misfit)


def _misfit(counts: np.ndarray, exposure: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """The scores' sum of squares over the information, averaged over the mean and θ; 1 at least.

    The two agree for a true NB. A real gene has heavier tails, so that any split of the samples gains more.
    """
    mean, theta = exposure[:, None] * fit[:, MEAN], np.minimum(fit[:, THETA], _LARGEST_THETA)
    mean[np.isnan(counts)] = np.nan
    residual, p = (counts - mean) / (theta + mean), theta / (theta + mean)
    theta_score = special.digamma(counts + theta) - special.digamma(theta) - np.log1p(mean / theta) - residual
    trigamma_drop = special.zeta(2, theta) - special.zeta(2, counts + theta)
    theta_information = np.nansum(trigamma_drop - (mean + theta * residual) * p / theta**2, axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        of_mean = np.nansum((theta * residual) ** 2, axis=0) / np.nansum(mean * p, axis=0)
        of_theta = np.nansum(theta_score**2, axis=0) / theta_information
    return np.fmax((of_mean + np.where((theta < _LARGEST_THETA) & (theta_information > 0), of_theta, 1)) / 2, 1)
