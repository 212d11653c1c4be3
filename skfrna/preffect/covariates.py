"""The annotations that a tissue's model is conditioned on, as a design matrix."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.design import (
    Coding,
    batch_codes,
    categories,
    check_not_confounded,
    design_matrix,
    learn_coding,
)
from skfrna.cohort.names import first_few
from skfrna.exceptions import InputError, Option
from skfrna.typing import BoolArray, FloatArray, NameArray

HandleUnknown = Literal["error", "average"]
BatchName = str | int | float

# In standard deviations: a log-linear effect is not extrapolated beyond this.
_FARTHEST = 6.0


@dataclass(frozen=True)
class Covariates:
    """The terms are, in order: the intercept, `preserved` and `removed` (both centred), one for each batch.

    The average batch is an even mix of the `n_founding` batches of the first fit, so later ones never move it.
    A `lone` batch has one sample, in which batch and biology are the same thing: it is taken as the average batch.
    """

    batch: str | None
    preserved: Coding
    removed: Coding
    preserved_means: FloatArray
    removed_means: FloatArray
    batches: NameArray = field(default_factory=lambda: np.array([], str))
    lone: NameArray = field(default_factory=lambda: np.array([], str))
    n_founding: int = 0

    @classmethod
    def learn(cls, X: pd.Series, batch: str | None, remove: list[str], preserve: list[str]) -> Self:
        """Learn the coding of each annotation, and refuse those whose effects cannot be told apart."""
        both = [name for name in preserve if name in (batch, *remove)]
        if both:
            raise InputError(f"The annotation {first_few(both)} cannot be both removed and preserved.")
        preserved = learn_coding(X, preserve)
        removed = learn_coding(X, [name for name in remove if name != batch])
        if batch is not None:
            check_not_confounded(X, batch, preserved)
        covariates = cls(
            batch=batch,
            preserved=preserved,
            removed=removed,
            preserved_means=design_matrix(X, preserved).mean(axis=0),
            removed_means=design_matrix(X, removed).mean(axis=0),
        ).with_batches_of(X)
        covariates = replace(covariates, n_founding=len(covariates.batches))
        if preserved and removed:
            terms, rank = covariates.design(X, "error"), np.linalg.matrix_rank
            technical = np.delete(terms, covariates.preserved_terms, axis=1)
            if rank(terms) < rank(technical) + rank(terms[:, covariates.preserved_terms]):
                raise InputError(
                    f"{first_few(preserved)} in ",
                    Option("preserve"),
                    f" is confounded with {first_few(removed)} in ",
                    Option("remove"),
                    ": removing one would remove the other.",
                )
        return covariates

    @property
    def preserved_terms(self) -> slice:
        """Where the preserved annotations are among the terms."""
        return slice(1, 1 + len(self.preserved_means))

    @property
    def first_batch_term(self) -> int:
        """The number of terms that are no batch."""
        return 1 + len(self.preserved_means) + len(self.removed_means)

    @property
    def n_terms(self) -> int:
        """The width of the design."""
        return self.first_batch_term + len(self.batches)

    def with_batches_of(self, X: pd.Series) -> Self:
        """These covariates with the new batches of `X` appended."""
        if self.batch is None:
            return self
        labels, sizes = np.unique(categories(X, self.batch), return_counts=True)
        batches = np.append(self.batches, np.setdiff1d(labels[sizes > 1], self.batches))
        return replace(self, batches=batches, lone=np.setdiff1d(np.append(self.lone, labels), batches))

    def design(self, X: pd.Series, handle_unknown: HandleUnknown) -> FloatArray:
        """Samples × terms."""
        blocks = [
            np.ones((len(sample_ids(X)), 1)),
            design_matrix(X, self.preserved) - self.preserved_means,
            design_matrix(X, self.removed) - self.removed_means,
        ]
        if self.batch is not None:
            codes = batch_codes(X, self.batch, np.append(self.batches, self.lone), handle_unknown)
            own = codes[:, None] == np.arange(len(self.batches))
            blocks.append(np.where(own.any(axis=1, keepdims=True), own, self.average()[self.first_batch_term :]))
        return np.hstack(blocks).clip(-_FARTHEST, _FARTHEST)

    def average(self) -> FloatArray:
        """The design of a sample in the average batch, at the mean of every other annotation."""
        row = np.eye(1, self.n_terms)[0]
        row[self.first_batch_term :][: self.n_founding] = 1 / max(self.n_founding, 1)
        return row

    def adjusted(self, design: FloatArray, batch: int | None) -> FloatArray:
        """`design` with every sample in this `batch`, or else the average one, at the mean of what is removed."""
        target = np.tile(self.average(), (len(design), 1))
        target[:, self.preserved_terms] = design[:, self.preserved_terms]
        if batch is not None:
            target[:, self.first_batch_term :] = np.arange(len(self.batches)) == batch
        return target

    def membership(self, design: FloatArray) -> BoolArray:
        """Samples × batches: whether each sample is in each."""
        return design[:, self.first_batch_term :] == 1
