"""The location and scale model of Johnson, Li and Rabinovic (2007), with its empirical Bayes estimates."""

from typing import NamedTuple

import numpy as np

from skfrna.numerics.moments import Moments, gene_moments


class GeneModel(NamedTuple):
    """Per gene, what remains without batches: a mean, the preserved terms' effects and a residual spread."""

    mean: np.ndarray
    effects: np.ndarray
    std: np.ndarray


def fit_gene_model(
    values: np.ndarray, codes: np.ndarray, terms: np.ndarray, reference: int | None, varies: np.ndarray
) -> GeneModel:
    """Regress each gene on the batches and `terms`; its mean and spread are the `reference` batch's, or pooled.

    `varies` marks, batches × genes, the values that count.
    """
    indicators = np.eye(len(varies))[codes]
    design = np.hstack([indicators, terms])
    coefficients = np.linalg.pinv(design) @ values
    incomplete = np.isnan(coefficients[0])
    if incomplete.any():
        present = ~np.isnan(values[:, incomplete])
        normal = np.tensordot(present.T.astype(float), design[:, :, None] * design[:, None], 1)
        products = np.nan_to_num(values[:, incomplete]).T @ design
        coefficients[:, incomplete] = np.einsum("gij,gj->ig", np.linalg.pinv(normal, hermitian=True), products)
    rows = slice(None) if reference is None else codes == reference
    # Transposed so that the fitted values lie in memory as a DataFrame's do.
    fitted = (coefficients.T @ design[rows].T).T if values.flags.f_contiguous else design[rows] @ coefficients
    residuals = np.subtract(values[rows], fitted, out=fitted)
    # sva divides by n - 1 in a matrix with missing values, and by n in a complete one.
    if (incomplete & varies.any(axis=0)).any():
        variance = gene_moments(residuals).variance
    else:
        variance = np.einsum("ij,ij->j", residuals, residuals) / len(residuals)
    sizes = indicators[rows].sum(axis=0)[:, None] * varies
    mean = (sizes * coefficients[: len(varies)]).sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
    return GeneModel(mean, coefficients[len(varies) :], np.sqrt(variance))


def varying_genes(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Batches × genes: whether a gene varies in a batch. None does that is constant in any batch."""
    blocks = (values[codes == code] for code in range(codes.max() + 1))
    spans = np.array([np.fmax.reduce(block) - np.fmin.reduce(block) + (len(block) == 1) for block in blocks])
    return (spans > 0) & ~(spans == 0).any(axis=0)


def estimate_batch(batch: Moments, mean_only: bool) -> tuple[np.ndarray, np.ndarray]:
    """One batch's shift and variance in each standardised gene, shrunk towards those of all genes."""
    if len(batch.mean) < 2:
        return batch.mean, np.ones_like(batch.mean) if mean_only else batch.variance
    prior_mean, prior_variance = batch.mean.mean(), batch.mean.var(ddof=1)
    if mean_only:
        # As sva does, weigh a gene's own shift as one observation.
        return (prior_variance * batch.mean + prior_mean) / (prior_variance + 1), np.ones_like(batch.mean)
    # The inverse gamma prior whose moments are those of the genes' variances.
    typical = batch.variance.mean()
    shape = 2 + typical**2 / max(batch.variance.var(ddof=1), 1e-12)
    scale, variance = typical * (shape - 1), batch.variance
    # It converges within tens of rounds; the limit is a backstop.
    for _ in range(1000):
        shift = (batch.n * prior_variance * batch.mean + variance * prior_mean) / (batch.n * prior_variance + variance)
        squares = (batch.n - 1) * batch.variance + batch.n * (batch.mean - shift) ** 2
        previous, variance = variance, (scale + squares / 2) / (batch.n / 2 + shape - 1)
        if np.abs(variance / previous - 1).max() < 1e-9:
            break
    return shift, variance
