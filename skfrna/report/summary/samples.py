"""What the summary says of the samples."""

from collections.abc import Iterator, Sequence

import numpy as np

from skfrna.analysis.results import Results
from skfrna.cohort import sample_ids
from skfrna.cohort.patients import PATIENT
from skfrna.cohort.scale import MEANINGS
from skfrna.report.confounders import Check
from skfrna.report.summary.confounding import cleared
from skfrna.report.summary.finding import Finding, sentences
from skfrna.report.words import count, listing, quoted


def findings(study: Results, checks: Sequence[Check]) -> Iterator[Finding]:
    """What was analysed and what was not, and the technical factors that explain nothing."""
    samples = study.samples
    given = f" of {len(samples.X) + len(samples.left_out):,}" if len(samples.left_out) else ""
    patients = f", from {count(samples.n_patients, 'patient')}" if samples.n_patients < len(samples.X) else ""
    claim = f"{len(samples.X):,}{given} samples were analysed{patients}, as {MEANINGS[samples.scale]}."
    detail = sentences(floor_sentence(study), *_left_out(study), _flagged(study), *_copies(study))
    yield Finding(claim, detail, "result", tuple(_swaps(study)))
    yield from cleared(checks)
    yield from _unscored(study)


def _unscored(study: Results) -> Iterator[Finding]:
    """Why a report names no pathway or cell population, lest that be read as a finding of none."""
    settings, lacking = study.settings, []
    are_scored = settings.runs("subtypes") or settings.runs("modules")
    if (are_scored or settings.runs("comparison")) and settings.gene_sets is None and not study.gene_sets:
        lacking.append("pathways")
    if are_scored and "microenvironment" not in study.tables:
        lacking.append("cell populations")
    if lacking:
        yield Finding(f"No {listing(lacking, 'or')} were tested.", "Too few of their human genes were found.")


def floor_sentence(study: Results) -> str:
    """What was done to linear values before their logarithm; nothing for other scales."""
    if study.samples.scale != "linear" or study.preparation is None:
        return ""
    return f"Values under {study.preparation[0].floor_:g} were raised to that floor, and log2 was taken."


def _left_out(study: Results) -> Iterator[str]:
    reasons = study.samples.left_out
    for reason, group in reasons.groupby(reasons, sort=False):
        yield f"Left out ({reason}): {listing(group.index, most=5)}."


def _flagged(study: Results) -> str:
    samples = study.samples
    flagged = samples.qc["outlier"][sample_ids(samples.X)]
    if samples.control_qc is not None:
        flagged = flagged | samples.control_qc["outlier"].reindex(flagged.index, fill_value=False)
    if flagged.any():
        return f"Flagged as outliers, and kept: {listing(flagged.index[flagged], most=5)}."
    return "None of those analysed was flagged as an outlier."


def _copies(study: Results) -> Iterator[str]:
    samples = study.samples
    copies, patients = samples.copies, samples.annotations[PATIENT]
    label = "Near copies, which count as one patient"
    if samples.stated_patients:
        copies = copies[patients[copies["sample_id"]].to_numpy() != patients[copies["copy_id"]].to_numpy()]
        label = "Near copies that the annotations give to different patients"
    if len(copies):
        yield f"{label}: {listing(copies['sample_id'].astype(str) + ' = ' + copies['copy_id'].astype(str), most=3)}."
    for name, cohort in study.cohorts.items():
        repeated = int(np.sum(~cohort.unseen))
        if repeated:
            yield f"Left out of {quoted(name)} as patients of another cohort: {count(repeated, 'sample')}."


def _swaps(study: Results) -> Iterator[Finding]:
    qc = study.samples.qc
    swapped = qc.index[qc["sex_mismatch"].eq(True)] if "sex_mismatch" in qc else []
    if len(swapped):
        detail = (
            f"XIST and the Y genes show the other sex than the annotations give: {listing(swapped)}. They were kept."
        )
        yield Finding(f"{count(len(swapped), 'sample')} may have been swapped.", detail, "caution")
