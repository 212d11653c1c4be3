"""What the summary says of the technical checks."""

from collections.abc import Iterable, Iterator, Sequence

from skfrna.plot.display import ALPHA
from skfrna.plot.text import format_pvalue
from skfrna.report.confounders import Check, Degree
from skfrna.report.summary.finding import Finding, Level, sentences
from skfrna.report.words import listing, sentence_case

_LEVELS: dict[Degree, Level] = {"weakly": "result", "partly": "caution", "largely": "warning"}


def confounded(checks: Iterable[Check]) -> Iterator[Finding]:
    """A finding for each of the checks that found something."""
    for check in checks:
        if check.degree != "no":
            claim, consequence = _wording(check)
            evidence = f"{sentence_case(check.strength)} ({format_pvalue(check.pvalue, 'p')})."
            detail = sentences(evidence, "" if check.degree == "weakly" else consequence)
            yield Finding(claim, detail, _LEVELS[check.degree])


def cleared(checks: Sequence[Check]) -> Iterator[Finding]:
    """The factors in which no test found anything, each with only the results that it was tested against."""
    # A p-value between the two thresholds raises no caution, but is no reassurance either.
    suspects = {check.factor for check in checks if check.pvalue < ALPHA}
    passed = [check for check in checks if check.factor not in suspects]
    subjects: dict[str, list[str]] = {}
    for subject in dict.fromkeys(check.subject for check in passed):
        factors = listing(sorted({check.factor for check in passed if check.subject == subject}), "or")
        subjects.setdefault(factors, []).append(f"the {subject}")
    clauses = [f"that {factors} explains {listing(names, 'or')}" for factors, names in subjects.items()]
    if clauses:
        yield Finding(f"There is no sign {', or '.join(clauses)}.")


def _wording(check: Check) -> tuple[str, str]:
    """The claim, and what follows from it."""
    follows = f"{check.degree} follows {check.factor}."
    if check.subject == "outcome":
        consequence = (
            "This cohort cannot tell that from biology: what is removed as technical takes some of the outcome with "
            "it, and what is left may be what the model learned. Trust only an independent cohort."
        )
        if check.is_purity:
            consequence = "The model may have learned the samples' mix of cells."
        return f"The outcome is {check.degree} confounded with {check.factor}.", consequence
    if check.subject == "gradient":
        return f"The cohort's gradient {follows}", "Genes and modules that go with it may do so too."
    if check.cluster == -1:
        claim = f"Having no subtype {follows}"
        return claim, "The subtypes therefore describe a selected part of the cohort."
    consequence = "The cause may be technical, so do not report it as biology without other evidence."
    if check.is_purity:
        consequence = "What differs may be the samples' mix of cells, and not the tumour cells themselves."
    if check.cluster is None:
        return f"The subtypes {check.degree} follow {check.factor}.", consequence
    return f"This subtype {follows}", consequence
