"""Counts, lists and names as a sentence has them."""

import math
import re
from collections.abc import Iterable

import pandas as pd

from skfrna.analysis.results import Results
from skfrna.analysis.traits import NON_TUMOUR
from skfrna.plot.text import format_interval, format_number, format_pvalue, term_name

# As many names as a sentence carries. The tables have them all.
MOST_LISTED = 8
_GENE_ID = re.compile(r"ENSG\d|GeneID:")
# The words of the hallmarks' names that are no abbreviations.
_PLAIN_WORD = re.compile(r"\b(?!(?:AKT|DNA|JAK|KRAS|MTOR|MYC|NFKB|TGF|TNFA|UV|WNT)\b)[A-Z]+\b")


def count(number: float, noun: str) -> str:
    """A number of things.

    >>> count(1, "sample"), count(1200, "gene"), count(2, "batch")
    ('1 sample', '1,200 genes', '2 batches')
    """
    ending = "" if number == 1 else "es" if noun.endswith("ch") else "s"
    return f"{int(number):,} {noun}{ending}"


def listing(names: Iterable[object], conjunction: str = "and", most: int = MOST_LISTED) -> str:
    """Names in a row, the `most` first of them.

    >>> listing("abc"), listing("ab", "or"), listing("abcde", most=2)
    ('a, b and c', 'a or b', 'a, b and 3 more')
    """
    shown = [str(name) for name in names]
    if len(shown) > most + 1:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def quoted(name: object) -> str:
    """A name from the user's files, set apart from the sentence around it."""
    return f"“{name}”"


def percent(share: float) -> str:
    """A share, to the whole per cent."""
    return "–" if math.isnan(share) else f"{share:z.0%}".replace("-", "−")


def sentence_case(text: str) -> str:
    """`text` with a capital, and the rest as it is."""
    return text[:1].upper() + text[1:]


def outcome_names(study: Results) -> dict[int, str]:
    """The labels in the user's sheet for no event (0) and for the event (1)."""
    assert study.outcome is not None
    roles = study.outcome.roles
    return {code: listing(roles.index[roles["role"] == role], "or") for code, role in enumerate(("no event", "event"))}


def event_name(study: Results) -> str:
    """What the risk model predicts, in the words of the user's sheet."""
    settings = study.settings
    when = "" if settings.horizon is None else f" by {time_point(study, settings.horizon)}"
    return f"the event “{settings.outcome} = {outcome_names(study)[1]}”{when}"


def time_point(study: Results, time: float) -> str:
    """Such as "5 years", or "time 5" if the unit is not known."""
    return f"{time:g} {study.settings.time_unit}" if study.settings.time_unit else f"time {time:g}"


def has_competing_events(study: Results) -> bool:
    """Whether risks and curves are cumulative incidences."""
    return study.outcome is not None and "competing" in study.outcome.table


def survival_test(study: Results) -> str:
    """The test that compares the curves of groups."""
    return "Gray's test" if has_competing_events(study) else "log-rank test"


def hazard_name(study: Results) -> str:
    """What a Cox regression estimates. With competing events that is no ratio of cumulative incidences."""
    return "cause-specific hazard ratio" if has_competing_events(study) else "hazard ratio"


def hazard_ratio(study: Results, row: pd.Series) -> str:
    """A row of a Cox regression, with its confidence interval and q-value."""
    interval, test = format_interval(row["low"], row["high"]), format_pvalue(row["qvalue"], "q")
    return f"{hazard_name(study)} {format_number(row['hazard_ratio'])}, 95% CI {interval}, {test}"


def gene_names(study: Results, genes: Iterable[str]) -> list[str]:
    """The genes as a reader knows them: an id gives way to its symbol, and a former symbol gains today's."""
    symbols = study.symbols[~study.symbols.duplicated(keep=False)].to_dict()
    return [
        gene if gene not in symbols else symbols[gene] if _GENE_ID.match(gene) else f"{gene} ({symbols[gene]})"
        for gene in genes
    ]


def pathway_name(term: object) -> str:
    """A gene set's name in a sentence.

    >>> pathway_name("HALLMARK_TNFA_SIGNALING_VIA_NFKB"), pathway_name("MY_SET")
    ('TNFA signaling via NFKB', 'MY SET')
    >>> pathway_name("HALLMARK_KRAS_SIGNALING_DN")
    'KRAS signaling (down-regulated genes)'
    """
    name = term_name(term)
    if not name.startswith("HALLMARK "):
        return name
    name = _PLAIN_WORD.sub(lambda word: word[0].lower(), name.removeprefix("HALLMARK "))
    return re.sub(r" (up|dn)$", lambda word: f" ({'up' if word[1] == 'up' else 'down'}-regulated genes)", name)


def population_name(column: str) -> str:
    """A column of the microenvironment's scores in a sentence.

    >>> population_name("Fibroblasts"), population_name("NK cells")
    ('fibroblasts', 'NK cells')
    """
    if column == NON_TUMOUR:
        return "immune and stromal content"
    return column.lower() if column[1].islower() else column
