"""The further cohorts on which a study's risk model is judged."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from skfrna.analysis.discovery import (
    DiscoveryCohort,
    Given,
    patients_of,
    pool_small_batches,
    stated_or_evident_scale,
    usable_rows,
    with_roles,
)
from skfrna.analysis.outcome import StudyOutcome, check_unknown_labels, read_outcome
from skfrna.analysis.settings import Settings
from skfrna.cohort import annotate, annotation, annotation_table
from skfrna.cohort.design import MIN_NEW_BATCH
from skfrna.cohort.names import first_few, level_name
from skfrna.cohort.patients import PATIENT, near_copies
from skfrna.cohort.scale import Scale
from skfrna.exceptions import InputError, Option, located
from skfrna.typing import BoolArray

DISCOVERY = "discovery"


@dataclass(frozen=True, kw_only=True)
class ValidationCohort:
    """A cohort that the model has not seen.

    Attributes
    ----------
    X : DataFrame
        All its usable samples, to which the model is adapted.
    scale : {"counts", "log_counts", "linear", "log"}
    outcome : StudyOutcome
    left_out : Series
        By sample id, why the sample takes no part.
    copies : DataFrame
        Its samples (``sample_id``) that are near copies of one (``copy_id``) in an earlier ``copy_cohort``.
    """

    X: pd.DataFrame
    scale: Scale
    outcome: StudyOutcome
    left_out: pd.Series
    copies: pd.DataFrame

    @property
    def judged(self) -> BoolArray:
        """The samples that the model is judged on: new patients with a known outcome."""
        patients = annotation(self.X, PATIENT)
        seen = patients.isin(patients[self.copies["sample_id"]])
        return self.outcome.used & ~seen.to_numpy()


def validation_cohorts(
    given: Mapping[str, Given], samples: DiscoveryCohort, outcome: StudyOutcome, settings: Settings
) -> dict[str, ValidationCohort]:
    """Each cohort as the study uses it. A patient validates once, and never if the model was trained on them."""
    cohorts, earlier = {}, [(DISCOVERY, samples.X)]
    for name, each in given.items():
        with located(f"Cohort {name!r}"):
            cohort = cohorts[name] = _prepare(name, each, earlier, outcome, settings)
            if cohort.outcome.used.any() and not cohort.judged.any():
                repeated = first_few(cohort.copies["sample_id"].unique())
                raise InputError(f"It only repeats samples of another cohort, which validate nothing: {repeated}.")
        earlier.append((name, cohort.X))
    check_unknown_labels([outcome, *(cohort.outcome for cohort in cohorts.values())], settings)
    return cohorts


def shared_genes(X: pd.DataFrame, cohorts: Mapping[str, ValidationCohort]) -> pd.DataFrame:
    """`X` with only the genes that every cohort measures."""
    for name, cohort in cohorts.items():
        common = X.columns.isin(cohort.X.columns)
        if not common.any():
            raise InputError(f"No gene is in every cohort: {name!r} has {first_few(cohort.X)}; another {first_few(X)}.")
        X = X.loc[:, common]
    return X


def _prepare(
    name: str, given: Given, earlier: list[tuple[str, pd.DataFrame]], discovery: StudyOutcome, settings: Settings
) -> ValidationCohort:
    X, left_out = usable_rows(given, [])
    scale = _scale(given, X, settings)
    table = annotation_table(X)
    patient = settings.patient if settings.patient in table else None
    patients = patients_of(X, patient, near_copies(X))
    # Without a grade there is only less to compare with, and without a batch the cohort is one.
    optional = settings.columns("batch", "grade")
    X = annotate(X, table.reindex(columns=optional)) if optional else X
    follow_up = [column for column in settings.columns("follow_up") if column in table]
    required = settings.columns("outcome", "time", "covariates", "remove", "preserve")
    X = with_roles(X, [*required, *follow_up, *optional], patients)
    if settings.batch is not None:
        # Its batch 1 is not the discovery cohort's batch 1.
        own = f"{name}: " + annotation(X, settings.batch, allow_missing=True).astype(object).map(level_name)
        X = annotate(X, pool_small_batches(own, MIN_NEW_BATCH))
    copies = [near_copies(X, other).assign(copy_cohort=other_name) for other_name, other in earlier]
    found = [pairs for pairs in copies if len(pairs)]
    return ValidationCohort(
        X=X,
        scale=scale,
        outcome=read_outcome(X, settings, discovery),
        left_out=left_out,
        copies=pd.concat(found or copies[:1], ignore_index=True),
    )


def _scale(given: Given, X: pd.DataFrame, settings: Settings) -> Scale:
    try:
        return stated_or_evident_scale(given, X, settings.validation_scale)
    except InputError as error:
        parts = [part._replace(name="validation_scale") if isinstance(part, Option) else part for part in error.parts]
        raise InputError(*parts) from error
