"""What a study found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd
from sklearn.pipeline import Pipeline

from skfrna.analysis.settings import Settings
from skfrna.typing import Model

if TYPE_CHECKING:
    from skfrna.analysis.discovery import DiscoveryCohort
    from skfrna.analysis.outcome import StudyOutcome
    from skfrna.analysis.validation_cohorts import ValidationCohort
    from skfrna.prognosis import Validation

Tables: TypeAlias = dict[str, pd.DataFrame]


@dataclass(frozen=True, kw_only=True)
class Results:
    """The `settings` of a study, and the fitted attributes that :class:`skfrna.Study` documents."""

    settings: Settings
    samples: DiscoveryCohort
    outcome: StudyOutcome | None
    cohorts: dict[str, ValidationCohort]
    preparation: Pipeline
    expression: pd.DataFrame
    clusterer: Model
    network: Model | None
    subtype_model: Pipeline
    risk_model: Pipeline | None
    cross_validation: Validation | None
    validation: Validation | None
    tables: Tables
