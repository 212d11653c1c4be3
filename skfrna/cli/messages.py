"""What the command says on standard error. The library's errors name parameters; the command's users know options."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from skfrna.exceptions import FewGenesError, InputError, LostModuleError, Option, ScaleError

_ADAPT = (
    "For counts against their logs, state --scale. For another platform or unit, name ten or more of its samples with "
    "--adapt."
)
# By type of error, in place of the advice that is given in Python.
_ADVICE: dict[type[InputError], str] = {
    FewGenesError: "--gene-map converts between kinds of gene identifier.",
    LostModuleError: "Run with --validate on that cohort and --common-genes.",
}


def in_command_terms(error: BaseException, arguments: Namespace) -> str:
    """The message of `error`, from its fields. Only a table takes it over one line."""
    if not isinstance(error, InputError):
        return " ".join(str(error).split()) or type(error).__name__
    finding = "".join(_spelt(part) if isinstance(part, Option) else part for part in error.parts)
    advice = _ADVICE.get(type(error))
    if isinstance(error, ScaleError) and arguments.command == "predict":
        advice = "The samples must be on the scale of the cohort in --adapt." if arguments.adapt else _ADAPT
    return f"{finding} {advice}" if advice and error.advice else finding


@contextmanager
def notes_to_standard_error(arguments: Namespace) -> Iterator[None]:
    """Meanwhile, print what the library logs."""
    logger, handler = logging.getLogger("skfrna"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_WithOption(arguments))
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _WithOption(logging.Formatter):
    """Ends a decision with the option that changes it, if the command has that option."""

    def __init__(self, arguments: Namespace) -> None:
        super().__init__("skfrna: %(message)s")
        self._options = set(vars(arguments))

    def format(self, record: logging.LogRecord) -> str:
        option = getattr(record, "option", "")
        return super().format(record) + (f" [{_flag(option)}]" if option in self._options else "")


def _flag(parameter: str) -> str:
    """The command's option for a parameter of the library."""
    return f"--{parameter.replace('_', '-')}"


def _spelt(option: Option) -> str:
    name = _flag(option.name)
    if option.value is False:
        return name.replace("--", "--no-")
    return name if option.value is None or option.value is True else f"{name} {option.value}"
