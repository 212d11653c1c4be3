"""A study's tables as its report prints them: headings in words, rounded, and the main rows only."""

from collections.abc import Sequence

from skfrna.analysis.results import Results
from skfrna.report.confounders import Check
from skfrna.report.tables.genes import gene_tables
from skfrna.report.tables.risk import risk_tables
from skfrna.report.tables.samples import sample_tables
from skfrna.report.tables.subtypes import subtype_tables
from skfrna.report.tables.table import Table

__all__ = ["Table", "study_tables"]


def study_tables(study: Results, checks: Sequence[Check]) -> list[Table]:
    """Each table that has a row."""
    tables = (*sample_tables(study, checks), *subtype_tables(study), *gene_tables(study), *risk_tables(study))
    return [table for table in tables if table.rows]
