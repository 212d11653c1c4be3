"""From a block's prediction to what the user asked for."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from skfrna.exceptions import InputError, Option
from skfrna.preffect.covariates import BatchName
from skfrna.preffect.likelihood import CountDistribution
from skfrna.preffect.predict import Block, Prediction, Predictor
from skfrna.preffect.repair import (
    REFERENCE_COHORT,
    amount_of_damage,
    frozen_batch,
    is_damaged,
    level_trends,
    libraries,
    log_profiles,
)
from skfrna.typing import BoolArray, FloatArray

Output = Literal["denoised", "imputed", "expected", "frequencies", "latent"]
LibrarySize = Literal["latent", "observed"]

_SCORE_FOLDS = 5


class Posterior(NamedTuple):
    """Each rate is `factor` times a Gamma variable, which its count informs with the probability `informative`."""

    prior: CountDistribution
    counts: FloatArray
    informative: FloatArray
    factor: FloatArray

    def draw(self, n_draws: int, rng: np.random.RandomState) -> FloatArray:
        """Draws × rows × genes, adjusted as the denoised output is."""
        mean, theta, _ = self.prior
        seen = rng.uniform(size=(n_draws, *mean.shape)) < self.informative
        return rng.gamma(theta + seen * np.fmax(self.counts, 0), self.factor / (theta / mean + seen))


def output(prediction: Prediction, kind: Output, library_size: LibrarySize, reference: BatchName | None) -> FloatArray:
    """One kind of output for the rows of `prediction`."""
    if kind == "latent":
        latents = [prediction.latent(tissue) for tissue in range(len(prediction.uncorrected))]
        return np.hstack(latents) @ prediction.model.joint
    distribution = _distribution(prediction, library_size)
    if kind == "imputed":
        measured = prediction.block.measured
        return np.where(np.isnan(measured), _with_background(prediction, distribution.mean), measured)
    linear = prediction.model.tissues[0].linear
    denoised = linear.denoised(prediction.samples, distribution) if kind == "denoised" else None
    rates = distribution.mean if denoised is None else denoised
    factor = _adjustment(prediction, reference, distribution.mean, denoised)
    if kind == "frequencies":
        adjusted = (rates * factor).astype(float)
        return adjusted / adjusted.sum(axis=1, keepdims=True)
    return rates * (factor * _has_depth(prediction))


def posterior(prediction: Prediction, library_size: LibrarySize, reference: BatchName | None) -> Posterior:
    """The distribution of the adjusted rates, given the counts."""
    prior, counts = _distribution(prediction, library_size), prediction.samples.counts
    factor = _adjustment(prediction, reference, prior.mean, prior.rates(counts)) * _has_depth(prediction)
    return Posterior(prior, counts, prior.informative(counts), factor)


def parameters(prediction: Prediction, library_size: LibrarySize) -> dict[str, FloatArray]:
    """Each count's mean, theta and dropout rate."""
    mean, theta, dropout = _distribution(prediction, library_size)
    return {
        "mean": _with_background(prediction, mean),
        "theta": theta,
        "dropout": np.broadcast_to(0.0 if dropout is None else dropout, mean.shape),
    }


def sample_quality(prediction: Prediction) -> FloatArray:
    """Two columns: each sample's damage and its noise, which are NaN if it has no reads."""
    samples, repair, linear = prediction.samples, prediction.model.repair, prediction.model.tissues[0].linear
    rates, depth = linear.denoised(samples, prediction.distribution).astype(float), linear.levels.typical_depth
    usual = linear.factors(samples.design) * depth
    if repair is None:
        differences = log_profiles(rates, depth) - log_profiles(usual, depth)
        directions = level_trends(log_profiles(np.exp(linear.genes.effects[:1]), depth)[0])
    else:
        differences = log_profiles(rates[:, repair.genes], repair.depth) - repair.frozen_levels
        directions = repair.damage
    mean, theta, _ = prediction.distribution
    variance_ratios = (1 / mean + 1 / theta) / (1 / usual + np.exp(linear.genes.log_dispersion))
    quality = np.c_[amount_of_damage(differences, directions), np.sqrt(np.median(variance_ratios, axis=1))]
    return np.where(samples.present[:, None], quality, np.nan)


