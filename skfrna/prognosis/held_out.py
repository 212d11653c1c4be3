"""What a fitted model makes of samples that it has not seen, beside the clinical scores that it has to beat."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from skfrna.cohort.adaptation import gives_relative_risks
from skfrna.cohort.annotations import annotation, sample_ids
from skfrna.cohort.design import level_name
from skfrna.cohort.groups import is_categorical
from skfrna.cohort.outcomes import Labels
from skfrna.cohort.steps import pipeline_steps
from skfrna.prognosis.classifier import MetaGeneClassifier, event_class
from skfrna.prognosis.observed import ObservedOutcome
from skfrna.prognosis.prediction import score_and_table
from skfrna.prognosis.survival import MetaGeneSurvival
from skfrna.typing import Cohort, FloatArray, Model

# The name of the rows that sum the others up; None if there is a single cohort.
Summary: TypeAlias = Literal["all folds", "all cohorts"] | None


@dataclass(frozen=True, kw_only=True)
class ValidationOptions:
    """What a validation is asked: the annotations to beat, adjust for and stratify by, the event and the times."""

    grade: str | None
    covariates: list[str]
    batch: str | None
    strata: list[str]
    event: Labels | None
    times: FloatArray

    @property
    def clinical(self) -> list[str]:
        """The annotations to beat and to adjust for."""
        return list(dict.fromkeys(filter(None, [self.grade, *self.covariates])))

    def annotations(self, X: Cohort) -> pd.DataFrame:
        """Every annotation that is asked about, by position."""
        names = filter(None, [*self.clinical, self.batch, *self.strata])
        columns = {name: annotation(X, name, allow_missing=True).array for name in names}
        return pd.DataFrame(columns, pd.RangeIndex(len(sample_ids(X))))


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """One cohort or fold: a row per sample with a known outcome.

    `score` is the log odds or the log hazard ratio, and `risks` the table of `predict_risk`. `modules` holds the
    selected meta-genes, each signed so that higher meant riskier in training. `rivals` holds the other scores to
    compare the model with; NaN where a sample has none. `factors` names the `annotations` that have a few levels.
    """

    name: str
    observed: ObservedOutcome
    score: FloatArray
    risks: pd.DataFrame
    modules: dict[str, FloatArray]
    rivals: dict[str, FloatArray]
    annotations: pd.DataFrame
    factors: list[str]
    coverage: pd.DataFrame
    ranking_only: bool
    parameters: dict[str, object]


def score_held_out(
    name: str,
    model: Model,
    X: Cohort,
    observed: ObservedOutcome,
    options: ValidationOptions,
    *,
    training: tuple[Cohort, ObservedOutcome] | None = None,
    parameters: dict[str, object] | None = None,
) -> HeldOut:
    """Score the samples of `X`. Annotations are rated in `training`, or else in `X` itself."""
    *transformers, final = pipeline_steps(model)
    features, coverage = X, pd.Series(dtype=float)
    for step in transformers:
        if hasattr(step, "coverage"):
            coverage = pd.DataFrame(step.coverage(features)).mean()
        features = step.transform(features)
    score, risks = score_and_table(final, features, options.times, options.event)

    modules, rivals = {}, {}
    if isinstance(final, MetaGeneClassifier):
        direction = 1 if event_class(final, options.event) else -1
        chosen = direction * np.asarray(features)[:, final.columns_]
        signs = np.where(final.statistics_[final.columns_] < 0, -1, 1)
        modules = dict(zip(final.selected_, (chosen * signs).T, strict=True))
        if final.coding_:
            rivals["modules"] = chosen / final.std_ @ final.coef_[0, : len(modules)]
    selected = coverage.index.isin(list(modules))
    if isinstance(final, MetaGeneSurvival):
        if final.takes_genes:
            coverage = final.coverage(features).mean() if final.module_names_ else pd.Series(dtype=float)
        selected = np.ones(len(coverage), bool)
        if final.coding_:
            rivals["modules"] = score - final.covariate_score(features)
        if final.prior_coef_ is not None:
            rivals["prior"] = final.prior_score(features)

    annotations = options.annotations(X)
    rated, outcomes = (annotations, observed) if training is None else (options.annotations(training[0]), training[1])
    residuals = outcomes.residuals()
    rivals |= _clinical_scores(annotations[options.clinical], rated, residuals, options.grade)
    if options.batch and training is None:
        rivals[options.batch] = level_score(annotations[options.batch], rated[options.batch], residuals)
    return HeldOut(
        name=name,
        observed=observed,
        score=score,
        risks=risks.set_axis(sample_ids(X)),
        modules=modules,
        rivals=rivals,
        annotations=annotations,
        # A small fold alone would make a few levels of any count, and a continuous variable of any grade.
        factors=_factors(annotations if training is None else pd.concat([rated, annotations])),
        coverage=pd.DataFrame({"coverage": coverage, "selected": selected}),
        ranking_only=gives_relative_risks(model),
        parameters=parameters or {},
    )


def _factors(annotations: pd.DataFrame) -> list[str]:
    """Numbers count by their ranks, since a grade may be 1.5."""
    ranked = annotations.assign(**annotations.select_dtypes("number").rank(method="dense"))
    return [name for name, column in ranked.items() if is_categorical(column)]


def level_score(values: pd.Series, rated: pd.Series, residuals: FloatArray) -> FloatArray:
    """Each level's mean residual among the `rated` samples, and the average for a level that they lack. NaN stays."""
    by_level = pd.Series(residuals).groupby([*map(level_name, rated)]).mean()
    scores = by_level.reindex([*map(level_name, values)], fill_value=0.0).to_numpy()
    return np.where(values.isna(), np.nan, scores)


def _clinical_scores(
    table: pd.DataFrame, rated: pd.DataFrame, residuals: FloatArray, grade: str | None
) -> dict[str, FloatArray]:
    """A score for each column of `table` and, if there are several, for all together as ``"clinical"``.

    What is risky is learned from the `rated` samples and their `residuals`, except that a higher `grade` always is.
    """
    scores = {name: _annotation_score(table[name], rated[name], residuals, signed=name != grade) for name in table}
    if len(scores) < 2:
        return scores
    terms = np.column_stack(
        [_annotation_score(rated[name], rated[name], residuals, signed=name != grade) for name in table]
    )
    complete = ~np.isnan(terms).any(axis=1)
    if not complete.any():
        return scores
    weights = np.linalg.lstsq(terms[complete] - terms[complete].mean(axis=0), residuals[complete])[0]
    return scores | {"clinical": np.column_stack(list(scores.values())) @ weights}


def _annotation_score(values: pd.Series, rated: pd.Series, residuals: FloatArray, *, signed: bool) -> FloatArray:
    if values.dtype.kind not in "fiu":
        return level_score(values, rated, residuals)
    trend = np.nansum((rated - rated.mean()).to_numpy(float, na_value=np.nan) * residuals)
    return values.to_numpy(float, na_value=np.nan) * (-1 if signed and trend < 0 else 1)
