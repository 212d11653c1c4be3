"""From a column of the clinical sheet to the outcome that is predicted."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from skfrna.cohort import annotation, annotation_table
from skfrna.cohort.design import level_name
from skfrna.cohort.names import first_few
from skfrna.prognosis import outcome_at_horizon
from skfrna.report.options import StudyOptions

_UNKNOWN = re.compile(
    r"""(?ix) unknown | unk | missing | \? | n\.a\. | n[./]?d\.? | pending | tbd | indeterminate
    | not[ _](known|reported|available|applicable|evaluable|evaluated|assessed|done)"""
)
_LOST = re.compile(r"(?i)ltfu?|lost(\b|_).*")
_NO_EVENT = re.compile(
    r"""(?ix) (no?|not|neg|negative|false|alive|living|surviv(ed|or)|well|censored|normal|control|good|low|ned|stable
    | remission|without) ([\W_]|$) | non | no(rel|rec|met|prog|event) | .*(free|absent) | .*-$"""
)
_EVENT = re.compile(r"(?i)relaps|recur|progress|metast|dead|death|died|deceased|dod$|event$|poor|high|tumou?r|.*\+$")


def outcome_labels(X: pd.DataFrame, options: StudyOptions) -> pd.Series:
    """The outcome's annotation, missing also where the sheet says that it is unknown."""
    assert options.outcome is not None
    y = annotation(X, options.outcome, allow_missing=True)
    # With a time, a patient who was lost is censored at it.
    labels = [
        label
        for label in y.dropna().unique()
        if not (_UNKNOWN.fullmatch(str(label)) or (_LOST.fullmatch(str(label)) and not options.time))
    ]
    # A dash stands for "no", unless another label does.
    worded = [label for label in labels if label not in ("-", "--")]
    said_otherwise = len(worded) > 1 and any(_NO_EVENT.match(str(label)) for label in worded)
    return y.where(y.isin(worded if said_otherwise else labels))


def implied_event(labels: pd.Series) -> str | None:
    """The first of two labels, if it is the event: estimators take the last, which in "Dead", "Living" is wrong."""
    levels = sorted(labels.dropna().unique())
    if len(levels) != 2 or not isinstance(levels[0], str):
        return None
    first, last = (-1 if _NO_EVENT.match(level) else bool(_EVENT.match(level)) for level in levels)
    if first == last == -1:
        raise ValueError(f"Both {first_few(levels)} can mean no event: say with --event which one to predict.")
    return levels[0] if first > last else None


def check_same_labels(labels: pd.Series, discovery: pd.Series, cohort: str) -> None:
    """Refuse a validation cohort's labels that the `discovery` cohort lacks: they would count as no event."""
    known = {level_name(label).casefold() for label in discovery.dropna()}
    if others := [label for label in map(level_name, labels.dropna().unique()) if label.casefold() not in known]:
        raise ValueError(
            f"Cohort {cohort!r}: {labels.name!r} holds {first_few(others)}, which the first cohort does not. "
            "Spell the outcomes alike, or name the event with --event."
        )


def read_outcome(X: pd.DataFrame, options: StudyOptions, classes: Sequence[object] | None = None) -> pd.Series:
    """Each sample's outcome: 0 or 1 under --event or --time, else the sheet's two labels.

    It is missing where it or a covariate is unknown. A validation cohort's labels are spelt as the discovery
    cohort's `classes`.
    """
    y = outcome_labels(X, options)
    folded = y.map(lambda label: level_name(label).casefold(), na_action="ignore")
    levels = first_few(map(level_name, y.dropna().unique()), 10)
    if options.event is not None:
        if options.event.casefold() not in set(folded):
            raise ValueError(f"The event {options.event!r} is no value of {options.outcome!r}, which holds {levels}.")
        y = (folded == options.event.casefold()).astype(float).where(y.notna())
    elif y.nunique() > 2 or (options.time and not y.dropna().isin([0, 1]).all()):
        raise ValueError(f"{options.outcome!r} holds {levels}: say with --event which one to predict.")
    elif classes is not None:
        y = folded.map({level_name(label).casefold(): label for label in classes}).combine_first(y)
    if options.time and options.horizon is not None:
        y = outcome_at_horizon(annotation(X, options.time, allow_missing=True), y, options.horizon).reindex(y.index)
    y = y.where(annotation_table(X)[options.covariates].notna().all(axis=1))
    return y.astype("Int64") if y.dtype.kind == "f" and np.all(y.dropna() % 1 == 0) else y
