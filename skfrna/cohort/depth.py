"""Sequencing depth, where some counts may be missing."""

import numpy as np
import pandas as pd

from skfrna.genome import match_genes

# The most expressed genes, which even a shallow library measures.
_DEPTH_GENES = 1000
# Added before a log, as edgeR does, to damp the sampling noise of rare genes.
PRIOR_COUNT = 2.0


def gene_means(counts: np.ndarray) -> np.ndarray:
    """Each gene's mean over the counts that are not NaN; zero if there are none."""
    means = counts.mean(axis=0, dtype=float)
    if np.isnan(means).any():
        present = ~np.isnan(counts)
        means = counts.sum(axis=0, dtype=float, where=present) / np.maximum(present.sum(axis=0), 1)
    return means


def gene_shares(counts: np.ndarray) -> np.ndarray:
    """Each gene's share of the cohort's reads, from the counts that are not NaN."""
    means = gene_means(counts)
    return means / max(means.sum(), np.finfo(float).tiny)


def library_sizes(counts: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
    """Each sample's total count, scaled up for its missing genes by their `shares` in the training cohort.

    Without `shares`, that cohort is `counts` itself.

    >>> library_sizes(np.array([[30.0, 10.0], [30.0, np.nan]]), np.array([0.75, 0.25]))
    array([40., 40.])
    """
    totals = counts.sum(axis=1, dtype=float)
    incomplete = np.isnan(totals)
    if incomplete.any():
        present = ~np.isnan(counts)
        shares = gene_shares(counts) if shares is None else shares
        seen = np.broadcast_to(shares, counts.shape).sum(axis=1, where=present)
        totals = counts.sum(axis=1, dtype=float, where=present) / np.where(incomplete & (seen > 0), seen, 1)
    return totals


def depth_reference(counts: pd.DataFrame) -> pd.Series:
    """The most expressed genes' counts in an average sample, at the lower quartile of the depths."""
    depth = library_sizes(counts.to_numpy())
    shares = gene_shares(counts.to_numpy() / np.where(depth > 0, depth, np.nan)[:, None])
    reference = pd.Series(shares * np.quantile(depth[depth > 0], 0.25), counts.columns)
    return reference[(reference > 0) & ~reference.index.duplicated(keep=False)].nlargest(_DEPTH_GENES)


def logs_at_reference_depth(
    counts: np.ndarray, cohort: pd.DataFrame, reference: pd.Series, *, exact: bool = False
) -> np.ndarray:
    """log2 of `counts`, some genes of `cohort`, corrected by each sample's median ratio to `reference`."""
    positions = match_genes(reference.index, cohort.columns, exact=exact)
    found = positions >= 0
    ratios = cohort.iloc[:, positions[found]].astype(float) / reference.to_numpy()[found]
    depth = ratios.where(ratios > 0).median(axis=1).to_numpy()
    return np.log2(counts / depth[:, None] + PRIOR_COUNT)
