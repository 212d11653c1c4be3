"""Quantile normalisation against a learned reference."""

from typing import Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from skfrna.cohort.depth import gene_means
from skfrna.cohort.names import as_output
from skfrna.cohort.validation import CohortEstimator, check_cohort
from skfrna.schema import Schema
from skfrna.typing import Cohort, Outcome

# More missing values than this are another platform's choice of genes, which is no random sample.
_SPORADIC_MISSING = 0.1
# Values ranked at a time: they stay in the processor's cache.
_BLOCK = 20_000


class QuantileNormalizer(OneToOneFeatureMixin, TransformerMixin, CohortEstimator):
    """Give every sample the training cohort's average distribution of values.

    Tied values get the reference at their middle rank, and missing ones stay missing. A sample that lacks
    over 10% of the genes is mapped to the part of the reference that its own genes held in training, since a panel
    is no random sample of genes. Nor does it shape the reference, if a quarter of the training samples have more genes.

    Attributes
    ----------
    reference_ : ndarray of shape (n_measured_genes,)
        The mean of the training samples' sorted values: of those with 90% of the genes, if a quarter have them.
    gene_order_ : ndarray of shape (n_measured_genes,)
        The genes that the training cohort measured, by rising mean.

    Examples
    --------
    >>> QuantileNormalizer().fit([[1, 2, 6, 10]]).transform([[0, 5, 0, 0]])
    array([[ 2., 10.,  2.,  2.]])
    """

    _takes_missing = True
    _proof_of_fit = "gene_order_"
    _schema = Schema(reference="reference_", gene_order="gene_order_")

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Learn the reference."""
        values = check_cohort(self, X, reset=True)
        measured = np.flatnonzero(~np.isnan(values).all(axis=0))
        if not len(measured):
            raise ValueError("Every value in X is NaN.")
        total, n_samples, width = np.zeros(len(measured)), 0, len(measured)
        # A panel's values are no sample of the whole distribution, so it is left out if enough others remain.
        whole = (~np.isnan(values)).sum(axis=1) >= (1 - _SPORADIC_MISSING) * width
        enough_whole = 4 * whole.sum() >= len(whole)
        for row in np.ascontiguousarray(values[whole] if enough_whole else values):
            present = np.sort(row[~np.isnan(row)])
            if len(present):
                total += present if len(present) == width else _stretch(np.arange(width), width, present)
                n_samples += 1
        self.reference_ = total / n_samples
        self.gene_order_ = measured[np.argsort(gene_means(values)[measured], kind="stable")]
        return self

    def transform(self, X: Cohort) -> Cohort:
        """Replace each value by the reference at its rank."""
        normalised = np.array(check_cohort(self, X, reset=False), order="C")
        for block in np.array_split(normalised, 1 + normalised.size // _BLOCK):
            if block.size and not np.isnan(block).any():
                block[:] = _stretch(rankdata(block, axis=1) - 1, block.shape[1], self.reference_)
                continue
            for row in block:
                present = ~np.isnan(row)
                n_present = int(present.sum())
                if n_present:
                    held = present[self.gene_order_]
                    reference = self.reference_[held] if 0 < held.mean() < 1 - _SPORADIC_MISSING else self.reference_
                    row[present] = _stretch(rankdata(row[present]) - 1, n_present, reference)
        return as_output(self, X, normalised)


def _stretch(ranks: np.ndarray, n_ranks: int, ordered: np.ndarray) -> np.ndarray:
    """The quantiles of `ordered` at `ranks` out of `n_ranks`, interpolated."""
    position = ranks * ((len(ordered) - 1) / max(n_ranks - 1, 1))
    below = position.astype(int)
    return ordered[below] + (position - below) * np.diff(ordered, append=ordered[-1])[below]
