"""Validate a risk model on named cohorts, or by nested cross-validation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort import adaptation
from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.design import as_names, categories
from skfrna.cohort.folds import AnnotationKFold, Fold, held_out_name, make_folds
from skfrna.cohort.follow_up import Survival, check_survival, is_survival, survival_table
from skfrna.cohort.names import first_few
from skfrna.cohort.outcomes import Labels, events, per_sample, read_events
from skfrna.cohort.patients import PATIENT, fold_units, has_patients, patient_codes, with_fold_units
from skfrna.cohort.steps import pipeline_steps, without_scale_check
from skfrna.decisions import recording
from skfrna.exceptions import InputError, Option, located
from skfrna.prognosis.censoring import check_within_follow_up, default_times
from skfrna.prognosis.classifier import event_class
from skfrna.prognosis.held_out import HeldOut, ValidationOptions, score_held_out
from skfrna.prognosis.observed import ObservedOutcome
from skfrna.prognosis.results import Validation, tabulate
from skfrna.prognosis.survival import MetaGeneSurvival
from skfrna.runtime import run_tasks
from skfrna.typing import Cohort, FloatArray, IntArray, Model, Outcome, PerSample, Seed

Splits: TypeAlias = int | BaseCrossValidator | Iterable[Fold | tuple[IntArray, IntArray]]


def validate(
    model: Model | Mapping[str, Model],
    cohorts: Mapping[str, tuple[pd.DataFrame, Outcome]],
    *,
    grade: str | None = None,
    covariates: str | Sequence[str] | None = None,
    batch: str | None = None,
    strata: str | Sequence[str] | None = None,
    times: PerSample | float | None = None,
    event: Labels | None = None,
    adapt: bool = False,
) -> Validation:
    """Judge a fitted risk model on cohorts that it has not seen.

    Parameters
    ----------
    model : fitted Pipeline or search
        A classifier of two classes or a survival model; or a dict of one for each cohort, adapted as that needs.
    cohorts : dict of name to (X, y)
        `y` is labels or a survival outcome. Samples whose outcome is missing are left out.
    grade : str, optional
        The annotation to beat and to adjust for. A number is used as the score. Levels are scored by their mean
        residual (martingale, for survival) in the cohort itself, which favours the baseline. A few levels are adjusted
        for as a factor.
    covariates : str or list of str, optional
        Further annotations to beat, alone and together with grade, and to adjust for.
    batch : str, optional
        An annotation to beat, always as levels.
    strata : str or list of str, optional
        Annotations to break the AUC or the C-index down by; by default the grade. A continuous one has no strata.
    times : float or list of float, optional
        When to judge a survival model's AUC and calibration; by default at its ``times_``.
    event : label, optional
        Which of a classifier's labels is the event, where they leave a doubt.
    adapt : bool, default=False
        First carry the model over to each cohort with :func:`skfrna.adapt`, as another run or platform needs.

    Examples
    --------
    >>> from skfrna import MetaGeneClassifier
    >>> X, y = pd.DataFrame({"M1": [1, 2, 4, 3, 5, 6]}), [0, 0, 0, 1, 1, 1]
    >>> result = validate(MetaGeneClassifier().fit(X, y), {"second": (X + 0.5, [0, 0, 1, 1, 1, 1])})
    >>> float(result.auc.auc["second", "model", "all"])
    1.0
    """
    if not cohorts:
        raise ValueError("cohorts is empty: pass {name: (X, y)}.")
    models = model if isinstance(model, Mapping) else dict.fromkeys(cohorts, model)
    known, n_patients = {}, 0
    for name, (X, y) in cohorts.items():
        check_is_fitted(models[name])
        with located(f"Cohort {name!r}"):
            samples, observed = with_known_outcome(X, y, pipeline_steps(models[name])[-1], event)
        known[name] = samples, replace(observed, patients=observed.patients + n_patients)
        n_patients += len(observed.patients)

    outcomes = [observed for _, observed in known.values()]
    if len({observed.time is None for observed in outcomes}) > 1:
        raise InputError("Some cohorts have a survival outcome and others labels. Validate the two kinds apart.")
    final = pipeline_steps(models[next(iter(cohorts))])[-1]
    options = _options(grade, covariates, batch, strata, event, _times(times, ObservedOutcome.join(outcomes), final))
    sets = []
    for name, (samples, observed) in known.items():
        with located(f"Cohort {name!r}"):
            carried = adaptation.adapt(models[name], cohorts[name][0]) if adapt else models[name]
            sets.append(score_held_out(name, carried, samples, observed, options))
    return tabulate(sets, options, "all cohorts" if len(sets) > 1 else None)


def cross_validate_risk(
    model: Model,
    X: Cohort,
    y: Outcome,
    *,
    cv: Splits | None = None,
    grade: str | None = None,
    covariates: str | Sequence[str] | None = None,
    batch: str | None = None,
    cohort: str | None = None,
    strata: str | Sequence[str] | None = None,
    times: PerSample | float | None = None,
    event: Labels | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Validation:
    """Refit a risk model in each fold, and judge it on the samples held out.

    Pass the whole Pipeline, or a ``GridSearchCV`` of it for nested cross-validation. No fold has a patient, or a
    sample and its near copy, on both sides.

    Parameters
    ----------
    model : Pipeline or search
        A classifier, with a ``horizon`` if `y` is a survival outcome, or a survival model.
    X : DataFrame of shape (n_samples, n_genes)
    y : labels or survival outcome
    cv : int, splitter or list of folds, optional
        By default five folds of :func:`make_folds`.
    grade, covariates, strata, times, event
        As in :func:`validate`, but what is risky is learned in the training folds.
    batch : str, optional
        Whole batches are held out, so the model must take unseen ones (``handle_unknown="average"``). The batch's
        own row under ``all folds`` comes from folds that mix the batches: well over 0.5, it is confounded.
    cohort : str, optional
        The annotation that names each sample's study. One is held out at a time, and the model is adapted to it.
        Without `cv` and `batch`, it is by default the model's own ``cohort``.
    random_state : int, default=0
        Shuffles the folds.
    n_jobs : int, optional
        Folds to fit at once.
    verbose : bool, default=False
        Show a progress bar.

    Examples
    --------
    >>> from skfrna import MetaGeneClassifier
    >>> X, y = pd.DataFrame({"M1": range(20)}), [0] * 10 + [1] * 10
    >>> float(cross_validate_risk(MetaGeneClassifier(), X, y).auc.auc["all folds", "model", "all"])
    1.0
    """
    # Marked once, so that no fold searches for near copies again.
    marked = with_fold_units(X) if isinstance(X, pd.DataFrame) and sample_ids(X).is_unique else X
    final, units = _final_step(model), fold_units(marked)
    patients = patient_codes(X) if has_patients(X) else units
    if is_survival(y):
        observed = _followed(check_survival(y, X, min_events=2), patients, final)
    else:
        event = getattr(final, "event", None) if event is None else event
        observed, y = ObservedOutcome(events(y, X, event), patients), per_sample(y, X, "y")
        if len(np.unique(y)) > 2:
            y, event = observed.event.astype(int), 1
    options = _options(grade, covariates, batch, strata, event, _times(times, observed, final))
    # A misspelt annotation is refused before any fit.
    options.annotations(X)

    if cv is None and cohort is None and batch is None:
        cohort = _pooled_studies(final, X)
    if cv is None or isinstance(cv, int | np.integer):
        n_splits = None if cv is None else int(cv)
        if cohort and cv is None:
            n_splits = max(len(set(categories(X, cohort))), 2)
        balanced = observed.status.event.astype(int)
        folds = make_folds(
            X, balanced, hold_out=cohort or batch, n_splits=n_splits, random_state=random_state, patients=units
        )
    else:
        folds = _named_folds(cv, X, y, observed)
    for fold in folds:
        _check_fold(fold, X, observed, units)
    tasks = [(fold, model, marked, y, observed, options, cohort is not None) for fold in folds]
    sets = run_tasks(_score_fold, tasks, n_jobs=n_jobs, progress="Folds" if verbose else None, prefer="processes")
    return tabulate(sets, options, "all folds")


def with_known_outcome(X: Cohort, y: Outcome, final: Model, event: Labels | None) -> tuple[Cohort, ObservedOutcome]:
    """The samples of a validation cohort whose outcome is known, and that outcome."""
    if is_survival(y) or not is_classifier(final):
        table = survival_table(y, X)
    else:
        the_event = final.classes_[event_class(final, event)]
        roles = read_events(pd.Series(final.classes_), event=the_event).roles
        table = read_events(pd.Series(per_sample(y, X, "y")), like=roles).happened.to_frame("event")
    rows = np.flatnonzero(table["event"].notna())
    if not len(rows):
        raise InputError("No sample has a known outcome.")
    samples, known = X if len(rows) == len(table) else _safe_indexing(X, rows), table.iloc[rows]
    patients = patient_codes(samples)
    if "time" not in known:
        return samples, ObservedOutcome(known["event"].to_numpy(bool), patients)
    return samples, _followed(check_survival(known), patients, final)


def _followed(outcome: Survival, patients: IntArray, final: Model) -> ObservedOutcome:
    return ObservedOutcome(outcome.event, patients, outcome.time, getattr(final, "horizon", None), outcome.competing)


def _final_step(model: Model) -> Model:
    """The last step of a model that may be a search, and not yet fitted."""
    final = pipeline_steps(model)[-1]
    return _final_step(final.estimator) if hasattr(final, "refit") else final


def _pooled_studies(final: Model, X: Cohort) -> str | None:
    """The annotation by which a model is trained on several studies. Folds that mixed them would flatter it."""
    cohort = getattr(final, "cohort", None)
    return cohort if cohort and len(set(categories(X, cohort))) > 1 else None


def _times(times: PerSample | float | None, observed: ObservedOutcome, final: Model) -> FloatArray:
    if observed.horizon is not None:
        check_within_follow_up(observed.horizon, observed.survival.time.max(), "horizon")
    if not observed.is_timed:
        if times is not None:
            raise InputError(Option("times"), " is for a survival model, which a classifier is not.")
        return np.empty(0)
    if times is not None:
        return np.unique(check_within_follow_up(times, observed.survival.time.max(), "times"))
    return final.times_ if hasattr(final, "times_") else default_times(pd.DataFrame(observed.survival._asdict()))


def _options(
    grade: str | None,
    covariates: str | Sequence[str] | None,
    batch: str | None,
    strata: str | Sequence[str] | None,
    event: Labels | None,
    times: FloatArray,
) -> ValidationOptions:
    strata = as_names(grade if strata is None else strata)
    return ValidationOptions(
        grade=grade, covariates=as_names(covariates), batch=batch, strata=strata, event=event, times=times
    )


def _named_folds(cv: Splits, X: Cohort, y: Outcome, observed: ObservedOutcome) -> list[Fold]:
    if isinstance(cv, Iterable):
        splits = list(cv)
    else:
        # scikit-learn's splitters know no survival outcome, so they get its events.
        splits = list(check_cv(cv).split(X, observed.status.event if is_survival(y) else y))
    folds = []
    for number, split in enumerate(splits, start=1):
        train, test = (np.arange(len(observed.event))[rows] for rows in split[-2:])
        name = split.name if isinstance(split, Fold) else f"fold {number}"
        if isinstance(cv, AnnotationKFold) and cv.name != PATIENT:
            name = held_out_name(X, cv.name, test)
        folds.append(Fold(name, train, test))
    return folds


def _check_fold(fold: Fold, X: Cohort, observed: ObservedOutcome, units: IntArray) -> None:
    if not observed.take(fold.train).support:
        raise InputError(
            f"The fold {fold.name!r} holds out every sample of one outcome, which leaves nothing to learn from. "
            "If folds are batches, the outcome is confounded with the batch."
        )
    seen = np.isin(units[fold.test], units[fold.train])
    if seen.any():
        raise InputError(
            f"The fold {fold.name!r} tests {first_few(sample_ids(X)[fold.test][seen])} and trains on the same patients "
            "or on copies of their values, which leaks.",
            advice="Leave cv out, or make the folds with skfrna.prognosis.make_folds.",
        )


def _score_fold(
    fold: Fold,
    model: Model,
    X: Cohort,
    y: Outcome,
    observed: ObservedOutcome,
    options: ValidationOptions,
    adapt: bool,
) -> HeldOut:
    train, test = _safe_indexing(X, fold.train), _safe_indexing(X, fold.test)
    fitted = without_scale_check(model)
    final = pipeline_steps(fitted)[-1]
    if isinstance(final, MetaGeneSurvival):
        # The network only explains the risk.
        final.set_params(genes=final.takes_genes, network=None)
    # What a fold decides for itself says nothing about the user's cohort.
    with located(f"Without {fold.name}"), recording():
        fitted.fit(train, _safe_indexing(y, fold.train))
        return score_held_out(
            fold.name,
            adaptation.adapt(fitted, test) if adapt else fitted,
            test,
            observed.take(fold.test),
            options,
            training=(train, observed.take(fold.train)),
            parameters=getattr(fitted, "best_params_", None),
        )
