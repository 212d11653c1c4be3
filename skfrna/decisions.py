"""The record of decisions: whatever was left out, merged, renamed, converted or assumed on the user's behalf.

Code that makes such a decision calls :func:`record`. ``read_cohort`` and ``Study`` collect the calls with
:func:`recording`, and return them as a table. Outside any recording, a decision is logged to the logger ``skfrna``.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, fields
from typing import Literal, TypeAlias

import pandas as pd

Action: TypeAlias = Literal["left out", "merged", "renamed", "converted", "assumed"]

# As many names as a line or two of a terminal hold. The table has them all.
_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class Decision:
    """One row of the record.

    Attributes
    ----------
    action : {"left out", "merged", "renamed", "converted", "assumed"}
    what : str
        The kind of thing, such as ``"samples"``, ``"genes"``, ``"columns"`` or ``"scale"``.
    names : tuple of str
        Every one that it concerns, as the input has them.
    why : str
        The reason, as a clause.
    option : str
        The parameter that changes it; empty if none does.
    source : str
        The file or cohort; empty if there is only one.
    """

    action: Action
    what: str
    names: tuple[str, ...]
    why: str
    option: str = ""
    source: str = ""

    def __str__(self) -> str:
        shown = ", ".join(map(repr, self.names[:_SHOWN]))
        if len(self.names) > _SHOWN:
            shown += f" and {len(self.names) - _SHOWN} more"
        place = f"{self.source}: " if self.source else ""
        return f"{place}{self.action.capitalize()} {self.what} {shown}: {self.why}."


_OPEN: ContextVar[list[Decision] | None] = ContextVar("decisions", default=None)


def record(action: Action, what: str, names: Iterable[object], why: str, option: str = "", source: str = "") -> None:
    """Put a decision on the record. With no `names` nothing was decided, so callers need not check.

    >>> with recording() as made:
    ...     record("left out", "samples", ["S7"], "every value is zero")
    ...     record("left out", "genes", [], "they are controls")
    >>> print(*made)
    Left out samples 'S7': every value is zero.
    """
    named = tuple(map(str, names))
    if not named:
        return
    decision, made = Decision(action=action, what=what, names=named, why=why, option=option, source=source), _OPEN.get()
    if made is None:
        announce([decision])
    elif decision not in made:
        made.append(decision)


@contextmanager
def recording() -> Iterator[list[Decision]]:
    """Collect the decisions that this thread makes meanwhile. An enclosing recording does not get them."""
    made: list[Decision] = []
    token = _OPEN.set(made)
    try:
        yield made
    finally:
        _OPEN.reset(token)


@contextmanager
def from_source(source: str, **options: str) -> Iterator[None]:
    """Meanwhile, decisions are about `source`, where they are changed by these other `options`."""
    with recording() as made:
        yield
    for decision in made:
        option = options.get(decision.option, decision.option)
        record(decision.action, decision.what, decision.names, decision.why, option, decision.source or source)


def announce(decisions: Iterable[Decision]) -> None:
    """Log each decision. One that may lose or misjudge samples is a warning, which Python shows by default."""
    for decision in decisions:
        is_grave = decision.what.endswith("samples") and decision.action != "converted"
        level = logging.WARNING if is_grave else logging.INFO
        logging.getLogger("skfrna").log(level, "%s", decision, extra={"option": decision.option})


def decision_table(decisions: Iterable[Decision]) -> pd.DataFrame:
    """A row for each decision, with the fields of :class:`Decision` as columns."""
    columns = [field.name for field in fields(Decision)]
    return pd.DataFrame(map(asdict, decisions), columns=columns).rename_axis("decision")


def readable_table(decisions: Iterable[Decision]) -> pd.DataFrame:
    """A `decision_table` whose names are text, for a CSV file."""
    table = decision_table(decisions)
    return table.assign(names=table["names"].map("; ".join))


def decisions_in(table: pd.DataFrame) -> list[Decision]:
    """The rows of a :func:`decision_table`."""
    return [Decision(**row) for row in table.to_dict("records")]
