"""Whether new samples are on the scale that a model was trained on.

Each sample is summed up by a few measures against the training means. Their range over the training samples is
stored, so that no training sample is ever refused.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import first_few
from skfrna.cohort.scale import (
    LARGEST_LOG_VALUE,
    MEANINGS,
    MIN_GENES_TO_JUDGE_SCALE,
    Scale,
    can_be,
    fitting_scales,
    holds_logs,
)
from skfrna.cohort.validation import check_values, numeric_part
from skfrna.exceptions import ScaleError
from skfrna.numerics.blocks import spread_evenly, take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Schema
from skfrna.typing import BoolArray, Cohort, FloatArray

# Enough to measure a sample's level to a twentieth of a standard deviation.
_GENES_TO_JUDGE = 500
# Fewer training samples show no range.
_MIN_SAMPLES = 10
# A training sample's typical gene lies 0.7 standard deviations from its mean. A cohort is refused if most of its
# samples are far, and so is one sample that is alien.
_FAR, _ALIEN = 3.0, 6.0
# What another run of one platform may add to the training range: 0.5 of log2 in level, and a tenth in unit. A change
# of the log's base changes the unit by 30% or more.
_LEVEL_SLACK, _UNIT_SLACK = 0.5, 0.1
# Values on a floor, such as the log of a zero count, may lie this much lower after a run that is twice as deep.
_FLOOR_SLACK = 1.0
# In log2: a pseudocount on 60,000 genes, or the values lost under a floor, move a million by under a tenth.
_MILLION_SLACK = 0.15
# A sample's total tells only if the genes that it lacks would hold less than this, even `_FAR` above their means.
_MOST_LACKING = 1e5
# Steps of 5% are fine enough to tell a small batch from the cohort, and keep no row per sample.
_STEPS = 20
_ADVICE = "For another platform or unit, call skfrna.adapt(model, cohort) on ten or more of its samples first."


class Range(NamedTuple):
    """How a measure is distributed over the training samples, in steps of 5%."""

    quantiles: FloatArray
    n_samples: int

    @property
    def spread(self) -> float:
        """The robust standard deviation: the middle half of a normal distribution spans 1.35 of them."""
        return float(np.ptp(self.quantiles[[_STEPS // 4, -1 - _STEPS // 4]]) / 1.35)

    def limits(self, n_judged: int = 1) -> tuple[float, float]:
        """The values beyond which most of `n_judged` training samples cannot lie; at the nearest, the quartiles."""
        step = min(_STEPS * (n_judged // 2) // self.n_samples, _STEPS // 4)
        return float(self.quantiles[step]), float(self.quantiles[-1 - step])


RANGE_SCHEMA = Schema(quantiles="quantiles", n_samples="n_samples")
Ranges = dict[str, Range]


def learn_log_ranges(logs: FloatArray, mean: FloatArray, std: FloatArray) -> Ranges:
    """The ranges that `check_logs` allows, from the training `logs` and their genes' `mean` and `std`."""
    measures = _log_measures(logs, mean, std)
    # The first sample spares most cohorts a pass over all values.
    if abs(_totals(logs[:1])[0]) < _MILLION_SLACK:
        totals = _totals(logs)
        measures["total"] = totals if np.abs(totals).max() < _MILLION_SLACK else np.nan
    return _ranges(measures if len(logs) >= _MIN_SAMPLES else measures[["distance"]])


