"""The result of a validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd

from skfrna.prognosis.calibration import calibration_bins, calibration_table
from skfrna.prognosis.evidence import Summary, adjusted_ratio_table, discrimination_table
from skfrna.prognosis.held_out import HeldOut, Questions
from skfrna.prognosis.prediction import risk_column


@dataclass(frozen=True)
class Validation:
    """The held-out evidence for a risk model. Under cross-validation each fold is a cohort.

    The cohort ``all folds`` is the mean of the folds, with an interval that allows for their shared training samples.
    The cohort ``all cohorts`` is the random-effects mean of several; it has no calibration. Intervals are of 95% and
    count patients; under five events give none, and no calibration line. For a survival model, `auc`, `calibration`
    and `calibration_bins` have ``time`` as a last index level. A table that does not apply is empty.

    Attributes
    ----------
    auc : DataFrame
        By cohort, predictor and stratum: ``n``, ``events``, ``auc`` and its interval ``low`` to ``high``. The
        predictors are the ``model``, its ``modules`` together (if it also has covariates), each module that a
        classifier selected, grade, each covariate, those together as ``clinical``, and batch. ``model_gain`` is the
        model's AUC minus the predictor's on the same samples, from ``gain_low`` to ``gain_high``, with its ``pvalue``.
    concordance : DataFrame
        For a survival model, the same with ``c_index``.
    odds_ratios, hazard_ratios : DataFrame
        By cohort and predictor, per standard deviation, with ``adjusted_for`` naming the grade and covariates that
        the cohort has. A module is signed so that higher meant riskier in training: under 1, it has not held.
    calibration : DataFrame
        By cohort: ``event_rate`` against ``mean_risk``; ``slope`` and ``intercept`` of the outcome's regression
        on the predicted log odds (ideally 1 and 0), within folds; the ``brier`` score; and ``relative_risk``, which is
        1 where adapting could not keep the cohort's case mix.
    calibration_bins : DataFrame
        By cohort and bin of risk: ``n``, ``mean_risk``, and ``event_rate`` with its interval ``low`` to ``high``.
    coverage : DataFrame
        By cohort and module: the mean share of it that was measured, and whether it was ``selected``.
    predictions : DataFrame
        By cohort and sample: ``event``, any ``time``, and the columns of :func:`predict_risk`. Under a horizon,
        ``event`` is that by the horizon, and each sample has a ``weight``. One censored earlier has no event, and 0.
    cohorts : DataFrame
        By cohort: ``n``, ``patients``, ``events``, ``relative_risk``, and each parameter that a nested search chose.
    """

    auc: pd.DataFrame
    odds_ratios: pd.DataFrame
    calibration: pd.DataFrame
    coverage: pd.DataFrame
    predictions: pd.DataFrame
    concordance: pd.DataFrame = field(default_factory=pd.DataFrame)
    hazard_ratios: pd.DataFrame = field(default_factory=pd.DataFrame)
    calibration_bins: pd.DataFrame = field(default_factory=pd.DataFrame)
    cohorts: pd.DataFrame = field(default_factory=pd.DataFrame)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that apply, by name."""
        every = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: table for name, table in every.items() if len(table.columns)}


def tabulate(sets: Sequence[HeldOut], questions: Questions, summary: Summary) -> Validation:
    """The tables of some held-out cohorts or folds."""
    discrimination = discrimination_table(sets, questions, summary)
    ratios = adjusted_ratio_table(sets, questions, summary)
    coverage = pd.concat({held.name: held.coverage for held in sets}, names=["cohort", "module"])
    predictions = pd.concat({held.name: _predictions(held) for held in sets}, names=["cohort", "sample"])
    cohorts = pd.DataFrame([_sizes(held) for held in sets], pd.Index([held.name for held in sets], name="cohort"))
    if not sets[0].truth.is_timed:
        return Validation(
            auc=discrimination,
            odds_ratios=ratios,
            calibration=calibration_table(sets, "risk", summary),
            calibration_bins=calibration_bins(sets, "risk", summary),
            coverage=coverage,
            predictions=predictions,
            cohorts=cohorts,
        )

    at_times = {time: [replace(held, truth=held.truth.at(time)) for held in sets] for time in questions.times}
    aucs = {time: discrimination_table(at_time, questions, summary) for time, at_time in at_times.items()}

    def calibration(table: Callable[[Sequence[HeldOut], str, Summary], pd.DataFrame]) -> pd.DataFrame:
        # Only our own model gives absolute risks, and only within the follow-up that it was trained on.
        given = predictions.dropna(axis=1, how="all")
        times = [time for time in at_times if risk_column(time) in given]
        return _by_time({time: table(at_times[time], risk_column(time), summary) for time in times})

    return Validation(
        concordance=discrimination,
        hazard_ratios=ratios,
        auc=_by_time(aucs),
        odds_ratios=pd.DataFrame(),
        calibration=calibration(calibration_table),
        calibration_bins=calibration(calibration_bins),
        coverage=coverage,
        predictions=predictions,
        cohorts=cohorts,
    )


def _by_time(tables: dict[float, pd.DataFrame]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame()
    return pd.concat(table.assign(time=time).set_index("time", append=True) for time, table in tables.items())


def _predictions(held: HeldOut) -> pd.DataFrame:
    event, weights = held.truth.status
    outcome = pd.DataFrame({"event": event.astype(int)}, held.risks.index)
    if held.truth.time is not None:
        outcome["time"] = held.truth.time
    if held.truth.horizon is not None:
        outcome = outcome.assign(event=outcome["event"].astype("Int64").where(weights > 0), weight=weights)
    return pd.concat([outcome, held.risks], axis=1)


def _sizes(held: HeldOut) -> dict[str, object]:
    return {
        "n": len(held.score),
        "patients": len(np.unique(held.truth.patients)),
        "events": int(held.truth.status.event.sum()),
        "relative_risk": int(held.relative_risk),
        **held.parameters,
    }
