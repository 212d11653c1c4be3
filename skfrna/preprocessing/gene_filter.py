"""Keep the genes that are expressed."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from skfrna.cohort.depth import gene_shares, library_sizes
from skfrna.cohort.moments import gene_moments
from skfrna.cohort.names import as_output, gene_names
from skfrna.cohort.validation import CohortEstimator, check_cohort, check_number

_PRIOR_COUNT = 2.0


class GeneFilter(TransformerMixin, CohortEstimator):
    """Keep the expressed genes of a count matrix, and optionally only the most variable of them.

    Parameters
    ----------
    min_cpm : float, default=1.0
        The counts per million from which a gene is expressed in a sample.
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

    _takes_counts = True
    _takes_missing = True

    def __init__(self, min_cpm: float = 1.0, min_fraction: float = 0.2, n_top: int | None = None) -> None:
        self.min_cpm = min_cpm
        self.min_fraction = min_fraction
        self.n_top = n_top

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the genes."""
        check_number("min_cpm", self.min_cpm, 0)
        check_number("min_fraction", self.min_fraction, 0, 1)
        if self.n_top is not None:
            check_number("n_top", self.n_top, 1, whole=True)
        counts = check_cohort(self, X, reset=True)
        depth = library_sizes(counts, gene_shares(counts))[:, None]
        expressed = (counts >= np.maximum(self.min_cpm * depth / 1e6, np.finfo(float).tiny)).sum(axis=0)
        measured = (~np.isnan(counts)).sum(axis=0)
        keep = expressed >= np.maximum(self.min_fraction * measured, 1)
        if not keep.any():
            raise ValueError(
                f"No gene has min_cpm={self.min_cpm} counts per million in min_fraction={self.min_fraction} "
                "of the samples."
            )
        if self.n_top is not None and self.n_top < keep.sum():
            # At the cohort's own depth, so that the sampling noise of rare genes does not pass for variation.
            scale = np.median(depth[depth > 0]) / np.where(depth > 0, depth, np.nan)
            variance = gene_moments(np.log(counts[:, keep] * scale + _PRIOR_COUNT)).variance
            keep[np.flatnonzero(keep)[np.argsort(-variance, kind="stable")[self.n_top :]]] = False
        self.support_ = keep
        return self

    def transform(self, X: Any) -> pd.DataFrame | np.ndarray:
        """The kept genes of `X`, in their order."""
        return as_output(self, X, check_cohort(self, X, reset=False)[:, self.support_])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the kept genes."""
        return gene_names(self, input_features)[self.support_]
