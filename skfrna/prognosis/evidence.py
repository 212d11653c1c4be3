"""The tables of a validation, from held-out predictions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotate
from skfrna.cohort.design import design_matrix, learn_coding, level_name
from skfrna.metrics.roc import Estimate, auc_difference, auc_estimate
from skfrna.prognosis.held_out import HeldOut
from skfrna.prognosis.logistic import fit_logistic, odds_ratio_table

ALL_FOLDS = "all folds"
_UNDEFINED = Estimate(np.nan, np.nan)


def auc_table(sets: Sequence[HeldOut], strata: Sequence[str], *, are_folds: bool) -> pd.DataFrame:
    """AUCs by cohort, predictor and stratum; for folds also their means, since pooling would mix their scales."""
    rows: list[tuple[Any, ...]] = [(held.name, *row) for held in sets for row in _aucs(held, strata)]
    means: list[tuple[Any, ...]] = []
    if are_folds:
        # Each fold has its own modules, so these have no mean.
        modules = {module for held in sets for module in held.modules}
        for key in dict.fromkeys(row[1:3] for row in rows if row[1] not in modules):
            _, _, _, n, n_events, aucs, gains = zip(*(row for row in rows if row[1:3] == key), strict=True)
            means.append((ALL_FOLDS, *key, sum(n), sum(n_events), _mean(aucs), _mean(gains)))
    columns = ["cohort", "predictor", "stratum", "n", "events", "auc", "low", "high", "model_gain", "pvalue"]
    records = [(*head, *auc.interval(), gain.value, gain.test().pvalue) for *head, auc, gain in means + rows]
    return pd.DataFrame(records, columns=columns).set_index(columns[:3])


def odds_ratio_tables(sets: Sequence[HeldOut], grade: str | None, *, are_folds: bool) -> pd.DataFrame:
    """Held-out odds ratios per standard deviation of each predictor, adjusted for grade where it is known."""
    fits = {}
    for held in sets:
        for predictor, score in {"model": held.log_odds, **held.modules}.items():
            fits[held.name, predictor] = _log_odds_ratio([held], [score], grade)
    if are_folds:
        fits[ALL_FOLDS, "model"] = _log_odds_ratio(sets, [held.log_odds for held in sets], grade)
    n, adjusted_for, coefficients, errors = zip(*fits.values(), strict=True)
    index = pd.MultiIndex.from_tuples(fits, names=["cohort", "predictor"])
    return odds_ratio_table(np.array(coefficients), np.array(errors), index, n=n, adjusted_for=adjusted_for)


def calibration_table(sets: Sequence[HeldOut], *, are_folds: bool) -> pd.DataFrame:
    """How far the predicted risks are the observed ones."""
    groups = {held.name: [held] for held in sets} | ({ALL_FOLDS: list(sets)} if are_folds else {})
    rows = {}
    for name, members in groups.items():
        event, risk, log_odds = (
            np.concatenate([getattr(held, field) for held in members]) for field in ("event", "risk", "log_odds")
        )
        intercept, slope = np.nan, np.nan
        if _both_classes(event) and (spread := log_odds.std()) > 0:
            intercept, slope = fit_logistic(log_odds[:, None] / spread, event.astype(int)).coefficients[0] / [1, spread]
        rows[name] = (len(event), event.mean(), risk.mean(), slope, intercept, np.mean((risk - event) ** 2))
    columns = ["n", "event_rate", "mean_risk", "slope", "intercept", "brier"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("cohort")


def _aucs(held: HeldOut, strata: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """(predictor, stratum, n, events, AUC, the model's gain over it) for each score of interest."""
    risk = held.risk.to_numpy()
    together = {} if held.modules_together is None else {"modules": held.modules_together}
    cases = [
        (name, "all", score) for name, score in {"model": risk, **together, **held.modules, **held.baselines}.items()
    ]
    for name in strata:
        codes, levels = pd.factorize(held.annotations[name], sort=True)
        for code, level in enumerate(levels):
            cases.append(("model", f"{name}={level_name(level)}", np.where(codes == code, risk, np.nan)))
    for predictor, stratum, score in cases:
        rows = ~np.isnan(score)
        event, auc, gain = held.event[rows], _UNDEFINED, _UNDEFINED
        if _both_classes(event):
            auc = auc_estimate(event, score[rows])
            if predictor != "model":
                gain = auc_difference(event, risk[rows], score[rows])
        yield predictor, stratum, len(event), int(event.sum()), auc, gain


def _mean(estimates: Sequence[Estimate]) -> Estimate:
    table = np.array(estimates)
    values, variances = table[~np.isnan(table[:, 0])].T
    known = variances[~np.isnan(variances)]
    if not len(values):
        return _UNDEFINED
    return Estimate(values.mean(), known.mean() / len(values) if len(known) else np.nan)


def _log_odds_ratio(
    sets: Sequence[HeldOut], scores: Sequence[np.ndarray], grade: str | None
) -> tuple[int, str, float, float]:
    """(n, what is adjusted for, coefficient, standard error) from one regression with an intercept per set."""
    event = np.concatenate([held.event for held in sets])
    standardised = np.concatenate([(score - score.mean()) / (score.std(ddof=len(score) > 1) or 1) for score in scores])
    member = np.repeat(range(len(sets)), [len(held.event) for held in sets])
    terms, adjusted_for = np.c_[standardised, np.eye(len(sets))[member, 1:]], ""
    if grade is not None:
        grades = pd.concat([held.annotations[grade] for held in sets], ignore_index=True).dropna()
        if grades.nunique() > 1:
            graded = annotate(pd.DataFrame(index=grades.index), grades)
            terms = np.c_[terms[grades.index], design_matrix(graded, learn_coding(graded, grade))]
            event, adjusted_for = event[grades.index], grade
    if not _both_classes(event):
        return len(event), adjusted_for, np.nan, np.nan
    fit = fit_logistic(terms, event.astype(int))
    return len(event), adjusted_for, fit.coefficients[0, 1], fit.errors[0, 1]


def _both_classes(event: np.ndarray) -> bool:
    return bool(0 < event.sum() < len(event))
