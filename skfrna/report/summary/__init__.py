"""The summary: what the study found, with the evidence and any reason for doubt beside each finding."""

from collections.abc import Sequence

from skfrna.analysis.results import Results
from skfrna.report.confounders import Check
from skfrna.report.summary import genes, risk, samples, subtypes
from skfrna.report.summary.finding import Finding


def summarise(study: Results, checks: Sequence[Check]) -> dict[str, list[Finding]]:
    """The findings of each section that the report has, in its order."""
    sections = {
        "comparison": genes.comparisons(study),
        "subtypes": subtypes.findings(study, checks),
        "modules": genes.modules(study),
        "risk": risk.findings(study, checks),
        "samples": samples.findings(study, checks),
    }
    listed = {section: list(findings) for section, findings in sections.items()}
    return {section: findings for section, findings in listed.items() if findings}
