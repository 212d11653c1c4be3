"""Outcomes, checked against the samples they belong to."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skfrna.cohort.annotations import check_order, sample_ids
from skfrna.cohort.names import first_few, level_name
from skfrna.cohort.outcome_words import CBIOPORTAL, DASHES, LOST, label_key, meanings, means_unknown
from skfrna.cohort.patients import has_patients, patient_codes
from skfrna.exceptions import InputError, Option
from skfrna.typing import BoolArray, Cohort, FloatArray, IntArray, NameArray, Outcome, PerSample

Label: TypeAlias = str | float | bool
Labels: TypeAlias = Label | Sequence[Label]
Role: TypeAlias = Literal["event", "competing", "no event", "unknown"]

# How a table of labels lists the samples that have none.
GAP = "(empty)"
_HAPPENED = {"event": True, "competing": False, "no event": False, "unknown": None}


class Events(NamedTuple):
    """Whether the event `happened` to each sample (missing if unknown), and each label's ``role`` and count ``n``."""

    happened: pd.Series
    roles: pd.DataFrame


def per_sample(values: PerSample, X: Cohort | PerSample, name: str) -> np.ndarray:
    """One value per sample of `X`. A Series with samples in another order is refused, not misread."""
    check_order(values, X, name)
    plain = isinstance(values, np.ndarray | pd.Series) and values.ndim == 1 and isinstance(values.dtype, np.dtype)
    column = np.asarray(values) if plain else column_or_1d(values, warn=True)
    if len(column) != len(sample_ids(X)):
        raise ValueError(f"{name} has {len(column)} values for {len(sample_ids(X))} samples.")
    # Numbers and booleans stay objects after their missing values are dropped.
    return pd.Series(column).infer_objects().to_numpy() if column.dtype == object else column


def finite_per_sample(values: PerSample, name: str) -> FloatArray:
    """A score for each sample, as floats."""
    numbers = per_sample(values, values, name).astype(float)
    wrong = ~np.isfinite(numbers)
    if wrong.any():
        raise ValueError(f"{name} is NaN or infinite for samples {first_few(sample_ids(values)[wrong])}.")
    return numbers


def marked_patients(*columns: Outcome | None) -> IntArray:
    """A code per sample for its patient, from the first of some parallel `columns` that is annotated with one."""
    for column in columns:
        if has_patients(column):
            return patient_codes(column)
    return np.arange(len(sample_ids(columns[0])))


