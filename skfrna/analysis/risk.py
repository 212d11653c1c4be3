"""A study's risk model, and the held-out evidence for it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import pandas as pd
from joblib import parallel_config
from sklearn.pipeline import Pipeline, make_pipeline

import skfrna
from skfrna.analysis.discovery import DiscoveryCohort
from skfrna.analysis.models import Expression, preparation_steps, unfitted_network
from skfrna.analysis.outcome import StudyOutcome, check_enough_events
from skfrna.analysis.settings import Settings
from skfrna.analysis.validation_cohorts import ValidationCohort
from skfrna.cohort import adapt, annotation
from skfrna.cohort.folds import Fold
from skfrna.exceptions import located
from skfrna.prognosis import Validation, cross_validate_risk, make_folds, validate
from skfrna.runtime import available_memory, meanwhile, worker_count
from skfrna.typing import Model

# What one fit of the whole Pipeline holds at its peak: copies of the cohort, and the network with its work space.
_BYTES_PER_VALUE, _BYTES_PER_GENE_PAIR = 64, 8


def fit_risk_model(
    expression: Expression, network: Model | None, outcome: StudyOutcome, settings: Settings
) -> Pipeline:
    """The final model. Its steps that see no outcome have learned from every sample."""
    logs = expression.logs[outcome.used]
    if outcome.kind == "survival":
        # The study's own modules, so that each keeps its name throughout.
        modules = skfrna.WGCNATransformer(modules=network.modules_) if network else unfitted_network(settings)
        return expression.followed_by(_survival_model(modules, settings).fit(logs, outcome.y))
    assert network is not None
    return expression.followed_by(network, _classifier(settings).fit(network.transform(logs), outcome.y))


def plan_folds(samples: DiscoveryCohort, outcome: StudyOutcome, settings: Settings) -> list[Fold]:
    """The folds of the cross-validation. One that leaves too few events to learn from is refused."""
    X = samples.annotated(outcome.used)
    folds = make_folds(X, outcome.y, hold_out=settings.hold_out or _batch_of(X, samples), random_state=settings.seed)
    for fold in folds:
        check_enough_events(outcome, settings, fold)
    return folds


def cross_validate(
    samples: DiscoveryCohort, outcome: StudyOutcome, folds: list[Fold], settings: Settings, n_jobs: int | None
) -> Validation:
    """Refit every step in each fold, from the choice of genes on."""
    X = samples.X[outcome.used]
    batch = _batch_of(X, samples)
    network = unfitted_network(settings)
    last = [_survival_model(network, settings)] if outcome.kind == "survival" else [network, _classifier(settings)]
    aligner, *steps = preparation_steps(samples, batch, settings)
    # The folds all have the same genes, so it would only copy their counts.
    steps = steps if samples.scale == "counts" else [aligner, *steps]
    # Threads, since the work releases the GIL and a new process would spend seconds on its imports.
    with parallel_config(backend="threading"):
        return cross_validate_risk(
            make_pipeline(*steps, *last),
            X,
            outcome.y,
            cv=folds,
            grade=settings.grade,
            covariates=settings.columns("covariates"),
            batch=batch,
            times=settings.times or None,
            random_state=settings.seed,
            n_jobs=n_jobs,
        )


def folds_meanwhile(
    samples: DiscoveryCohort, outcome: StudyOutcome, folds: list[Fold], settings: Settings
) -> AbstractContextManager[Callable[[], Validation]]:
    """Start the cross-validation beside the caller's work, if there are cores and memory for both.

    It yields the function that waits for the result.
    """
    n_genes = min(samples.X.shape[1], settings.top_genes)
    one_fit = _BYTES_PER_VALUE * samples.X.size + _BYTES_PER_GENE_PAIR * n_genes**2
    n_cores = worker_count(settings.jobs)
    # One more than the cores, so that the last fold does not run alone. The caller's own fit needs its memory too.
    n_jobs = min(n_cores + 1, available_memory() // one_fit - 1)
    in_parallel = min(n_cores, n_jobs) > 1
    work = partial(cross_validate, samples, outcome, folds, settings, n_jobs if in_parallel else None)
    return meanwhile(work, in_parallel=in_parallel)


def validate_elsewhere(model: Pipeline, cohorts: Mapping[str, ValidationCohort], settings: Settings) -> Validation:
    """Adapt the model to each cohort, without its outcomes, and judge it there."""
    adapted, judged = {}, {}
    for name, cohort in cohorts.items():
        with located(f"Cohort {name!r}"):
            adapted[name] = adapt(model, cohort.X, cohort.scale)
        judged[name] = cohort.X[cohort.judged], replace(cohort.outcome, used=cohort.judged).y
    covariates = settings.columns("covariates")
    return validate(adapted, judged, grade=settings.grade, covariates=covariates, times=settings.times or None)


def _batch_of(X: pd.DataFrame, samples: DiscoveryCohort) -> str | None:
    """The batch, if `X`, which is some of the `samples`, has more than one."""
    return samples.batch if samples.batch and annotation(X, samples.batch).nunique() > 1 else None


def _classifier(settings: Settings) -> Model:
    return skfrna.MetaGeneClassifier(covariates=settings.columns("covariates") or None, horizon=settings.horizon)


def _survival_model(network: Model, settings: Settings) -> Model:
    return skfrna.MetaGeneSurvival(settings.columns("covariates") or None, network=network)
