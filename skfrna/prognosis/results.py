"""The result of a validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd

from skfrna.prognosis.adjusted_ratios import adjusted_ratio_table, changing_hazard_tables
from skfrna.prognosis.calibration import calibration_bins, calibration_table
from skfrna.prognosis.discrimination import discrimination_table
from skfrna.prognosis.held_out import HeldOut, Summary, ValidationOptions
from skfrna.prognosis.prediction import risk_column


@dataclass(frozen=True)
class Validation:
    """The held-out evidence for a risk model. Under cross-validation each fold is a cohort.

    The cohort ``all folds`` is the mean of the folds, whose confidence interval allows for shared training samples.
    The cohort ``all cohorts`` is the random-effects mean of several; it has no calibration. Confidence intervals are
    of 95% and count patients; under five events give none, and no calibration line. For a survival model, `auc`,
    `calibration` and `calibration_bins` have ``time`` as a last index level. A table that does not apply is empty.

    With competing events, C-indices and hazard ratios are cause-specific. At a given time, a patient who has had a
    competing event is one without the event, so that event rates are cumulative incidences.

    Attributes
    ----------
    auc : DataFrame
        By cohort, predictor and stratum: ``n``, ``events``, ``auc`` and its 95% CI, ``low`` to ``high``. The
        predictors are the ``model``, its ``modules`` together (if it also has covariates), each module that a
        classifier selected, grade, each covariate, those together as ``clinical``, and batch. ``model_gain`` is the
        model's AUC minus the predictor's on the same samples, from ``gain_low`` to ``gain_high``, with its ``pvalue``.
    concordance : DataFrame
        For a survival model, the same with ``c_index``. The predictor ``prior`` is the model's prior score alone, so
        its ``model_gain`` is what the training data and any covariates added.
    odds_ratios, hazard_ratios : DataFrame
        By cohort and predictor, per standard deviation, with ``adjusted_for`` naming the grade and covariates that
        the cohort has. A module is signed so that higher meant riskier in training: under 1, it has not held.
        Numbers of a few levels, such as a grade, are adjusted for as factors.
    proportional_hazards : DataFrame
        By cohort, or for ``all folds``: the ``statistic`` and ``pvalue`` of :func:`proportional_hazards_test` for the
        model's score in that regression.
    hazard_ratios_by_period : DataFrame
        Where that p-value is under 0.05: the same ratio before and after a round time that about halves the events.
    calibration : DataFrame
        By cohort: ``event_rate`` against ``mean_risk``; ``slope`` and ``intercept`` of the outcome's regression
        on the predicted log odds (ideally 1 and 0), within folds; the ``brier`` score; and ``ranking_only``, which is
        1 where adapting could not keep the cohort's case mix. Here and in the bins, ``n`` counts patients.
    calibration_bins : DataFrame
        By cohort and bin of risk: ``n``, ``mean_risk``, and ``event_rate`` with its 95% CI, ``low`` to ``high``.
    coverage : DataFrame
        By cohort and module: the mean share of it that was measured, and whether it was ``selected``.
    predictions : DataFrame
        By cohort and sample: ``event``, any ``time`` and ``competing``, and the columns of :func:`predict_risk`. Under
        a horizon, ``event`` is that by then, and each sample has a ``weight``: 0, and no event, if censored earlier.
    cohorts : DataFrame
        By cohort: ``n``, ``patients``, ``events``, ``ranking_only``, and each parameter that a nested search chose.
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
    proportional_hazards: pd.DataFrame = field(default_factory=pd.DataFrame)
    hazard_ratios_by_period: pd.DataFrame = field(default_factory=pd.DataFrame)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that apply, by name."""
        every = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: table for name, table in every.items() if len(table.columns)}


def tabulate(sets: Sequence[HeldOut], options: ValidationOptions, summary: Summary) -> Validation:
    """The tables of some held-out cohorts or folds."""
    discrimination = discrimination_table(sets, options, summary)
    ratios = adjusted_ratio_table(sets, options.clinical, summary)
    coverage = pd.concat({held.name: held.coverage for held in sets}, names=["cohort", "module"])
    predictions = pd.concat({held.name: _predictions(held) for held in sets}, names=["cohort", "sample"])
    if "competing" in predictions and not predictions["competing"].any():
        predictions = predictions.drop(columns="competing")
    cohorts = pd.DataFrame([_sizes(held) for held in sets], pd.Index([held.name for held in sets], name="cohort"))
    if not sets[0].observed.is_timed:
        return Validation(
            auc=discrimination,
            odds_ratios=ratios,
            calibration=calibration_table(sets, "risk", summary),
            calibration_bins=calibration_bins(sets, "risk", summary),
            coverage=coverage,
            predictions=predictions,
            cohorts=cohorts,
        )

    at_times = {time: [_at_time(held, time) for held in sets] for time in options.times}
    aucs = {time: discrimination_table(at_time, options, summary) for time, at_time in at_times.items()}

    def calibration(table: Callable[[Sequence[HeldOut], str, Summary], pd.DataFrame]) -> pd.DataFrame:
        # Only our own model gives absolute risks, and only within the follow-up that it was trained on.
        given = predictions.dropna(axis=1, how="all")
        times = [time for time in at_times if risk_column(time) in given]
        return _by_time({time: table(at_times[time], risk_column(time), summary) for time in times})

    tests, by_period = changing_hazard_tables(sets, options.clinical, summary)
    return Validation(
        concordance=discrimination,
        hazard_ratios=ratios,
        proportional_hazards=tests,
        hazard_ratios_by_period=by_period,
        auc=_by_time(aucs),
        odds_ratios=pd.DataFrame(),
        calibration=calibration(calibration_table),
        calibration_bins=calibration(calibration_bins),
        coverage=coverage,
        predictions=predictions,
        cohorts=cohorts,
    )


def _at_time(held: HeldOut, time: float) -> HeldOut:
    """The event by `time`, and as its score the risk by then, which need not order the patients as at other times."""
    risk = held.risks.get(risk_column(time))
    score = held.score if risk is None or risk.isna().any() else risk.to_numpy()
    return replace(held, observed=held.observed.at(time), score=score)


def _by_time(tables: dict[float, pd.DataFrame]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame()
    return pd.concat(table.assign(time=time).set_index("time", append=True) for time, table in tables.items())


def _predictions(held: HeldOut) -> pd.DataFrame:
    event, weights = held.observed.status
    outcome = pd.DataFrame({"event": event.astype(int)}, held.risks.index)
    if held.observed.time is not None:
        outcome = outcome.assign(time=held.observed.time, competing=held.observed.survival.competing.astype(int))
    if held.observed.horizon is not None:
        outcome = outcome.assign(event=outcome["event"].astype("Int64").where(weights > 0), weight=weights)
    return pd.concat([outcome, held.risks], axis=1)


def _sizes(held: HeldOut) -> dict[str, object]:
    return {
        "n": len(held.score),
        "patients": len(np.unique(held.observed.patients)),
        "events": int(held.observed.status.event.sum()),
        "ranking_only": int(held.ranking_only),
        **held.parameters,
    }
