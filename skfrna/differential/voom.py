"""Counts as log counts per million, each with the precision that its expected size gives it (Law et al. 2014)."""

from typing import NamedTuple

import numpy as np

from skfrna.differential.least_squares import Design, fit_genes
from skfrna.differential.leverage import adjusted_terms, excess_leverage
from skfrna.numerics.blocks import gene_blocks, take_genes
from skfrna.typing import FloatArray, IntArray

# The paper's choices: half a read keeps the log of zero finite, and the trend is smoothed over half of the genes.
_PRIOR_COUNT, _SPAN = 0.5, 0.5
# The trend is tabulated, since interpolating it for each count would take longer than the two fits.
_TABLE_SIZE = 2**14
# Fewer genes show no trend.
_MIN_GENES = 10


class Precision(NamedTuple):
    """Samples × genes: the inverse variance of each log, and the factor of it that is owed to the library's depth."""

    weights: FloatArray
    from_depth: FloatArray


def log_cpm(counts: FloatArray, genes: IntArray, depth: FloatArray) -> FloatArray:
    """log2 counts per million of the `genes`."""
    logs = take_genes(counts, genes)
    logs += _PRIOR_COUNT
    logs *= _per_million(depth)[:, None]
    return np.log2(logs, out=logs)


def precision_weights(logs: FloatArray, depth: FloatArray, mean: FloatArray, design: Design) -> Precision:
    """The precision of each of the `logs`, given each gene's `mean`."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    if design.correlation is not None:
        # The trend is that of a sample's whole variance, within patients and between them.
        design = Design(design.terms, np.zeros_like(design.blocks), design.n_tested)
    # Single precision is finer than the table, and saves a third of the peak memory.
    residuals = np.empty_like(logs, np.float32)
    fit = fit_genes(logs, design, residuals=residuals)
    variance = fit.variance[:, 0]
    known = variance > 0
    to_log_count = -np.log2(_per_million(depth))[:, None]
    mean_count = mean[known] + to_log_count.mean()
    if known.sum() < _MIN_GENES or not np.ptp(mean_count):
        return Precision(np.ones_like(logs), np.ones_like(logs))
    root_deviation = variance[known] ** 0.25
    # Between points within a hundredth of the range the curve is taken as straight, as Cleveland advises.
    size, trend = lowess(root_deviation, mean_count, frac=_SPAN, delta=np.ptp(mean_count) / 100).T
    grid, step = np.linspace(size[0], size[-1], _TABLE_SIZE, retstep=True)
    table = np.interp(grid, size, np.maximum(trend, root_deviation.min())) ** -4

    def precision_at(log_counts: FloatArray) -> FloatArray:
        log_counts -= size[0]
        log_counts /= step
        # fmax also turns a missing value's NaN into 0.
        return table.take(np.fmax(log_counts, 0, out=log_counts).astype(np.intp), mode="clip")

    # A few samples that are high by chance would also be taken as precise, so their effect sets no weights.
    tested = adjusted_terms(design)
    rests_on_few = excess_leverage(tested) > 0
    # Each block of residuals is read before its weights are written.
    weights, from_depth = residuals, np.empty_like(residuals)
    for genes in gene_blocks(logs):
        fitted = logs[:, genes] - residuals[:, genes]
        if rests_on_few:
            fitted -= tested @ fit.effects[genes].T
        weights[:, genes] = precision_at(fitted + to_log_count)
        from_depth[:, genes] = weights[:, genes] / precision_at(fitted + to_log_count.mean())
    return Precision(weights, from_depth)


def _per_million(depth: FloatArray) -> FloatArray:
    return 1e6 / (depth + 2 * _PRIOR_COUNT)
