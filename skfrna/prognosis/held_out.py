"""What a fitted model makes of samples that it has not seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation, sample_ids
from skfrna.cohort.design import level_name
from skfrna.cohort.names import first_few, gene_names
from skfrna.cohort.outcomes import per_sample
from skfrna.cohort.steps import pipeline_steps
from skfrna.prognosis.classifier import MetaGeneClassifier


@dataclass
class HeldOut:
    """One cohort or fold: a row per sample with a known outcome.

    `modules` holds the selected meta-genes, each signed so that higher meant riskier in training.
    `baselines` holds the scores to beat; NaN where a sample lacks the annotation.
    """

    name: str
    event: np.ndarray
    risk: pd.Series
    modules: dict[str, np.ndarray]
    modules_together: np.ndarray | None
    coverage: pd.Series
    baselines: dict[str, np.ndarray]
    annotations: dict[str, pd.Series]

    @property
    def log_odds(self) -> np.ndarray:
        risk = self.risk.to_numpy().clip(1e-15, 1 - 1e-15)
        return np.log(risk) - np.log1p(-risk)


@dataclass
class Roles:
    """The annotations that a validation compares with, adjusts for and stratifies by."""

    grade: str | None
    batch: str | None
    strata: list[str]


def score_held_out(
    name: str, model: Any, X: Any, y: Any, roles: Roles, training: tuple[Any, Any] | None = None
) -> HeldOut:
    """Score the samples of `X` whose outcome is known. `training` is the (X, y) that `model` was fitted on."""
    labels = per_sample(y, X, "y")
    known = ~pd.isna(labels)
    X, event = X if known.all() else X[known], _is_event(labels[known], model.classes_)
    *transformers, classifier = pipeline_steps(model)
    features, coverage = X, pd.Series(dtype=float)
    for step in transformers:
        if hasattr(step, "coverage"):
            coverage = step.coverage(features).mean()
        features = step.transform(features)
    risk = pd.Series(classifier.predict_proba(features)[:, 1], sample_ids(X))

    modules, together = {}, None
    if isinstance(classifier, MetaGeneClassifier):
        chosen = np.asarray(features)[:, classifier.columns_]
        signs = np.where(classifier.statistics_[classifier.columns_] < 0, -1, 1)
        modules = dict(zip(gene_names(classifier)[classifier.columns_], (chosen * signs).T, strict=True))
        if classifier.coding_:
            together = chosen / classifier.std_ @ classifier.coef_[0, : len(modules)]

    rated = (X, event) if training is None else (training[0], np.asarray(training[1]) == model.classes_[1])
    baselines = {
        role: _baseline(X, role, *rated, categorical=role == roles.batch) for role in (roles.grade, roles.batch) if role
    }
    annotations = {role: annotation(X, role, allow_missing=True) for role in [*baselines, *roles.strata]}
    return HeldOut(name, event, risk, modules, together, coverage, baselines, annotations)


def _is_event(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if len(classes) != 2:
        raise ValueError(f"Validation needs an outcome of two classes; the model has {first_few(classes)}.")
    if not (seen := pd.Series(labels).isin(classes)).all():
        raise ValueError(
            f"y holds {first_few(pd.unique(labels[~seen]))}, and the model's classes are {first_few(classes)}."
        )
    return np.asarray(labels == classes[1], dtype=bool)


def _baseline(X: Any, name: str, rated: Any, rated_event: np.ndarray, *, categorical: bool) -> np.ndarray:
    """An annotation as a risk score: a number as it is, a level by its event rate in the cohort `rated`."""
    values = annotation(X, name, allow_missing=True)
    if values.dtype.kind in "fiu" and not categorical:
        return values.to_numpy(float, na_value=np.nan)
    rates = pd.Series(rated_event).groupby([*map(level_name, annotation(rated, name, allow_missing=True))]).mean()
    scores = rates.reindex([*map(level_name, values)], fill_value=rated_event.mean()).to_numpy()
    return np.where(values.isna(), np.nan, scores)
