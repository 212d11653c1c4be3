"""A sample's effective depth against a reference profile, robust to a few genes that take most reads."""

import numpy as np

# The shares that TMM trims from each end (Robinson and Oshlack 2010).
_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05


def tmm_factors(counts: np.ndarray, depth: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each sample's weighted trimmed mean of M-values against the counts `reference`."""
    factors = np.ones(len(counts))
    reference_depth = reference.sum()
    for sample, row in enumerate(counts):
        shared = (row > 0) & (reference > 0)
        if shared.any():
            mine, theirs = row[shared], reference[shared]
            ratio = np.log(mine / theirs)
            kept = np.flatnonzero(_central(ratio, _RATIO_TRIM) & _central(mine * theirs, _ABUNDANCE_TRIM))
            variance = 1 / mine[kept] - 1 / depth[sample] + 1 / theirs[kept] - 1 / reference_depth
            if len(kept) and variance.min() > 0:
                factors[sample] = (
                    np.exp(np.average(ratio[kept], weights=1 / variance)) * reference_depth / depth[sample]
                )
    return factors


def median_ratio_factors(counts: np.ndarray, depth: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each sample's median ratio to the counts `reference`, over the genes that both express."""
    factors = np.ones(len(counts))
    for sample, row in enumerate(counts):
        shared = (row > 0) & (reference > 0)
        if shared.any():
            factors[sample] = np.median(row[shared] / reference[shared]) * reference.sum() / depth[sample]
    return factors


def _central(values: np.ndarray, trim: float) -> np.ndarray:
    cut = int(len(values) * trim)
    ordered = np.sort(values)
    return (values >= ordered[cut]) & (values <= ordered[-1 - cut])
