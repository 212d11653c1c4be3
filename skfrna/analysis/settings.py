"""What a user asks of a study: the roles of the annotations, and the settings of the analysis."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from skfrna.cohort.names import as_names, first_few
from skfrna.cohort.outcomes import Labels
from skfrna.cohort.scale import StatedScale
from skfrna.exceptions import InputError, Option

Stage: TypeAlias = Literal["denoising", "subtypes", "modules", "comparison", "risk"]

OUTCOME_ROLES = ("outcome", "time", "follow_up")
TECHNICAL_ROLES = ("batch", "remove")
BIOLOGICAL_ROLES = ("preserve", "grade", "covariates", "traits", "compare", "design", "balance")
# Each of these means nothing without the other.
_NEEDS = {
    "event": "outcome",
    "unknown": "outcome",
    "time": "outcome",
    "hold_out": "outcome",
    "grade": "outcome",
    "covariates": "outcome",
    "horizon": "time",
    "follow_up": "time",
    "times": "time",
    "competing": "time",
    "time_unit": "time",
    "validation_time_factor": "time",
    "reference": "compare",
    "contrast": "design",
    "reference_batch": "batch",
    "centring": "centroids",
    "balance": "centroids",
}
_LEAST = {"top_genes": 1, "min_module_size": 2, "clusters": 1, "seed": 0}


@dataclass(repr=False, eq=False)
class Settings:
    """The parameters of :class:`skfrna.Study`, which documents them."""

    outcome: str | None = None
    event: Labels | None = None
    time: str | None = None
    horizon: float | None = None
    batch: str | None = None
    patient: str | None = None
    scale: StatedScale = "auto"
    _: KW_ONLY
    unknown: Labels | None = None
    competing: Labels | None = None
    follow_up: str | None = None
    time_unit: str | None = None
    times: Sequence[float] | None = None
    prior: Literal["general"] | pd.Series | None = "general"
    reference_batch: str | None = None
    remove: str | Sequence[str] | None = None
    preserve: str | Sequence[str] | None = None
    hold_out: str | None = None
    grade: str | None = None
    covariates: str | Sequence[str] | None = None
    traits: str | Sequence[str] | None = None
    compare: str | None = None
    reference: str | None = None
    design: str | None = None
    contrast: str | Sequence[str] | None = None
    exclude: str | Sequence[str] | None = None
    keep_normals: bool = False
    keep_failed: bool = False
    sex: str | None = None
    validation_scale: StatedScale = "auto"
    validation_time_factor: float | Sequence[float] | None = None
    common_genes: bool = False
    gene_sets: Mapping[str, Sequence[str]] | None = None
    clusters: int | None = None
    names: Sequence[str] | None = None
    centroids: pd.DataFrame | None = None
    centring: Literal["cohort", "none"] | None = None
    balance: str | None = None
    top_genes: int = 5000
    min_module_size: int = 30
    only: Stage | Sequence[Stage] | None = None
    skip: Stage | Sequence[Stage] | None = None
    denoiser: Literal["auto", "linear", "vae"] = "auto"
    device: str = "auto"
    whole_models: bool = False
    seed: int = 0
    jobs: int = -1
    quiet: bool = False

    def columns(self, *roles: str) -> list[str]:
        """The annotations that have these roles, each once; by default any role but the patient's."""
        roles = roles or (*OUTCOME_ROLES, *TECHNICAL_ROLES, "hold_out", *BIOLOGICAL_ROLES)
        return list(dict.fromkeys(name for role in roles for name in self._annotations_in(role)))

    def runs(self, stage: Stage) -> bool:
        """Whether the study is to do this `stage`."""
        has_input = {"risk": self.outcome, "comparison": self.compare or self.design}.get(stage, True)
        return bool(has_input) and stage in (as_names(self.only) or [stage]) and stage not in as_names(self.skip)

    def check(self) -> None:
        """Raise an `InputError` if the settings contradict one another."""
        for name in (*OUTCOME_ROLES, "batch", "patient", "hold_out", "grade", "compare", "sex", "balance"):
            if not isinstance(getattr(self, name), str | None):
                advice = "Add the values to the cohort with skfrna.annotate."
                raise InputError(Option(name), " must be the name of one annotation.", advice=advice)
        for name, needed in _NEEDS.items():
            if _is_given(getattr(self, name)) and not _is_given(getattr(self, needed)):
                raise InputError(Option(name), " needs ", Option(needed), ".")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None and (int(value) != value or value < least):
                raise InputError(Option(name), f" must be a whole number of {least} or more; got {value!r}.")
        for name, other in (("times", "horizon"), ("compare", "design")):
            if _is_given(getattr(self, name)) and _is_given(getattr(self, other)):
                raise InputError(Option(name), " cannot go with ", Option(other), ": give one of them.")
        if isinstance(self.prior, pd.Series) and (self.time is None or self.horizon is not None):
            raise InputError(
                Option("prior"), " is for a survival model: ", Option("time"), " without ", Option("horizon"), "."
            )
        for role in ("batch", "remove", "preserve", "grade", "covariates"):
            for name in set(self.columns(role)) & set(self.columns(*OUTCOME_ROLES)):
                raise InputError(f"{name!r} is part of the outcome, so it would leak as ", Option(role), ".")
        for name in set(self.columns("preserve")) & set(self.columns(*TECHNICAL_ROLES)):
            raise InputError(f"{name!r} cannot be both taken out and kept by ", Option("preserve"), ".")
        self._check_stages()
        self._check_subtypes()

    def _check_stages(self) -> None:
        stages = get_args(Stage)
        for option in ("only", "skip"):
            unknown = [name for name in as_names(getattr(self, option)) if name not in stages]
            if unknown:
                raise InputError(Option(option), f" names {first_few(unknown)}; the stages are {first_few(stages)}.")
        needs: dict[Stage, str] = {"risk": "outcome", "comparison": "compare"}
        for stage, needed in needs.items():
            if stage in as_names(self.only) and not self.runs(stage) and stage not in as_names(self.skip):
                raise InputError(f"The stage {stage!r} needs ", Option(needed), ".")
        if not any(map(self.runs, stages)):
            raise InputError("No stage is left by ", Option("only"), " and ", Option("skip"), ".")

    def _check_subtypes(self) -> None:
        if self.centroids is not None and (self.centring is None) == (self.balance is None):
            raise InputError(
                "Centroids are of centred expression, so state one centring: ",
                Option("centring", "cohort"),
                " if the cohort is the usual mix of subtypes, ",
                Option("centring", "none"),
                " if it is centred already, or ",
                Option("balance"),
                " with a column, such as ER status, whose levels are to weigh the same.",
            )
        names = as_names(self.names)
        if len(set(names)) < len(names) or not all(isinstance(name, str) and name.strip() for name in names):
            raise InputError(Option("names"), f" must be different words; got {first_few(names, 10)}.")
        if names and self.clusters not in (None, len(names)):
            raise InputError(Option("names"), f" has {len(names)} names for ", Option("clusters", self.clusters), ".")

    def _annotations_in(self, role: str) -> list[str]:
        if role != "design" or self.design is None:
            return as_names(getattr(self, role))
        from skfrna.differential import design_annotations

        return design_annotations(self.design)


def excluded_by_cohort(exclude: object, further: Iterable[str]) -> dict[str, list[str]]:
    """What to `exclude` from the main cohort, under "", and from each `further` one. Cohorts may share their ids.

    >>> excluded_by_cohort([7, "new:S1", "run:2"], ["new"])
    {'': ['7', 'run:2'], 'new': ['S1']}
    """
    names: dict[str, list[str]] = {cohort: [] for cohort in ("", *further)}
    for name in () if exclude is None else map(str, np.atleast_1d(np.array(exclude, object))):
        cohort = next((cohort for cohort in names if cohort and name.startswith(f"{cohort}:")), "")
        names[cohort].append(name.removeprefix(f"{cohort}:") if cohort else name)
    return names


@contextmanager
def respelt(name: str, spell: Callable[[Option], Option]) -> Iterator[None]:
    """Meanwhile, an error that advises the option `name` gives it as a further cohort needs it."""
    try:
        yield
    except InputError as error:
        error.args = tuple(
            spell(part) if isinstance(part, Option) and part.name == name else part for part in error.parts
        )
        raise


def _is_given(value: object) -> bool:
    return value is not None and not (isinstance(value, list | tuple) and not value)
