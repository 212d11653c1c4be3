"""The further cohorts in which a study's subtypes, modules and risk model are put to the test."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skfrna.analysis.outcome import StudyOutcome, check_unknown_labels, read_outcome
from skfrna.analysis.results import DISCOVERY
from skfrna.analysis.screening import MIN_SAMPLES, Given, StudyCohort, pool_small_batches, screen, with_roles
from skfrna.analysis.settings import Settings, excluded_by_cohort, respelt
from skfrna.cohort import annotate, annotation, annotation_table
from skfrna.cohort.copies import near_copies
from skfrna.cohort.design import MIN_NEW_BATCH
from skfrna.cohort.follow_up import check_time_units
from skfrna.cohort.names import first_few, level_name
from skfrna.cohort.patients import PATIENT
from skfrna.decisions import from_source, record
from skfrna.exceptions import InputError, Option, located
from skfrna.genome import match_genes
from skfrna.typing import BoolArray


@dataclass(frozen=True, kw_only=True)
class ValidationCohort(StudyCohort):
    """A cohort that the study has not learned from. The risk model is adapted to all of `X`, and judged on `outcome`.

    Its `copies` are those of its samples that are near copies of one in an earlier ``copy_cohort``.
    """

    outcome: StudyOutcome | None = None

    @property
    def unseen(self) -> BoolArray:
        """The samples of patients who are in no earlier cohort."""
        patients = annotation(self.X, PATIENT)
        return ~patients.isin(patients[self.copies["sample_id"]]).to_numpy()

    @property
    def judged(self) -> BoolArray:
        """The samples that the risk model is judged on: new patients with a known outcome."""
        return self.unseen & (self.outcome is not None and self.outcome.used)


def validation_cohorts(
    given: Mapping[str, Given], samples: StudyCohort, outcome: StudyOutcome | None, settings: Settings
) -> dict[str, ValidationCohort]:
    """Each cohort as the study uses it. A patient validates once, and never if the study has learned from them."""
    cohorts, earlier = {}, [(DISCOVERY, samples.X)]
    excluded = excluded_by_cohort(settings.exclude, given)
    for (name, each), factor in zip(given.items(), _time_factors(settings, len(given)), strict=True):
        with located(f"Cohort {name!r}"), from_source(f"cohort {name!r}", scale="validation_scale"):
            with respelt("scale", lambda option: option._replace(name="validation_scale")):
                screened = screen(
                    each, settings, settings.validation_scale, settings.columns("outcome"), excluded[name]
                )
            cohort = ValidationCohort(**vars(screened) | {"copies": _copies_elsewhere(screened.X, earlier)})
            if not cohort.unseen.any():
                repeated = first_few(cohort.copies["sample_id"].unique())
                raise InputError(f"It only repeats samples of another cohort, which validate nothing: {repeated}.")
            seen = annotation_table(cohort.X).index[~cohort.unseen]
            record("left out", "samples", seen, "their patients have near copies in another cohort")
            if outcome is not None and settings.runs("risk"):
                cohort = _with_outcome(name, cohort, outcome, factor, settings)
        cohorts[name] = cohort
        earlier.append((name, cohort.X))
    if outcome is not None:
        check_unknown_labels([outcome, *(each.outcome for each in cohorts.values() if each.outcome)], settings)
    return cohorts


def shared_genes(X: pd.DataFrame, cohorts: Mapping[str, ValidationCohort]) -> pd.DataFrame:
    """`X` with only the genes that every cohort measures."""
    for name, cohort in cohorts.items():
        common = match_genes(X.columns, cohort.X.columns) >= 0
        if not common.any():
            raise InputError(f"No gene is in every cohort: {name!r} has {first_few(cohort.X)}; another {first_few(X)}.")
        record("left out", "genes", X.columns[~common], f"cohort {name!r} lacks them", "common_genes")
        X = X.loc[:, common]
    return X


def in_each_cohort(
    cohorts: Mapping[str, ValidationCohort], table: str, test: Callable[..., pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """The `table` of a `test` on each cohort's new patients. A cohort too small for it may still validate the risk."""
    found = {}
    for name, cohort in cohorts.items():
        with from_source(f"cohort {name!r}"):
            try:
                # In a handful of samples nothing is found again, which would read as a refutation.
                if cohort.unseen.sum() < MIN_SAMPLES:
                    raise InputError(f"it has under {MIN_SAMPLES} new samples")
                found[name] = test(cohort.X[cohort.unseen], scale=cohort.scale)
            except InputError as error:
                record("left out", "its rows of the table", [table], "".join(map(str, error.parts)).rstrip("."))
    return {table: pd.concat(found, names=["cohort"])} if found else {}


def _time_factors(settings: Settings, n_cohorts: int) -> list[float | None]:
    if settings.validation_time_factor is None:
        return [None] * n_cohorts
    factors = np.atleast_1d(np.array(settings.validation_time_factor, float))
    if len(factors) not in (1, n_cohorts) or not (np.isfinite(factors) & (factors > 0)).all():
        raise InputError(Option("validation_time_factor"), " must be one number above 0, or one for each cohort.")
    return np.resize(factors, n_cohorts).tolist()


def _copies_elsewhere(X: pd.DataFrame, earlier: list[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    copies = [near_copies(X, other).assign(copy_cohort=name) for name, other in earlier]
    return pd.concat([pairs for pairs in copies if len(pairs)] or copies[:1], ignore_index=True)


def _with_outcome(
    name: str, cohort: ValidationCohort, discovery: StudyOutcome, time_factor: float | None, settings: Settings
) -> ValidationCohort:
    X, table = cohort.X, annotation_table(cohort.X)
    # Other annotations without the outcome are more likely a misspelt column, which is refused below.
    if set(table.dropna(axis=1, how="all")) <= {PATIENT, settings.patient}:
        record("left out", "the risk model's validation in", [name], "it has no annotations, and so no outcome")
        return cohort
    # Without a grade there is only less to compare with, and without a batch the cohort is one.
    optional = settings.columns("batch", "grade")
    X = annotate(X, table.reindex(columns=optional)) if optional else X
    follow_up = [column for column in settings.columns("follow_up") if column in table]
    X = with_roles(X, [*settings.columns("outcome", "time", "covariates", "remove", "preserve"), *follow_up, *optional])
    if settings.batch is not None:
        # Its batch 1 is not the discovery cohort's batch 1.
        own = f"{name}: " + annotation(X, settings.batch, allow_missing=True).astype(object).map(level_name)
        X = annotate(X, pool_small_batches(own, MIN_NEW_BATCH))
    outcome = read_outcome(X, settings, discovery)
    if time_factor is not None:
        record("converted", "times", [settings.time], f"multiplied by {time_factor:g}", "validation_time_factor")
        outcome = replace(outcome, table=outcome.table.assign(time=outcome.table["time"] * time_factor))
    elif settings.time is not None:
        check_time_units(discovery.table["time"], outcome.table["time"])
    return replace(cohort, X=X, outcome=outcome)
