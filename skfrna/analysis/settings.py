"""What a user asks of a study: the roles of the annotations, and the settings of the analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from skfrna.cohort.names import as_names
from skfrna.cohort.outcomes import Labels
from skfrna.cohort.scale import StatedScale
from skfrna.exceptions import InputError, Option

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
    "reference": "compare",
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
    follow_up: str | None = None
    times: Sequence[float] | None = None
    remove: str | Sequence[str] | None = None
    preserve: str | Sequence[str] | None = None
    hold_out: str | None = None
    grade: str | None = None
    covariates: str | Sequence[str] | None = None
    traits: str | Sequence[str] | None = None
    compare: str | None = None
    reference: str | None = None
    exclude: str | Sequence[str] | None = None
    validation_scale: StatedScale = "auto"
    common_genes: bool = False
    gene_sets: Mapping[str, Sequence[str]] | None = None
    clusters: int | None = None
    top_genes: int = 5000
    min_module_size: int = 30
    whole_models: bool = False
    seed: int = 0
    jobs: int = -1
    quiet: bool = False

    def columns(self, *roles: str) -> list[str]:
        """The annotations that have these roles, each once; by default any role but the patient's."""
        roles = roles or (*OUTCOME_ROLES, *TECHNICAL_ROLES, "hold_out", *BIOLOGICAL_ROLES)
        return list(dict.fromkeys(name for role in roles for name in as_names(getattr(self, role))))

    def check(self) -> None:
        """Raise an `InputError` if the settings contradict one another."""
        for name in (*OUTCOME_ROLES, "batch", "patient", "hold_out", "grade", "compare"):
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
        if self.horizon is not None and _is_given(self.times):
            raise InputError(Option("times"), " is for a survival model, so it cannot go with ", Option("horizon"), ".")
        for role in ("batch", "remove", "preserve", "grade", "covariates"):
            for name in set(self.columns(role)) & set(self.columns(*OUTCOME_ROLES)):
                raise InputError(f"{name!r} is part of the outcome, so it would leak as ", Option(role), ".")
        for name in set(self.columns("preserve")) & set(self.columns(*TECHNICAL_ROLES)):
            raise InputError(f"{name!r} cannot be both taken out and kept by ", Option("preserve"), ".")


OUTCOME_ROLES = ("outcome", "time", "follow_up")
TECHNICAL_ROLES = ("batch", "remove")
BIOLOGICAL_ROLES = ("preserve", "grade", "covariates", "traits", "compare")


def _is_given(value: object) -> bool:
    return value is not None and not (isinstance(value, list | tuple) and not value)
