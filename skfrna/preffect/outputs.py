"""From the networks' results to what the user asked for."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skfrna.preffect.inference import Engine, Result, infer
from skfrna.preffect.likelihood import CountDistribution
from skfrna.preffect.model import Model, Reading

OUTPUTS = ("denoised", "imputed", "expected", "frequencies", "latent")
LIBRARY_SIZES = ("latent", "observed")
_SCORE_FOLDS = 5


def count_distribution(result: Result, library_size: str) -> CountDistribution:
    """The first tissue's distribution, in each sample's own batch."""
    distribution, counts = result.decoded[0].distribution, result.block.samples[0].counts
    if library_size == "latent":
        return distribution
    mean = distribution.mean
    counted = (mean if distribution.dropout is None else mean * (1 - distribution.dropout)) * ~counts.isnan()
    # A sample without counts has the training samples' typical depth.
    absent = result.block.samples[0].depth / mean.sum(1)
    factor = torch.where(counted.any(1), counts.nansum(1) / counted.sum(1), absent)
    return distribution._replace(mean=mean * factor[:, None])


def has_depth(result: Result) -> np.ndarray:
    """A column that is false where a sample was measured and had no reads: on its own depth, all its counts are 0."""
    reading = result.block.readings[0]
    return (reading.present | np.isnan(reading.counts).all(axis=1))[:, None]


def adjustment(result: Result, model: Model, reference: Any, rates: Tensor) -> Tensor:
    """The factors that free `rates` of the batch and the removed annotations, and keep each sample's total."""
    reading = result.block.readings[0]
    change = model.tissues[0].conditions.adjusted(reading.design, reference) - reading.design
    if not (change.any() or reading.background.any()):
        return rates.new_ones(1, 1)
    shift = (rates.new_tensor(change) @ result.linears[0].effects).clamp_(-30, 30).exp_()
    total = rates.sum(1, keepdim=True) + rates.new_tensor(reading.background).sum(1, keepdim=True)
    return shift * (total / (rates * shift).sum(1, keepdim=True))


def tissue_latents(result: Result, model: Model) -> list[Tensor]:
    """Each tissue's latent. The encoder works net of the preserved annotations, so their effect is put back."""
    latents = []
    for tissue, linear, samples, decoded in zip(
        model.tissues, result.linears, result.block.samples, result.decoded, strict=True
    ):
        terms = tissue.conditions.preserved_terms
        latents.append(decoded.latent + samples.design[:, terms] @ linear.latent(linear.effects[terms]))
    return latents


def output(result: Result, model: Model, kind: str, library_size: str, reference: Any) -> np.ndarray:
    """One of `OUTPUTS`, for the rows of `result`."""
    if kind == "latent":
        return torch.cat(tissue_latents(result, model), 1).cpu().numpy() @ model.joint
    distribution, reading = count_distribution(result, library_size), result.block.readings[0]
    if kind == "imputed":
        expected = (distribution.mean.cpu().numpy() + reading.background) * has_depth(result)
        return np.where(np.isnan(reading.measured), expected, reading.measured)
    rates = distribution.posterior_mean(result.block.samples[0].counts) if kind == "denoised" else distribution.mean
    values = (rates * adjustment(result, model, reference, rates)).cpu().numpy()
    return values / values.sum(axis=1, keepdims=True) if kind == "frequencies" else values * has_depth(result)


def draw_rates(
    result: Result, model: Model, library_size: str, reference: Any, n_draws: int, rng: np.random.RandomState
) -> np.ndarray:
    """Draws × rows × genes from the Gamma posteriors whose means are the denoised counts."""
    distribution, counts = count_distribution(result, library_size), result.block.samples[0].counts
    factors = adjustment(result, model, reference, distribution.posterior_mean(counts))
    mean, theta, informative, counts, factors = (
        each.cpu().numpy()
        for each in (
            distribution.mean,
            distribution.theta,
            distribution.informative(counts),
            counts.nan_to_num(),
            factors,
        )
    )
    seen = rng.uniform(size=(n_draws, *mean.shape)) < informative
    return rng.gamma(theta + seen * counts, has_depth(result) * factors / (theta / mean + seen))


def hidden_log_likelihood(engine: Engine, readings: list[Reading], graphs: list[Any], library_size: str) -> float:
    """The mean log-likelihood of the first tissue's counts, each scored while its fold of the genes is hidden."""
    first, *others = readings
    fold = np.random.default_rng(0).permutation(first.counts.shape[1]) % _SCORE_FOLDS
    total, n_scored = 0.0, 0
    for hidden in (fold == each for each in np.unique(fold)):
        masked = engine.model.tissues[0].hide(first, hidden)
        for result in infer(engine, [masked, *others], graphs):
            rows, distribution = result.block.rows, count_distribution(result, library_size)
            counts = np.where(hidden & masked.present[rows, None], first.counts[rows], np.nan)
            total += float(distribution.log_prob(distribution.mean.new_tensor(counts)).nansum())
            n_scored += int((~np.isnan(counts)).sum())
    if not n_scored:
        raise ValueError("X has no sample with enough reads to score.")
    return total / n_scored


def parameters(result: Result, library_size: str) -> dict[str, np.ndarray]:
    """Each count's mean, theta and dropout rate."""
    mean, theta, dropout = count_distribution(result, library_size)
    return {
        "mean": (mean.cpu().numpy() + result.block.readings[0].background) * has_depth(result),
        "theta": theta.cpu().numpy(),
        "dropout": np.zeros(mean.shape) if dropout is None else dropout.cpu().numpy(),
    }


def attention(result: Result, model: Model, tissue: int) -> pd.DataFrame:
    """The attention along each edge of a tissue's graph."""
    inputs, weights = result.block.inputs[tissue], result.decoded[tissue].attention
    assert weights is not None
    rows, slots = np.nonzero(inputs["strengths"].cpu().numpy())
    return pd.DataFrame(
        {
            "sample": result.block.readings[tissue].ids[rows],
            "neighbour": model.tissues[tissue].ids[inputs["neighbours"].cpu().numpy()[rows, slots]],
            "weight": weights.cpu().numpy()[rows, slots],
        }
    )


def edge_probabilities(result: Result, model: Model, tissue: int) -> np.ndarray:
    """Rows × training samples: the edge decoder's odds against a random pair, times the graph's density."""
    network, latent = result.module.tissues[tissue], result.decoded[tissue].latent
    logits = torch.cat(
        [network.edges(part / network.unit, network.anchors / network.unit) for part in latent.split(64)]
    )
    return (logits.exp() * model.tissues[tissue].edge_density).clamp(max=1).cpu().numpy()
