"""Tests that rest on a few samples, such as those of a rare mutation or at the ends of a spline.

A mean of many samples is nearly normal whatever the gene. A mean of five keeps the gene's skew, and passes the t
distribution's far tail many times too often. As Box and Watson (1962) do, such a test gets fewer degrees of freedom.
"""

import numpy as np
from scipy.linalg import orth

from skfrna.differential.least_squares import Design, fit_genes
from skfrna.numerics.blocks import gene_blocks
from skfrna.numerics.moments import gene_moments
from skfrna.typing import FloatArray

# What is left of a term that the others determine, beside one that they do not.
_ROUNDING = 1e-5


def adjusted_terms(design: Design) -> FloatArray:
    """Samples × effects: what the tested terms hold beyond the others."""
    terms, blocks, n_tested, correlation = design
    others = np.where(np.arange(terms.shape[1]) < n_tested, 0, terms)
    adjusted = np.empty((len(terms), n_tested))
    fit_genes(terms[:, :n_tested], Design(others, blocks * (correlation is None), n_tested), residuals=adjusted)
    return adjusted


def contrast_term(terms: FloatArray, contrast: FloatArray) -> FloatArray:
    """The one column whose effect is a `contrast` of those of the adjusted `terms`, which is a column too."""
    influence = np.linalg.pinv(terms, _ROUNDING).T @ contrast
    return np.linalg.pinv(influence).T


def excess_leverage(terms: FloatArray) -> float:
    """How much more a test of the adjusted `terms` rests on single samples than one of normal covariates does.

    For two groups it is positive if the smaller has under 21% of the samples.
    """
    basis = orth(terms, _ROUNDING)
    n_samples, rank = basis.shape
    return float(np.sum(np.vecdot(basis, basis) ** 2) - rank * (rank + 2) / n_samples)


def tail_inflation(
    terms: FloatArray, effects: FloatArray, residuals: FloatArray, weights: FloatArray | None
) -> FloatArray | float:
    """What to divide each gene's degrees of freedom by, in the test of its `effects` of the adjusted `terms`.

    That gives the statistic about the third cumulant that it would have if the gene's values were shuffled.
    """
    excess = excess_leverage(terms)
    if excess <= 0:
        return 1.0
    squared_skew, kurtosis = np.empty((2, residuals.shape[1]))
    for genes in gene_blocks(residuals):
        under_null = residuals[:, genes] + terms @ effects[genes].T
        if weights is not None:
            under_null *= np.sqrt(weights[:, genes])
        _, mean, variance = gene_moments(under_null)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = (under_null - mean) / np.sqrt(variance)
        cubes = scores * scores * scores
        squared_skew[genes] = gene_moments(cubes).mean ** 2
        kurtosis[genes] = gene_moments(cubes * scores).mean - 3
    basis = orth(terms, _ROUNDING)
    rank = basis.shape[1]
    third_moments = np.einsum("ia,ib,ic->abc", basis, basis, basis)
    asymmetry = 6 * np.sum(np.trace(third_moments) ** 2) + 4 * np.sum(third_moments**2)
    by_kurtosis = 1 + np.fmax(kurtosis, 0) * excess / (2 * rank)
    return np.sqrt(by_kurtosis**2 + np.nan_to_num(squared_skew) * asymmetry / (8 * rank))
