"""The summary: what the study found and how far to trust it, in sentences that follow from the evidence."""

from collections.abc import Sequence

from skfrna.analysis.results import Results
from skfrna.report.confounders import Check
from skfrna.report.evidence import evidence_of
from skfrna.report.summary import cohort, risk
from skfrna.report.summary.confounding import confounding
from skfrna.report.summary.finding import Finding


def summarise(study: Results, checks: Sequence[Check]) -> list[Finding]:
    """The findings, the one that matters most first."""
    evidence = evidence_of(study)
    if not evidence:
        return [*confounding(checks), *cohort.findings(study)]
    return [
        risk.performance(study, evidence, checks),
        risk.added_value(study, evidence),
        *confounding(checks),
        *risk.absolute_risks(evidence[0]),
        *cohort.findings(study),
    ]
