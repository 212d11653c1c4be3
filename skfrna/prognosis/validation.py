"""Validate a risk model on named cohorts, or by nested cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort import adaptation
from skfrna.cohort.annotations import annotation, sample_ids
from skfrna.cohort.copies import copy_codes
from skfrna.cohort.design import as_names
from skfrna.cohort.names import first_few
from skfrna.cohort.outcomes import events, per_sample
from skfrna.cohort.splitter import AnnotationKFold
from skfrna.prognosis.evidence import auc_table, calibration_table, odds_ratio_tables
from skfrna.prognosis.held_out import HeldOut, Roles, score_held_out
from skfrna.runtime import run_tasks


@dataclass(frozen=True)
class Validation:
    """The held-out evidence for a risk model. Under cross-validation each fold is a cohort.

    Attributes
    ----------
    auc : DataFrame
        By cohort, predictor and stratum: ``n``, ``events``, ``auc`` and its 95% interval ``low`` to ``high``.
        The predictors are the ``model``, its ``modules`` together (if it also has covariates), each selected
        module alone, grade alone and batch alone. ``model_gain`` is the model's AUC minus the predictor's on
        the same samples, and ``pvalue`` DeLong's test of it. The cohort ``all folds`` is the mean of the
        folds' AUCs: their predictions are never pooled. An AUC is NaN where only one outcome occurs.
    odds_ratios : DataFrame
        By cohort and predictor, per standard deviation, with ``adjusted_for`` naming the grade if the cohort
        has one. A module is signed so that higher meant riskier in training: under 1, it has not held.
    calibration : DataFrame
        By cohort: ``event_rate`` against ``mean_risk``; ``slope`` and ``intercept`` of the outcome's regression
        on the predicted log odds (ideally 1 and 0); the ``brier`` score.
    coverage : DataFrame
        By cohort and module: the mean share of its genes that were measured, and whether it was ``selected``.
    predictions : DataFrame
        By cohort and sample: ``event`` and the held-out ``risk``.
    """

    auc: pd.DataFrame
    odds_ratios: pd.DataFrame
    calibration: pd.DataFrame
    coverage: pd.DataFrame
    predictions: pd.DataFrame


def validate(
    model: Any,
    cohorts: Mapping[str, tuple[pd.DataFrame, Any]],
    *,
    grade: str | None = None,
    batch: str | None = None,
    strata: str | Sequence[str] | None = None,
    adapt: bool = False,
) -> Validation:
    """Judge a fitted two-class model on cohorts that it has not seen.

    Parameters
    ----------
    model : fitted Pipeline or search
    cohorts : dict of name to (X, y)
        Samples whose outcome is missing are left out.
    grade : str, optional
        The annotation to beat and to adjust for. A number is used as the score. Levels are scored by their
        event rates in the cohort itself, which favours the baseline.
    batch : str, optional
        An annotation to beat in the same way, always as levels.
    strata : str or list of str, optional
        Annotations to break the AUC down by; by default the grade.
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
    check_is_fitted(model)
    if not cohorts:
        raise ValueError("cohorts is empty: pass {name: (X, y)}.")
    roles, sets = _roles(grade, batch, strata), []
    for name, (X, y) in cohorts.items():
        try:
            sets.append(score_held_out(name, adaptation.adapt(model, X) if adapt else model, X, y, roles))
        except ValueError as error:
            raise ValueError(f"Cohort {name!r}: {error}") from error
    return _tabulate(sets, roles, are_folds=False)


def cross_validate_risk(
    model: Any,
    X: pd.DataFrame,
    y: Any,
    *,
    cv: Any = None,
    grade: str | None = None,
    batch: str | None = None,
    strata: str | Sequence[str] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Validation:
    """Refit a two-class model in each fold, and judge it on the samples held out.

    Pass the whole Pipeline, or a ``GridSearchCV`` of it for nested cross-validation.

    Parameters
    ----------
    model : Pipeline or search
    X : DataFrame of shape (n_samples, n_genes)
    y : array-like of shape (n_samples,)
    cv : int or splitter, optional
        By default five folds. With `batch` they hold whole batches out, so the model must take unseen ones
        (``handle_unknown="average"``); without, they are stratified and shuffled with a fixed seed.
    grade, batch, strata
        As in :func:`validate`, but levels are scored by their event rates in the training folds.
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
    event, labels, roles = events(y, X), per_sample(y, X, "y"), _roles(grade, batch, strata)
    for name in filter(None, [grade, batch, *roles.strata]):
        annotation(X, name, allow_missing=True)
    if cv is None or isinstance(cv, int):
        cv = AnnotationKFold(batch, cv) if batch else StratifiedKFold(cv or 5, shuffle=True, random_state=0)
    copies, tasks = copy_codes(X.toarray() if issparse(X) else np.asarray(X)), []
    for number, (train, test) in enumerate(check_cv(cv).split(X, labels), start=1):
        if event[train].all() or not event[train].any():
            raise ValueError(
                f"Fold {number} holds out every sample of one outcome, so the training samples are all "
                f"{first_few(labels[train][:1])}. If folds are batches, the outcome is confounded with the batch."
            )
        if (seen := np.isin(copies[test], copies[train])).any():
            raise ValueError(
                f"Fold {number} tests {first_few(sample_ids(X)[test][seen])} and trains on the same values, which "
                "leaks. Keep one copy of each sample, or keep copies together with AnnotationKFold."
            )
        tasks.append((f"fold {number}", model, X, labels, train, test, roles))
    sets = run_tasks(_score_fold, tasks, n_jobs=n_jobs, progress="Folds" if verbose else None, prefer="processes")
    return _tabulate(sets, roles, are_folds=True)


def _score_fold(
    name: str, model: Any, X: Any, y: np.ndarray, train: np.ndarray, test: np.ndarray, roles: Roles
) -> HeldOut:
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    training = rows[train], y[train]
    return score_held_out(name, clone(model).fit(*training), rows[test], y[test], roles, training)


def _roles(grade: str | None, batch: str | None, strata: str | Sequence[str] | None) -> Roles:
    return Roles(grade, batch, as_names(grade if strata is None else strata))


def _tabulate(sets: list[HeldOut], roles: Roles, *, are_folds: bool) -> Validation:
    def stack(tables: list[pd.DataFrame], level: str) -> pd.DataFrame:
        return pd.concat(tables, keys=[held.name for held in sets], names=["cohort", level])

    return Validation(
        auc=auc_table(sets, roles.strata, are_folds=are_folds),
        odds_ratios=odds_ratio_tables(sets, roles.grade, are_folds=are_folds),
        calibration=calibration_table(sets, are_folds=are_folds),
        coverage=stack(
            [pd.DataFrame({"coverage": s.coverage, "selected": s.coverage.index.isin(s.modules)}) for s in sets],
            "module",
        ),
        predictions=stack([pd.DataFrame({"event": s.event.astype(int), "risk": s.risk}) for s in sets], "sample"),
    )
