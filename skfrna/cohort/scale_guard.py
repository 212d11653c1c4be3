"""Whether new samples are like the training ones, and so on the scale that a model expects.

A sample is summed up in a few measures, whose quantiles over the training samples are stored. Its distance is how far
any measure lies beyond the training samples, in margins. A margin is what another run may add, plus a prediction
interval, which is wider for fewer training samples and for fewer genes. A distance over 1 is another scale.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from skfrna.cohort.scale import LARGEST_LOG_VALUE
from skfrna.numerics.blocks import spread_evenly, take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Schema
from skfrna.typing import FloatArray

# With fewer samples, the error in each gene's mean is over a third of its standard deviation.
MIN_COHORT_SIZE = 10
# The standard error of a sample's mean is 0.05 standard deviations with 500 genes, and 0.14 with 50.
_GENES_TO_JUDGE, _FEWEST_GENES = 500, 50
# The spread of fewer genes is too far from normally distributed.
_GENES_FOR_UNIT = 10
# The chance of lying beyond the prediction interval: three standard deviations, and that shared among 100 samples.
_FALSE_ALARM_OF_CALL, _FALSE_ALARM_OF_SAMPLE = 0.0013, 0.0013 / 100
# Steps of 5% are fine enough to tell a small batch from the cohort, and keep no row per sample.
_STEPS = 20
# In standard deviations. A gene beyond this, such as an amplified one, says no more about the sample's unit.
_EXTREME = 4
# In log2: a pseudocount on 60,000 genes, or the values lost under a floor, move a million by under a tenth.
_MILLION_SLACK = 0.15
# Values that were divided by a length are whole for next to no gene.
_DIVIDED = 0.95


class _Measure(NamedTuple):
    """What another run of one platform may add to a measure, and what it means if the measure is farther out."""

    slack: float
    finding: str
    two_sided: bool = False


_MEASURES = {
    # A typical gene lies 0.7 standard deviations from its mean, and in another run up to 3.
    "distance": _Measure(2.3, "the genes lie far from their training means"),
    # In log2, a tenth. Another base of the logarithm is 30% or more.
    "unit": _Measure(0.14, "the values are spread more or less widely than in training", two_sided=True),
    # In log2, half of a doubling.
    "level": _Measure(0.5, "the values are shifted", two_sided=True),
    "total": _Measure(0.4, "the values add up to under a million, as FPKM do, and the model was trained on TPM"),
    # Of counts. The first three are 0 or 1.
    "logged": _Measure(0.5, "the values are logs, and the model was trained on counts"),
    "normalised": _Measure(0.5, "the values add up to one or a million, and the model was trained on counts"),
    "divided": _Measure(0.5, "the values are not the logs of whole counts, which the model was trained on"),
    "profile": _Measure(0.05, "the values are fractions unlike the training counts, as TPM or FPKM would be"),
}


class Range(NamedTuple):
    """How a measure is distributed over the training samples, in steps of 5%."""

    quantiles: FloatArray
    n_samples: int

    def distance(
        self, value: FloatArray, error: FloatArray, measure: _Measure, n_judged: int, alpha: float
    ) -> FloatArray:
        """How many margins the median `value` of `n_judged` samples lies beyond that of as many training samples."""
        # The median of a cohort cannot be as extreme as one sample. Its mix of cases may take it to a quartile.
        step = min(_STEPS * (n_judged // 2) // self.n_samples, _STEPS // 4)
        low, high = self.quantiles[[step, -1 - step]]
        # The middle half of a normal distribution spans 1.35 standard deviations.
        spread = np.ptp(self.quantiles[[_STEPS // 4, -1 - _STEPS // 4]]) / 1.35
        variance = (spread**2 + error**2) * (1 / n_judged + 1 / self.n_samples)
        margin = measure.slack + stdtrit(self.n_samples - 1, 1 - alpha) * np.sqrt(variance)
        return np.maximum(value - high, low - value if measure.two_sided else 0) / margin


RANGE_SCHEMA = Schema(quantiles="quantiles", n_samples="n_samples")
Ranges = dict[str, Range]


class Measures(NamedTuple):
    """Samples × measures, missing where one does not apply, and the standard `errors` that absent genes add."""

    values: pd.DataFrame
    errors: pd.DataFrame

    def ranges(self) -> Ranges:
        """What to store of the training samples."""
        known = {str(name): column[np.isfinite(column)] for name, column in self.values.items()}
        steps = np.linspace(0, 1, _STEPS + 1)
        return {name: Range(np.quantile(each, steps), len(each)) for name, each in known.items() if len(each)}

    def findings(self, ranges: Ranges) -> pd.Series:
        """Why each sample is on another scale; empty if it is not.

        A sample's limit is its own, whatever is beside it. But a small change of unit shows only in many samples, so if
        the median of the new samples is off, they all are.
        """
        errors = self.errors.reindex(columns=self.values.columns, fill_value=0.0)
        findings = pd.Series("", self.values.index, dtype=object)
        # Where training had whole counts, fractions must be as like them as a cohort is, even in one sample.
        least_cohort = MIN_COHORT_SIZE if "divided" in ranges and not ranges["divided"].quantiles.any() else 1
        for name, measure in reversed(_MEASURES.items()):
            if name not in ranges or name not in self.values:
                continue
            values, error = self.values[name].to_numpy(), errors[name].to_numpy()
            unlike = ranges[name].distance(values, error, measure, 1, _FALSE_ALARM_OF_SAMPLE) > 1
            judged = ~np.isnan(values)
            if 2 * judged.sum() > len(values):
                # Both middle values, so that one bad sample of two does not take the other along.
                middle = np.sort(values[judged])[[(judged.sum() - 1) // 2, judged.sum() // 2]]
                size = max(judged.sum(), least_cohort)
                distances = ranges[name].distance(middle, np.median(error[judged]), measure, size, _FALSE_ALARM_OF_CALL)
                unlike |= judged & (distances > 1).all()
            findings[unlike] = measure.finding
        return findings


def measure_logs(logs: FloatArray, mean: FloatArray, std: FloatArray, *, total: bool) -> Measures:
    """Measure log expression against the training genes' `mean` and `std`, with the `total` if that is wanted."""
    genes = spread_evenly(np.flatnonzero(std > 0), _GENES_TO_JUDGE)
    if not len(genes):
        return Measures(pd.DataFrame(index=range(len(logs))), pd.DataFrame())
    deviations = take_genes(logs, genes) - mean[genes]
    distance = pd.DataFrame(np.abs(deviations) / std[genes]).median(axis=1)
    limit = _EXTREME * (std[genes] + np.median(std[genes]))
    deviations = deviations.clip(-limit, limit)
    absent = np.where(np.isnan(deviations), np.nan, 0)
    n_genes, level, _ = gene_moments(deviations.T)
    # Across its genes a sample varies by their levels and by their own variances.
    own = gene_moments((std[genes] ** 2 + absent).T).mean
    expected = gene_moments((mean[genes] + absent).T).variance + own
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = np.log2(gene_moments((mean[genes] + deviations).T).variance / expected) / 2
        variance = own * (1 / n_genes - 1 / len(genes))
    unit[n_genes < _GENES_FOR_UNIT] = np.nan
    values = pd.DataFrame({"distance": distance, "unit": unit, "level": level})
    errors = pd.DataFrame({"distance": variance / own, "unit": variance / expected / np.log(2) ** 2, "level": variance})
    if total:
        values["total"] = _shortfall(logs, lacking=np.isnan(logs) @ np.nan_to_num(np.exp2(mean + _EXTREME * std)))
    return Measures(values, errors**0.5)


