"""The annotations that a tissue's model is conditioned on, as a design matrix."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.design import (
    Coding,
    as_names,
    batch_codes,
    categories,
    check_not_confounded,
    design_matrix,
    learn_coding,
    reference_code,
)
from skfrna.cohort.names import first_few


@dataclass
class Conditions:
    """The terms are, in order: the intercept, `preserved` and `removed` (both centred), one for each batch.

    Batch effects sum to zero, so a row with no batch term set belongs to the average batch.
    """

    batch: str | None
    batches: np.ndarray
    preserved: Coding
    removed: Coding
    preserved_means: np.ndarray
    removed_means: np.ndarray

    @classmethod
    def learn(cls, X: Any, batch: str | None, remove: Any, preserve: Any) -> Self:
        """Learn the coding of each annotation, and refuse those whose effects cannot be told apart."""
        if both := {batch, *as_names(remove)} & set(as_names(preserve)):
            raise ValueError(f"The annotation {first_few(sorted(both))} cannot be both removed and preserved.")
        preserved, removed = learn_coding(X, preserve), learn_coding(X, [n for n in as_names(remove) if n != batch])
        kept, dropped = design_matrix(X, preserved), design_matrix(X, removed)
        if batch is not None:
            check_not_confounded(X, batch, preserved)
        conditions = cls(batch, np.array([], str), preserved, removed, kept.mean(axis=0), dropped.mean(axis=0))
        conditions = conditions.with_batches_of(X)
        if preserved and removed:
            terms, rank = conditions.design(X, "error"), np.linalg.matrix_rank
            technical = np.delete(terms, conditions.preserved_terms, axis=1)
            if rank(terms) < rank(technical) + rank(terms[:, conditions.preserved_terms]):
                raise ValueError(
                    f"The annotations in preserve ({first_few(preserved)}) are confounded with those in remove "
                    f"({first_few(removed)}): removing these would remove them too."
                )
        return conditions

    @property
    def preserved_terms(self) -> slice:
        """Where the preserved annotations are among the terms."""
        return slice(1, 1 + len(self.preserved_means))

    @property
    def first_batch_term(self) -> int:
        """The number of terms that are no batch."""
        return 1 + len(self.preserved_means) + len(self.removed_means)

    def with_batches_of(self, X: Any) -> Self:
        """These conditions with the new batches of `X` appended."""
        if self.batch is None:
            return self
        return replace(self, batches=np.append(self.batches, np.setdiff1d(categories(X, self.batch), self.batches)))

    def design(self, X: Any, handle_unknown: str) -> np.ndarray:
        """Samples × terms."""
        blocks = [
            np.ones((len(sample_ids(X)), 1)),
            design_matrix(X, self.preserved) - self.preserved_means,
            design_matrix(X, self.removed) - self.removed_means,
        ]
        if self.batch is not None:
            codes = batch_codes(X, self.batch, self.batches, handle_unknown)
            blocks.append(codes[:, None] == np.arange(len(self.batches)))
        return np.hstack(blocks)

    def adjusted(self, design: np.ndarray, reference: Any) -> np.ndarray:
        """`design` with every sample in the `reference` (or average) batch, at the mean of what is removed."""
        target = design.copy()
        target[:, self.preserved_terms.stop :] = 0
        if reference is not None:
            target[:, self.first_batch_term + reference_code(reference, self.batches)] = 1
        return target

    def estimable_batches(self, design: np.ndarray) -> np.ndarray:
        """The terms of batches with two samples or more: in one sample, batch and biology are the same thing."""
        return self.first_batch_term + np.flatnonzero(design[:, self.first_batch_term :].sum(axis=0) > 1)
