"""The clusterer's input, and which of its samples take part in a fit."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cluster.consensus.structure import SMALLEST_GROUP
from skfrna.cluster.failed_libraries import FlatRule, learn_flat_rule
from skfrna.cluster.graph.cohort_views import CohortViews, view_cohort
from skfrna.cluster.graph.views import MIN_GENES_FOR_PROFILE
from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import first_few
from skfrna.cohort.outcomes import per_sample
from skfrna.cohort.patients import patient_codes
from skfrna.cohort.validation import check_cohort
from skfrna.exceptions import InputError
from skfrna.typing import BoolArray, Cohort, FloatArray, IntArray, Model, PerSample


class ChosenSamples(NamedTuple):
    """A cohort's values, which of its samples take part in the fit, and the rule that found its failed libraries."""

    values: FloatArray
    in_fit: BoolArray
    flat_rule: FlatRule | None

    def views(self, X: Cohort, n_jobs: int | None) -> CohortViews:
        """The views of the samples that take part. `X` is the cohort as it was given, with its annotations."""
        values = self.values if self.in_fit.all() else self.values[self.in_fit]
        annotated = X if isinstance(X, pd.DataFrame) else self.values
        return view_cohort(values, partial(_patients, annotated, self.in_fit), n_jobs)

    def spread(self, fitted: np.ndarray, fill: float, axis: int = -1) -> np.ndarray:
        """An array over the samples in the fit, with `fill` for the others along `axis`."""
        if self.in_fit.all():
            return fitted
        before = np.cumsum(self.in_fit)[~self.in_fit]
        return np.insert(fitted, before, fill, axis=axis)


def choose_samples(estimator: Model, X: Cohort, leave_out: PerSample | None) -> ChosenSamples:
    """Validate `X` for the ``fit`` of `estimator`, which records the genes, and set the failed libraries aside."""
    values = check_expression(estimator, X, reset=True)
    wanted = _wanted_samples(X, values, leave_out)
    flat_rule = learn_flat_rule(values, np.sum(~np.isnan(values), axis=1) > 0)
    in_fit = wanted & ~flat_rule.marks(values) if flat_rule else wanted
    if in_fit.sum() < SMALLEST_GROUP:
        raise InputError(
            f"Only {in_fit.sum()} samples can be clustered, and {SMALLEST_GROUP} are needed. "
            "The others have about the same value for every gene, as failed libraries do."
        )
    return ChosenSamples(values, in_fit, flat_rule)


def check_expression(estimator: Model, X: Cohort, *, reset: bool) -> FloatArray:
    """The values of `X`, in which each sample has some gene."""
    smallest = SMALLEST_GROUP if reset else 1
    values = check_cohort(estimator, X, reset=reset, min_samples=smallest, dtype=[np.float64, np.float32])
    empty = np.isnan(values).all(axis=1)
    if empty.any() and not reset:
        raise ValueError(f"Every gene is NaN in samples {first_few(sample_ids(X)[empty])}.")
    return values


def _wanted_samples(X: Cohort, values: FloatArray, leave_out: PerSample | None) -> BoolArray:
    """Which samples the caller wants fitted. Each of them needs half of the genes that are measured."""
    wanted = np.ones(len(values), bool)
    if leave_out is not None:
        marks = np.asarray(per_sample(leave_out, X, "leave_out"))
        if marks.dtype != bool:
            raise ValueError(f"leave_out must be True or False for each sample; got values of type {marks.dtype}.")
        wanted = ~marks
    if wanted.sum() < SMALLEST_GROUP:
        raise InputError(f"leave_out leaves {wanted.sum()} samples to fit; at least {SMALLEST_GROUP} are needed.")
    missing = np.isnan(values)
    empty, scant = wanted & missing.all(axis=1), wanted & mostly_missing(missing)
    if empty.any():
        raise ValueError(f"Every gene is NaN in samples {first_few(sample_ids(X)[empty])}.")
    if scant.any():
        n_genes = np.sum(~missing.all(axis=0))
        raise ValueError(
            f"Samples {first_few(sample_ids(X)[scant])} lack more than half of the {n_genes} measured genes, and would "
            "cluster by their missing values. Keep the genes that the samples share, or leave these samples out."
        )
    return wanted


def mostly_missing(missing: BoolArray) -> BoolArray:
    """Which samples lack more than half of the genes that any sample has."""
    n_genes = np.sum(~missing.all(axis=0))
    return (2 * np.sum(~missing, axis=1) < n_genes) & (n_genes >= MIN_GENES_FOR_PROFILE)


def _patients(X: Cohort, in_fit: BoolArray) -> IntArray:
    return patient_codes(X)[in_fit]