def are_per_million(logs: FloatArray) -> bool:
    """Whether every sample adds up to a million, as log2 of TPM does but for its pseudocount or floor."""
    return all(abs(_shortfall(sample[None])[0]) < _MILLION_SLACK for sample in logs)


def measure_counts(
    counts: FloatArray, mean: FloatArray, std: FloatArray, totals: FloatArray, *, training: bool = False
) -> Measures:
    """Measure counts, at any depth, against the training genes' `mean`. The `totals` are over all of a sample's genes.

    New samples that are whole for many genes, as the estimates of salmon or RSEM are too, may have any profile.
    """
    share = _fractional_share(counts)
    # Gene lengths show best in the steadiest of the genes that are expressed enough to have little sampling noise.
    variation = pd.Series(std) / pd.Series(mean)[lambda means: means > 0].nlargest(max(len(mean) // 4, _FEWEST_GENES))
    genes = variation.dropna().nsmallest(np.clip(len(mean) // 40, _FEWEST_GENES, _GENES_TO_JUDGE)).index.to_numpy()
    if not len(genes):
        return Measures(pd.DataFrame(index=range(len(counts))), pd.DataFrame())
    expressed = take_genes(counts, genes)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log2(np.where(expressed > 0, expressed, np.nan))
        n_genes, _, variance = gene_moments(logs.T)
        flat = 2 * variance < gene_moments((np.log2(mean[genes]) + 0 * logs).T).variance
        profile = np.sqrt(gene_moments((logs - np.log2(mean[genes])).T).variance)
        error = np.sqrt(np.maximum(1 / n_genes - 1 / len(genes), 0))
    # A shallow library has small values too, but its genes are as far apart as ever.
    logged = (share > 0.5) & flat & (np.fmax.reduce(expressed, axis=1) <= LARGEST_LOG_VALUE)
    normalised = (share > 0.5) & np.isclose(totals[:, None], [1, 1e6], rtol=2e-4).any(axis=1)
    divided = share > _DIVIDED
    measures = {"logged": logged, "normalised": normalised, "divided": divided}
    values = pd.DataFrame(measures | {"profile": np.where(training | divided, profile, np.nan)}, dtype=float)
    return Measures(values, pd.DataFrame({"profile": error}))


def _fractional_share(counts: FloatArray) -> FloatArray:
    """The share of each sample's non-zero values that are no whole numbers."""
    some = take_genes(counts, spread_evenly(np.arange(counts.shape[1]), 4 * _GENES_TO_JUDGE))
    return (some > np.floor(some)).sum(axis=1) / np.maximum((np.abs(some) > 0).sum(axis=1), 1)


def widened(ranges: Ranges, others: Ranges) -> Ranges:
    """The ranges of counts that allow whatever either of two does."""
    both = ranges | others
    for name in ranges.keys() & others.keys():
        both[name] = others[name]._replace(quantiles=np.maximum(ranges[name].quantiles, others[name].quantiles))
    return both


def _shortfall(logs: FloatArray, lacking: FloatArray | float = 0) -> FloatArray:
    """By sample: log2 of a million over its total above the floor, with the most that its absent genes may hold."""
    with np.errstate(over="ignore", divide="ignore"):
        totals = np.array([np.exp2(sample[sample > np.fmin.reduce(sample)]).sum() for sample in logs])
        return np.log2(1e6 / (totals + lacking))
