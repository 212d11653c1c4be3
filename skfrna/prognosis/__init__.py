"""Who will relapse and when, and how far to believe it."""

from skfrna.cohort.folds import Fold, make_folds
from skfrna.cohort.follow_up import survival_outcome
from skfrna.cohort.outcomes import read_events
from skfrna.metrics.concordance import concordance_interval
from skfrna.prognosis.associations import module_anova, time_to_recurrence
from skfrna.prognosis.censoring import outcome_at_horizon
from skfrna.prognosis.classifier import MetaGeneClassifier
from skfrna.prognosis.cohort_scaler import CohortScaler
from skfrna.prognosis.cox import hazard_ratios, proportional_hazards_test
from skfrna.prognosis.curves import LogRankResult, cumulative_incidence, gray_test, kaplan_meier, logrank_test
from skfrna.prognosis.gene_removal import GeneRemoval, gene_performance, gene_removal_curve
from skfrna.prognosis.pipeline import make_survival_pipeline
from skfrna.prognosis.prediction import predict_risk, risk_interval
from skfrna.prognosis.results import Validation
from skfrna.prognosis.survival import MetaGeneSurvival
from skfrna.prognosis.validation import cross_validate_risk, validate

__all__ = [
    "CohortScaler",
    "Fold",
    "GeneRemoval",
    "LogRankResult",
    "MetaGeneClassifier",
    "MetaGeneSurvival",
    "Validation",
    "concordance_interval",
    "cross_validate_risk",
    "cumulative_incidence",
    "gene_performance",
    "gene_removal_curve",
    "gray_test",
    "hazard_ratios",
    "kaplan_meier",
    "logrank_test",
    "make_folds",
    "make_survival_pipeline",
    "module_anova",
    "outcome_at_horizon",
    "predict_risk",
    "proportional_hazards_test",
    "read_events",
    "risk_interval",
    "survival_outcome",
    "time_to_recurrence",
    "validate",
]
