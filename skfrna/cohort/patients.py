"""Which samples are one patient's: by annotation or, failing that, because their values are near copies."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skfrna.cohort.annotations import annotate, annotation, sample_ids
from skfrna.cohort.copies import copy_positions
from skfrna.cohort.names import level_name
from skfrna.cohort.scale import StatedScale
from skfrna.decisions import record
from skfrna.typing import Cohort, IntArray, Outcome, PerSample

PATIENT = "patient"
# The annotation in which `with_fold_units` keeps its result.
_FOLD_UNIT = "fold_unit"


def has_patients(X: Cohort | Outcome | None) -> bool:
    """Whether `X` has the annotation ``patient``."""
    return isinstance(X, pd.DataFrame | pd.Series) and PATIENT in X.index.names[1:]


def patient_codes(X: Cohort, scale: StatedScale = "auto") -> IntArray:
    """One integer per sample, from 0 up in order of appearance, shared by the samples of one patient.

    The annotation ``patient`` decides, and a sample without a value is a patient of its own. Without that
    annotation, :func:`near_copies` are one patient.

    Examples
    --------
    >>> from skfrna import annotate
    >>> X = pd.DataFrame({"ESR1": [5, 9, 7]})
    >>> patient_codes(annotate(X, pd.Series(["Ann", None, "Ann"], name="patient")))
    array([0, 1, 0])
    """
    n_samples = len(sample_ids(X))
    if not has_patients(X):
        return linked_samples(*copy_positions(X, scale), n_samples)
    # As text, since sheets that were put together may have one patient as 7 and as "7".
    codes = pd.factorize(annotation(X, PATIENT, allow_missing=True).map(level_name, na_action="ignore"))[0]
    return pd.factorize(np.where(codes < 0, n_samples + np.arange(n_samples), codes))[0]


def fold_units(X: Cohort, copies: pd.DataFrame | None = None) -> IntArray:
    """One integer per sample, shared by those that no fold may part: a patient's, and near copies of any patient.

    `copies` is a table of :func:`near_copies`, if one is at hand. Its samples that `X` lacks are ignored.
    """
    if isinstance(X, pd.DataFrame) and _FOLD_UNIT in X.index.names:
        return pd.factorize(annotation(X, _FOLD_UNIT))[0]
    samples = np.arange(len(sample_ids(X)))
    patients = patient_codes(X) if has_patients(X) else samples
    if copies is None:
        first, second = copy_positions(X)
    else:
        first, second = (sample_ids(X).get_indexer_for(copies[column]) for column in ("sample_id", "copy_id"))
    present = (first >= 0) & (second >= 0)
    return linked_samples(patients[first[present]], patients[second[present]], len(samples))[patients]


def with_fold_units(X: pd.DataFrame, copies: pd.DataFrame | None = None) -> pd.DataFrame:
    """`X` annotated with its `fold_units`, so that no step or fold searches for the near `copies` again."""
    return annotate(X, pd.Series(fold_units(X, copies), sample_ids(X), name=_FOLD_UNIT))


def replicate_codes(X: Cohort, groups: PerSample, scale: StatedScale = "auto") -> IntArray:
    """The `patient_codes` for a comparison of `groups`, which are missing for the samples that take no part.

    If near copies would leave most groups one patient each, they are the design's replicates, as in a cell line's
    treatments in triplicate, and each counts.
    """
    patients = patient_codes(X, scale)
    if has_patients(X):
        return patients
    compared = pd.DataFrame({"patient": patients, "group": np.asarray(groups)}, sample_ids(X)).dropna()
    copies = compared.index[compared["patient"].duplicated(keep=False)]
    if (compared.groupby("group", sort=False)["patient"].nunique() == 1).mean() > 0.5:
        record("assumed", "replicates", copies, "they are near copies, but their groups have no other", PATIENT)
        return np.arange(len(patients))
    record("merged", "samples", copies, "near copies count as one patient", PATIENT)
    return patients


def linked_samples(first: IntArray, second: IntArray, n_samples: int) -> IntArray:
    """One integer per sample, in order of appearance, shared by the samples that a chain of these pairs joins."""
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(n_samples, n_samples))
    return pd.factorize(connected_components(links, directed=False)[1])[0]
