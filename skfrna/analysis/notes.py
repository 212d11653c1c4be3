"""What a study decided about its input, in sentences for the log."""

from collections.abc import Iterator, Mapping

import pandas as pd

from skfrna.analysis.discovery import DiscoveryCohort
from skfrna.analysis.outcome import StudyOutcome
from skfrna.analysis.validation_cohorts import ValidationCohort
from skfrna.cohort.names import first_few
from skfrna.cohort.scale import MEANINGS

# As many names as a few lines of a terminal hold. The tables have them all.
_SHOWN = 20


def decisions(
    samples: DiscoveryCohort, outcome: StudyOutcome | None, cohorts: Mapping[str, ValidationCohort]
) -> Iterator[str]:
    """How the scale and the outcome were read."""
    yield f"The values are taken as {MEANINGS[samples.scale]} (scale {samples.scale})."
    if outcome is not None:
        labels = (f"{label!r} = {row.role} ({row.n})" for label, row in outcome.roles.iterrows())
        yield f"The outcome's labels: {', '.join(labels)}."
    for name, cohort in cohorts.items():
        yield f"Cohort {name!r} is taken as {MEANINGS[cohort.scale]} (scale {cohort.scale})."


def cautions(samples: DiscoveryCohort, cohorts: Mapping[str, ValidationCohort]) -> Iterator[str]:
    """The samples that were not used as they came, or that failed their controls."""
    yield from left_out_sentences(samples.left_out)
    if samples.regrouped:
        yield f"The samples {first_few(samples.regrouped, _SHOWN)} each had a batch alone, and were put in another."
    if samples.control_qc is not None:
        failed = samples.control_qc[samples.control_qc["outlier"]]
        for reason, lanes in failed.groupby("reason", sort=False):
            yield f"The samples {first_few(lanes.index, _SHOWN)} fail their controls, and are still used: {reason}."
    if len(samples.copies):
        yield f"These samples are near copies, and count as one patient: {_pairs(samples.copies)}."
    for name, cohort in cohorts.items():
        for sentence in left_out_sentences(cohort.left_out):
            yield f"Cohort {name!r}: {sentence}"
        if len(cohort.copies):
            yield (
                f"Cohort {name!r}: {cohort.copies['sample_id'].nunique()} samples are near copies of another cohort's, "
                f"and are left out of the validation: {_pairs(cohort.copies)}."
            )


def left_out_sentences(left_out: pd.Series) -> Iterator[str]:
    """One sentence for each reason."""
    for reason, group in left_out.groupby(left_out, sort=False):
        yield f"The samples {first_few(group.index, _SHOWN)} are left out: {reason}."


def _pairs(copies: pd.DataFrame) -> str:
    return first_few((f"{pair.sample_id} = {pair.copy_id}" for pair in copies.itertuples()), _SHOWN)
