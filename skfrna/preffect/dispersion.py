"""How far counts scatter about predictions that have not seen them, by gene and by sample.

The variance of a count is ``mean * (1 + clumping) + mean**2 * dispersion * roughness``. Dispersion belongs to the
gene. Roughness and clumping belong to the sample: a degraded library strays further from the model, and a heavily
amplified one counts each molecule several times. All three are held as logarithms.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from skfrna.preffect.effects import Design, newton_update
from skfrna.preffect.likelihood import CountDistribution

# Theta stays between 1e-3 and 1e4.
LOG_DISPERSION_RANGE = (-9.2, 6.9)
USUAL_LOG_CLUMPING = -4.0
_ROUGHNESS_PRECISION, _CLUMPING_PRECISION = 4.0, 0.3
_GENES_PER_SAMPLE_FIT = 1000
_BLOCK = 1 << 17


class GeneNoise(NamedTuple):
    """Per gene: the `effects` (terms × genes) that make predictions unbiased, log dispersion and dropout rate."""

    effects: Tensor
    log_dispersion: Tensor
    dropout: Tensor


class SampleNoise(NamedTuple):
    """Per sample, as columns."""

    log_roughness: Tensor
    log_clumping: Tensor

    @classmethod
    def usual(cls, like: Tensor) -> "SampleNoise":
        """The values of a sample of which nothing is known, for each row of `like`."""
        return cls(like.new_zeros(len(like), 1), like.new_full((len(like), 1), USUAL_LOG_CLUMPING))


def inverse_dispersion(mean: Tensor, log_dispersion: Tensor, noise: SampleNoise) -> Tensor:
    """Theta of each count."""
    total = torch.addcmul(noise.log_clumping.exp() / mean, log_dispersion.exp(), noise.log_roughness.exp())
    return total.reciprocal_().clamp_(1e-6, 1e4)


def _scores(model: CountDistribution, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Each count's derivative by its log dispersion, and a safe estimate of its information."""
    weight = model.informative(counts)
    score = model.dispersion_score(counts.nan_to_num())
    # The Gaussian limit is too little for heavy tails and the squared score too little for light ones.
    information = (model.mean / (model.mean + model.theta)).square_().clamp_(min=score.abs()).mul_(0.5)
    return score.mul_(weight), information.mul_(weight)


def fit_sample_noise(counts: Tensor, mean: Tensor, log_dispersion: Tensor, dropout: Tensor | None) -> SampleNoise:
    """Each row's most probable roughness and clumping, from that row alone."""
    genes = slice(None, None, -(-counts.shape[1] // _GENES_PER_SAMPLE_FIT))
    counts, mean, log_dispersion = counts[:, genes].contiguous(), mean[:, genes].contiguous(), log_dispersion[genes]
    noise = SampleNoise.usual(mean)
    for _ in range(7):
        theta = inverse_dispersion(mean, log_dispersion, noise)
        model = CountDistribution(mean, theta, None if dropout is None else dropout[genes])
        score, information = _scores(model, counts)
        clumped = (noise.log_clumping.exp() * theta / mean).clamp_(max=1)
        steps = []
        for share, offset, precision in (
            (1 - clumped, noise.log_roughness, _ROUGHNESS_PRECISION),
            (clumped, noise.log_clumping - USUAL_LOG_CLUMPING, _CLUMPING_PRECISION),
        ):
            gradient = (score * share).sum(1, keepdim=True) - precision * offset
            # With the share in place of its square, the two steps together cannot overshoot.
            steps.append((gradient / ((information * share).sum(1, keepdim=True) + precision)).clamp(-1.5, 1.5))
        noise = SampleNoise(noise.log_roughness + steps[0], noise.log_clumping + steps[1])
    return noise


def fit_gene_noise(
    counts: Tensor,
    offset: Tensor,
    design: Design,
    noise: SampleNoise,
    start: GeneNoise,
    *,
    zero_inflated: bool,
    n_steps: int,
    earlier: Tensor | None = None,
) -> GeneNoise:
    """Raise the likelihood of `counts`, whose log means are ``offset + design @ effects``, from `start`.

    Log dispersions are drawn a little towards their median, or firmly towards their `earlier` values.
    """
    centre, precision = (start.log_dispersion.median(), 0.5) if earlier is None else (earlier, 10.0)
    centre = centre.expand_as(start.log_dispersion)
    width = max(_BLOCK // len(counts), 64) if counts.is_cpu else counts.shape[1]
    blocks = []
    for first in range(0, counts.shape[1], width):
        genes = slice(first, first + width)
        block, block_offset = counts[:, genes].contiguous(), offset[:, genes].contiguous()
        values, n_observed = block.nan_to_num(), (~block.isnan()).sum(0)
        has_reads = values.any(0)
        effects, log_dispersion, dropout = (each[..., genes] for each in start)
        for _ in range(n_steps):
            mean = torch.addmm(block_offset, design.matrix, effects).clamp_(-25, 40).exp_()
            theta = inverse_dispersion(mean, log_dispersion, noise)
            model = CountDistribution(mean, theta, dropout if zero_inflated else None)
            weight = model.informative(block)
            score, information = _scores(model, block)
            share = (log_dispersion.exp() * noise.log_roughness.exp() * theta).clamp_(max=1)
            gradient = (score * share).sum(0) - precision * (log_dispersion - centre[genes])
            step = gradient / ((information * share**2).sum(0) + precision)
            log_dispersion = (log_dispersion + step.clamp(-1.5, 1.5)).clamp(*LOG_DISPERSION_RANGE)
            if zero_inflated:
                dropout = ((n_observed - weight.sum(0) + 0.01) / (n_observed + 1)).clamp(1e-6, 0.99)
            # A count far beyond the NB's tail would otherwise set the level for every other sample.
            spread = mean / theta
            excess = torch.minimum(values - mean, 3 * ((mean * (1 + spread)).sqrt_() + spread) + 3)
            weight /= 1 + spread
            effects = torch.where(has_reads, newton_update(effects, design, excess * weight, mean * weight), effects)
        if earlier is None:
            # The model knows nothing of a gene without reads, so a later count of it should stand.
            log_dispersion = torch.where(has_reads, log_dispersion, LOG_DISPERSION_RANGE[1])
        blocks.append((effects, log_dispersion, dropout))
    return GeneNoise(*(torch.cat(parts, -1) for parts in zip(*blocks, strict=True)))
