"""From observed values to a moderated linear model of each expressed gene."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import fdtr

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.depth import gene_means
from skfrna.cohort.patients import replicate_codes
from skfrna.decisions import record
from skfrna.differential.depths import at_every_level, effective_depths, in_deep_groups, shares_to_keep, thin
from skfrna.differential.designs import Reparametrised, can_test, compared_cells
from skfrna.differential.hypotheses import Hypothesis
from skfrna.differential.least_squares import Design, Fit, fit_genes
from skfrna.differential.moderation import moderate
from skfrna.differential.observations import Observations
from skfrna.differential.voom import log_cpm, precision_weights
from skfrna.exceptions import InputError
from skfrna.numerics.blocks import take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.runtime import require_memory
from skfrna.typing import Cohort, FloatArray, IntArray

# Fewer reads in the whole cohort can show no difference. It is edgeR's documented default too.
_MIN_READS = 15
# TMM leaves zeros out, and so overrates a nearly empty library until the others are about as shallow.
_THINNINGS = 2
# The logs, their weights with the depth's part in those at half the size, and thinned counts.
_MATRICES = 3
# The correlation is sought on Fisher's scale, up to 0.999, beyond which samples are copies.
_MAX_FISHER_Z, _Z_TOLERANCE = 3.8, 0.01


class GeneModels(NamedTuple):
    """The linear models of the expressed genes, at the positions `genes`.

    `contrasts` are the hypothesis's, as weights of the tested effects, and `shift` is what the last step of
    normalisation added to those effects. `fit` is `moderated` before the genes' variances were shared. `weights` and
    `residuals` are samples × genes. `kept` is the share of each sample's reads that thinning left.
    """

    genes: IntArray
    mean: FloatArray
    design: Design
    contrasts: FloatArray
    fit: Fit
    moderated: Fit
    shift: FloatArray
    weights: FloatArray | None
    residuals: FloatArray
    kept: FloatArray


def fit_models(X: Cohort, observed: Observations, hypothesis: Hypothesis, *, whole: bool) -> list[GeneModels]:
    """The models of all samples. They must estimate all of the contrasts if `whole`, or else one.

    All groups are thinned to the shallowest. If that is much shallower, models of the others alone come first.
    """
    cells, annotated = compared_cells(hypothesis), np.full(len(observed.kept), np.nan)
    annotated[observed.kept] = cells
    patients = pd.factorize(replicate_codes(X, annotated, observed.scale)[observed.kept])[0]
    model = Reparametrised(hypothesis)
    design = model.design(patients)
    if not can_test(design, whole=whole):
        raise model.refusal(patients, whole=whole)
    values, ids, are_counts = observed.values, sample_ids(observed.samples), observed.are_counts
    fits = [_model_genes(values, ids, are_counts, design, model.contrasts, hypothesis.title)]
    deep = in_deep_groups(fits[0].kept, cells)
    if design.n_tested == 1 or deep.all():
        return fits
    matrix = hypothesis.matrix._replace(values=hypothesis.matrix.values[deep])
    model = Reparametrised(hypothesis._replace(matrix=matrix))
    design = model.design(pd.factorize(patients[deep])[0])
    if not can_test(design, whole=False):
        return fits
    why = f"their groups are so shallow that the others are compared without them in {hypothesis.title}"
    record("left out", "samples", ids[~deep], why)
    return [_model_genes(values[deep], ids[deep], True, design, model.contrasts, "the deep groups"), *fits]


def _model_genes(
    values: FloatArray, ids: pd.Index, are_counts: bool, design: Design, contrasts: FloatArray, title: str
) -> GeneModels:
    """Normalise, weigh and fit the genes for the comparison that the record calls `title`."""
    shift: FloatArray = np.zeros(design.n_tested)
    kept = np.ones(len(values))
    require_memory(_MATRICES * values.nbytes, "Testing the genes", "Keep fewer genes.")
    if are_counts:
        depth, shift = effective_depths(values, design)
        for _ in range(_THINNINGS):
            shares = shares_to_keep(depth, design)
            if shares is None:
                break
            values, kept = thin(values, shares), kept * shares
            depth, shift = effective_depths(values, design)
        why = f"they are thinned, to as little as {kept.min():.1%}, for equal depths in {title}"
        record("converted", "samples", ids[kept < 1], why)

    is_expressed = (
        np.sum(values, axis=0, where=~np.isnan(values)) >= _MIN_READS
        if are_counts
        else gene_moments(values).variance > 0
    )
    genes = np.flatnonzero(is_expressed)
    if not len(genes):
        raise InputError(f"No gene of X {f'has {_MIN_READS} reads in all' if are_counts else 'varies'}.")
    logs = log_cpm(values, genes, depth) if are_counts else take_genes(values, genes)
    mean = gene_means(logs)
    # voom's trend is learned between genes, and overstates what depth does for a gene that varies much by itself.
    weights, from_depth = precision_weights(logs, depth, mean, design) if are_counts else (None, None)
    if design.correlation is not None:
        some = at_every_level(np.arange(len(genes)), mean)
        correlation = consensus_correlation(logs[:, some], design, None if weights is None else weights[:, some])
        design = design._replace(correlation=correlation)
    # Each block of logs is read before its residuals are written.
    fit = fit_genes(logs, design, weights, residuals=logs, emphasis=from_depth)
    return GeneModels(
        genes=genes,
        mean=mean,
        design=design,
        contrasts=contrasts,
        fit=fit,
        moderated=moderate(fit),
        shift=shift,
        kept=kept,
        weights=weights,
        residuals=logs,
    )


def consensus_correlation(logs: FloatArray, design: Design, weights: FloatArray | None) -> float:
    """The correlation within patients that is too low for half of the genes (after Smyth, Michaud and Scott 2005).

    At a gene's own correlation, its variances within and between patients agree: that is REML's equation.
    """

    def surplus(fisher_z: float) -> float:
        fit = fit_genes(logs, design._replace(correlation=np.tanh(fisher_z)), weights)
        (within, between), (within_freedom, between_freedom) = fit.variance.T, fit.freedom.T
        with np.errstate(divide="ignore", invalid="ignore"):
            ranks = fdtr(between_freedom, within_freedom, between / within)
        return 0.0 if np.isnan(ranks).all() else float(np.nanmedian(ranks) - 0.5)

    if surplus(0) <= 0:
        return 0.0
    if surplus(_MAX_FISHER_Z) >= 0:
        return float(np.tanh(_MAX_FISHER_Z))
    return float(np.tanh(brentq(surplus, 0, _MAX_FISHER_Z, xtol=_Z_TOLERANCE)))
