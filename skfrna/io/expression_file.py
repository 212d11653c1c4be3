"""What every reader of an expression file is told, and what it gives."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

import pandas as pd

from skfrna.cohort.scale import SCALES, Scale
from skfrna.cohort.validation import check_choice
from skfrna.io.matrix import Matrix
from skfrna.io.numbers import DecimalMark
from skfrna.typing import FilePath

Axis = Literal["rows", "columns"]
Strand = Literal["unstranded", "forward", "reverse"]
STRANDS: tuple[Strand, ...] = get_args(Strand)


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """The parameters of `read_expression`. Without a choice of `symbols`, those of the GDC's files are taken."""

    genes_in: Axis | None
    strand: Strand | None
    decimal: DecimalMark | None
    sheet: str | None
    drop_dates: bool
    gene_map: FilePath | None
    symbols: bool | None
    protein_coding: bool
    length_correction: bool
    gene_ids: Literal["entrez"] | None
    samples: frozenset[str]
    exclude: frozenset[str]
    include: frozenset[str]
    scale: Scale | None = None
    # The headings of the clinical sheets' columns.
    traits: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, (None, *SCALES))
        check_choice("genes_in", self.genes_in, (None, "rows", "columns"))
        check_choice("strand", self.strand, (None, *STRANDS))
        check_choice("gene_ids", self.gene_ids, (None, "entrez"))
        check_choice("decimal", self.decimal, (None, ".", ","))


@dataclass(frozen=True, kw_only=True)
class ExpressionFile:
    """A file's genes × samples. A sample that the file does not name has an empty name."""

    path: Path
    matrix: Matrix
    scale: Scale | None = None
    # The file's own sheet, as columns of text with a cell for each sample.
    traits: dict[str, list[str]] = field(default_factory=dict)
    # NanoString's measures, with a row for each sample.
    controls: pd.DataFrame | None = None
    recorded_name: str = ""
    assumed_strand: Strand | None = None
    # The columns and rows that the user excludes, and that had to go before the others were judged.
    excluded: frozenset[str] = frozenset()
    is_plain: bool = False
    from_gdc: bool = False
    holds_probes: bool = False
    holds_transcripts: bool = False

    def with_samples(self, positions: list[int]) -> "ExpressionFile":
        """Only the samples at `positions`."""
        traits = {name: [cells[i] for i in positions] for name, cells in self.traits.items()}
        controls = None if self.controls is None else self.controls.iloc[positions]
        return replace(self, matrix=self.matrix.with_columns(positions), traits=traits, controls=controls)
