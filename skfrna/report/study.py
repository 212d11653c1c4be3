"""Fit and validate every model of a study."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from tqdm.auto import tqdm

import skfrna
from skfrna.cohort import annotate, annotation, sample_ids
from skfrna.cohort.design import categories
from skfrna.cohort.names import first_few
from skfrna.cohort.validation import holds_logs
from skfrna.prognosis import Validation, cross_validate_risk, validate
from skfrna.report.inputs import read_outcome
from skfrna.report.options import StudyOptions
from skfrna.report.transfer import carry_over

_FOLDS = 5


@dataclass
class Risk:
    """The risk model, the samples with an outcome, and the held-out evidence."""

    model: Pipeline
    known: np.ndarray
    y: np.ndarray
    held_out: str | None
    folds: Validation
    cohorts: Validation | None


@dataclass
class Study:
    """Everything that was fitted. `expression` is the log expression that the subtypes and modules come from."""

    options: StudyOptions
    X: pd.DataFrame
    batch: str | None
    preparation: Pipeline
    expression: pd.DataFrame
    clusterer: Any
    network: Any
    risk: Risk | None

    @property
    def selector(self) -> Any:
        """The fitted `NBDistributionSelector`; None for log expression."""
        return self.preparation.named_steps.get("nbdistributionselector")

    @property
    def subtype_model(self) -> Pipeline:
        return make_pipeline(*self.preparation.named_steps.values(), self.clusterer)


def run_study(X: pd.DataFrame, options: StudyOptions, cohorts: Mapping[str, pd.DataFrame] | None = None) -> Study:
    """Find the subtypes and modules of the annotated cohort `X` and, given an outcome, a validated risk model."""
    batch = _if_varied(X, options.batch)
    y = None if options.outcome is None else read_outcome(X, options)
    if y is not None and y.nunique() < 2:
        horizon = f" at {options.time} {options.horizon:g}" if options.time else ""
        raise ValueError(
            f"{options.outcome!r} needs two outcomes{horizon}; it has {first_few(y.dropna().unique()) or 'none'}."
        )
    with tqdm(total=3 + (y is not None), disable=options.quiet, bar_format="{desc:<12}{bar:30} {elapsed}") as bar:

        def stage(name: str, done: int = 1) -> None:
            bar.update(done)
            bar.set_description_str(name)

        stage("Preparing", done=0)
        preparation = _preparation(holds_logs(X.to_numpy()), batch, options)
        expression = preparation.fit_transform(X)
        stage("Subtypes")
        clusterer = skfrna.ConsensusUMAPClusterer(n_jobs=options.jobs, random_state=options.seed).fit(expression)
        stage("Modules")
        network = skfrna.WGCNATransformer(min_module_size=options.min_module_size, n_jobs=options.jobs).fit(expression)
        study = Study(options, X, batch, preparation, expression, clusterer, network, None)
        if y is not None:
            stage("Risk")
            study.risk = _fit_risk(study, y, cohorts or {})
        stage("Fitted")
    return study


def _preparation(log_scale: bool, batch: str | None, options: StudyOptions) -> Pipeline:
    if log_scale:
        steps = [skfrna.GeneFilter(min_cpm=None, min_fraction=0.5, n_top=options.top_genes)]
        steps += [skfrna.ComBat(batch, handle_unknown="average")] if batch else []
    else:
        steps = [
            skfrna.GeneFilter(n_top=options.top_genes),
            skfrna.NBDistributionSelector(n_jobs=options.jobs),
            skfrna.PreffectImputer(batch=batch, handle_unknown="average", random_state=options.seed),
            skfrna.CountNormalizer(),
        ]
    return make_pipeline(skfrna.GeneAligner(), *steps)


def _fit_risk(study: Study, outcome: pd.Series, cohorts: Mapping[str, pd.DataFrame]) -> Risk:
    options, known = study.options, outcome.notna().to_numpy()
    X, y = study.X[known], np.array(outcome.dropna().tolist())
    # The steps that see no outcome have learned from every sample. Each fold refits them all.
    classifier = skfrna.MetaGeneClassifier(covariates=options.covariates or None)
    classifier.fit(study.network.transform(study.expression[known]), y)
    model = make_pipeline(*study.preparation.named_steps.values(), study.network, classifier)

    batch = _if_varied(X, study.batch)
    held_out = options.hold_out or batch
    n_splits = min(_FOLDS, max(np.unique(y, return_counts=True)[1].min(), 2))
    cv = (
        skfrna.AnnotationKFold(held_out)
        if held_out
        else StratifiedKFold(n_splits, shuffle=True, random_state=options.seed)
    )
    folds = cross_validate_risk(clone(model), X, y, cv=cv, grade=options.grade, batch=batch, verbose=not options.quiet)
    results = [_validate_on(name, cohort, model, study) for name, cohort in cohorts.items()]
    tables = (pd.concat([getattr(result, table.name) for result in results]) for table in fields(Validation))
    return Risk(model, known, y, held_out, folds, Validation(*tables) if results else None)


def _validate_on(name: str, X: pd.DataFrame, model: Pipeline, study: Study) -> Validation:
    if repeated := _repeated_samples(X, study.X):
        raise ValueError(f"Cohort {name!r} repeats training samples, which validate nothing: {first_few(repeated)}.")
    try:
        y = read_outcome(X, study.options, model.classes_.tolist())
        if study.batch:
            # Its batch 1 is not the discovery cohort's batch 1.
            own = annotation(X, study.batch, allow_missing=True).astype(str)
            X = annotate(X, f"{name}: " + own)
        model = carry_over(model, X)
    except ValueError as error:
        raise ValueError(f"Cohort {name!r}: {error}") from error
    return validate(model, {name: (X, y.astype(object))}, grade=study.options.grade)


def _repeated_samples(X: pd.DataFrame, other: pd.DataFrame) -> list[str]:
    """The samples in both cohorts. A shared id alone may be a coincidence of numbering, so the values must agree."""
    samples, genes = sample_ids(X).intersection(sample_ids(other)), X.columns.intersection(other.columns)
    a, b = (cohort.set_axis(sample_ids(cohort)).loc[samples, genes] for cohort in (X, other))
    return samples[np.isclose(a, b, equal_nan=True).all(axis=1)].tolist() if len(genes) else []


def _if_varied(X: pd.DataFrame, batch: str | None) -> str | None:
    return batch if batch and len(set(categories(X, batch))) > 1 else None
