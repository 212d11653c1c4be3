"""From the annotations to the outcome that a study predicts."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from skfrna.analysis.settings import Settings
from skfrna.cohort import annotation, annotation_table
from skfrna.cohort.folds import Fold
from skfrna.cohort.follow_up import survival_outcome
from skfrna.cohort.names import first_few
from skfrna.cohort.outcome_words import label_key, means_unknown
from skfrna.cohort.outcomes import read_events
from skfrna.cohort.patients import PATIENT
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.prognosis.observed import ObservedOutcome
from skfrna.typing import BoolArray

# A model learns from two samples of each outcome or more.
_LEAST_TO_LEARN = 2


@dataclass(frozen=True, kw_only=True)
class StudyOutcome:
    """A cohort's outcome.

    Attributes
    ----------
    kind : {"class", "horizon", "survival"}
        The event itself, the event by a time, or the time to it.
    roles : DataFrame
        Each label of the sheet, with its ``role`` and its count ``n``.
    table : DataFrame
        By sample and patient: ``event`` and, with times, ``time`` and any ``competing``; missing where unknown.
    used : ndarray of bool
        The samples whose outcome and covariates are all known.
    classes : tuple
        What a classifier calls no event and the event.
    """

    kind: Literal["class", "horizon", "survival"]
    roles: pd.DataFrame
    table: pd.DataFrame
    used: BoolArray
    classes: tuple[str, str] | tuple[int, int]

    @property
    def y(self) -> pd.DataFrame | np.ndarray:
        """The outcome of the `used` samples, as the model takes it."""
        known = self.table[self.used].astype({"event": bool})
        return np.array(self.classes)[known["event"].to_numpy(int)] if self.kind == "class" else known

    def observed(self, rows: BoolArray) -> ObservedOutcome:
        """What happened to these samples, over all follow-up. Their outcome must be known."""
        known = self.table[rows]
        patients = pd.factorize(known.index.get_level_values(PATIENT))[0]
        times = known["time"].to_numpy(float) if "time" in known else None
        competing = known["competing"].to_numpy(bool) if "competing" in known else None
        return ObservedOutcome(known["event"].to_numpy(bool), patients, times, competing=competing)


def read_outcome(X: pd.DataFrame, settings: Settings, discovery: StudyOutcome | None = None) -> StudyOutcome:
    """The outcome of the annotated cohort `X`. A validation cohort's labels are read as those of the `discovery`."""
    assert settings.outcome is not None
    columns = annotation_table(X)
    status = annotation(X, settings.outcome, allow_missing=True)
    stated: dict[str, Any] = {
        "event": settings.event,
        "competing": settings.competing,
        "unknown": settings.unknown,
        "like": discovery.roles if discovery else None,
    }
    happened, roles = read_events(status, timed=settings.time is not None, **stated)
    table = happened.to_frame("event")
    if settings.time is not None:
        time = annotation(X, settings.time, allow_missing=True)
        table = survival_outcome(status, time, columns.get(settings.follow_up), **stated)
    has_covariates = columns[settings.columns("covariates")].notna().all(axis=1)
    for lacking, why, option in (
        (table["event"].isna(), "their outcome or its time is unknown", ""),
        (~has_covariates, "they lack a covariate", "covariates"),
    ):
        record("left out", "samples of the risk model", status.index[lacking], why, option)
    return StudyOutcome(
        kind="class" if settings.time is None else "survival" if settings.horizon is None else "horizon",
        roles=roles,
        table=table.set_axis(X.index),
        used=(table["event"].notna() & has_covariates).to_numpy(),
        classes=discovery.classes if discovery else _classes(status, roles, settings),
    )


def record_labels(outcome: StudyOutcome) -> None:
    """Put on the record how each label of the outcome was read."""
    meanings = ", ".join(f"{label!r} = {row.role} ({row.n})" for label, row in outcome.roles.iterrows())
    record("assumed", "the outcome's labels", outcome.roles.index, meanings, "event")


def check_enough_events(outcome: StudyOutcome, settings: Settings, fold: Fold | None = None) -> None:
    """Raise an `InputError` unless a model can learn `outcome`, from the training samples of any `fold`."""
    known = outcome.table[outcome.used]
    if fold is not None:
        known = known.iloc[fold.train]
    with_event = known["event"].to_numpy(bool)
    without, by_when = ~with_event, ""
    if settings.horizon is not None:
        with_event = with_event & (known["time"] <= settings.horizon).to_numpy()
        competed = known["competing"].to_numpy(bool) if "competing" in known else False
        without = ~with_event & ((known["time"] >= settings.horizon).to_numpy() | competed)
        by_when = f" at {settings.time} {settings.horizon:g}"
    too_few_without = outcome.kind != "survival" and without.sum() < _LEAST_TO_LEARN
    if with_event.sum() >= _LEAST_TO_LEARN and not too_few_without:
        return
    way_out: list[str | Option] = [" Try another ", Option("horizon"), "."] if by_when else []
    where = ""
    if fold is not None:
        where = f"once cross-validation holds out {fold.name!r}, "
        way_out += [" Without ", Option("outcome"), " the study still finds subtypes and modules."]
        if settings.hold_out or settings.batch:
            way_out.insert(0, " The events are too few, or confounded with the groups that are held out.")
    raise InputError(
        f"{settings.outcome!r} needs two outcomes{by_when}, each in several samples; {where}"
        f"{with_event.sum()} {'has' if with_event.sum() == 1 else 'have'} the event, and {without.sum()} are known to "
        "be without.",
        *way_out,
    )


def check_unknown_labels(outcomes: list[StudyOutcome], settings: Settings) -> None:
    """Raise an `InputError` for a label of ``unknown`` in no cohort: misspelt, it would leave its samples eventless."""
    labels = dict.fromkeys(label for outcome in outcomes for label in outcome.roles.index)
    held = set(map(label_key, labels))
    stated = [] if settings.unknown is None else np.atleast_1d(np.array(settings.unknown, object)).tolist()
    absent = [label for label in stated if label_key(label) not in held and not means_unknown(label_key(label))]
    if absent:
        raise InputError(
            Option("unknown"), f" names {first_few(absent)}. The outcome holds only {first_few(labels, 10)}."
        )


def _classes(labels: pd.Series, roles: pd.DataFrame, settings: Settings) -> tuple[str, str] | tuple[int, int]:
    """The sheet's own two words if the event sorts last, else 0 and 1: the second probability is always the risk."""
    without, event = (roles.index[roles["role"] == role].tolist() for role in ("no event", "event"))
    in_words = settings.event is None and settings.time is None and labels.dropna().map(type).eq(str).all()
    if in_words and len(without) == len(event) == 1 and without[0] < event[0]:
        return without[0], event[0]
    return 0, 1
