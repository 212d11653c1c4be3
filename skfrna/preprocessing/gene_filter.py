"""Keep the genes that are expressed."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from skfrna.cohort.depth import PRIOR_COUNT, library_sizes
from skfrna.cohort.names import as_output, gene_names
from skfrna.cohort.validation import UNCONVERTED, CohortEstimator, check_cohort, check_log_scale, check_number
from skfrna.numerics.blocks import take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Schema
from skfrna.typing import Cohort, Outcome


class GeneFilter(TransformerMixin, CohortEstimator):
    """Keep the expressed genes, and optionally only the most variable of them.

    Parameters
    ----------
    min_cpm : float or None, default=1.0
        The counts per million from which a gene is expressed in a sample. None is for log expression, where
        a gene that varies is expressed wherever it is measured.
    min_fraction : float, default=0.2
        The share of samples in which a gene must be expressed.
    n_top : int, optional
        Keep at most this many: those whose log expression varies most.

    Attributes
    ----------
    support_ : ndarray of shape (n_genes,)
        Which genes are kept.

    Examples
    --------
    >>> import pandas as pd
    >>> counts = pd.DataFrame({"ESR1": [90, 5, 40], "OR4F5": [0, 0, 0], "ACTB": [900, 800, 700]})
    >>> GeneFilter().fit_transform(counts).columns.tolist()
    ['ESR1', 'ACTB']
    """

    _takes_missing = True
    _proof_of_fit = "support_"
    _schema = Schema(support="support_")

    def __init__(self, min_cpm: float | None = 1.0, min_fraction: float = 0.2, n_top: int | None = None) -> None:
        self.min_cpm = min_cpm
        self.min_fraction = min_fraction
        self.n_top = n_top

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Choose the genes."""
        if self.min_cpm is not None:
            check_number("min_cpm", self.min_cpm, 0)
        check_number("min_fraction", self.min_fraction, 0, 1)
        if self.n_top is not None:
            check_number("n_top", self.n_top, 1, whole=True)
        values = check_cohort(self, X, reset=True, dtype=UNCONVERTED)
        measured = len(values) - np.isnan(values).sum(axis=0)
        if self.min_cpm is None:
            check_log_scale(values, "GeneFilter(min_cpm=None)")
            keep = (measured >= self.min_fraction * len(values)) & (np.fmax.reduce(values) > np.fmin.reduce(values))
        else:
            depth = library_sizes(values)[:, None]
            expressed = (values >= np.maximum(self.min_cpm * depth / 1e6, np.finfo(float).tiny)).sum(axis=0)
            keep = expressed >= np.maximum(self.min_fraction * measured, 1)
        if not keep.any():
            raise ValueError(
                f"No gene is expressed at min_cpm={self.min_cpm} in min_fraction={self.min_fraction} of the samples."
            )
        if self.n_top is not None and self.n_top < keep.sum():
            logs = take_genes(values, np.flatnonzero(keep))
            if self.min_cpm is not None:
                # At the cohort's own depth, so that the sampling noise of rare genes does not pass for variation.
                logs *= np.median(depth[depth > 0]) / np.where(depth > 0, depth, np.nan)
                logs += PRIOR_COUNT
                np.log(logs, out=logs)
            keep[np.flatnonzero(keep)[np.argsort(-gene_moments(logs).variance, kind="stable")[self.n_top :]]] = False
        self.support_ = keep
        return self

    def transform(self, X: Cohort) -> Cohort:
        """The kept genes of `X`, in their order."""
        values = check_cohort(self, X, reset=False, dtype=UNCONVERTED)
        return as_output(self, X, take_genes(values, np.flatnonzero(self.support_)))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The names of the kept genes."""
        return gene_names(self, input_features)[self.support_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.min_cpm is not None
        return tags
