"""A study's risk model, and the held-out evidence for it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

from joblib import parallel_config
from sklearn.pipeline import Pipeline, make_pipeline

import skfrna
from skfrna.analysis.confounding import outcome_confounding
from skfrna.analysis.modules import find_modules, unfitted_network
from skfrna.analysis.outcome import StudyOutcome, check_enough_events
from skfrna.analysis.preparation import preparation_steps
from skfrna.analysis.results import Results
from skfrna.cohort import adapt, annotation
from skfrna.cohort.folds import Fold
from skfrna.cohort.names import level_name
from skfrna.cohort.patients import with_fold_units
from skfrna.decisions import from_source, record, recording
from skfrna.exceptions import InputError, NoModuleError, Option, located
from skfrna.prognosis import Validation, cross_validate_risk, make_folds, validate
from skfrna.runtime import available_memory, meanwhile, worker_count
from skfrna.typing import Model

# What one fit of the whole Pipeline holds at its peak: copies of the cohort, and the network with its work space.
_BYTES_PER_VALUE, _BYTES_PER_GENE_PAIR = 64, 8


def plan_folds(study: Results) -> list[Fold]:
    """The folds of the cross-validation. One that leaves too few events to learn from is refused."""
    settings, outcome = study.settings, _outcome(study)
    check_enough_events(outcome, settings)
    X = with_fold_units(study.samples.annotated(outcome.used), study.samples.copies)
    folds = make_folds(X, outcome.y, hold_out=held_out(study), random_state=settings.seed)
    for fold in folds:
        check_enough_events(outcome, settings, fold)
        if settings.reference_batch is not None and _batch(study):
            batches = annotation(X.iloc[fold.train], str(settings.batch))
            if level_name(settings.reference_batch) not in set(batches):
                finding = f"Once cross-validation holds out {fold.name!r}, no sample is left of "
                raise InputError(finding, Option("reference_batch", settings.reference_batch), ".")
    return folds


def held_out(study: Results) -> str | None:
    """The annotation whose groups are held out whole. A batch to repair towards must stay in every training set."""
    return study.settings.hold_out or (_batch(study) if study.settings.reference_batch is None else None)


def folds_meanwhile(study: Results, folds: list[Fold]) -> AbstractContextManager[Callable[[], Validation]]:
    """Start the cross-validation beside the caller's work, if there are cores and memory for both.

    It yields the function that waits for the result.
    """
    X, on_modules = study.samples.X, _outcome(study).kind != "survival"
    n_genes = min(X.shape[1], study.settings.top_genes)
    one_fit = _BYTES_PER_VALUE * X.size + on_modules * _BYTES_PER_GENE_PAIR * n_genes**2
    n_cores = worker_count(study.settings.jobs)
    # The caller's own fit needs its memory too.
    n_fits = min(n_cores, available_memory() // one_fit - 1)
    # The subtypes take about as long as folds without a network, so then a core is left to the caller.
    n_jobs = min(n_fits, n_cores - 1) if study.settings.runs("subtypes") and not on_modules else n_fits
    work = partial(_cross_validate, study, folds, on_modules, n_jobs if n_jobs > 1 else None)
    return meanwhile(work, in_parallel=n_fits > 1)


def with_risk_model(study: Results, folds: list[Fold], wait_for_folds: Callable[[], Validation]) -> Results:
    """`study` with its final model and the evidence. The steps that see no outcome have learned from every sample."""
    outcome = _outcome(study)
    assert study.expression is not None
    logs, final = with_fold_units(study.expression[outcome.used], study.samples.copies), _final_step(study)
    if outcome.kind == "survival":
        final.fit(logs, outcome.y)
        model = study.prepared_for(final if study.network is None else final.explain(logs, study.network))
        tables = {"module_risk": final.module_risk_, "gene_risk": final.gene_risk_}
        cross_validation = wait_for_folds()
    else:
        network, cross_validation = _network_and_folds(study, folds, wait_for_folds)
        predictors = network or skfrna.GeneFilter(min_cpm=None, min_fraction=1.0, n_top=None).fit(study.expression)
        model = study.prepared_for(predictors, final.fit(predictors.transform(logs), outcome.y))
        tables = {"module_tests": final.module_tests_, "training_odds_ratios": final.odds_ratios_}
    tables |= outcome_confounding(study.samples, outcome, study.settings)
    validation = _validate_elsewhere(study, model)
    for source, evidence in {"cv": cross_validation, "validation": validation}.items():
        if evidence is not None:
            tables |= {f"{source}_{name}": table for name, table in evidence.tables().items()}
    return replace(
        study, risk_model=model, cross_validation=cross_validation, validation=validation, tables=study.tables | tables
    )


def _network_and_folds(
    study: Results, folds: list[Fold], wait_for_folds: Callable[[], Validation]
) -> tuple[Model | None, Validation]:
    """A classifier's network and its folds. Unless every fit has a module, all take the genes themselves."""
    network = study.network if study.settings.runs("modules") else find_modules(study.expression, study.settings)
    with suppress(NoModuleError):
        on_modules = wait_for_folds()
        if network is not None:
            return network, on_modules
    record("assumed", "the classifier's predictors", ["genes"], "the cohort or a fold has no module", "min_module_size")
    assert study.expression is not None
    # A held-out sample could not be scored without a gene that its fold has chosen.
    incomplete = study.expression.columns[study.expression.isna().any()]
    if len(incomplete) == study.expression.shape[1]:
        raise InputError(
            "There is no module, and every gene has missing values, which a classifier cannot take. A survival model "
            "can: give ",
            Option("time"),
            " without ",
            Option("horizon"),
            ".",
        )
    record("left out", "genes of the classifier", incomplete, "they have missing values")
    X = study.samples.X if len(incomplete) == 0 else study.samples.X.dropna(axis=1)
    return None, _cross_validate(replace(study, samples=replace(study.samples, X=X)), folds, False, study.settings.jobs)


