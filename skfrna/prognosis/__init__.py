"""Who will relapse and when, and how far to believe it.

Each name loads on first use, so that scoring a patient does not wait for the imports of validation.
"""
# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
    from skfrna.prognosis.pipeline import make_survival_pipeline
    from skfrna.prognosis.prediction import predict_risk, risk_interval
    from skfrna.prognosis.robustness import GeneRemoval, gene_performance, gene_removal_curve
    from skfrna.prognosis.survival import MetaGeneSurvival
    from skfrna.prognosis.tables import Validation
    from skfrna.prognosis.validation import cross_validate_risk, validate

_MODULES = {
    "cohort.folds": ["Fold", "make_folds"],
    "cohort.follow_up": ["survival_outcome"],
    "cohort.outcomes": ["read_events"],
    "metrics.concordance": ["concordance_interval"],
    "prognosis.associations": ["module_anova", "time_to_recurrence"],
    "prognosis.censoring": ["outcome_at_horizon"],
    "prognosis.classifier": ["MetaGeneClassifier"],
    "prognosis.cohort_scaler": ["CohortScaler"],
    "prognosis.cox": ["hazard_ratios", "proportional_hazards_test"],
    "prognosis.curves": ["LogRankResult", "cumulative_incidence", "gray_test", "kaplan_meier", "logrank_test"],
    "prognosis.pipeline": ["make_survival_pipeline"],
    "prognosis.prediction": ["predict_risk", "risk_interval"],
    "prognosis.robustness": ["GeneRemoval", "gene_performance", "gene_removal_curve"],
    "prognosis.survival": ["MetaGeneSurvival"],
    "prognosis.tables": ["Validation"],
    "prognosis.validation": ["cross_validate_risk", "validate"],
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"skfrna.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
