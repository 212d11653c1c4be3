"""Counts, lists and names as a sentence has them."""

import math
import re
from collections.abc import Iterable

import pandas as pd

from skfrna.analysis.results import Results
from skfrna.analysis.traits import KNOWN_SUBTYPE, NON_TUMOUR, depth_name
from skfrna.plot.text import format_interval, format_number, format_pvalue, format_time

# As many names as a sentence carries. The tables have them all.
MOST_LISTED = 8
_GENE_ID = re.compile(r"ENSG\d|GeneID:")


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
    when = "" if settings.horizon is None else f" by {format_time(settings.horizon, settings.time_unit)}"
    return f"the event “{settings.outcome} = {outcome_names(study)[1]}”{when}"


def annotations_in(study: Results, *roles: str) -> str:
    """The annotations that have these roles, in a sentence; nothing if there are none."""
    return listing(map(quoted, study.settings.columns(*roles)))


def trait_names(study: Results) -> dict[str, str]:
    """What a reader is to call the traits that the study adds to the user's."""
    return {
        NON_TUMOUR: "immune and stromal content",
        KNOWN_SUBTYPE: "known subtype",
        depth_name(study.settings): "sequencing depth",
    }


def trait_phrase(study: Results, name: str) -> str:
    """A trait in a sentence."""
    own = trait_names(study)
    return f"the {own[name]}" if name in own else quoted(name)


def prior_name(study: Results) -> str:
    """What the survival model's prior is."""
    if isinstance(study.settings.prior, str):
        return "the mean of six hallmark gene sets of proliferation, growth and hypoxia"
    return "the given gene weights"


def has_competing_events(study: Results) -> bool:
    """Whether risks and curves are cumulative incidences."""
    return study.outcome is not None and "competing" in study.outcome.table


def survival_test(study: Results) -> str:
    """The test that compares the curves of groups."""
    return "Gray's test" if has_competing_events(study) else "the log-rank test"


def hazard_name(study: Results) -> str:
    """What a Cox regression estimates. With competing events that is no ratio of cumulative incidences."""
    return "cause-specific hazard ratio" if has_competing_events(study) else "hazard ratio"


def samples_of_patients(patients: pd.Series) -> str:
    """How many samples there are, from each one's patient, and how many patients if those are fewer."""
    n_patients = patients.nunique()
    return count(len(patients), "sample") + (
        f" from {count(n_patients, 'patient')}" if n_patients < len(patients) else ""
    )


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


def population_name(study: Results, column: str) -> str:
    """A column of the microenvironment's scores in a sentence, such as "fibroblasts" or "NK cells"."""
    return trait_names(study).get(column, column.lower() if column[1].islower() else column)
