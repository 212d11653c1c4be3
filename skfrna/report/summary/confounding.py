"""What the summary says of the technical checks."""

from collections.abc import Iterator, Sequence

from skfrna.plot.text import format_pvalue
from skfrna.report.confounders import Check
from skfrna.report.summary.finding import Finding, Level
from skfrna.report.words import listing, sentence_case

_CONFOUNDED = {
    "outcome": (
        "The outcome is {degree} confounded with {factor}.",
        "This cohort cannot tell that from biology: what is removed as technical takes some of the outcome with it, "
        "and what is left may be what the model learned. Trust only an independent cohort.",
    ),
    "subtypes": (
        "The subtypes {degree} follow {factor}.",
        "They may be technical, so do not report them as biology without other evidence.",
    ),
    "gradient": (
        "The cohort's gradient {degree} follows {factor}.",
        "Genes and modules that go with it may do so too.",
    ),
}


def confounding(checks: Sequence[Check]) -> Iterator[Finding]:
    """A finding for each check that failed, or one for all if none did."""
    for check in checks:
        if check.degree != "no":
            claim, consequence = _CONFOUNDED[check.subject]
            detail = f"{sentence_case(check.strength)} ({format_pvalue(check.pvalue, 'p')}). {consequence}"
            level: Level = "warning" if check.degree == "largely" else "caution"
            yield Finding(claim.format(degree=check.degree, factor=check.factor), detail, level, "checks")
    if checks and all(check.degree == "no" for check in checks):
        yield Finding(f"There is no sign {', or '.join(_cleared(checks))}.", "", "result", "checks")


def _cleared(checks: Sequence[Check]) -> Iterator[str]:
    """A clause for each set of factors, which names only the subjects that they were checked against."""
    subjects: dict[str, list[str]] = {}
    for subject in dict.fromkeys(check.subject for check in checks):
        factors = listing(sorted(check.factor for check in checks if check.subject == subject), "or")
        subjects.setdefault(factors, []).append(f"the {subject}")
    for factors, names in subjects.items():
        yield f"that {factors} explains {listing(names, 'or')}"
