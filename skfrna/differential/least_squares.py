"""One weighted linear model per gene, for all genes at once. statsmodels takes a millisecond or more for each."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skfrna.numerics.blocks import gene_blocks
from skfrna.runtime import require_memory
from skfrna.typing import BoolArray, FloatArray, IntArray

# A ridge, as a share of a gene's total weight. It moves no estimate by a millionth, and it gives an effect that the
# data do not determine a vast variance, where a plain inverse would fail.
_RIDGE = 1e-10
# Times the ridge, such a variance is near 1, and any other near the ridge. This lies between them.
_UNDETERMINED = _RIDGE**0.5


class Design(NamedTuple):
    """Rows × `terms`, of which the first `n_tested` are tested, and an intercept for each of the rows' `strata`.

    The intercepts are subtracted and not estimated, so a thousand patients cost no more than one.
    """

    terms: FloatArray
    strata: IntArray
    n_tested: int


class Fit(NamedTuple):
    """By gene: the tested `effects`, their `covariance` at unit variance, and the residual `variance`."""

    effects: FloatArray
    covariance: FloatArray
    ridge: FloatArray
    variance: FloatArray
    freedom: FloatArray

    def contrast_variance(self, contrasts: FloatArray) -> FloatArray:
        """Genes × contrasts: the variance of each row of `contrasts`; NaN where it cannot be estimated."""
        variance = np.sum((self.covariance @ contrasts.T) * contrasts.T, axis=1)
        return np.where(variance * self.ridge[:, None] < _UNDETERMINED, variance, np.nan)

    def rank(self) -> FloatArray:
        """How many independent combinations of the tested effects each gene's data determine."""
        is_determined = np.linalg.eigvalsh(self.covariance) * self.ridge[:, None] < _UNDETERMINED
        return is_determined.sum(axis=1, dtype=float)


def indicators(codes: IntArray) -> sparse.csr_array:
    """Levels × rows: multiplying by it sums the rows of each level."""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def average_rows(values: FloatArray, codes: IntArray) -> FloatArray:
    """Levels × columns: the mean of each level's rows."""
    return indicators(codes) @ values / np.bincount(codes)[:, None]


def fit_genes(
    values: FloatArray,
    design: Design,
    weights: FloatArray | None = None,
    residuals: FloatArray | None = None,
    emphasis: FloatArray | None = None,
) -> Fit:
    """Fit each column of `values`, leaving NaN out. `residuals`, if given, is filled; a gap's is its fit's negative.

    `emphasis` is a factor of each of the `weights` that may be too steep. The variance then allows for that.
    """
    n_rows, n_terms = design.terms.shape
    # The products of the terms, and each gene's covariance twice while the blocks are joined.
    n_numbers = n_rows * n_terms**2 + 2 * values.shape[1] * design.n_tested**2
    require_memory(8.0 * n_numbers, f"A model with {n_terms} terms", "Leave out a term that has many levels.")
    solver = _Solver(design)
    fits = []
    for genes in gene_blocks(values):
        block = np.ascontiguousarray(values[:, genes])
        weight = np.ones((len(values), 1)) if weights is None else np.ascontiguousarray(weights[:, genes])
        missing: BoolArray = np.isnan(block)
        if missing.any():
            block, weight = np.where(missing, 0, block), np.where(missing, 0, weight)
        fit, left = solver.solve(block, weight, None if emphasis is None else emphasis[:, genes])
        fits.append(fit)
        if residuals is not None:
            residuals[:, genes] = left
    return Fit(*map(np.concatenate, zip(*fits, strict=True)))


class _Solver:
    """The products of a design that all genes share."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.members = indicators(design.strata)
        self.products = (design.terms[:, :, None] * design.terms[:, None, :]).reshape(len(design.terms), -1)
        self.member_terms = sparse.vstack([self.members * term for term in design.terms.T], format="csr")

    def solve(self, values: FloatArray, weights: FloatArray, emphasis: FloatArray | None) -> tuple[Fit, FloatArray]:
        """The fit and the residuals. One column of `weights` serves all genes."""
        terms, strata, n_tested = self.design
        n_terms, n_genes = terms.shape[1], values.shape[1]
        totals = self.members @ weights
        shares = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
        # Genes × terms × strata.
        term_sums = (self.member_terms @ weights).reshape(n_terms, len(totals), -1).transpose(2, 0, 1).copy()
        term_means = term_sums * shares.T[:, None, :]
        information = (weights.T @ self.products).reshape(-1, n_terms, n_terms) - term_means @ term_sums.mT
        ridge = _RIDGE * np.where(totals.any(axis=0), totals.sum(axis=0), 1)
        covariance = np.linalg.inv(information + ridge[:, None, None] * np.eye(n_terms))

        residuals = values - ((self.members @ (weights * values)) * shares)[strata]
        effects = covariance @ ((weights * residuals).T @ terms)[:, :, None]
        residuals -= terms @ effects[:, :, 0].T
        residuals += (term_means.mT @ effects)[:, :, 0].T[strata]

        rank = n_terms - np.rint(ridge * np.trace(covariance, axis1=1, axis2=2))
        freedom = np.count_nonzero(weights, axis=0) - np.count_nonzero(totals, axis=0) - rank
        weighted = weights * residuals
        squares = np.einsum("ij,ij->j", weighted, residuals)
        if emphasis is not None:
            room = (weights > 0) - weights * shares[strata]
            squares = np.fmax(squares, _emphasised_sum(weighted * residuals, room, emphasis))
        fit = Fit(
            effects=effects[:, :n_tested, 0],
            covariance=np.broadcast_to(covariance[:, :n_tested, :n_tested], (n_genes, n_tested, n_tested)).copy(),
            ridge=np.broadcast_to(ridge, n_genes),
            variance=squares / np.where(freedom > 0, freedom, np.nan),
            freedom=np.broadcast_to(freedom, n_genes),
        )
        return fit, residuals


def _emphasised_sum(squares: FloatArray, room: FloatArray, emphasis: FloatArray) -> FloatArray:
    """Each gene's sum of `squares`, as the rows tell it that count most in its effects.

    If the weights are right, this and the plain sum agree. If the heavy rows are noisier than their weights say, only
    this one gives the effects' true variance, as a sandwich estimator does. `room` is the share of a row's variance
    that its stratum's intercept leaves in the residual.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.einsum("ij,ij->j", emphasis, squares) / np.einsum("ij,ij->j", emphasis, room) * room.sum(axis=0)
