"""The cohort that a study is fitted on."""

from dataclasses import dataclass

import pandas as pd

from skfrna.analysis.screening import Given, ScreenedCohort, pool_small_batches, screen, too_few_samples, with_roles
from skfrna.analysis.settings import BIOLOGICAL_ROLES, TECHNICAL_ROLES, Settings
from skfrna.cohort import annotate, annotation
from skfrna.cohort.aligner import COUNT_SCALES
from skfrna.cohort.confounding import check_batch_is_categorical, check_batch_spares_traits
from skfrna.cohort.names import first_few, level_name
from skfrna.cohort.patients import PATIENT
from skfrna.exceptions import InputError, Option
from skfrna.io import CohortFiles
from skfrna.preprocessing.gene_quality import gene_qc
from skfrna.typing import BoolArray

# With fewer, a network's correlations and a cross-validation's folds are mostly noise.
MIN_SAMPLES = 10


@dataclass(frozen=True, kw_only=True)
class DiscoveryCohort(ScreenedCohort):
    """A screened cohort whose `X` has only the annotations with a role.

    Attributes
    ----------
    batch : str or None
        The annotation whose effect is removed; None if there is none, or it has one level.
    control_qc : DataFrame or None
        What a platform's control probes show.
    """

    batch: str | None
    control_qc: pd.DataFrame | None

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


def discovery_cohort(given: Given, settings: Settings, exclude: list[str]) -> DiscoveryCohort:
    """The cohort as the study uses it. Whatever would make the analysis wrong is refused here, at once."""
    tested = settings.columns("outcome", "compare", "design")
    screened = screen(given, settings, settings.scale, tested, exclude)
    X = screened.X
    if len(X) < MIN_SAMPLES:
        raise too_few_samples(X, screened.left_out, MIN_SAMPLES)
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
        is_denoised = screened.scale in COUNT_SCALES and settings.runs("denoising")
        pooled = named if is_denoised else pool_small_batches(named, 2)
        X = annotate(X, pooled)
        batch = batch if pooled.nunique() > 1 else None
    if batch is not None:
        accounted_for = [*settings.columns("preserve", "patient", *TECHNICAL_ROLES), PATIENT]
        traits = [name for name in settings.columns(*BIOLOGICAL_ROLES) if name not in accounted_for]
        check_batch_spares_traits(X, batch, traits)
    control_qc = given.control_qc if isinstance(given, CohortFiles) else None
    return DiscoveryCohort(**vars(screened) | {"X": X, "qc": qc}, batch=batch, control_qc=control_qc)
