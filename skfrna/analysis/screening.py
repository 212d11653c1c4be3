"""Which of a cohort's samples a study uses, on what scale, and whose they are."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import pandas as pd

from skfrna.analysis.settings import BIOLOGICAL_ROLES, TECHNICAL_ROLES, Settings
from skfrna.cohort import annotate, annotation, annotation_table, drop_annotations, sample_ids
from skfrna.cohort.aligner import COUNT_SCALES
from skfrna.cohort.confounding import check_batch_is_categorical, check_batch_spares_traits
from skfrna.cohort.copies import near_copies
from skfrna.cohort.groups import is_categorical
from skfrna.cohort.names import first_few, level_name
from skfrna.cohort.patients import PATIENT, fold_units, patient_codes
from skfrna.cohort.scale import MEANINGS, Scale, StatedScale, decide_scale
from skfrna.cohort.validation import UNCONVERTED, check_values, is_empty, refuse_anndata, with_text_gene_names
from skfrna.decisions import decisions_in, record
from skfrna.exceptions import InputError, Option
from skfrna.io import CohortFiles
from skfrna.io.barcodes import normal_barcodes
from skfrna.io.vocabulary import GENE_NAME, look_like
from skfrna.preprocessing import sample_qc
from skfrna.preprocessing.gene_quality import gene_qc
from skfrna.typing import BoolArray

Given: TypeAlias = pd.DataFrame | CohortFiles

# With fewer, a network's correlations and a cross-validation's folds are mostly noise.
MIN_SAMPLES = 10


@dataclass(frozen=True, kw_only=True)
class StudyCohort:
    """A cohort without the samples that cannot be used.

    Attributes
    ----------
    X : DataFrame
        The observed values, with ``patient`` among their annotations.
    scale : {"counts", "log_counts", "linear", "log"}
    stated_patients : bool
        Whether the user named the patients. If not, near copies stand in for them.
    left_out : Series
        By sample id, why the sample takes no part.
    copies : DataFrame
        The pairs of :func:`~skfrna.cohort.near_copies`.
    qc : DataFrame
        The :func:`~skfrna.preprocessing.sample_qc` of the samples in `X`, and of the failed libraries.
    annotations : DataFrame
        The annotations of the samples in `qc`.
    normals : list of str
        The samples in `X` that are known to be normal tissue.
    control_qc : DataFrame or None
        What a platform's control probes show.
    batch : str or None
        The annotation whose effect is removed; None if there is none, or it has one level.
    """

    X: pd.DataFrame
    scale: Scale
    stated_patients: bool
    left_out: pd.Series
    copies: pd.DataFrame
    qc: pd.DataFrame
    annotations: pd.DataFrame
    normals: list[str]
    control_qc: pd.DataFrame | None
    batch: str | None = None

    @property
    def are_counts(self) -> bool:
        """Whether the values are counts, or give them back."""
        return self.scale in COUNT_SCALES

    @property
    def n_patients(self) -> int:
        """The number of patients in `X`."""
        return int(annotation(self.X, PATIENT).nunique())

    def annotated(self, rows: BoolArray | slice = slice(None)) -> pd.DataFrame:
        """These samples with their annotations and patients, and only one gene, which spares a copy of the cohort."""
        return self.X.iloc[rows, :1]


def discovery_cohort(given: Given, settings: Settings, exclude: list[str]) -> StudyCohort:
    """The cohort as the study uses it. Whatever would make the analysis wrong is refused here, at once."""
    tested = settings.columns("outcome", "compare", "design")
    screened = screen(given, settings, settings.scale, tested, exclude, MIN_SAMPLES)
    X = screened.X
    if settings.clusters is not None and settings.clusters > len(X):
        raise InputError(Option("clusters", settings.clusters), f" is more than the {len(X)} samples.")
    for name in settings.columns("patient"):
        annotation(X, name, allow_missing=True)
    qc = screened.qc.join(gene_qc(X, settings.sex, scale=screened.scale))
    X = with_roles(X, settings.columns())

    batch = settings.batch
    if batch is not None:
        check_batch_is_categorical(X, batch)
        named = annotation(X, batch).map(level_name)
        if settings.reference_batch is not None and level_name(settings.reference_batch) not in set(named):
            finding = f" is none of the batches {first_few(named.unique(), 10)}."
            raise InputError(Option("reference_batch", settings.reference_batch), finding)
        # One sample shows ComBat no spread. The denoiser takes a batch of any size.
        is_denoised = screened.are_counts and settings.runs("denoising")
        pooled = named if is_denoised else pool_small_batches(named, 2)
        X = annotate(X, pooled)
        batch = batch if pooled.nunique() > 1 else None
    if batch is not None:
        accounted_for = [*settings.columns("preserve", "patient", *TECHNICAL_ROLES), PATIENT]
        traits = [name for name in settings.columns(*BIOLOGICAL_ROLES) if name not in accounted_for]
        check_batch_spares_traits(X, batch, traits)
    return replace(screened, X=X, qc=qc, batch=batch)


def screen(
    given: Given, settings: Settings, scale: StatedScale, tested: list[str], exclude: list[str], least: int = 1
) -> StudyCohort:
    """Leave out what is excluded, empty or failed, and decide the scale and the patients.

    Normal tissue is left out too, unless one of the `tested` annotations is the tissue. At `least` so many must stay.
    """
    files = given if isinstance(given, CohortFiles) else None
    X = _checked_table(files.X if files else given, from_files=files is not None)
    ids = sample_ids(X).astype(str)
    left_out: dict[str, str] = {}
    if files:
        for decision in decisions_in(files.decisions):
            record(**vars(decision))
            if (decision.action, decision.option) == ("left out", "exclude"):
                # The reader has seen to these, which may also be genes or traits.
                exclude = [name for name in exclude if name not in decision.names]
        left_out |= dict.fromkeys(files.empty_samples, "every value is zero or missing")
        left_out |= dict.fromkeys(files.excluded_samples, "excluded")

    def leave_out(names: Iterable[str], why: str, option: str = "") -> None:
        new = [name for name in names if name not in left_out]
        left_out.update(dict.fromkeys(new, why))
        record("left out", "samples", new, why, option)

    def remaining(table: pd.DataFrame) -> pd.DataFrame:
        dropped = sample_ids(table).astype(str).isin(list(left_out))
        return table[~dropped] if dropped.any() else table

    unknown = [name for name in exclude if name not in ids and name not in left_out]
    if unknown:
        raise InputError(Option("exclude"), f" names {first_few(unknown)}; the samples are {first_few(ids)}.")
    leave_out(exclude, "excluded", "exclude")
    leave_out(ids[is_empty(X.to_numpy())], "every value is zero or missing")
    normals = files.normal_samples if files else normal_barcodes(ids)
    about_tissue = any(is_tissue(X, name, normals) for name in tested)
    if not (settings.keep_normals or about_tissue):
        leave_out(normals, "normal tissue, by the barcode or the GDC's sheet", "keep_normals")
    X = remaining(X)
    if not len(X):
        raise _too_few_samples(X, left_out, least)

    decided = _decide_scale(X, (files.scale or "auto") if files and scale == "auto" else scale)
    copies = near_copies(X, scale=decided)
    patient = settings.patient if settings.patient in X.index.names[1:] else PATIENT
    stated_patients = patient in X.index.names[1:]
    X = _with_patients(X, patient if stated_patients else None, copies)
    qc, annotations = sample_qc(X, scale=decided, copies=copies), annotation_table(X)
    if not settings.keep_failed:
        leave_out(qc.index[qc["failed"]].astype(str), "failed libraries", "keep_failed")
    X = remaining(X)
    if len(X) < least:
        raise _too_few_samples(X, left_out, least)
    # Libraries of genomic DNA resemble one another, whoever they are from.
    copies = copies[copies[["sample_id", "copy_id"]].isin(set(sample_ids(X))).all(axis=1)]
    return StudyCohort(
        X=X,
        scale=decided,
        stated_patients=stated_patients,
        left_out=pd.Series(left_out, dtype=object, name="reason").rename_axis("sample"),
        copies=copies,
        qc=qc,
        annotations=annotations,
        normals=[name for name in normals if name not in left_out],
        control_qc=files.control_qc if files else None,
    )


def is_tissue(X: pd.DataFrame, name: str, normals: list[str]) -> bool:
    """Whether the annotation `name` tells the `normals` from the tumours: no level of it has both."""
    if name not in X.index.names[1:]:
        return False
    levels, is_normal = annotation(X, name, allow_missing=True), sample_ids(X).astype(str).isin(normals)
    of_normals, of_tumours = set(levels[is_normal].dropna()), set(levels[~is_normal].dropna())
    return bool(is_categorical(levels) and of_normals and of_tumours and of_normals.isdisjoint(of_tumours))


def _too_few_samples(X: pd.DataFrame, left_out: dict[str, str], least: int) -> InputError:
    """The error for a cohort that has under `least` samples, with why any others were left out."""
    there_are = f"only {first_few(sample_ids(X), 9)}" if len(X) else "none"
    reasons = pd.Series(left_out, dtype=object).value_counts()
    others = "".join(f" Left out: {number} ({reason})." for reason, number in reasons.items())
    options: list[str | Option] = []
    for word, option in (("normal", "keep_normals"), ("failed", "keep_failed")):
        if any(reason.startswith(word) for reason in reasons.index):
            options += [" ", Option(option, True), " keeps those."]
    return InputError(f"A study needs {least} samples or more; there are {there_are}.{others}", *options)


def with_roles(X: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """`X` with only these annotations, and ``patient``."""
    table = {name: annotation(X, name, allow_missing=True) for name in [*columns, PATIENT]}
    return annotate(drop_annotations(X), pd.DataFrame(table, sample_ids(X)))


def pool_small_batches(batches: pd.Series, size: int) -> pd.Series:
    """`batches` with those of under `size` samples as one or, if that is still too small, as part of the largest."""
    batches = batches.astype(object)
    sizes = batches.value_counts()
    small = batches.map(sizes) < size
    pooled = batches.mask(small, "(small batches)" if small.sum() >= size else sizes.index[0])
    why = f"a batch of under {size} samples cannot be adjusted, so they were put in another"
    record("merged", "the batches of samples", batches.index[pooled != batches], why, "batch")
    return pooled


def _checked_table(X: pd.DataFrame, *, from_files: bool) -> pd.DataFrame:
    refuse_anndata(X, "Study")
    if not isinstance(X, pd.DataFrame):
        raise InputError(f"A study takes a DataFrame of samples × genes, not {type(X).__name__}.")
    check_values(X, "Study", allow_nan=True, dtype=UNCONVERTED)
    if not from_files and len(X) > X.shape[1]:
        rows, columns = list(map(str, sample_ids(X))), list(map(str, X.columns))
        if look_like(GENE_NAME, rows) and not look_like(GENE_NAME, columns):
            raise InputError(f"The rows ({first_few(rows)}) are genes. A study takes samples × genes: pass X.T.")
    return with_text_gene_names(X)


def _decide_scale(X: pd.DataFrame, stated: StatedScale) -> Scale:
    scale = decide_scale(X, stated, ask=True)
    if stated == "auto":
        record("assumed", "scale", [scale], f"the values fit no scale but that of {MEANINGS[scale]}", "scale")
    return scale


def _with_patients(X: pd.DataFrame, column: str | None, copies: pd.DataFrame) -> pd.DataFrame:
    """`X` with each sample's ``patient``, under the id of that patient's first sample."""
    ids = sample_ids(X)
    if column is None:
        codes, why = fold_units(X, copies), "each is a near copy of another, and counts as its patient"
        record("merged", "samples", ids[pd.Series(codes).duplicated(keep=False)], why, "patient")
    else:
        stated = annotation(X, column, allow_missing=True).rename(PATIENT)
        codes = patient_codes(annotate(drop_annotations(X.iloc[:, :1]), stated))
    return annotate(X, pd.Series(ids.astype(str), ids, name=PATIENT).groupby(codes).transform("first"))
