"""Who will relapse, and how far to believe it."""

from skfrna.prognosis.associations import module_anova, time_to_recurrence
from skfrna.prognosis.censoring import outcome_at_horizon
from skfrna.prognosis.classifier import MetaGeneClassifier
from skfrna.prognosis.robustness import GeneRemoval, gene_performance, gene_removal_curve
from skfrna.prognosis.validation import Validation, cross_validate_risk, validate

__all__ = [
    "GeneRemoval",
    "MetaGeneClassifier",
    "Validation",
    "cross_validate_risk",
    "gene_performance",
    "gene_removal_curve",
    "module_anova",
    "outcome_at_horizon",
    "time_to_recurrence",
    "validate",
]