def _cross_validate(study: Results, folds: list[Fold], on_modules: bool, n_jobs: int | None) -> Validation:
    """Refit every step in each fold, from the choice of genes on."""
    samples, settings, outcome = study.samples, study.settings, _outcome(study)
    aligner, *steps = preparation_steps(samples, _batch(study), settings)
    # The folds all have the same genes, so it would only copy their counts.
    steps = steps if samples.scale == "counts" else [aligner, *steps]
    network = [unfitted_network(settings)] if on_modules else []
    # Threads, since the work releases the GIL and a new process would spend seconds on its imports.
    # What the folds decide, the final model decides again.
    with parallel_config(backend="threading"), recording():
        return cross_validate_risk(
            make_pipeline(*steps, *network, _final_step(study)),
            with_fold_units(samples.X if outcome.used.all() else samples.X[outcome.used], samples.copies),
            outcome.y,
            cv=folds,
            grade=settings.grade,
            covariates=settings.columns("covariates"),
            batch=_batch(study),
            times=settings.times or None,
            random_state=settings.seed,
            n_jobs=n_jobs,
        )


def _validate_elsewhere(study: Results, model: Pipeline) -> Validation | None:
    """Adapt the model to each cohort that has an outcome, without that outcome, and judge it there."""
    adapted, judged, settings = {}, {}, study.settings
    for name, cohort in study.cohorts.items():
        if cohort.outcome is not None:
            with located(f"Cohort {name!r}"), from_source(f"cohort {name!r}"):
                adapted[name] = adapt(model, cohort.X, cohort.scale)
            judged[name] = cohort.X[cohort.judged], replace(cohort.outcome, used=cohort.judged).y
    if not adapted:
        return None
    covariates = settings.columns("covariates")
    # Adapting has put the same genes on the record.
    with recording():
        return validate(adapted, judged, grade=settings.grade, covariates=covariates, times=settings.times or None)


def _outcome(study: Results) -> StudyOutcome:
    assert study.outcome is not None
    return study.outcome


def _batch(study: Results) -> str | None:
    """The batch, if the samples with an outcome have more than one."""
    batch, X = study.samples.batch, study.samples.annotated(_outcome(study).used)
    return batch if batch and annotation(X, batch).nunique() > 1 else None


def _final_step(study: Results) -> Model:
    settings, covariates = study.settings, study.settings.columns("covariates") or None
    if _outcome(study).kind == "survival":
        return skfrna.MetaGeneSurvival(covariates, genes=True, prior=settings.prior)
    return skfrna.MetaGeneClassifier(covariates=covariates, horizon=settings.horizon)
