"""The two forms of the counts: a whole cohort's as they were given, and one tissue's as the model takes them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.depth import gene_shares, library_sizes
from skfrna.preffect.background import Background, find_background
from skfrna.preffect.covariates import Covariates, HandleUnknown
from skfrna.preffect.recognition import Match
from skfrna.typing import BoolArray, FloatArray, IntArray, NameArray


class AnnotatedCounts(NamedTuple):
    """The `counts` of every tissue, with NaN where missing, and `rows`: their numbers under their annotated index."""

    counts: FloatArray
    rows: pd.Series

    @classmethod
    def of(cls, counts: FloatArray, index: pd.Index | None, missing_values: float) -> Self:
        """From `counts` in which `missing_values` marks a missing value too."""
        if not np.isnan(missing_values):
            counts = np.where(counts == missing_values, np.nan, counts)
        return cls(counts, pd.Series(np.arange(len(counts)), index))

    @property
    def ids(self) -> NameArray:
        """The sample ids, as text."""
        return sample_ids(self.rows).to_numpy().astype(str)

    def of_tissue(self, columns: IntArray, rows: slice = slice(None)) -> FloatArray:
        """The counts in a tissue's `columns`."""
        return self.counts[rows] if len(columns) == self.counts.shape[1] else self.counts[rows, columns]

    def has_reads(self, columns: IntArray) -> BoolArray:
        """Whether each row has a read in a tissue's `columns`."""
        return np.fmax.reduce(self.of_tissue(columns), axis=1) > 0


@dataclass(frozen=True)
class TissueCounts:
    """Rows of one tissue. A sample without reads is not `present`, and its counts are taken as missing."""

    counts: FloatArray  # single precision, less the background, NaN where missing
    background: FloatArray  # a column of zeros if no batch has any
    depth: FloatArray
    design: FloatArray
    present: BoolArray
    match: Match

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, rows: slice | IntArray) -> "TissueCounts":
        """Some of the rows."""
        return TissueCounts(
            counts=self.counts[rows],
            background=self.background[rows],
            depth=self.depth[rows],
            design=self.design[rows],
            present=self.present[rows],
            match=self.match.take(rows),
        )


@dataclass(frozen=True)
class Reader:
    """Turns a cohort into one tissue's `TissueCounts`."""

    columns: IntArray
    genes: IntArray  # codes that the tissues share
    covariates: Covariates
    shares: FloatArray  # of each gene in the training cohort's reads
    background: Background

    @classmethod
    def learn(cls, cohort: AnnotatedCounts, columns: IntArray, genes: IntArray, covariates: Covariates) -> Self:
        """Find the genes' shares and the batches' backgrounds, from the samples with reads."""
        has_reads = cohort.has_reads(columns)
        counts = cohort.of_tissue(columns) if has_reads.all() else cohort.of_tissue(columns)[has_reads]
        shares = gene_shares(counts)
        membership = covariates.membership(covariates.design(cohort.rows[has_reads], "error"))
        background = find_background(counts, membership, library_sizes(counts, shares))
        return cls(columns=columns, genes=genes, covariates=covariates, shares=shares, background=background)

    def with_batches_of(self, cohort: AnnotatedCounts) -> Self:
        """This reader, knowing the new batches of `cohort` too."""
        return replace(self, covariates=self.covariates.with_batches_of(cohort.rows[cohort.has_reads(self.columns)]))

    def design(self, cohort: AnnotatedCounts, handle_unknown: HandleUnknown) -> FloatArray:
        """Samples × terms."""
        if len(self.columns) == cohort.counts.shape[1]:
            return self.covariates.design(cohort.rows, handle_unknown)
        # A patient who lacks a tissue has no batch for it.
        annotated = cohort.has_reads(self.columns)
        design = np.tile(self.covariates.average(), (len(annotated), 1))
        design[annotated] = self.covariates.design(cohort.rows[annotated], handle_unknown)
        return design

    def read(self, measured: FloatArray, design: FloatArray, match: Match) -> TissueCounts:
        """This tissue's `measured` counts as samples, each with its total count as its depth."""
        counts = measured.astype(np.float32, order="C")
        depth = library_sizes(counts, self.shares)
        background = self.background.of(self.covariates.membership(design), depth).astype(np.float32)
        if background.any():
            counts = np.maximum(counts - background, 0)
            depth = library_sizes(counts, self.shares)
        present = depth > 0
        counts[~present] = np.nan
        return TissueCounts(
            counts=counts, background=background, depth=depth, design=design, present=present, match=match
        )

    def hide(self, samples: TissueCounts, hidden: BoolArray) -> TissueCounts:
        """`samples` without the counts of a mask, which has a value for each gene or for each count."""
        counts = np.where(hidden, np.float32(np.nan), samples.counts)
        depth = library_sizes(counts, self.shares)
        return replace(samples, counts=counts, depth=depth, present=depth > 0)