def class_codes(y: PerSample | None, X: Cohort | PerSample) -> tuple[NameArray, IntArray]:
    """The sorted classes of `y`, two at least, and each sample's position among them."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = per_sample(y, X, "y")
    missing = pd.isna(labels)
    if missing.any():
        raise ValueError(f"y is NaN for samples {first_few(sample_ids(X)[missing])}. Leave them out.")
    if labels.dtype.kind not in "biuU":
        check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds only one class, {first_few(classes)}; two are needed.")
    return classes, codes


def read_events(
    labels: pd.Series,
    *,
    event: Labels | None = None,
    competing: Labels | None = None,
    unknown: Labels | None = None,
    timed: bool = False,
    like: pd.DataFrame | None = None,
) -> Events:
    """Decide which samples had the event. Everything that names an event asks this function.

    The event is taken unasked only where it is plain: 0 and 1 or yes and no, under a heading that does not say the
    opposite; cBioPortal's codes (``1:DECEASED``); or two known words. Any conflict between code, word and heading is
    an error that asks for `event`. Case and separators do not matter, and sort order never does.

    Parameters
    ----------
    labels : Series
        One label per sample. Its name is the heading.
    event : label or list of labels, optional
        What counts as the event.
    competing : label or list of labels, optional
        What rules the event out, such as death from another cause. With follow-up times, it is needed where several
        labels are left and some do not plainly mean "no event". ``[]`` censors them all.
    unknown : label or list of labels, optional
        Further labels that mean unknown, beside missing values and words such as "not reported".
    timed : bool, default=False
        Whether there are follow-up times. A patient who was lost is then censored, and otherwise unknown.
    like : DataFrame, optional
        The ``roles`` of the discovery cohort, by which to read a validation cohort. A label without one is refused.

    Examples
    --------
    >>> found = read_events(pd.Series(["stable", "relapse", "not reported", "Stable"]))
    >>> found.happened.tolist()
    [False, True, <NA>, False]
    >>> found.roles
                      role  n
    label
    relapse          event  1
    stable        no event  2
    not reported   unknown  1
    """
    codes, distinct = pd.factorize(labels)
    keys = [label_key(label) for label in distinct]
    spelling: dict[str, str] = {}
    for key, label in zip(keys, distinct, strict=True):
        spelling.setdefault(key, level_name(label))
    heading = "" if labels.name is None else str(labels.name)
    what = f"The outcome {heading!r}" if heading else "The outcome"

    stated = _stated_roles({"event": event, "competing": competing, "unknown": unknown})
    roles: dict[str, Role] = {key: "unknown" for key in spelling if means_unknown(key)}
    roles |= {key: "no event" if timed else "unknown" for key in spelling if key in LOST}
    roles |= stated
    if like is not None:
        roles |= {label_key(label): role for label, role in like["role"].items()}
    rest = {key: label for key, label in spelling.items() if key not in roles}
    if like is not None:
        _refuse_new_labels(rest, what)
    else:
        _refuse_absent_labels(stated, spelling, what)
        roles |= _roles_beside_event(rest) if "event" in stated.values() else _plain_roles(rest, heading, what)
        if timed and competing is None:
            _ask_if_competing({key: label for key, label in rest.items() if roles[key] == "no event"}, what)

    # A missing label has the code -1, which picks the last entry.
    outcomes = pd.array([*(_HAPPENED[roles[key]] for key in keys), None], dtype="boolean")
    counts = pd.Series(np.array([*(spelling[key] for key in keys), GAP], dtype=object)[codes]).value_counts(sort=False)
    role_of = {label: roles[key] for key, label in spelling.items()} | {GAP: "unknown"}
    table = pd.DataFrame({"role": counts.index.map(role_of), "n": counts}).rename_axis("label")
    return Events(pd.Series(outcomes[codes], labels.index, name="event"), table.sort_values("role", kind="stable"))


def events(y: PerSample, X: Cohort | PerSample, event: Labels | None = None) -> BoolArray:
    """Which samples of `X` had the event, by the rule of :func:`read_events`. Each needs a known outcome."""
    classes, codes = class_codes(y, X)
    if len(classes) > 2 and event is None:
        raise InputError(
            f"y must hold two classes, and holds {first_few(classes)}. Or name some in ", Option("event"), "."
        )
    happened = read_events(pd.Series(classes, name=getattr(y, "name", None)), event=event).happened
    if happened.hasnans:
        raise InputError(
            f"y holds {first_few(classes[happened.isna()])}, which means unknown. Leave those samples out."
        )
    if happened.all() or not happened.any():
        raise InputError(f"y holds only one class once {first_few(classes)} are read as events; two are needed.")
    return happened.to_numpy(bool)[codes]


def _stated_roles(options: dict[Role, Labels | None]) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for role, labels in options.items():
        for label in [] if labels is None else labels if pd.api.types.is_list_like(labels) else [labels]:  # type: ignore[union-attr]
            earlier = roles.setdefault(label_key(label), role)
            if earlier != role:
                raise InputError(f"{first_few([label])} is in both ", Option(earlier), " and ", Option(role), ".")
    return roles


def _refuse_absent_labels(stated: dict[str, Role], labels: dict[str, str], what: str) -> None:
    for key, role in stated.items():
        if key not in labels and role != "unknown":
            raise InputError(Option(role), f" names {key!r}. {what} holds only {first_few(labels.values(), 10)}.")


def _refuse_new_labels(labels: dict[str, str], what: str) -> None:
    if labels:
        raise InputError(
            f"{what} holds {first_few(labels.values(), 10)}, which the discovery cohort does not. Spell the outcomes "
            "alike, or list those that mean unknown in ",
            Option("unknown"),
            ".",
        )


def _roles_beside_event(labels: dict[str, str]) -> dict[str, Role]:
    # A dash stands for "no", unless another label does.
    dashes = DASHES if labels.keys() - DASHES else set()
    return {key: "unknown" if key in dashes else "no event" for key in labels}


def _plain_roles(labels: dict[str, str], heading: str, what: str) -> dict[str, Role]:
    dashes = set() if labels.keys() == {"+", "-"} else DASHES
    said = {key: meanings(key, heading) for key in labels if key not in dashes}
    happened = {key: True in answers for key, answers in said.items() if len(answers) == 1}
    # Two words for an event, such as "relapse" and "dead", may be two kinds of event.
    one_word_each = len(set(happened.values())) == min(len(labels), 2) == len(said)
    coded = bool(said) and all(map(CBIOPORTAL.fullmatch, said))
    if len(happened) < len(said) or not (one_word_each or coded):
        raise InputError(
            f"{what} holds {first_few(labels.values(), 10)}. Say with ", Option("event"), " which is the event."
        )
    return {key: "unknown" if key in dashes else "event" if happened[key] else "no event" for key in labels}


def _ask_if_competing(without_event: dict[str, str], what: str) -> None:
    """Censoring a competing event would overstate every risk. One label alone is simply the event's opposite."""
    unclear = [label for key, label in without_event.items() if meanings(key) != {False}]
    if unclear and len(without_event) > 1:
        raise InputError(
            f"{what} also holds {first_few(unclear, 10)}. Say with ",
            Option("competing"),
            " which labels rule the event out, as death from another cause does. The rest are then censored.",
            advice="If none does, pass competing=[].",
        )
