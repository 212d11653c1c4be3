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
    """Rows × `terms`, of which the first `n_tested` are tested, and an intercept for each of the rows' `blocks`.

    Without a `correlation` the intercepts are fixed. They are subtracted and not estimated, so a thousand patients cost
    no more than one. With it they are random: the blocks are patients, whose samples correlate that much.
    """

    terms: FloatArray
    blocks: IntArray
    n_tested: int
    correlation: float | None = None


class Fit(NamedTuple):
    """By gene: the tested `effects`, and for each error stratum the residual `variance` with its degrees of `freedom`.

    There is one stratum or, with a correlation, two: within patients and between them. `covariance` is genes × strata ×
    effects × effects: what each stratum adds to the covariance of the effects, at unit variance.
    """

    effects: FloatArray
    covariance: FloatArray
    ridge: FloatArray
    variance: FloatArray
    freedom: FloatArray

    def contrast_variance(self, contrasts: FloatArray) -> FloatArray:
        """Genes × strata × contrasts: the parts of each contrast's variance; NaN where it cannot be estimated."""
        parts = np.sum((self.covariance @ contrasts.T) * contrasts.T, axis=2)
        is_determined = parts.sum(axis=1) * self.ridge[:, None] <= _UNDETERMINED * np.sum(contrasts**2, axis=1)
        return np.where(is_determined[:, None], np.maximum(parts, 0), np.nan)

    def rank(self) -> FloatArray:
        """How many independent combinations of the tested effects each gene's data determine."""
        is_determined = np.linalg.eigvalsh(self.covariance.sum(axis=1)) * self.ridge[:, None] < _UNDETERMINED
        return is_determined.sum(axis=1, dtype=float)


class Blocks:
    """Weighted sums within the blocks of a design. Weights are rows × genes, or one column for all genes."""

    def __init__(self, terms: FloatArray, codes: IntArray) -> None:
        self.codes, self.n_terms = codes, terms.shape[1]
        self.members = _sums(np.ones((len(terms), 1)), codes)
        self.member_terms = _sums(terms, codes)
        self.products = (terms[:, :, None] * terms[:, None, :]).reshape(len(terms), -1)

    def means(self, values: FloatArray, weights: FloatArray, totals: FloatArray) -> FloatArray:
        """Blocks × genes, given the `totals` of the weights."""
        return (self.members @ (weights * values)) * _inverse(totals)

    def cross_products(self, weights: FloatArray) -> FloatArray:
        """Genes × terms × terms: X'WX."""
        return (weights.T @ self.products).reshape(-1, self.n_terms, self.n_terms)

    def within(self, weights: FloatArray, totals: FloatArray) -> tuple[FloatArray, FloatArray]:
        """X'WX of the terms less their means in each block, and those means as genes × terms × blocks."""
        sums = (self.member_terms @ weights).reshape(self.n_terms, len(totals), -1).transpose(2, 0, 1).copy()
        means = sums * _inverse(totals).T[:, None, :]
        return self.cross_products(weights) - means @ sums.mT, means


def fit_genes(
    values: FloatArray,
    design: Design,
    weights: FloatArray | None = None,
    residuals: FloatArray | None = None,
    emphasis: FloatArray | None = None,
) -> Fit:
    """Fit each column of `values`, leaving NaN out. `residuals`, if given, is filled, with NaN where `values` has it.

    `emphasis` is a factor of each of the `weights` that may be too steep. The variance then allows for that.
    """
    n_rows, n_terms = design.terms.shape
    # The products of the terms, and each gene's covariance in two strata, twice while the blocks are joined.
    n_numbers = n_rows * n_terms**2 + 4 * values.shape[1] * design.n_tested**2
    require_memory(8.0 * n_numbers, f"A model with {n_terms} terms", "Leave out a term that has many levels.")
    solver = _FixedBlocks(design) if design.correlation is None else _RandomBlocks(design, design.correlation)
    fits = []
    for genes in gene_blocks(values):
        block = np.ascontiguousarray(values[:, genes])
        weight = np.ones((len(values), 1)) if weights is None else np.ascontiguousarray(weights[:, genes], float)
        missing: BoolArray = np.isnan(block)
        if missing.any():
            block, weight = np.where(missing, 0, block), np.where(missing, 0, weight)
        stress = None if emphasis is None else np.ascontiguousarray(emphasis[:, genes], float)
        fit, left = solver.solve(block, weight, stress)
        fits.append(Fit(*(np.broadcast_to(field, (block.shape[1], *field.shape[1:])).copy() for field in fit)))
        if residuals is not None:
            left[missing] = np.nan
            residuals[:, genes] = left
    return Fit(*map(np.concatenate, zip(*fits, strict=True)))


class _FixedBlocks:
    """Weighted least squares."""

    def __init__(self, design: Design) -> None:
        self.design, self.blocks = design, Blocks(design.terms, design.blocks)

    def solve(self, values: FloatArray, weights: FloatArray, emphasis: FloatArray | None) -> tuple[Fit, FloatArray]:
        terms, codes, n_tested, _ = self.design
        totals = self.blocks.members @ weights
        information, term_means = self.blocks.within(weights, totals)
        covariance, ridge, rank = _invert(information, totals)

        residuals = values - self.blocks.means(values, weights, totals)[codes]
        effects = covariance @ ((weights * residuals).T @ terms)[:, :, None]
        residuals -= terms @ effects[:, :, 0].T
        residuals += (term_means.mT @ effects)[:, :, 0].T[codes]

        freedom = np.count_nonzero(weights, axis=0) - np.count_nonzero(totals, axis=0) - rank
        squares = _sum_of_squares(residuals, weights, emphasis, _inverse(totals)[codes])
        fit = Fit(
            effects=effects[:, :n_tested, 0],
            covariance=covariance[:, None, :n_tested, :n_tested],
            ridge=ridge,
            variance=(squares / np.where(freedom > 0, freedom, np.nan))[:, None],
            freedom=freedom[:, None],
        )
        return fit, residuals


