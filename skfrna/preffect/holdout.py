"""One tissue's data for a fit: which samples it learns from, and which of their counts are hidden meanwhile."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from skfrna.preffect.fitted_model import TrainingSamples
from skfrna.preffect.input_counts import AnnotatedCounts, Reader, TissueCounts
from skfrna.preffect.linear.low_rank import HiddenEntries
from skfrna.preffect.recognition import Match, choose_markers, first_copies, recognise
from skfrna.typing import FloatArray, IntArray

# With fewer, nothing is left to predict from once a sample and the gene means are taken out.
MIN_SAMPLES = 3
# Enough to tune on, and so few that the tuned model is much like the final one.
_HIDDEN_SHARE, _MOST_HIDDEN_PER_SAMPLE = 0.15, 256
# With fewer genes, two samples may have equal counts by chance.
_GENES_TO_TELL_COPIES = 20


@dataclass(frozen=True)
class Split:
    """Every row of the cohort, in `full` and `masked` by its `hidden_genes`. The linear path learns from `rows`.

    Those are the `training` samples, which follow the ones `kept` of an earlier fit.
    """

    reader: Reader
    full: TissueCounts
    masked: TissueCounts
    hidden_genes: IntArray
    rows: IntArray
    training: TrainingSamples
    kept: IntArray

    def require_samples(self, name: str) -> None:
        """Raise a `ValueError` if the cohort called `name` has too few samples to learn from."""
        if not len(self.rows):
            raise ValueError(f"PreffectImputer needs {MIN_SAMPLES} different samples with reads, and {name} has fewer.")

    def learned_from(self, samples: TissueCounts) -> TissueCounts:
        """The `rows` of `full` or `masked`."""
        return samples if len(self.rows) == len(samples) else samples.take(self.rows)

    @property
    def hidden_counts(self) -> FloatArray:
        """Shaped like `hidden_genes`; NaN in the rows that are not learned from."""
        counts = np.full(self.hidden_genes.shape, np.nan, np.float32)
        counts[self.rows] = self.full.counts[self.rows[:, None], self.hidden_genes[self.rows]]
        return counts

    @property
    def held_out(self) -> HiddenEntries:
        """The hidden counts of the `rows`, which are numbered among themselves."""
        genes = self.hidden_genes[self.rows]
        numbers = np.repeat(np.arange(len(genes)), genes.shape[1])
        return HiddenEntries(numbers, genes.ravel(), self.hidden_counts[self.rows].ravel())


def split_tissue(
    cohort: AnnotatedCounts, reader: Reader, rng: np.random.Generator, earlier: TrainingSamples | None = None
) -> Split:
    """Set `cohort` up as a tissue's training samples, after the `earlier` ones."""
    measured, design = cohort.of_tissue(reader.columns), reader.design(cohort, "average").astype(np.float32)
    full = reader.read(measured, design, Match.exact(np.full(len(design), -1)))
    markers = choose_markers(full.counts) if earlier is None else earlier.markers
    marks = measured[:, markers].astype(np.float32)

    # A sample that is there twice would predict itself, so only its first copy is learned from.
    numbers = np.arange(len(full))
    first_copy = first_copies(marks) if len(reader.columns) >= _GENES_TO_TELL_COPIES else numbers
    rows = np.flatnonzero(full.present & (first_copy == numbers))
    if len(rows) < MIN_SAMPLES:
        rows = rows[:0]
    kept = numbers[:0]
    if earlier is not None:
        # Likewise a sample of an earlier fit gives way to its new self.
        full = replace(full, match=recognise(marks, earlier.marks))
        kept = np.setdiff1d(np.arange(len(earlier.ids)), full.match.recognised[rows])
    if len(rows):
        position = np.full(len(full), -1)
        position[rows] = len(kept) + np.arange(len(rows))
        full = replace(full, match=Match.exact(position[first_copy]))

    training = TrainingSamples(
        markers=markers,
        marks=marks[rows],
        ids=cohort.ids[rows],
        design=design[rows],
        anchors=np.empty((len(rows), 0), np.float32),
    )
    masked, hidden_genes = _hide_counts(full, reader, rng)
    return Split(
        reader=reader, full=full, masked=masked, hidden_genes=hidden_genes, rows=rows, training=training, kept=kept
    )


def _hide_counts(samples: TissueCounts, reader: Reader, rng: np.random.Generator) -> tuple[TissueCounts, IntArray]:
    """`samples` without some genes of each row, and those genes."""
    n_samples, n_genes = samples.counts.shape
    # Windows of one shuffled ring of genes hide every gene about equally often.
    window = np.arange(min(ceil(_HIDDEN_SHARE * n_genes), _MOST_HIDDEN_PER_SAMPLE))
    starts = rng.permutation(n_samples) * n_genes // n_samples
    hidden_genes = rng.permutation(n_genes)[(starts[:, None] + window) % n_genes]
    hidden = np.zeros(samples.counts.shape, bool)
    np.put_along_axis(hidden, hidden_genes, True, axis=1)
    masked = reader.hide(samples, hidden)
    # A sample whose every read is hidden keeps its depth.
    depth = np.where(masked.present, masked.depth, samples.depth)
    return replace(masked, depth=depth, present=samples.present), hidden_genes
