"""From observed values to a moderated linear model of each expressed gene."""

from typing import NamedTuple

import numpy as np

from skfrna.differential.depths import effective_depths, shares_to_keep, thin
from skfrna.differential.designs import Plan, plan_comparison
from skfrna.differential.least_squares import Fit, average_rows, fit_genes
from skfrna.differential.moderation import moderate
from skfrna.differential.repeats import patient_means
from skfrna.differential.samples import Samples
from skfrna.differential.voom import log_cpm, precision_weights
from skfrna.exceptions import InputError
from skfrna.numerics.blocks import take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.runtime import require_memory
from skfrna.typing import FloatArray, IntArray

# Fewer reads in the whole cohort can show no difference. It is edgeR's documented default too.
_MIN_READS = 15
# The logs, their residuals, their weights with the depth's part in those, and one working copy.
_MATRICES = 5


class GeneModels(NamedTuple):
    """The positions of the expressed genes, their mean log expression, and their moderated fit."""

    genes: IntArray
    mean: FloatArray
    fit: Fit
    plan: Plan


def model_genes(samples: Samples, tested: FloatArray, *, whole: bool = True) -> GeneModels:
    """Fit the columns `tested`, all of which must be estimable if `whole`, beside the samples' other terms."""
    plan = plan_comparison(str(samples.groups.name), tested, samples.terms, samples.patients, whole=whole)
    values, are_counts = samples.values, samples.are_counts
    require_memory(_MATRICES * values.nbytes, "Testing the genes", "Keep fewer genes.")
    if are_counts:
        depth = effective_depths(values, plan.samples)
        shares = shares_to_keep(depth, plan.samples)
        if shares is not None:
            values = thin(values, shares)
            depth = effective_depths(values, plan.samples)

    is_expressed = np.nansum(values, axis=0) >= _MIN_READS if are_counts else gene_moments(values).variance > 0
    genes = np.flatnonzero(is_expressed)
    if not len(genes):
        raise InputError(f"No gene of X {f'has {_MIN_READS} reads in all' if are_counts else 'varies'}.")
    logs = take_genes(values, genes)
    if are_counts:
        logs = log_cpm(logs, depth)
    mean = gene_moments(logs).mean

    residuals = np.empty_like(logs)
    fit = fit_genes(logs, plan.samples, residuals=residuals)
    # voom's trend is learned between genes, and overstates what depth does for a gene that varies much by itself.
    weights, from_depth = precision_weights(logs, depth, fit, residuals) if are_counts else (None, None)
    if plan.patients is not None and plan.means is not None:
        logs, weights = patient_means(logs, weights, residuals, plan.patients)
        from_depth = None if from_depth is None else average_rows(from_depth, plan.patients)
        fit = fit_genes(logs, plan.means, weights, emphasis=from_depth)
    elif are_counts:
        fit = fit_genes(logs, plan.samples, weights, emphasis=from_depth)
    return GeneModels(genes, mean, moderate(fit), plan)
