"""Counts to log expression."""

from typing import Literal, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from skfrna.cohort.depth import PRIOR_COUNT, gene_shares, library_sizes
from skfrna.cohort.names import as_output
from skfrna.cohort.profile import PROFILE_SCHEMA, GeneProfile, describe_genes
from skfrna.cohort.validation import CohortEstimator, check_choice, check_cohort, check_number
from skfrna.preprocessing.size_factors import median_ratio_factors, tmm_factors
from skfrna.schema import Part, Schema
from skfrna.typing import Cohort, FloatArray, Outcome

_FACTORS = {"tmm": tmm_factors, "median_ratio": median_ratio_factors}


class CountNormalizer(OneToOneFeatureMixin, TransformerMixin, CohortEstimator):
    """Turn counts into log2 counts per million, against a reference learned in ``fit``.

    Missing counts stay missing and do not lower a sample's depth. A sample without reads is all NaN: the modules
    and the classifier are fitted without it, and the clusterer and any prediction refuse it by name.

    Parameters
    ----------
    method : {"tmm", "median_ratio", "total"}, default="tmm"
        How a sample's total count is corrected for its composition: by the trimmed mean of M-values or the
        median of ratios against the reference, or not at all.
    prior_count : float, default=2.0
        Added before the log, at the lower quartile of the training depths and in proportion at any other, so
        that a zero is the same value in every sample.

    Attributes
    ----------
    reference_ : ndarray of shape (n_genes,)
        The counts of an average training sample at that depth.
    profile_ : GeneProfile
        Each gene's mean, spread and loadings in the training logs, by which :func:`skfrna.adapt` carries the later
        steps to another platform.

    Examples
    --------
    >>> CountNormalizer().fit_transform([[10, 990], [100, 9900]]).round(1)
    array([[13.4, 19.9],
           [13.4, 19.9]])
    """

    _takes_counts = True
    _takes_missing = True
    _proof_of_fit = "reference_"
    _schema = Schema(reference="reference_", profile=Part("profile_", GeneProfile, PROFILE_SCHEMA))

    def __init__(
        self, method: Literal["tmm", "median_ratio", "total"] = "tmm", prior_count: float = PRIOR_COUNT
    ) -> None:
        self.method = method
        self.prior_count = prior_count

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Learn the reference."""
        self._fit_logs(X)
        return self

    def fit_transform(self, X: Cohort, y: Outcome | None = None) -> Cohort:
        """Learn the reference, and return log2 counts per million."""
        return as_output(self, X, self._fit_logs(X))

    def transform(self, X: Cohort) -> Cohort:
        """log2 counts per million."""
        return as_output(self, X, self._logs(check_cohort(self, X, reset=False)))

    def _fit_logs(self, X: Cohort) -> FloatArray:
        check_choice("method", self.method, [*_FACTORS, "total"])
        check_number("prior_count", self.prior_count, 1e-6)
        counts = check_cohort(self, X, reset=True)
        depth = library_sizes(counts)
        if not depth.any():
            raise ValueError("Every count is zero or missing.")
        # Set by the deep samples, the prior would leave differences that the shallow ones cannot measure.
        shallow = np.quantile(depth[depth > 0], 0.25)
        self.reference_ = gene_shares(counts / np.where(depth > 0, depth, np.nan)[:, None]) * shallow
        logs = self._logs(counts)
        self.profile_ = describe_genes(logs)
        return logs

    def _logs(self, counts: FloatArray) -> FloatArray:
        logs = counts * (1e6 / self._effective_depth(counts))[:, None]
        logs += self.prior_count * 1e6 / self.reference_.sum()
        return np.log2(logs, out=logs)

    def _effective_depth(self, counts: np.ndarray) -> np.ndarray:
        depth = library_sizes(counts, self.reference_ / self.reference_.sum())
        if self.method in _FACTORS:
            depth *= _FACTORS[self.method](np.ascontiguousarray(counts), depth, self.reference_)
        return np.where(depth > 0, depth, np.nan)
