"""What a user asks of a study."""

from argparse import Namespace
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class FileOptions:
    """How to read the files. The first five go to `read_expression`."""

    genes_in: str | None = None
    strand: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    drop_dates: bool = False
    annotations_sheet: str | None = None
    sample_column: str | None = None
    text_columns: list[str] = field(default_factory=list)
    gene_map: str | None = None


@dataclass(frozen=True)
class StudyOptions:
    """The roles of the annotations, and the settings of the analysis."""

    outcome: str | None = None
    event: str | None = None
    time: str | None = None
    horizon: float | None = None
    batch: str | None = None
    hold_out: str | None = None
    grade: str | None = None
    covariates: list[str] = field(default_factory=list)
    traits: list[str] = field(default_factory=list)
    top_genes: int = 5000
    min_module_size: int = 30
    seed: int = 0
    jobs: int = -1
    quiet: bool = False

    def __post_init__(self) -> None:
        if (self.time is None) != (self.horizon is None):
            raise ValueError("--time and --horizon go together.")
        if self.outcome is None and any([self.event, self.time, self.hold_out, self.grade, self.covariates]):
            raise ValueError("--event, --time, --hold-out, --grade and --covariates need --outcome.")
        if leaks := {self.outcome, self.time} & {*self.covariates, self.batch, self.grade} - {None}:
            raise ValueError(f"{leaks.pop()!r} is part of the outcome, so it can be no batch, grade or covariate.")

    @property
    def columns(self) -> list[str]:
        """Every annotation that has a role."""
        roles = [self.outcome, self.time, self.batch, self.hold_out, self.grade, *self.covariates, *self.traits]
        return list(dict.fromkeys(filter(None, roles)))


def collect(options: Any, arguments: Namespace) -> Any:
    """The dataclass `options`, from the parsed `arguments`."""
    return options(**{option.name: getattr(arguments, option.name) for option in fields(options)})


def input_paths(arguments: Namespace) -> set[Path]:
    """Every file that a subcommand reads."""
    given = vars(arguments)
    paths = [
        *arguments.expression,
        *(given.get("adapt") or []),
        *(p for pair in given.get("validate", []) for p in pair),
    ]
    paths += [given.get(name) for name in ("annotations", "gene_map", "gene_sets", "model")]
    return {Path(path).resolve() for path in paths if path}
