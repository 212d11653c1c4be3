"""How far the batches, and any other technical groups of samples, determine the outcome."""

import numpy as np
import pandas as pd

from skfrna.analysis.discovery import DiscoveryCohort
from skfrna.analysis.outcome import StudyOutcome
from skfrna.analysis.settings import Settings
from skfrna.cohort import annotation
from skfrna.cohort.confounding import batch_confounding, is_strong, share_between
from skfrna.cohort.patients import PATIENT, patient_codes
from skfrna.metrics.groups import patient_means
from skfrna.typing import FloatArray


def outcome_confounding(samples: DiscoveryCohort, outcome: StudyOutcome, settings: Settings) -> pd.DataFrame:
    """By technical annotation: the ``share`` of the outcome's variance between its groups, and that share's test."""
    X, truth = samples.annotated(outcome.used), outcome.truth(outcome.used)
    names, rows = technical_groups(samples, settings), []
    for name in names:
        if truth.is_timed:
            # Who has had the event depends on the length of follow-up, which an older batch has more of.
            rows.append(_between_groups(X, name, truth.residuals()))
        else:
            rows.append(batch_confounding(X, name, truth.event.astype(float))[:2])
    table = pd.DataFrame(rows, pd.Index(names, name="batch"), ["share", "pvalue"], dtype=float)
    return table.assign(strong=np.array([is_strong(*row) for row in rows], bool))


def technical_groups(samples: DiscoveryCohort, settings: Settings) -> list[str]:
    """The batch, what is held out, and what is removed unless it is a number."""
    removed = [name for name in settings.columns("remove") if annotation(samples.X, name).dtype.kind not in "fiub"]
    names = dict.fromkeys([samples.batch, settings.hold_out, *removed])
    return [name for name in names if name is not None and name not in (PATIENT, settings.patient)]


def _between_groups(X: pd.DataFrame, name: str, residuals: FloatArray) -> tuple[float, float]:
    """The adjusted R² of the patients' `residuals` on the groups, and its p-value by permutation."""
    means, groups = patient_means(residuals[:, None], pd.factorize(annotation(X, name))[0], patient_codes(X))
    return share_between(groups, means)
