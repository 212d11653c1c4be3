"""Fit one tissue's linear path: tune it with some counts held out, then refit it on all of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skfrna.preffect.blocks import map_blocks, row_blocks
from skfrna.preffect.covariates import Covariates
from skfrna.preffect.input_counts import TissueCounts
from skfrna.preffect.linear.dispersion import (
    CONVERGED,
    MOSTLY_ZEROS,
    GeneNoise,
    SampleNoise,
    fit_gene_noise,
    fit_sample_noise,
    typical_ratios,
)
from skfrna.preffect.linear.effects import CovariateDesign, as_column, fit_baseline
from skfrna.preffect.linear.factors import (
    Factors,
    Prior,
    Tuning,
    Variances,
    predict_in_blocks,
    refit_factors,
    tune_factors,
)
from skfrna.preffect.linear.low_rank import HiddenEntries, decompose
from skfrna.preffect.linear.model import Borrowed, Levels, LinearModel, mean_counts
from skfrna.preffect.linear.moments import dispersion_without_dropout, dropout_rates, mean_levels
from skfrna.typing import FloatArray, IntArray

# At its peak, a fit holds about a dozen arrays of the counts' shape in single precision, and the counts as given.
BYTES_PER_COUNT = 64
# Sound libraries of one tissue scatter up to about twice as much as the typical one.
_MOST_ROUGHNESS = 2.0


class Reference(NamedTuple):
    """The linear path of a reference cohort's `samples`, and the positions of its genes among ours."""

    genes: IntArray
    model: LinearModel
    samples: TissueCounts
    covariates: Covariates


@dataclass(frozen=True)
class Draft:
    """A model, with the `latent` of the samples being fitted and what `refit` needs."""

    model: LinearModel
    factors: Factors
    latent: FloatArray
    noise: SampleNoise
    prior: Prior


def first_fit(
    samples: TissueCounts,
    held_out: HiddenEntries,
    tuning: Tuning,
    *,
    zero_inflated: bool,
    preserved: slice,
    reference: Reference | None = None,
) -> Draft:
    """A model of `samples`, with its rank and penalty chosen on the counts `held_out` of them."""
    start = mean_levels(samples, zero_inflated)
    prior = _prior_from_reference(reference, *start.baseline.shape)
    samples = _sized(start, samples)
    levels = _fit_levels(start, samples, prior.free, n_steps=3)
    factors, variances = tune_factors(levels, samples, held_out, prior, tuning)
    genes = _starting_noise(samples, start, factors.levels, variances)
    deviation = _deviation(factors)
    genes, noise = _fit_noise(samples, deviation, genes, prior)
    biology = deviation + samples.design[:, preserved] @ genes.effects[preserved]
    basis = _latent_axes(biology / factors.levels.scale, tuning)
    return _draft(factors, deviation, genes, basis, noise, prior)


def fine_tune(
    model: LinearModel, samples: TissueCounts, held_out: HiddenEntries, tuning: Tuning, free: IntArray
) -> Draft:
    """`model` with `samples` added. It keeps its scale and latent space, and only the `free` terms' effects move."""
    prior = Prior(
        free=free,
        scale=model.levels.scale,
        log_dispersion=model.genes.log_dispersion,
        low_rank=model.low_rank,
        borrowed=model.borrowed,
    )
    samples = _sized(model.levels, samples)
    levels = _fit_levels(model.levels, samples, free, n_steps=4)
    factors, _ = tune_factors(levels, samples, held_out, prior, tuning)
    deviation = _deviation(factors)
    genes, noise = _fit_noise(samples, deviation, _following(model, levels, samples), prior)
    return _draft(factors, deviation, genes, model.basis, noise, prior)


def refit(draft: Draft, samples: TissueCounts, tuning: Tuning) -> Draft:
    """The tuned model, fitted to `samples` with their held-out counts put back."""
    model, prior = draft.model, draft.prior
    samples = _sized(model.levels, samples)
    levels = _fit_levels(model.levels, samples, prior.free, n_steps=1)
    factors = refit_factors(levels, samples, draft.factors, prior, tuning)
    deviation = _deviation(factors)
    genes = _fit_genes(samples, deviation, _following(model, levels, samples), draft.noise, prior, n_steps=4)
    refitted = _draft(factors, deviation, genes, model.basis, draft.noise, prior)
    ratios = typical_ratios(samples.counts, mean_counts(samples, deviation, genes.effects), genes, draft.noise)
    return replace(refitted, model=replace(refitted.model, typical_ratios=ratios))


def learn_batches(model: LinearModel, samples: TissueCounts, free: IntArray) -> LinearModel:
    """`model` with the effects of the `free` terms learned from `samples`, and nothing else changed."""
    prior = Prior(free, model.levels.scale, model.genes.log_dispersion)
    samples = _sized(model.levels, samples)
    levels = _fit_levels(model.levels, samples, free, n_steps=5)
    profiles = levels.standardised(levels.ratios(samples), samples.design)
    deviation = levels.deviation(predict_in_blocks(profiles, samples, model.low_rank, model.borrowed))
    genes = _following(model, levels, samples)
    fitted = _fit_genes(samples, deviation, genes, _fit_samples(samples, deviation, genes), prior, n_steps=4)
    return replace(model, levels=levels, genes=model.genes._replace(effects=fitted.effects))


