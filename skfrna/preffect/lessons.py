"""What one tissue learns from a cohort: which samples, which batches, and which counts are hidden meanwhile."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skfrna.cohort.depth import library_sizes
from skfrna.preffect import fitting
from skfrna.preffect.blank import MIN_SAMPLES
from skfrna.preffect.identity import Match, first_copies
from skfrna.preffect.model import Cohort, Reading, Tissue
from skfrna.preffect.tissue import Samples, TissueModel

_HIDDEN_SHARE, _MOST_HIDDEN_PER_SAMPLE = 0.15, 256
# With fewer genes, two samples may have equal counts by chance.
_GENES_TO_TELL_COPIES = 20


class Lesson(NamedTuple):
    """One tissue's data for a fit: the linear path learns the `free` terms from the `rows` of the cohort."""

    tissue: Tissue
    start: TissueModel
    full: Reading
    masked: Reading
    hidden_genes: np.ndarray
    rows: np.ndarray
    free: Tensor

    def tune(self, tuning: fitting.Tuning) -> fitting.Draft | None:
        """The linear path without the hidden counts; None if the cohort lacks this tissue."""
        if not len(self.rows):
            return None
        masked, full = (reading.take(self.rows).samples(self.start) for reading in (self.masked, self.full))
        held_out = full.counts.masked_fill_(~masked.counts.isnan(), torch.nan)
        return fitting.tune(self.start, masked, self.free, held_out, tuning, self.tissue.conditions.preserved_terms)

    def refit(self, draft: fitting.Draft | None, tuning: fitting.Tuning) -> fitting.Draft | None:
        """The linear path with them."""
        if draft is None:
            return None
        return fitting.refit(draft, self.start, self.full.take(self.rows).samples(self.start), self.free, tuning)


def prepare_lesson(tissue: Tissue, cohort: Cohort, device: torch.device, rng: np.random.Generator) -> Lesson:
    """Set `cohort` up as further training samples of `tissue`, which may be blank."""
    tissue, full, free = _with_new_batches(tissue, cohort)
    marks, fresh = full.measured[:, tissue.markers].astype(np.float32), not len(tissue.ids)

    # A sample that is there twice would predict itself, so only its first copy is learned from.
    numbers = np.arange(len(marks))
    first_copy = first_copies(marks, full.sums) if len(tissue.columns) >= _GENES_TO_TELL_COPIES else numbers
    rows = np.flatnonzero(full.present & (first_copy == numbers))
    if len(rows) < MIN_SAMPLES:
        if fresh:
            raise ValueError(f"PreffectImputer needs {MIN_SAMPLES} different samples with reads; got {len(rows)}.")
        rows = rows[:0]
    # Likewise a sample of an earlier fit gives way to its new self.
    kept = np.setdiff1d(np.arange(len(tissue.ids)), full.match.position[rows])
    kept_design = np.pad(tissue.design[kept], [(0, 0), (0, full.design.shape[1] - tissue.design.shape[1])])
    if len(rows):
        position = np.full(len(numbers), -1)
        position[rows] = len(kept) + np.arange(len(rows))
        full = full._replace(match=Match(position[first_copy], position >= 0))
        tissue = replace(
            tissue,
            marks=np.vstack([tissue.marks[kept], marks[rows]]),
            # The baseline is about to move, so no earlier sample will meet its stored profile exactly.
            sums=np.append(np.full(len(kept), np.nan), full.sums[rows]),
            ids=np.append(tissue.ids[kept], full.ids[rows]),
            design=np.vstack([kept_design, full.design[rows]], dtype=np.float32),
            anchors=tissue.anchors[kept],
        )

    masked, hidden_genes = _hide_counts(full, tissue.shares, rng)
    if fresh:
        some = masked.take(rows)
        samples = Samples.on(some.counts, some.depth, some.design, some.match, device, torch.float32)
        start, free = fitting.mean_model(samples, tissue.linear["zero_inflated"]), np.arange(some.design.shape[1])
    else:
        start = _linear_path(tissue, device)
        start = fitting.with_samples(start, kept, start.scale.new_tensor(kept_design))
        free = np.zeros(1, int) if tissue.conditions.batch is None else free
    return Lesson(tissue, start, full, masked, hidden_genes, rows, torch.tensor(free, device=device))


def learn_new_batches(tissue: Tissue, cohort: Cohort, device: torch.device) -> Tissue:
    """`tissue` with the effects of the batches in `cohort` that it does not know."""
    tissue, reading, free = _with_new_batches(tissue, cohort)
    linear = _linear_path(tissue, device)
    if len(free):
        samples = reading.take(reading.present & reading.design[:, free].any(axis=1)).samples(linear)
        linear = fitting.learn_batches(linear, samples, torch.tensor(free, device=device))
    return replace(tissue, linear=linear.to_arrays())


def _with_new_batches(tissue: Tissue, cohort: Cohort) -> tuple[Tissue, Reading, np.ndarray]:
    """The tissue with every batch of `cohort`, its reading, and the terms of the batches that are new."""
    n_known = tissue.conditions.n_terms
    tissue = replace(tissue, conditions=tissue.conditions.with_batches_of(cohort.rows_with_reads(tissue.columns)))
    return tissue, tissue.read(cohort, "average"), np.arange(n_known, tissue.conditions.n_terms)


def _linear_path(tissue: Tissue, device: torch.device) -> TissueModel:
    return fitting.with_terms(TissueModel.from_arrays(tissue.linear, device, torch.float32), tissue.conditions.n_terms)


def _hide_counts(reading: Reading, shares: np.ndarray, rng: np.random.Generator) -> tuple[Reading, np.ndarray]:
    """`reading` without some genes of each row, and those genes."""
    n_samples, n_genes = reading.counts.shape
    # Windows of one shuffled ring of genes hide every gene about equally often.
    window = np.arange(min(math.ceil(_HIDDEN_SHARE * n_genes), _MOST_HIDDEN_PER_SAMPLE))
    starts = rng.permutation(n_samples) * n_genes // n_samples
    hidden_genes = rng.permutation(n_genes)[(starts[:, None] + window) % n_genes]
    counts = reading.counts.astype(np.float32)
    np.put_along_axis(counts, hidden_genes, np.nan, axis=1)
    depth = library_sizes(counts, shares)
    return reading._replace(counts=counts, depth=np.where(depth > 0, depth, reading.depth)), hidden_genes
