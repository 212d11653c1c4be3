"""The samples of a study: which are used, on what scale, from which patients and in which batches."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from skfrna.analysis.settings import BIOLOGICAL_ROLES, TECHNICAL_ROLES, Settings
from skfrna.cohort import annotate, annotation, annotation_table, drop_annotations, sample_ids
from skfrna.cohort.aligner import COUNT_SCALES
from skfrna.cohort.confounding import check_batch_is_categorical, check_batch_spares_traits
from skfrna.cohort.names import first_few, level_name
from skfrna.cohort.patients import PATIENT, linked_samples, near_copies
from skfrna.cohort.scale import Scale, StatedScale, decide_scale
from skfrna.cohort.validation import UNCONVERTED, check_values, is_empty, refuse_anndata, with_text_gene_names
from skfrna.exceptions import InputError, Option
from skfrna.io import CohortFiles
from skfrna.io.orientation import look_like
from skfrna.io.vocabulary import GENE_NAME
from skfrna.typing import BoolArray

Given: TypeAlias = pd.DataFrame | CohortFiles

# With fewer, a network's correlations and a cross-validation's folds are mostly noise.
MIN_SAMPLES = 10


@dataclass(frozen=True, kw_only=True)
class DiscoveryCohort:
    """A cohort as a study uses it.

    Attributes
    ----------
    X : DataFrame
        The observed values, annotated with each column that has a role, and with ``patient``.
    scale : {"counts", "log_counts", "linear", "log"}
    batch : str or None
        The annotation whose effect is removed; None if there is none, or it has one level.
    left_out : Series
        By sample id, why the sample takes no part.
    copies : DataFrame
        The pairs of :func:`~skfrna.cohort.near_copies`. Each counts as one patient.
    regrouped : list of str
        The samples whose batch was too small to learn, and that were put in another.
    control_qc : DataFrame or None
        What a platform's control probes show.
    """

    X: pd.DataFrame
    scale: Scale
    batch: str | None
    left_out: pd.Series
    copies: pd.DataFrame
    regrouped: list[str]
    control_qc: pd.DataFrame | None

    @property
    def are_counts(self) -> bool:
        """Whether the values are counts, or give them back."""
        return self.scale in COUNT_SCALES

    @property
    def n_patients(self) -> int:
        """The number of patients, near copies counting as one."""
        return int(annotation(self.X, PATIENT).nunique())

    def annotated(self, rows: BoolArray) -> pd.DataFrame:
        """These samples with their annotations and patients, and only one gene, which spares a copy of the cohort."""
        return self.X.iloc[rows, :1]


def discovery_samples(given: Given, settings: Settings) -> DiscoveryCohort:
    """The cohort that the study is fitted on. Whatever would make the analysis wrong is refused here, at once."""
    X, left_out = usable_rows(given, _listed(settings.exclude))
    if len(X) < MIN_SAMPLES:
        raise InputError(f"A study needs {MIN_SAMPLES} samples or more; there are only {first_few(sample_ids(X), 9)}.")
    if settings.clusters is not None and settings.clusters > len(X):
        raise InputError(Option("clusters", settings.clusters), f" is more than the {len(X)} samples.")
    scale = stated_or_evident_scale(given, X, settings.scale)
    copies = near_copies(X)
    X = with_roles(X, settings.columns(), patients_of(X, settings.patient, copies))

    batch, regrouped = settings.batch, []
    if batch is not None:
        check_batch_is_categorical(X, batch)
        named = annotation(X, batch).map(level_name)
        # One sample shows ComBat no spread. The denoiser takes a batch of any size.
        pooled = named if scale in COUNT_SCALES else pool_small_batches(named, 2)
        regrouped = named.index[named != pooled].tolist()
        X = annotate(X, pooled)
        batch = batch if pooled.nunique() > 1 else None
    if batch is not None:
        accounted_for = settings.columns("preserve", *TECHNICAL_ROLES)
        traits = [name for name in settings.columns(*BIOLOGICAL_ROLES) if name not in accounted_for]
        check_batch_spares_traits(X, batch, traits)
    return DiscoveryCohort(
        X=X,
        scale=scale,
        batch=batch,
        left_out=left_out,
        copies=copies,
        regrouped=regrouped,
        control_qc=given.control_qc if isinstance(given, CohortFiles) else None,
    )


def _listed(ids: object) -> list[str]:
    """None, one id or several. An id may be a number."""
    if ids is None:
        return []
    return [str(name) for name in (ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids])]


def usable_rows(given: Given, exclude: list[str]) -> tuple[pd.DataFrame, pd.Series]:
    """The cohort without the samples to `exclude` and the empty ones, and why each of those is left out."""
    files = given if isinstance(given, CohortFiles) else None
    X = files.X if files else given
    refuse_anndata(X, "Study")
    if not isinstance(X, pd.DataFrame):
        raise InputError(f"A study takes a DataFrame of samples × genes, not {type(X).__name__}.")
    values = check_values(X, "Study", allow_nan=True, dtype=UNCONVERTED)
    ids = sample_ids(X).astype(str)
    if files is None and _is_transposed(ids.tolist(), list(map(str, X.columns))):
        raise InputError(f"The rows ({first_few(ids)}) are genes. A study takes samples × genes: pass X.T.")
    already_excluded = files.excluded_samples if files else []
    unknown = [name for name in exclude if name not in ids and name not in already_excluded]
    if unknown:
        raise InputError(Option("exclude"), f" names {first_few(unknown)}; the samples are {first_few(ids)}.")
    excluded = ids.isin(exclude)
    empty = is_empty(values)
    reasons = dict.fromkeys([*ids[empty], *(files.empty_samples if files else [])], "every value is zero or missing")
    reasons |= dict.fromkeys([*ids[excluded], *already_excluded], "excluded")
    left_out = pd.Series(reasons, dtype=object, name="reason").rename_axis("sample")
    dropped = excluded | empty
    return with_text_gene_names(X[~dropped] if dropped.any() else X), left_out


def _is_transposed(rows: list[str], columns: list[str]) -> bool:
    return len(rows) > len(columns) and look_like(GENE_NAME, rows) and not look_like(GENE_NAME, columns)


def stated_or_evident_scale(given: Given, X: pd.DataFrame, stated: StatedScale) -> Scale:
    """The scale that the user or else a tool's own file states, or the only one that the values fit."""
    if stated == "auto" and isinstance(given, CohortFiles):
        stated = given.scale or "auto"
    return decide_scale(X, stated, ask=True)


