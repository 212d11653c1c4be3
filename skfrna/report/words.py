"""Counts, lists and names as a sentence has them."""

import math
from collections.abc import Iterable

from skfrna.analysis.results import Results

# As many names as a sentence carries. The tables have them all.
MOST_LISTED = 8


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
    when = "" if study.settings.horizon is None else f" by time {study.settings.horizon:g}"
    return f"the event “{study.settings.outcome} = {outcome_names(study)[1]}”{when}"
