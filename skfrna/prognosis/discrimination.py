"""How well held-out scores order the patients: AUCs and C-indices."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.design import level_name
from skfrna.cohort.folds import split_patients
from skfrna.metrics.estimates import UNDEFINED, Estimate
from skfrna.prognosis.held_out import HeldOut, Summary, ValidationOptions, level_score
from skfrna.prognosis.observed import ObservedOutcome
from skfrna.prognosis.pooling import mean_of_folds, pooled_over_cohorts
from skfrna.typing import FloatArray


class _Row(NamedTuple):
    n: int
    events: int
    share: Estimate
    gain: Estimate


def discrimination_table(sets: Sequence[HeldOut], options: ValidationOptions, summary: Summary) -> pd.DataFrame:
    """AUCs, or C-indices if the outcome is timed, by cohort, predictor and stratum."""
    by_set = {held.name: dict(_rows(held, options.strata)) for held in sets}
    rows: dict[tuple[str, ...], _Row] = {}
    if summary:
        combine = mean_of_folds if summary == "all folds" else pooled_over_cohorts
        # Each fold has its own modules, so these have no mean.
        own = {module for held in sets for module in held.modules} if summary == "all folds" else set()
        for key in dict.fromkeys(key for each in by_set.values() for key in each if key[0] not in own):
            n, events, shares, gains = zip(*(each[key] for each in by_set.values() if key in each), strict=True)
            rows[summary, *key] = _Row(sum(n), sum(events), combine(shares), combine(gains))
    if summary == "all folds" and options.batch:
        rows[summary, options.batch, "all"] = _batch_alone(sets, options.batch)
    rows |= {(name, *key): row for name, each in by_set.items() for key, row in each.items()}

    records = [
        (row.n, row.events, *row.share.interval(), row.gain.value, *row.gain.bounds(), row.gain.test()[1])
        for row in rows.values()
    ]
    measure = "c_index" if sets[0].observed.is_timed else "auc"
    columns = ["n", "events", measure, "low", "high", "model_gain", "gain_low", "gain_high", "pvalue"]
    return pd.DataFrame(records, pd.MultiIndex.from_tuples(rows, names=["cohort", "predictor", "stratum"]), columns)


def _rows(held: HeldOut, strata: Sequence[str]) -> Iterator[tuple[tuple[str, str], _Row]]:
    """The row of each (predictor, stratum)."""
    yield ("model", "all"), _row(held.observed, held.score)
    for predictor, score in (held.rivals | held.modules).items():
        rows = ~np.isnan(score)
        yield (predictor, "all"), _row(held.observed.take(rows), score[rows], model=held.score[rows])
    # A continuous grade has a value for each patient, and no strata.
    for name in (name for name in strata if name in held.factors):
        codes, levels = pd.factorize(held.annotations[name], sort=True)
        for code, level in enumerate(levels):
            rows = codes == code
            yield ("model", f"{name}={level_name(level)}"), _row(held.observed.take(rows), held.score[rows])


def _row(observed: ObservedOutcome, score: FloatArray, model: FloatArray | None = None) -> _Row:
    gain = UNDEFINED if model is None else observed.gain(model, score)
    return _Row(len(score), int(observed.status.event.sum()), observed.discrimination(score), gain)


def _batch_alone(sets: Sequence[HeldOut], batch: str) -> _Row:
    """How well the batch tells the outcome. A fold that is one batch cannot show it, so these folds mix them."""
    batches = pd.concat([held.annotations[batch] for held in sets], ignore_index=True)
    observed = ObservedOutcome.join([held.observed for held in sets]).take(batches.notna().to_numpy())
    batches = batches.dropna()
    if observed.support < 2:
        return _Row(len(batches), int(observed.status.event.sum()), UNDEFINED, UNDEFINED)
    shares = []
    for train, test in split_patients(observed.patients, observed.status.event.astype(int), None, random_state=0):
        score = level_score(batches.iloc[test], batches.iloc[train], observed.take(train).residuals())
        shares.append(observed.take(test).discrimination(score))
    return _Row(len(batches), int(observed.status.event.sum()), mean_of_folds(shares), UNDEFINED)