def with_roles(X: pd.DataFrame, columns: list[str], patients: pd.Series) -> pd.DataFrame:
    """`X` with only these annotations, and its `patients`."""
    table = pd.DataFrame({name: annotation(X, name, allow_missing=True) for name in columns}, sample_ids(X))
    return annotate(drop_annotations(X), table.assign(**{PATIENT: patients}))


def patients_of(X: pd.DataFrame, column: str | None, copies: pd.DataFrame) -> pd.Series:
    """Each sample's patient, under the id of that patient's first sample. Near copies join their patients."""
    ids, n_samples = sample_ids(X), len(X)
    first, second = ids.get_indexer(copies["sample_id"]), ids.get_indexer(copies["copy_id"])
    if column is not None or PATIENT in annotation_table(X):
        named = annotation(X, column or PATIENT, allow_missing=True).reset_index(drop=True).dropna()
        earliest = named.index.to_series().groupby(named, observed=True).transform("min")
        first, second = np.r_[first, earliest.index], np.r_[second, earliest]
    groups = linked_samples(first, second, n_samples)
    return pd.Series(ids.astype(str), ids).groupby(groups).transform("first")


def pool_small_batches(batches: pd.Series, size: int) -> pd.Series:
    """`batches` with those of under `size` samples as one or, if that is still too small, as part of the largest."""
    batches = batches.astype(object)
    sizes = batches.value_counts()
    small = batches.map(sizes) < size
    return batches.mask(small, "(small batches)" if small.sum() >= size else sizes.index[0])