def check_logs(X: Cohort, logs: FloatArray, mean: FloatArray, std: FloatArray, ranges: Ranges) -> None:
    """Refuse log expression with another level or unit than in training, or whose genes have other levels."""
    measures = _log_measures(logs, mean, std)
    distance = measures.distance.to_numpy()
    judged = ~np.isnan(distance)
    if not judged.any():
        return
    farthest = ranges["distance"].limits()[1] if "distance" in ranges else 0.0
    far = distance > max(_FAR, farthest)
    wrong = far if _most(far, judged) else distance > max(_ALIEN, farthest)
    if wrong.any():
        _refuse(X, wrong, f"the typical gene lies {np.median(distance[wrong]):.3g} standard deviations from its mean")
    # The lowest value tells only where most training samples have the same one.
    if "lowest" in ranges and ranges["lowest"].quantiles[0] == ranges["lowest"].quantiles[_STEPS // 2]:
        floor = ranges["lowest"].quantiles[0]
        wrong = (measures.lowest < floor - _FLOOR_SLACK).to_numpy()
        if _most(wrong, judged):
            _refuse(X, wrong, f"values lie below the training cohort's floor of {floor:.3g}")
    if "total" in ranges:
        _check_per_million(X, logs, mean, std)
    # The median of a cohort is surer than one sample, and a whole transcriptome than a panel.
    doubt = 3 / np.sqrt(judged.sum() * measures.coverage[judged].median())
    findings = {
        "unit": (_UNIT_SLACK, "the genes' levels are {:.2f} times as far apart as in training"),
        "level": (_LEVEL_SLACK, "the values are shifted by {:+.2f}"),
    }
    for name, (slack, finding) in findings.items():
        if name in ranges:
            low, high = ranges[name].limits(int(judged.sum()))
            margin = slack + doubt * ranges[name].spread
            wrong = ((measures[name] < low - margin) | (measures[name] > high + margin)).to_numpy()
            if _most(wrong, judged):
                _refuse(X, wrong, finding.format(measures[name][wrong].median()))


def learn_count_ranges(X: Cohort, counts: FloatArray, mean: FloatArray) -> Ranges:
    """The ranges that `check_counts` allows, from the training `counts` and their genes' `mean`."""
    return _ranges(_count_measures(X, counts, mean))


def check_counts(X: Cohort, given: FloatArray, counts: FloatArray, mean: FloatArray, ranges: Ranges) -> None:
    """Refuse samples that are no counts. Whole numbers pass at any depth; fractions must have the training profile.

    `given` is `counts` itself, or the logs that they were recovered from.
    """
    if counts.shape[1] < MIN_GENES_TO_JUDGE_SCALE:
        return
    measures = _count_measures(X, counts, mean)
    seen = {name for name, known in ranges.items() if known.limits()[1] > 0}
    findings = {"logged": "the values are logs or proportions", "per_million": "the values add up to a million"}
    for name, finding in findings.items():
        if name not in seen and measures[name].any():
            _refuse(X, measures[name].to_numpy() > 0, f"{finding}, and the model was trained on counts")
    if "distance" not in ranges or not measures.divided.any():
        return
    # Any logs turn into something like counts, so these must show whole ones, if only to a file's two decimals.
    divided = (measures.divided > 0).to_numpy()
    unproven = given is not counts and "divided" not in seen and "log_counts" not in fitting_scales(given)
    if unproven and _most(divided, np.ones_like(divided)):
        _refuse(X, divided, "the values are not the logs of counts, which the model was trained on")
    distances = ranges["distance"]
    usual = distances.quantiles[-1 if "divided" in seen else _STEPS // 2]
    # Gene lengths, by which TPM and FPKM are divided, move every sample away from the training profile.
    wrong = divided & (measures.distance > usual + distances.spread).to_numpy()
    if _most(wrong, measures.distance.notna().to_numpy()):
        _refuse(X, wrong, "the values are fractions unlike the training counts, as TPM or FPKM would be")


def check_logged_or_not(values: FloatArray, scale: Scale) -> None:
    """Refuse values that cannot be on `scale`, before they are converted as if they were."""
    if not can_be(values, scale):
        raise ScaleError(
            f"The values are on another scale than the model expects, which is {MEANINGS[scale]}.", advice=_ADVICE
        )


def widened(ranges: Ranges, others: Ranges) -> Ranges:
    """The ranges of counts that allow whatever either of two does."""
    both = ranges | others
    for name in ranges.keys() & others.keys():
        both[name] = others[name]._replace(quantiles=np.maximum(ranges[name].quantiles, others[name].quantiles))
    return both


def _check_per_million(X: Cohort, logs: FloatArray, mean: FloatArray, std: FloatArray) -> None:
    """Refuse FPKM for a model of TPM. Tumours differ in level by as much as the two do, but not in their total."""
    whole = np.isnan(logs) @ np.nan_to_num(np.exp2(mean + _FAR * std)) <= _MOST_LACKING
    totals = _totals(logs)
    wrong = whole & (totals < -_LEVEL_SLACK)
    if wrong.any():
        total = 1e6 * np.exp2(np.median(totals[wrong]))
        _refuse(X, wrong, f"the values add up to {total:,.0f}, as FPKM would, and in training to a million")


def _totals(logs: FloatArray) -> FloatArray:
    """By sample: log2 of what its values add up to before their logs were taken, in millions. Its floor is no value."""
    with np.errstate(over="ignore", divide="ignore"):
        return np.log2(np.array([np.exp2(sample[sample > np.fmin.reduce(sample)]).sum() for sample in logs]) / 1e6)


def _log_measures(logs: FloatArray, mean: FloatArray, std: FloatArray) -> pd.DataFrame:
    """By sample: its shift from the genes' means, its unit, its typical gene's distance, and its lowest value."""
    known = np.flatnonzero(std > 0)
    present = known[~np.isnan(logs[:: 1 + len(logs) // 8, known]).all(axis=0)]
    genes = spread_evenly(present, _GENES_TO_JUDGE)
    measures = pd.DataFrame(np.nan, range(len(logs)), ["level", "unit", "distance", "lowest", "coverage"])
    deviations = take_genes(logs, genes) - mean[genes]
    n_genes = (~np.isnan(deviations)).sum(axis=1)
    rows = n_genes >= MIN_GENES_TO_JUDGE_SCALE
    if not rows.any():
        return measures
    deviations = deviations[rows]
    level = np.nanmean(deviations, axis=1)
    if np.std(mean[known]) > np.median(std[known]):
        levels = np.where(np.isnan(deviations), np.nan, mean[genes])
        levels -= np.nanmean(levels, axis=1, keepdims=True)
        unit = 1 + np.nansum(deviations * levels, axis=1) / np.maximum(np.nansum(levels**2, axis=1), 1e-12)
    else:
        # Centred genes have no levels to compare, so the unit shows only in their spread.
        unit = np.nanstd(deviations / std[genes], axis=1)
    distance = np.nanmedian(np.abs(deviations) / std[genes], axis=1)
    coverage = n_genes[rows] / len(genes) * len(present) / len(known)
    measures.loc[rows] = np.column_stack([level, unit, distance, np.fmin.reduce(logs, axis=1)[rows], coverage])
    return measures


def _count_measures(X: Cohort, counts: FloatArray, mean: FloatArray) -> pd.DataFrame:
    """By sample: what kind of numbers it holds, and the spread of its log ratios to the training means."""
    some = take_genes(counts, spread_evenly(np.arange(counts.shape[1]), 4 * _GENES_TO_JUDGE))
    fractions = (some > np.floor(some)).sum(axis=1) / np.maximum((some > 0).sum(axis=1), 1)
    fractional = fractions > 0.5
    # Over all the genes, also those that the model lacks.
    totals = np.zeros(len(counts))
    if fractional.any():
        totals = np.nansum(check_values(numeric_part(X), "GeneAligner", allow_nan=True), axis=1)
    logged = np.fmin.reduce(counts, axis=1) < 0
    for row in np.flatnonzero(fractional & (np.fmax.reduce(some, axis=1) <= LARGEST_LOG_VALUE)):
        logged[row] |= np.isclose(totals[row], 1) or (holds_logs(counts[[row]]) and _lacks_tail(counts[row], mean))
    # The upper quarter of the genes, where sampling noise is least.
    genes = spread_evenly(np.flatnonzero((mean >= np.nanquantile(mean, 0.75)) & (mean > 0)), _GENES_TO_JUDGE)
    expressed = take_genes(counts, genes)
    ratios = np.log2(np.where(expressed > 0, expressed, np.nan) / mean[genes])
    measures = {
        # The counts that salmon or RSEM estimate are whole for many genes, and divided values for next to none.
        "divided": fractions > 0.95,
        "logged": logged,
        "per_million": fractional & np.isclose(totals, 1e6, rtol=1e-3),
        "distance": np.sqrt(gene_moments(ratios.T).variance) if len(genes) else np.nan,
    }
    return pd.DataFrame(measures).astype(float)


def _lacks_tail(sample: FloatArray, mean: FloatArray) -> bool:
    """Whether the top gene has under a third of its usual share. A shallow sample's denoised counts keep theirs."""
    measured = ~np.isnan(sample + mean)
    sample, mean = sample[measured], mean[measured]
    return bool(3 * sample.max(initial=0) * mean.sum() < mean.max(initial=0) * sample.sum())


def _ranges(measures: pd.DataFrame) -> Ranges:
    ranges = {}
    for name, column in measures.drop(columns="coverage", errors="ignore").dropna(axis=1, how="all").items():
        ranges[str(name)] = Range(np.nanquantile(column, np.linspace(0, 1, _STEPS + 1)), int(column.count()))
    return ranges


def _most(wrong: BoolArray, judged: BoolArray) -> bool:
    return bool(2 * wrong.sum() > judged.sum())


def _refuse(X: Cohort, wrong: BoolArray, finding: str) -> None:
    raise ScaleError(
        f"The values are on another scale than the model expects: in samples {first_few(sample_ids(X)[wrong])} "
        f"{finding}. Leave out any that have failed.",
        advice=_ADVICE,
    )
