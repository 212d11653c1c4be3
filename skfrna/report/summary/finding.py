"""One entry of the summary."""

from typing import Literal, NamedTuple, TypeAlias

Level: TypeAlias = Literal["result", "caution", "warning"]


class Finding(NamedTuple):
    """A claim, the figures behind it, how much care it asks for, and the findings that qualify it."""

    claim: str
    detail: str = ""
    level: Level = "result"
    qualifiers: tuple["Finding", ...] = ()


def sentences(*parts: str) -> str:
    """Those `parts` that say anything, as one text."""
    return " ".join(filter(None, parts))
