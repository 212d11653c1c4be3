"""Match a new cohort to the training one, by gene name and by scale."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.blocks import take_genes
from skfrna.cohort.errors import FewGenesError, ScaleError
from skfrna.cohort.moments import gene_moments
from skfrna.cohort.names import as_output, first_few, refuse_duplicates, wrap_like
from skfrna.cohort.validation import (
    LARGEST_LOG_VALUE,
    MIN_GENES_TO_JUDGE_SCALE,
    CohortEstimator,
    check_cohort,
    check_log_scale,
    check_values,
    holds_logs,
    is_flat,
    is_log_scale,
    with_text_gene_names,
)

MIN_OVERLAP = 0.05
_GENES_TO_JUDGE_SCALE = 500
# In the training cohort a sample's typical gene lies 0.7 standard deviations from its mean. A cohort is refused if
# most of its samples are far, and so is one sample that is alien.
_FAR, _ALIEN = 3, 6


class GeneAligner(OneToOneFeatureMixin, TransformerMixin, CohortEstimator):
    """Give every cohort the training cohort's genes, in its order and on its scale.

    Genes are matched by name: extra ones are dropped and absent ones become NaN, which the later steps
    handle. A cohort with under 5% of the genes is refused. So is one on a plainly different scale, until
    :func:`skfrna.adapt` has learned each gene's shift and scale; depth is no difference of scale.

    Attributes
    ----------
    log_scale_ : bool
        Whether the training cohort was log expression rather than counts.
    mean_, std_ : ndarray of shape (n_genes,)
        Each gene's mean and standard deviation in the training cohort.
    source_mean_, source_std_ : ndarray of shape (n_genes,)
        The same on the platform that the aligner expects: the training one's until it is adapted.
        NaN for a gene that this platform does not measure.

    Examples
    --------
    >>> import pandas as pd
    >>> aligner = GeneAligner().fit(pd.DataFrame({"ESR1": [1, 2], "MKI67": [3, 4]}))
    >>> aligner.transform(pd.DataFrame({"ACTB": [9], "ESR1": [5]}))
       ESR1  MKI67
    0   5.0    NaN
    """

    _takes_missing = True
    _proof_of_fit = "adapted_"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the genes of `X` and their scale."""
        values = check_cohort(self, X, reset=True)
        _, self.mean_, variance = gene_moments(values)
        self.std_ = np.sqrt(variance)
        self.source_mean_, self.source_std_ = self.mean_, self.std_
        self.log_scale_ = holds_logs(values)
        self.adapted_ = False
        return self

    def transform(self, X: Any) -> pd.DataFrame | np.ndarray:
        """`X` with the training cohort's genes."""
        values = self._match_genes(X)
        if self.log_scale_:
            self._check_same_scale(X, values)
        elif values.shape[1] >= MIN_GENES_TO_JUDGE_SCALE:
            self._check_counts(X, values)
        if self.adapted_:
            stretch = np.divide(self.std_, self.source_std_, out=np.zeros_like(self.std_), where=self.source_std_ > 0)
            values = values - self.source_mean_
            values *= stretch
            values += self.mean_
        elif np.may_share_memory(values, X):
            values = values.copy(order="K")
        return as_output(self, X, values)

    def _adapt(self, X: Any) -> None:
        values = self._match_genes(X)
        if not self.log_scale_:
            return
        check_log_scale(values, "adapt, for a model trained on log expression,")
        # A failed sample, the same in every gene, would pass for variation in all of them.
        failed = is_flat(values) & (values.shape[1] >= MIN_GENES_TO_JUDGE_SCALE)
        n, mean, variance = gene_moments(np.where(failed[:, None], np.nan, values) if failed.any() else values)
        # A gene that never varies on this platform, or is hardly ever measured, tells nothing.
        measured = (n >= 3) & ((variance > 0) | (self.std_ == 0))
        self.source_mean_ = np.where(measured, mean, np.nan)
        self.source_std_ = np.where(measured, np.sqrt(variance), np.nan)
        self.adapted_ = True

    def _match_genes(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = with_text_gene_names(X)
        if not (isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")):
            return check_cohort(self, X, reset=False)
        genes = pd.Index(self.feature_names_in_)
        return check_values(X if X.columns.equals(genes) else _reindexed(X, genes), "GeneAligner", allow_nan=True)

    def _check_same_scale(self, X: Any, values: np.ndarray) -> None:
        genes = np.flatnonzero((self.source_std_ > 0) & ~np.isnan(values[:: 1 + len(values) // 8]).all(axis=0))
        genes = genes[:: 1 + len(genes) // _GENES_TO_JUDGE_SCALE]
        scores = np.abs(take_genes(values, genes) - self.source_mean_[genes]) / self.source_std_[genes]
        n_judged = (~np.isnan(scores)).sum(axis=1)
        enough = n_judged >= MIN_GENES_TO_JUDGE_SCALE
        far, alien = (enough & (2 * (scores > limit).sum(axis=1) > n_judged) for limit in (_FAR, _ALIEN))
        if (wrong := far if 2 * far.sum() > enough.sum() else alien).any():
            raise ScaleError(
                f"X is on another scale than the model expects: in samples {first_few(sample_ids(X)[wrong])} the "
                f"typical gene lies {np.nanmedian(scores[wrong]):.3g} standard deviations from its mean. Leave out "
                "any that have failed.",
                "For another platform, call skfrna.adapt(model, cohort) on log expression first.",
            )

    def _check_counts(self, X: Any, values: np.ndarray) -> None:
        small = np.flatnonzero(np.fmax.reduce(values, axis=1) <= LARGEST_LOG_VALUE)
        wrong = [row for row in small if _is_no_counts(values[row], self.mean_)]
        if len(wrong) or is_log_scale(values):
            where = f"samples {first_few(sample_ids(X)[wrong])} are" if 0 < len(wrong) < len(values) else "X is"
            raise ScaleError(
                f"The model was trained on counts, and {where} on a log scale, or proportions. Pass counts.",
                "skfrna.adapt carries a model to another platform only if it was trained on log expression.",
            )


def _is_no_counts(sample: np.ndarray, training: np.ndarray) -> bool:
    """Whether a sample's small values are logs or proportions, given each gene's mean count in `training`."""
    measured = ~np.isnan(sample + training)
    sample, training = sample[measured], training[measured]
    if 2 * np.sum(sample > np.floor(sample)) <= np.sum(sample > 0) or training.max() <= LARGEST_LOG_VALUE:
        return False
    # A shallow sample's denoised counts keep the tail. Mere background has none either, but follows no gene's level.
    tailless = 3 * sample.max() * training.sum() < training.max() * sample.sum()
    follows = tailless and np.ptp(sample) > 0 and np.corrcoef(sample, np.log1p(training))[0, 1] > 0.6
    return bool(follows or np.isclose(sample.sum(), 1))


def _reindexed(X: pd.DataFrame, genes: pd.Index) -> pd.DataFrame:
    if not X.columns.is_unique:
        X = X.loc[:, X.columns.isin(genes)]
        refuse_duplicates(X.columns, "gene names", "Merge them, for example with skfrna.GeneMapper.")
    positions, cells = X.columns.get_indexer(genes), X.to_numpy()
    if (found := positions >= 0).mean() < MIN_OVERLAP:
        raise FewGenesError(
            f"X has only {found.sum()} of the {len(genes)} genes seen in fit. The model has {first_few(genes)}; "
            f"X has {first_few(X.columns)}. Rows must be samples. For a small panel, fit the model on the shared "
            "genes.",
            "skfrna.GeneMapper converts between kinds of gene identifier.",
        )
    if cells.dtype.kind not in "fiu":
        return X.reindex(columns=genes)
    values = take_genes(cells, positions)
    values[:, ~found] = np.nan
    return wrap_like(X, values, genes)
