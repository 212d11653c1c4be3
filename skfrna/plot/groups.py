"""What samples are coloured by: subtypes, risk groups and traits, each with its names and colours."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pandas as pd

from skfrna.cohort.groups import is_categorical, is_unassigned
from skfrna.cohort.names import level_name
from skfrna.cohort.outcomes import per_sample
from skfrna.cohort.steps import pipeline_steps
from skfrna.plot.palette import RISK_COLORS, TRAIT_COLORS, nth_color, subtype_color
from skfrna.typing import Cohort, Model, Outcome, PerSample

SUBTYPE, RISK_GROUP = "Subtype", "Risk group"
_SUBTYPE_NAME = re.compile(rf"{SUBTYPE} (\d+)")
_NAMES: ContextVar[tuple[str, ...]] = ContextVar("subtype_names", default=())


@contextmanager
def named_subtypes(names: Sequence[str]) -> Iterator[None]:
    """Meanwhile, figures and reports call subtype 0 by the first of `names`, and so on. Their colours stay.

    >>> with named_subtypes(["Luminal", "Basal"]):
    ...     subtype_name(1)
    'Basal'
    """
    token = _NAMES.set(tuple(names))
    try:
        yield
    finally:
        _NAMES.reset(token)


def subtype_name(label: int) -> str:
    """What figures and reports call a cluster.

    >>> subtype_name(0), subtype_name(-1)
    ('Subtype 0', 'No subtype')
    """
    if label < 0:
        return "No subtype"
    return _NAMES.get()[label] if label < len(_NAMES.get()) else f"{SUBTYPE} {label}"


def subtype_groups(labels: PerSample) -> pd.Series:
    """Cluster labels under the names and colours that every Display gives them; missing for -1.

    Examples
    --------
    >>> subtype_groups([1, 0, -1]).tolist()
    ['Subtype 1', 'Subtype 0', nan]
    """
    codes = np.asarray(labels, dtype=int)
    names = [subtype_name(label) for label in range(codes.max(initial=-1) + 1)]
    index = labels.index if isinstance(labels, pd.Series) else None
    return pd.Series(pd.Categorical.from_codes(codes, names), index, name=SUBTYPE)


def are_subtypes(groups: pd.Series) -> bool:
    """Whether `groups` are from `subtype_groups`, and not a user's trait that is also called so."""
    return groups.name == SUBTYPE and all(_subtype_of(level) >= 0 for level in groups.dropna().unique())


def risk_groups(groups: pd.Series) -> pd.Series:
    """A model's risk groups, from low to high."""
    return groups.astype(pd.CategoricalDtype(list(RISK_COLORS))).cat.remove_unused_categories().rename(RISK_GROUP)


def read_groups(groups: Model | PerSample, samples: Cohort | Outcome, parameter: str) -> pd.Series:
    """One value for each of `samples`, from those or from a fitted clusterer. In bare whole numbers, -1 is no group."""
    if hasattr(groups, "fit"):
        values = subtype_groups(pipeline_steps(groups)[-1].labels_)
    else:
        values = pd.Series(groups).infer_objects()
    # Refuses another length, or the same samples in another order.
    per_sample(values.astype(object), samples, parameter)
    # Figures give bare whole numbers the subtypes' colours, and a new cohort's calls may lack subtype 0.
    unassigned = is_unassigned(values, clusters=values.name is None and values.dtype.kind == "i")
    return values.astype("Int64").mask(unassigned) if unassigned.any() else values


def is_measurement(values: pd.Series) -> bool:
    """Whether `values` need a colour scale, and not a colour for each level."""
    return values.dtype.kind in "fiu" and not is_categorical(values)


def group_codes(groups: pd.Series) -> tuple[np.ndarray, dict[str, str]]:
    """Each sample's level as a position, -1 for none, and the colour of each level by its name."""
    codes, levels = pd.factorize(groups, sort=True)
    colors = {level_name(level): _level_color(groups, level, place) for place, level in enumerate(levels)}
    return codes, colors


def _subtype_of(name: object) -> int:
    """The label that `subtype_name` calls so; -1 if there is none."""
    if name in _NAMES.get():
        return _NAMES.get().index(name)
    numbered = _SUBTYPE_NAME.fullmatch(str(name))
    return int(numbered[1]) if numbered else -1


def _level_color(groups: pd.Series, level: object, place: int) -> str:
    if _SUBTYPE_NAME.fullmatch(str(level)) or are_subtypes(groups):
        return subtype_color(_subtype_of(level))
    if groups.name is None and not isinstance(level, str) and level_name(level).isdecimal():
        return subtype_color(int(level_name(level)))
    if groups.name == RISK_GROUP and level in RISK_COLORS:
        return RISK_COLORS[str(level)]
    return nth_color(TRAIT_COLORS, place)
