"""Fits per batch or subtype, and their gain over one shared fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skfrna.distributions.families import NB
from skfrna.distributions.fits import Fits, fit_families, gene_blocks
from skfrna.runtime import run_tasks


class GroupGain(NamedTuple):
    """Per gene, twice the log-likelihood that one NB per group gains; and the groups × genes counts behind it."""

    statistic: np.ndarray
    sizes: np.ndarray


def fit_groups(
    counts: np.ndarray,
    exposure: np.ndarray,
    members: np.ndarray,
    families: Sequence[int],
    *,
    trim: float,
    n_jobs: int | None,
    progress: str | None,
) -> list[Fits]:
    """Fit `families` within each row of the groups × samples mask `members`."""
    return [
        fit_families(counts, exposure * rows, families, trim=trim, n_jobs=n_jobs, progress=progress) for rows in members
    ]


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
    return GroupGain(2 * np.maximum(gain, 0), np.array([fits.n_counts for fits in apart]))