class _RandomBlocks:
    """Generalised least squares, with one correlation between any two samples of a patient."""

    def __init__(self, design: Design, correlation: float) -> None:
        self.design, self.correlation = design, correlation
        self.patients = Blocks(design.terms, design.blocks)
        # Only these have differences within them, and they are often few.
        self.rows = np.flatnonzero(np.bincount(design.blocks)[design.blocks] > 1)
        self.repeated, codes = np.unique(design.blocks[self.rows], return_inverse=True)
        self.repeats = Blocks(design.terms[self.rows], codes)

    def solve(self, values: FloatArray, weights: FloatArray, emphasis: FloatArray | None) -> tuple[Fit, FloatArray]:
        terms, codes, n_tested, _ = self.design
        patients, repeats, rows, repeated = self.patients, self.repeats, self.rows, self.repeated
        totals, sizes = patients.members @ weights, patients.members @ (weights > 0)
        kept = mean_share(sizes, self.correlation)
        plain = kept[codes] * weights
        rest = weights[rows] - plain[rows]
        information = patients.cross_products(plain) + repeats.within(rest, ((1 - kept) * totals)[repeated])[0]
        covariance, ridge, rank = _invert(information, kept * totals)

        differences = values[rows] - repeats.means(values[rows], weights[rows], totals[repeated])[repeats.codes]
        effects = covariance @ ((plain * values).T @ terms + (rest * differences).T @ terms[rows])[:, :, None]
        residuals = values - terms @ effects[:, :, 0].T

        from_within = covariance @ repeats.within(weights[rows], totals[repeated])[0]
        n_patients, used_within = np.count_nonzero(totals, axis=0), np.trace(from_within, axis1=1, axis2=2)
        freedom = np.c_[sizes.sum(axis=0) - n_patients - used_within, n_patients - rank + used_within].round(3)
        means = patients.means(residuals, weights, totals)
        within, between = (
            (None, None) if emphasis is None else (emphasis[rows], patients.means(emphasis, weights, totals))
        )
        squares = np.c_[
            _sum_of_squares(residuals[rows] - means[codes[rows]], weights[rows], within, _inverse(totals)[codes[rows]]),
            _sum_of_squares(means, kept * totals, between, 0),
        ]
        within_part = from_within[:, :n_tested] @ covariance[:, :, :n_tested]
        fit = Fit(
            effects=effects[:, :n_tested, 0],
            covariance=np.stack([within_part, covariance[:, :n_tested, :n_tested] - within_part], axis=1),
            ridge=ridge,
            variance=squares / np.where(freedom > 0, freedom, np.nan),
            # The terms may take part of a degree of freedom from each stratum, but a sum of squares has at least one.
            freedom=np.where(freedom > 0, np.maximum(freedom, 1), 0),
        )
        return fit, residuals


def mean_share(n_samples: FloatArray, correlation: float) -> FloatArray:
    """The share of its weight that the mean of a patient's samples keeps. Differences between them keep all."""
    return (1 - correlation) / (1 - correlation + correlation * n_samples)


def _sums(terms: FloatArray, codes: IntArray) -> sparse.csr_array:
    """(Terms × blocks) × rows: the matrix that sums each block's rows, weighted by each term."""
    rows, columns = np.indices(terms.shape).reshape(2, -1)
    return sparse.csr_array((terms.ravel(), (columns * (codes.max() + 1) + codes[rows], rows)))


def _invert(information: FloatArray, totals: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each gene's covariance of the effects, its ridge, and the rank of its design."""
    n_terms = information.shape[1]
    ridge = _RIDGE * np.where(totals.any(axis=0), totals.sum(axis=0), 1)
    covariance = np.linalg.inv(information + ridge[:, None, None] * np.eye(n_terms))
    return covariance, ridge, n_terms - np.rint(ridge * np.trace(covariance, axis1=1, axis2=2))


def _inverse(totals: FloatArray) -> FloatArray:
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)


def _sum_of_squares(
    residuals: FloatArray, weights: FloatArray, emphasis: FloatArray | None, inverse_totals: FloatArray | float
) -> FloatArray:
    """Each gene's weighted sum of squares or, if that is larger, the sum as the rows tell it that have most `emphasis`.

    If the weights are right, the two agree. If the heavy rows are noisier than their weights say, only the second gives
    the effects' true variance, as a sandwich estimator does.
    """
    squares = weights * residuals**2
    if emphasis is None:
        return squares.sum(axis=0)
    # The share of a row's variance that its block's intercept leaves in the residual.
    room = (weights > 0) - weights * inverse_totals
    with np.errstate(divide="ignore", invalid="ignore"):
        emphasised = np.einsum("ij,ij->j", emphasis, squares) / np.einsum("ij,ij->j", emphasis, room) * room.sum(axis=0)
    return np.fmax(squares.sum(axis=0), emphasised)