def _draft(
    factors: Factors, deviation: FloatArray, genes: GeneNoise, basis: FloatArray, noise: SampleNoise, prior: Prior
) -> Draft:
    model = LinearModel(
        levels=factors.levels,
        low_rank=factors.low_rank,
        borrowed=factors.borrowed,
        genes=genes,
        stopping=CONVERGED,
        log_depth=factors.levels.typical_depth,
        typical_ratios=np.ones_like(factors.levels.scale),
        most_roughness=_MOST_ROUGHNESS,
        basis=basis,
    )
    return Draft(model=model, factors=factors, latent=model.latent(deviation), noise=noise, prior=prior)


def _prior_from_reference(reference: Reference | None, n_terms: int, n_genes: int) -> Prior:
    scale, log_dispersion = np.full((2, n_genes), np.nan, np.float32)
    borrowed = None
    if reference is not None:
        scale[reference.genes] = reference.model.levels.scale
        log_dispersion[reference.genes] = reference.model.genes.log_dispersion
        borrowed = Borrowed(reference.genes, replace(reference.model.low_rank, members=None), share=1.0)
    return Prior(free=np.arange(n_terms), scale=scale, log_dispersion=log_dispersion, borrowed=borrowed)


def _sized(levels: Levels, samples: TissueCounts) -> TissueCounts:
    depths = map_blocks(lambda rows: levels.sized(samples.take(rows)).depth, row_blocks(*samples.counts.shape))
    return replace(samples, depth=np.concatenate(depths))


def _fit_levels(levels: Levels, samples: TissueCounts, free: IntArray, n_steps: int) -> Levels:
    return replace(levels, baseline=fit_baseline(samples, free, levels.baseline, levels.zero_inflated, n_steps))


def _following(model: LinearModel, levels: Levels, samples: TissueCounts) -> GeneNoise:
    """The model's genes, with their means moved as far as their baselines have moved to `levels`."""
    shift = (levels.baseline - model.levels.baseline) * (samples.counts > 0).any(axis=0)
    return model.genes._replace(effects=model.genes.effects + shift)


def _deviation(factors: Factors) -> FloatArray:
    blocks = row_blocks(*factors.predicted.shape)
    return np.vstack(map_blocks(lambda rows: factors.levels.deviation(factors.predicted[rows]), blocks))


def _starting_noise(samples: TissueCounts, start: Levels, levels: Levels, variances: Variances) -> GeneNoise:
    """Means and dispersions that are nearly right, from the moments and the `variances`."""
    unexplained, total = variances
    effects = levels.baseline.copy()
    # From the geometric mean towards the mean, by as much of the variance as the predictions leave.
    effects[0] += (start.baseline[0] - effects[0]) * np.minimum(unexplained / total, 1)
    effects = np.where((samples.counts > 0).any(axis=0), effects, start.baseline)
    dropout = dropout_rates(samples, start) if start.zero_inflated else None
    by_moments = dispersion_without_dropout(start.variation, 0 if dropout is None else dropout) * unexplained / total
    dispersion = np.where(by_moments > MOSTLY_ZEROS, np.maximum(by_moments, unexplained), unexplained)
    return GeneNoise(effects, np.log(dispersion), dropout)


def _fit_noise(
    samples: TissueCounts, deviation: FloatArray, genes: GeneNoise, prior: Prior
) -> tuple[GeneNoise, SampleNoise]:
    """Fit the genes, and then the samples. `refit` fits the genes again."""
    genes = _fit_genes(samples, deviation, genes, SampleNoise.usual(len(samples)), prior, n_steps=5)
    return genes, _fit_samples(samples, deviation, genes)


def _fit_genes(
    samples: TissueCounts, deviation: FloatArray, genes: GeneNoise, noise: SampleNoise, prior: Prior, n_steps: int
) -> GeneNoise:
    offset = deviation + np.log(as_column(samples.depth))
    design = CovariateDesign(samples.design, prior.free)
    return fit_gene_noise(samples.counts, offset, design, noise, genes, n_steps=n_steps, earlier=prior.log_dispersion)


def _fit_samples(samples: TissueCounts, deviation: FloatArray, genes: GeneNoise) -> SampleNoise:
    def fit_block(rows: slice) -> SampleNoise:
        mean = mean_counts(samples.take(rows), deviation[rows], genes.effects)
        return fit_sample_noise(samples.counts[rows], mean, genes)

    roughness, clumping = zip(*map_blocks(fit_block, row_blocks(*deviation.shape)), strict=True)
    return SampleNoise(np.vstack(roughness), np.vstack(clumping))


def _latent_axes(profiles: FloatArray, tuning: Tuning) -> FloatArray:
    """The leading components, padded with zeros where there are too few."""
    axes, _, _ = decompose(profiles, tuning.n_latent, tuning.rng)
    return np.pad(axes, [(0, tuning.n_latent - len(axes)), (0, 0)])
