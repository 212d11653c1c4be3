"""Recognise a training sample by its counts, so that it is never predicted from its own profile.

Samples are compared by the angle between the square roots of their counts of a few marker genes. The angle ignores
depth and missing values, and moves little when counts are rounded, so recognition fades with it and has no edge.
Ids play no part, since two cohorts often share them.
"""

from typing import NamedTuple, Self

import numpy as np

from skfrna.cohort.depth import gene_means
from skfrna.preffect.blocks import map_blocks, row_blocks
from skfrna.typing import FloatArray, IntArray

# Enough to tell samples apart after nine tenths of the genes are lost.
_N_MARKERS = 96
# With fewer markers counted in both, two samples may be alike by chance.
_LEAST_SHARED_MARKERS = 6
# An angle is about half the scatter of the log ratios. Two libraries from different tissue scatter by over 10%.
_UNRELATED_ANGLE = 0.05
# A sample is also unrelated if its nearest training sample is half as far as the next.
_UNRELATED_RATIO = 0.5
# Less than the counting noise of a million reads a gene, and more than the rounding of a thousand.
_COPY_ANGLE = 5e-4
# The rounding error of an angle near 0.
_ROUNDING = 1e-6


class Match(NamedTuple):
    """Each row's nearest training sample, by `position`, and the `certainty` from 0 to 1 that it is that one."""

    position: IntArray
    certainty: FloatArray

    @classmethod
    def exact(cls, position: IntArray) -> Self:
        """Rows that are the training samples at `position`, or new where it is -1."""
        return cls(position.clip(0), (position >= 0).astype(float))

    @property
    def recognised(self) -> IntArray:
        """The position of each row that is more likely a training sample than not; -1 for the others."""
        return np.where(self.certainty > 0.5, self.position, -1)

    def take(self, rows: slice | IntArray) -> "Match":
        """Some of the rows."""
        return Match(self.position[rows], self.certainty[rows])


def choose_markers(counts: FloatArray) -> IntArray:
    """The genes whose counts tell samples apart best: those counted most often, then the most abundant."""
    return np.lexsort((-gene_means(counts), -(counts > 0).sum(axis=0)))[:_N_MARKERS]


def recognise(marks: FloatArray, known_marks: FloatArray) -> Match:
    """The nearest known sample to each row of marker counts, and the certainty that the row is that sample."""
    mine, theirs = _Roots.of(marks, known_marks), _Roots.of(known_marks, known_marks)

    def match_block(rows: slice) -> Match:
        cosines = mine.cosines(rows, theirs)
        position = cosines.argmax(axis=1)
        best = np.arange(len(cosines)), position
        nearest = _angle(cosines[best])
        cosines[best] = 0
        unrelated = np.minimum(_UNRELATED_ANGLE, _UNRELATED_RATIO * _angle(cosines.max(axis=1)) + _ROUNDING)
        # Certain up to half of an unrelated sample's angle.
        return Match(position, np.clip(2 - 2 * nearest / unrelated, 0, 1))

    position, certainty = zip(*map_blocks(match_block, row_blocks(len(marks), len(known_marks))), strict=True)
    return Match(np.concatenate(position), np.concatenate(certainty))


def first_copies(marks: FloatArray) -> IntArray:
    """For each row, the first row of the same sample, even if rescaled, rounded or with other missing values."""
    roots, numbers = _Roots.of(marks, marks), np.arange(len(marks))

    def first_of_block(rows: slice) -> IntArray:
        same = roots.cosines(rows, roots) > np.cos(_COPY_ANGLE)
        return np.where(same.any(axis=1), same.argmax(axis=1), numbers[rows])

    return np.concatenate(map_blocks(first_of_block, row_blocks(len(marks), len(marks))))


class _Roots(NamedTuple):
    """The square roots of marker counts, in rows of length 1, and 0 or 1 for whether each was measured and counted."""

    values: FloatArray
    measured: FloatArray
    counted: FloatArray
    most_uncounted: int  # in any row

    @classmethod
    def of(cls, marks: FloatArray, known_marks: FloatArray) -> Self:
        # In units of each marker's mean, so that the largest does not decide alone.
        shares = np.fmax(marks / (gene_means(known_marks) + 1), 0, order="C")
        shares /= shares.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        counted = np.sign(shares, dtype=np.float32)
        return cls(np.sqrt(shares), 1.0 - np.isnan(marks), counted, int((shares == 0).sum(axis=1).max()))

    def cosines(self, rows: slice, other: "_Roots") -> FloatArray:
        """`rows` × the `other` samples, over the markers that both have; 0 where those are too few."""
        cosines, n_markers = self.values[rows] @ other.values.T, self.values.shape[1]
        least_shared = min(_LEAST_SHARED_MARKERS, n_markers)
        if n_markers - self.most_uncounted - other.most_uncounted < least_shared:
            cosines *= self.counted[rows] @ other.counted.T >= least_shared
        if not (self.measured[rows].all() and other.measured.all()):
            lengths = self.values[rows] ** 2 @ other.measured.T
            lengths *= self.measured[rows] @ other.values.T**2
            np.divide(cosines, np.sqrt(lengths, out=lengths), out=cosines, where=cosines > 0)
        return cosines


def _angle(cosines: FloatArray) -> FloatArray:
    return np.arccos(np.minimum(cosines, 1))
