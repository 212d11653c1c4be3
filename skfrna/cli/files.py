"""From the command's arguments to cohorts."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from skfrna.analysis.settings import excluded_by_cohort, respelt
from skfrna.cohort.scale import StatedScale
from skfrna.decisions import announce, decisions_in
from skfrna.io import CohortFiles, read_cohort

# The arguments that `read_cohort` takes under the same name, for every cohort of a command.
_READING = (
    "gene_map",
    "symbols",
    "protein_coding",
    "sample_column",
    "genes_in",
    "strand",
    "decimal",
    "sheet",
    "annotations_sheet",
    "drop_dates",
    "length_correction",
    "gene_ids",
)
_FILES = (
    "expression",
    "annotations",
    "adapt",
    "reference_cohort",
    "gene_map",
    "gene_sets",
    "model",
    "graph",
    "centroids",
    "prior",
)


def read_main_cohort(
    arguments: Namespace, further: Iterable[str], columns: Sequence[str] | None, optional: Sequence[str] = ()
) -> CohortFiles:
    """The cohort that the positional arguments name, with these `columns` of its sheets; None for all.

    `further` names the command's other cohorts.
    """
    return read_cohort(
        arguments.expression,
        arguments.annotations,
        columns=columns,
        optional_columns=optional,
        patient=getattr(arguments, "patient", None),
        exclude=excluded_by_cohort(arguments.exclude, further)[""],
        **_reading_options(arguments, arguments.scale),
    )


def read_further_cohort(
    arguments: Namespace,
    name: str,
    expression: Sequence[str],
    sheets: Sequence[str] = (),
    columns: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> CohortFiles:
    """Another cohort, read with the same options. ``--exclude`` knows it by `name`."""
    options = _reading_options(arguments, getattr(arguments, "validation_scale", arguments.scale))
    exclude = excluded_by_cohort(arguments.exclude, [name])[name]
    with respelt("exclude", lambda option: option._replace(value=f"{name}:NAME")):
        return read_cohort(expression, sheets, columns=columns, optional_columns=optional, exclude=exclude, **options)


def print_decisions(cohort: CohortFiles) -> None:
    """Print the reader's record of decisions."""
    announce(decisions_in(cohort.decisions))


def input_paths(arguments: Namespace) -> list[Path]:
    """Every file or folder that a subcommand reads."""
    given = vars(arguments)
    groups = [*(given.get(name) for name in _FILES), *(given.get("validate") or [])]
    paths = [path for group in filter(None, groups) for path in ([group] if isinstance(group, str) else group)]
    return [Path(path).expanduser() for path in dict.fromkeys(paths) if Path(path).expanduser().exists()]


def refuse_to_overwrite_input(arguments: Namespace) -> None:
    """Raise a `ValueError` if the file ``--out`` is one that the command reads."""
    if arguments.out and Path(arguments.out).expanduser().resolve() in map(Path.resolve, input_paths(arguments)):
        raise ValueError(f"--out would overwrite the input {arguments.out}.")


def _reading_options(arguments: Namespace, scale: StatedScale) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in _READING}
    options |= {name: getattr(arguments, name) or () for name in ("text_columns", "include")}
    return options | {"scale": None if scale == "auto" else scale}