def hidden_log_likelihood(predictor: Predictor, block: Block, library_size: LibrarySize) -> tuple[float, int]:
    """The log-likelihood of the first tissue's counts, each while its fold of the genes is hidden, and their number."""
    from skfrna.preffect.vae.loss import log_likelihood

    first, *others = block.samples
    fold = np.random.default_rng(0).permutation(first.counts.shape[1]) % _SCORE_FOLDS
    total, n_scored = 0.0, 0
    for number in np.unique(fold):
        hidden = fold == number
        masked = predictor.model.tissues[0].reader.hide(first, hidden)
        distribution = _distribution(predictor.predict(replace(block, samples=[masked, *others])), library_size)
        scored = hidden & masked.present[:, None] & ~np.isnan(first.counts)
        total += float(log_likelihood(distribution, first.counts)[scored].sum())
        n_scored += int(scored.sum())
    return total, n_scored


def attention(prediction: Prediction, tissue: int) -> pd.DataFrame:
    """The attention along each edge of a tissue's graph."""
    assert prediction.corrected is not None
    edges = prediction.corrected[tissue].edges
    assert edges is not None
    return pd.DataFrame(
        {
            "sample": prediction.block.ids[edges.rows],
            "neighbour": prediction.model.tissues[tissue].ids[edges.neighbours],
            "weight": edges.attention,
        }
    )


def edge_probabilities(predictor: Predictor, block: Block, tissue: int) -> FloatArray:
    """Rows × training samples: the edge decoder's odds against a random pair, times the graph's density."""
    corrected = predictor.predict(block).corrected
    assert predictor.networks is not None and corrected is not None
    odds = predictor.networks.edge_odds(tissue, corrected[tissue].latent)
    return np.minimum(odds * predictor.model.tissues[tissue].edge_density, 1)


def _distribution(prediction: Prediction, library_size: LibrarySize) -> CountDistribution:
    distribution, samples = prediction.distribution, prediction.samples
    if library_size == "latent":
        return distribution
    mean = distribution.mean.astype(float)
    counted = mean if distribution.dropout is None else mean * (1 - distribution.dropout)
    counted_total = counted.sum(axis=1, where=~np.isnan(samples.counts))
    # A sample without counts has the training samples' typical depth.
    factor = samples.depth / mean.sum(axis=1)
    np.divide(np.nansum(samples.counts, axis=1, dtype=float), counted_total, out=factor, where=samples.present)
    return distribution._replace(mean=mean * factor[:, None])


def _has_depth(prediction: Prediction) -> BoolArray:
    """A column that is false where a sample was measured and had no reads: on its own depth, all its counts are 0."""
    has_depth = prediction.samples.present.copy()
    has_depth[~has_depth] = np.isnan(prediction.block.measured[~has_depth]).all(axis=1)
    return has_depth[:, None]


def _with_background(prediction: Prediction, mean: FloatArray) -> FloatArray:
    return (mean + prediction.samples.background) * _has_depth(prediction)


def _adjustment(
    prediction: Prediction, reference: BatchName | None, mean: FloatArray, denoised: FloatArray | None
) -> FloatArray:
    """The factors that free the `denoised` rates, or else the `mean`, of technical effects, and keep each total."""
    samples, tissue, repair = prediction.samples, prediction.model.tissues[0], prediction.model.repair
    covariates, linear = tissue.reader.covariates, tissue.linear
    batch = frozen_batch(covariates, reference)
    if repair is not None and (reference is None or batch != repair.batch):
        # `reference` has been changed since the fit.
        repair = None
    if repair is None and reference == REFERENCE_COHORT:
        raise InputError("The model was not fitted with ", Option("reference", REFERENCE_COHORT), ". Fit it again.")
    rates = quieter = mean if denoised is None else denoised
    if repair is None and denoised is not None:
        quieter = linear.without_excess_noise(samples, prediction.uncorrected[0].noise, mean, denoised)
    change = covariates.adjusted(samples.design, batch) - samples.design
    if not (repair or change.any() or quieter is not rates or samples.background.any()):
        return np.ones((1, 1), np.float32)
    factor = linear.factors(change) * (quieter / rates)
    if repair is not None and denoised is not None:
        damaged = is_damaged(covariates, samples, repair.batch)
        # In double precision, a row's result does not depend on how many rows are beside it.
        given = libraries(covariates, linear, samples, denoised.astype(float), repair.batch)
        factor[np.ix_(damaged, repair.genes)] *= repair.factors(given.take(damaged, repair.genes))
    elif repair is not None and repair.batch is None:
        # The model's means are only shifted, as they are to a batch.
        factor[:, repair.genes] *= np.exp(repair.frozen_levels - repair.damaged_levels)
    total = rates.sum(axis=1, dtype=float) + samples.background.sum(axis=1, dtype=float)
    factor *= (total / (rates * factor).sum(axis=1, dtype=float)).astype(np.float32)[:, None]
    return factor
