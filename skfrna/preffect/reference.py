"""A reference cohort: other samples, perhaps of other genes and batches, that show how the genes vary together."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation_table, sample_ids
from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.cohort.validation import check_values
from skfrna.exceptions import InputError
from skfrna.preffect import input_counts
from skfrna.preffect.covariates import Covariates
from skfrna.preffect.holdout import MIN_SAMPLES, split_tissue
from skfrna.preffect.linear import fit as linear_fit
from skfrna.preffect.linear.factors import Tuning
from skfrna.preffect.recognition import choose_markers, first_copies, recognise
from skfrna.runtime import require_memory
from skfrna.typing import BoolArray, Cohort, FloatArray, IntArray

# Each gene is predicted from the others.
_LEAST_GENES = 2


class ReferenceCohort(NamedTuple):
    """The reference's counts of the genes that it shares with the cohort, and their `columns` in that."""

    cohort: input_counts.AnnotatedCounts
    columns: IntArray


def read_reference(reference: pd.DataFrame | None, X: Cohort, missing_values: float) -> ReferenceCohort | None:
    """Check `reference`, and match its genes to those of `X` by name."""
    if reference is None:
        return None
    if not (isinstance(reference, pd.DataFrame) and isinstance(X, pd.DataFrame)):
        raise ValueError("The genes of reference_cohort are matched by name, so it and X must be DataFrames of counts.")
    genes, theirs = X.columns.map(str), reference.columns.map(str)
    refuse_duplicates(theirs[theirs.isin(genes)], "gene names in the reference cohort")
    columns = np.flatnonzero(genes.isin(theirs))
    if len(columns) < _LEAST_GENES:
        raise InputError(
            f"The reference cohort has {len(columns)} of the cohort's genes: its own are named like "
            f"{first_few(theirs, 3)}, and the cohort's like {first_few(genes, 3)}.",
            advice="Give both the same names, for example with GeneMapper.",
        )
    shared = reference.iloc[:, theirs.get_indexer_for(genes[columns])]
    counts = check_values(shared, "The reference cohort", counts=True, allow_nan=True, min_samples=MIN_SAMPLES)
    if not (counts > 0).any():
        raise InputError("The reference cohort has no reads of the cohort's genes.")
    require_memory(linear_fit.BYTES_PER_COUNT * counts.size, "The reference cohort", "Keep fewer genes or samples.")
    return ReferenceCohort(input_counts.AnnotatedCounts.of(counts, reference.index, missing_values), columns)


def fit_reference(
    reference: ReferenceCohort,
    cohort: input_counts.AnnotatedCounts,
    reader: input_counts.Reader,
    tuning: Tuning,
    zero_inflated: bool,
) -> linear_fit.Reference | None:
    """The linear path of the reference's part of one tissue; None if the reference lacks that tissue."""
    usable = np.isin(reference.columns, reader.columns) & (reference.cohort.counts > 0).any(axis=0)
    if usable.sum() < _LEAST_GENES:
        return None
    counts, columns = reference.cohort.counts[:, usable], reference.columns[usable]
    # Dropping them would not do: under cross-validation the held-out samples would stay, and predict themselves.
    overlap = _also_in(counts, cohort.counts[:, columns])
    if overlap.any():
        raise InputError(
            f"Samples {first_few(sample_ids(reference.cohort.rows)[overlap])} of the reference cohort are in the "
            "cohort itself. Take all of your samples out of the reference, including those held out for testing."
        )
    rows = (counts > 0).any(axis=1)
    if rows.sum() < MIN_SAMPLES:
        raise InputError(f"The reference cohort needs {MIN_SAMPLES} samples with reads; it has {rows.sum()}.")
    others = input_counts.AnnotatedCounts(counts[rows], reference.cohort.rows[rows])
    batch = reader.covariates.batch
    annotations = annotation_table(others.rows)
    has_batches = batch in annotations and annotations[batch].notna().all()
    covariates = Covariates.learn(others.rows, batch if has_batches else None, remove=[], preserve=[])
    genes = np.arange(len(columns))
    split = split_tissue(others, input_counts.Reader.learn(others, genes, genes, covariates), tuning.rng)
    split.require_samples("the reference cohort")
    masked = split.learned_from(split.masked)
    draft = linear_fit.first_fit(masked, split.held_out, tuning, zero_inflated=zero_inflated, preserved=slice(0))
    samples = split.learned_from(split.full)
    model = linear_fit.refit(draft, samples, tuning).model
    return linear_fit.Reference(np.searchsorted(reader.columns, columns), model, samples, covariates)


def _also_in(counts: FloatArray, known: FloatArray) -> BoolArray:
    """Which rows of `counts` are samples of `known`. Through the reference, those would predict themselves."""
    markers = choose_markers(known)
    marks, known_marks = counts[:, markers], known[:, markers]
    distinct = known_marks[np.unique(first_copies(known_marks))]
    return recognise(marks, distinct).certainty > 0
