"""Batch adjustment of log expression that is learned in ``fit``."""

from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from skfrna.cohort.case_mix import learn_platform
from skfrna.cohort.design import (
    HANDLE_UNKNOWN,
    HandleUnknown,
    batch_codes,
    categories,
    check_new_batches,
    check_not_confounded,
    check_not_the_outcome,
    design_matrix,
    learn_coding,
    reference_code,
)
from skfrna.cohort.names import as_names, as_output, first_few, gene_names
from skfrna.cohort.profile import PROFILE_SCHEMA, GeneProfile, describe_genes, without_components
from skfrna.cohort.validation import CohortEstimator, check_choice, check_cohort
from skfrna.exceptions import InputError, Option
from skfrna.numerics.moments import Moments, gene_moments
from skfrna.preprocessing.batch_effects import estimate_batch, fit_gene_model, varying_genes
from skfrna.schema import Part, Schema
from skfrna.typing import Cohort, FloatArray, Outcome


class ComBat(OneToOneFeatureMixin, TransformerMixin, CohortEstimator):
    """Remove each batch's shift and scale from log expression, by parametric empirical Bayes (Johnson et al. 2007).

    Missing values stay missing. A gene that is constant in a batch is left alone. One that a batch does not
    measure is adjusted among the others, unless that batch is the reference.

    Parameters
    ----------
    batch : str, optional
        The annotation that names each sample's batch. Without it and `remove` nothing is adjusted, which lets a
        search try the pipeline without this step.
    preserve : str or list of str, optional
        Annotations whose effects are biology to keep. New samples need them too, so the outcome is refused,
        as is an annotation that the batches determine.
    reference : optional
        The batch to adjust the others to; its own samples do not change.
    mean_only : bool, default=False
        Remove shifts and leave the scales. A batch may then have one sample.
    handle_unknown : {"error", "average"}, default="error"
        Whether a batch unseen in ``fit`` is refused or taken as the average batch.
        :func:`skfrna.adapt` learns it instead. The same goes for a level of `remove`, which it does not learn.
    remove : str or list of str, optional
        Further technical annotations, such as RNA quality. Their linear effects are fitted beside those of `batch`
        and `preserve`, and each sample is moved to their training mean. New samples need them too.

    Attributes
    ----------
    batches_ : ndarray of shape (n_batches,)
        The known batches, as text.
    shift_, scale_ : ndarray of shape (n_batches, n_genes)
        Each batch's effect: it adds `shift_` to a gene and multiplies its residuals by `scale_`.
    unadjusted_ : ndarray of str
        The genes that are left alone.
    case_mix_known_ : bool
        False if :func:`skfrna.adapt` had to take a new batch's mix of cases for the training cohort's.

    Examples
    --------
    >>> import pandas as pd
    >>> from skfrna import annotate
    >>> X = annotate(pd.DataFrame({"ESR1": [1, 3, 6, 8]}), pd.Series(list("aabb"), name="run"))
    >>> ComBat("run", reference="a", mean_only=True).fit_transform(X).ESR1.round(6).tolist()
    [1.0, 3.0, 1.0, 3.0]
    """

    _takes_logs = True
    _takes_missing = True
    _proof_of_fit = "batch_shares_"
    _schema = Schema(
        batches="batches_",
        coding="coding_",
        mean="mean_",
        effects="effects_",
        std="std_",
        adjusted="adjusted_",
        shift="shift_",
        scale="scale_",
        batch_shares="batch_shares_",
        removed_coding="removed_coding_",
        removed_mean="removed_mean_",
        removed_effects="removed_effects_",
        profile=Part("profile_", GeneProfile, PROFILE_SCHEMA),
        case_mix_known="case_mix_known_",
    )

    def __init__(
        self,
        batch: str | None = None,
        preserve: str | Sequence[str] | None = None,
        reference: Hashable = None,
        mean_only: bool = False,
        handle_unknown: HandleUnknown = "error",
        remove: str | Sequence[str] | None = None,
    ) -> None:
        self.batch = batch
        self.preserve = preserve
        self.reference = reference
        self.mean_only = mean_only
        self.handle_unknown = handle_unknown
        self.remove = remove

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Learn each batch's effect."""
        check_choice("handle_unknown", self.handle_unknown, HANDLE_UNKNOWN)
        values = check_cohort(self, X, reset=True, min_samples=2)
        labels = np.full(len(values), "") if self.batch is None else categories(X, self.batch)
        self.batches_, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        check_not_the_outcome(X, self.preserve, y)
        self.coding_ = learn_coding(X, self.preserve)
        if self.batch is not None:
            check_not_confounded(X, self.batch, self.coding_)
        reference = None if self.reference is None else reference_code(self.reference, self.batches_)
        terms = design_matrix(X, self.coding_)
        varies = varying_genes(values, codes)
        check_not_the_outcome(X, self.remove, y, "remove")
        self._learn_removed(X, values, codes, terms, varies)
        values = self._without_removed(X, values)
        self.mean_, self.effects_, self.std_ = fit_gene_model(values, codes, terms, reference, varies)
        self.adjusted_ = varies.any(axis=0) & (self.std_ > 0)
        self.shift_, self.scale_ = self._estimate(values, terms, codes, self.batches_, varies)
        # A single batch has nothing to remove; it is the reference for those that adapt brings.
        if reference is not None or len(self.batches_) == 1:
            self.shift_[reference or 0], self.scale_[reference or 0] = 0, 1
        self.profile_ = None if self.batch is None else describe_genes(self._biology(values, terms, codes))
        self.case_mix_known_ = True
        self.batch_shares_ = sizes / sizes.sum()
        return self

    def transform(self, X: Cohort) -> Cohort:
        """`X` without its batches' effects."""
        values = self._without_removed(X, check_cohort(self, X, reset=False))
        codes = np.zeros(len(values), int)
        if self.batch is not None:
            codes = batch_codes(X, self.batch, self.batches_, self.handle_unknown)
        # The average batch comes last, where the code of an unknown one points.
        shift, scale = (np.vstack([effect, self.batch_shares_ @ effect]) for effect in (self.shift_, self.scale_))
        terms, adjusted = design_matrix(X, self.coding_), np.array(values, order="C")
        for code in np.unique(codes):
            gain = 1 / scale[code]
            offset, effects = self.mean_ * (1 - gain) - shift[code] * gain, self.effects_ * (1 - gain)
            for sample in np.flatnonzero(codes == code):
                adjusted[sample] *= gain
                adjusted[sample] += offset + terms[sample] @ effects if self.coding_ else offset
        return as_output(self, X, adjusted)

    @property
    def unadjusted_(self) -> np.ndarray:
        return gene_names(self)[~self.adjusted_]

    def _learn_removed(
        self, X: Cohort, values: FloatArray, codes: np.ndarray, terms: FloatArray, varies: np.ndarray
    ) -> None:
        self.removed_coding_ = learn_coding(X, self.remove)
        removed = design_matrix(X, self.removed_coding_)
        self.removed_mean_ = removed.mean(axis=0)
        self.removed_effects_ = np.zeros((removed.shape[1], values.shape[1]))
        if not removed.shape[1]:
            return
        kept, technical = terms - terms.mean(axis=0), removed - self.removed_mean_
        rank = np.linalg.matrix_rank
        if terms.shape[1] and rank(np.hstack([kept, technical])) < rank(kept) + rank(technical):
            raise InputError(
                f"{first_few(as_names(self.remove))} in ",
                Option("remove"),
                f" and {first_few(as_names(self.preserve))} in ",
                Option("preserve"),
                " are confounded: removing one would remove the other.",
            )
        effects = fit_gene_model(values, codes, np.hstack([terms, technical]), None, varies).effects[terms.shape[1] :]
        self.removed_effects_ = np.where(varies.any(axis=0), effects, 0)

    def _without_removed(self, X: Cohort, values: FloatArray) -> FloatArray:
        if not self.removed_coding_:
            return values
        removed = design_matrix(X, self.removed_coding_, allow_unseen=self.handle_unknown == "average")
        return values - np.nan_to_num(removed - self.removed_mean_) @ self.removed_effects_

    def _biology(self, values: FloatArray, terms: FloatArray, codes: np.ndarray) -> FloatArray:
        """The training values without their batches' shifts and the preserved effects."""
        shifted = values - self.shift_[codes]
        return shifted - terms @ self.effects_ if self.coding_ else shifted

    def _forget_batches(self) -> None:
        if self.batch is not None:
            self.batches_, self.batch_shares_ = self.batches_[:0], self.batch_shares_[:0]
            self.shift_, self.scale_ = self.shift_[:0], self.scale_[:0]

    def _adapt(self, X: Cohort) -> None:
        values = self._without_removed(X, check_cohort(self, X, reset=False))
        if self.batch is None:
            return
        labels = categories(X, self.batch)
        check_new_batches(labels, self.batches_)
        rows = ~np.isin(labels, self.batches_)
        if rows.any():
            new, codes, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
            values, terms = values[rows], design_matrix(X, self.coding_)[rows]
            shift, scale = self._estimate(values, terms, codes, new, varying_genes(values, codes))
            for code in range(len(new)):
                residuals = values[codes == code] - terms[codes == code] @ self.effects_
                self._keep_case_mix(residuals, shift[code], scale[code])
            self.shift_, self.scale_ = np.vstack([self.shift_, shift]), np.vstack([self.scale_, scale])
            self.batches_ = np.concatenate([self.batches_, new])
            # The average batch stays the training cohort's, unless that has been forgotten.
            shares = self.batch_shares_
            self.batch_shares_ = np.pad(shares, (0, len(new))) if len(shares) else sizes / sizes.sum()

    def _keep_case_mix(self, residuals: FloatArray, shift: FloatArray, scale: FloatArray) -> None:
        """Take out of a new batch's `shift` and `scale`, in place, the part that is its mix of cases."""
        profile = self.profile_ or without_components(self.mean_, self.std_)
        platform = learn_platform(profile, residuals)
        if not platform.case_mix_known:
            self.case_mix_known_ = False
            return
        _, mean, variance = gene_moments(residuals)
        genes = self.adjusted_ & (platform.std > 0)
        if not self.mean_only:
            scale[genes] *= platform.std[genes] / np.sqrt(variance[genes])
        unit = platform.std[genes] / profile.std[genes]
        mix = (mean - platform.mean)[genes] / unit
        # In full: a shrunken shift would leave some of the mix in, to be counted twice.
        shift[genes] = (mean - self.mean_)[genes] - mix * scale[genes]

    def _estimate(
        self, values: np.ndarray, terms: np.ndarray, codes: np.ndarray, batches: np.ndarray, varies: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shift, scale = np.zeros(varies.shape), np.ones(varies.shape)
        for code, genes in enumerate(varies & self.adjusted_):
            rows = codes == code
            if rows.sum() == 1 and not self.mean_only:
                raise ValueError(
                    f"The batch {first_few([batches[code]])} has one sample, which shows no scale. "
                    "Set mean_only=True, or leave it out."
                )
            n, mean, variance = gene_moments(
                values[rows] - terms[rows] @ self.effects_ if self.coding_ else values[rows]
            )
            std = self.std_[genes]
            standardised = Moments(n[genes], (mean - self.mean_)[genes] / std, variance[genes] / std**2)
            location, spread = estimate_batch(standardised, self.mean_only)
            shift[code, genes], scale[code, genes] = location * std, np.sqrt(spread)
        return shift, scale
