"""Differential expression."""

from skfrna.differential.comparisons import differential_expression, marker_genes
from skfrna.differential.formulas import design_annotations

__all__ = ["design_annotations", "differential_expression", "marker_genes"]
