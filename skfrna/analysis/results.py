"""What a study found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline

from skfrna.analysis.settings import Settings
from skfrna.typing import Model

if TYPE_CHECKING:
    from skfrna.analysis.outcome import StudyOutcome
    from skfrna.analysis.screening import StudyCohort
    from skfrna.analysis.validation_cohorts import ValidationCohort
    from skfrna.prognosis import Validation

Tables: TypeAlias = dict[str, pd.DataFrame]

DISCOVERY = "discovery"


@dataclass(frozen=True, kw_only=True)
class Results:
    """The `settings` of a study, and the fitted attributes that :class:`skfrna.Study` documents."""

    settings: Settings
    samples: StudyCohort
    outcome: StudyOutcome | None
    cohorts: dict[str, ValidationCohort]
    symbols: pd.Series
    gene_sets: Mapping[str, Sequence[str]]
    tables: Tables = field(default_factory=dict)
    decisions: pd.DataFrame = field(default_factory=pd.DataFrame)
    preparation: Pipeline | None = None
    expression: pd.DataFrame | None = None
    clusterer: Model | None = None
    network: Model | None = None
    subtype_model: Pipeline | None = None
    risk_model: Pipeline | None = None
    cross_validation: Validation | None = None
    validation: Validation | None = None

    @property
    def all_cohorts(self) -> dict[str, StudyCohort]:
        """The discovery cohort, and then the further ones."""
        return {DISCOVERY: self.samples, **self.cohorts}

    def prepared_for(self, *steps: Model) -> Pipeline:
        """The Pipeline from observed values through the fitted `steps`."""
        assert self.preparation is not None
        return make_pipeline(*self.preparation.named_steps.values(), *steps)
