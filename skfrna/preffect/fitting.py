"""Fit one tissue's linear path: tune it with some counts held out, then refit it on all of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skfrna.preffect.dispersion import GeneNoise, SampleNoise, fit_gene_noise
from skfrna.preffect.effects import Design, fit_baseline
from skfrna.preffect.gaussian import MAX_RANK, Components, choose_shrinkage, decompose
from skfrna.preffect.tissue import Samples, TissueModel

_TUNING_ROUNDS = 3
_MOST_HELD_OUT = 30_000
_LEAST_VARIANCE = 0.003


class Tuning(NamedTuple):
    """The settings of `tune`; `rank` and `penalty` are chosen where they are None."""

    rank: int | None
    penalty: float | None
    n_latent: int
    generator: torch.Generator


class Draft(NamedTuple):
    """A model, with `TissueModel.predict` of its newest training samples and the noise of those samples."""

    model: TissueModel
    predicted: Tensor
    residual: Tensor
    noise: SampleNoise


def mean_model(samples: Samples, zero_inflated: bool) -> TissueModel:
    """A model that knows only each gene's mean frequency."""
    counts, observed = samples.counts, ~samples.counts.isnan()
    n_genes, n_observed = counts.shape[1], observed.sum(0).clamp(min=1)
    frequencies = (counts / samples.depth[:, None]).nansum(0) / n_observed
    effects = counts.new_zeros(samples.design.shape[1], n_genes)
    effects[0] = torch.where(frequencies > 0, frequencies, 0.5 / samples.depth.sum().clamp(min=n_genes)).log()
    expected = samples.depth[:, None] * effects[0].exp()
    excess = ((counts - expected).square_().sub_(expected) / (expected + 1).square_()).nansum(0)
    variation = excess / (observed * (expected / (expected + 1)).square_()).sum(0).clamp(min=1e-6)
    variation = variation.clamp(0.02, 1e3)
    dropout = torch.zeros_like(variation)
    if zero_inflated:
        dropout = _dropout_by_moments((counts == 0).sum(0) / n_observed, expected.median(0).values, variation)
    return TissueModel(
        zero_inflated=zero_inflated,
        typical_depth=float(samples.depth.median()),
        frequencies=effects[0].exp(),
        variation=variation,
        baseline=effects,
        centre=torch.zeros_like(effects),
        scale=counts.new_ones(n_genes),
        axes=counts.new_zeros(0, n_genes),
        squares=counts.new_zeros(0),
        penalty=1.0,
        scores=counts.new_zeros(0, 0),
        weights=counts.new_zeros(0),
        leverages=counts.new_zeros(0),
        effects=effects,
        log_dispersion=counts.new_zeros(n_genes),
        dropout=dropout,
        basis=counts.new_zeros(0, n_genes),
    )


def _dropout_by_moments(zeros: Tensor, mean: Tensor, variation: Tensor) -> Tensor:
    """The ZINB dropout rate with each gene's share of `zeros`, mean and variation. EM is slow from anywhere else."""
    rates = [torch.zeros_like(zeros)]
    for _ in range(10):
        dispersion = ((1 + variation) * (1 - rates[-1]) - 1).clamp(min=0.02)
        natural = torch.exp(-torch.log1p(dispersion * mean / (1 - rates[-1])) / dispersion)
        rates.append(((zeros - natural) / (1 - natural).clamp(min=1e-6)).clamp(1e-3, 0.99))
    # The variance of a heavy tail is underestimated, and each round would turn more of that error into dropout.
    return torch.where(dispersion < 2, rates[-1], rates[1])


def tune(
    start: TissueModel, samples: Samples, free: Tensor, held_out: Tensor, tuning: Tuning, preserved: slice
) -> Draft:
    """Add `samples` to the training samples of `start`, choosing rank and penalty on the counts `held_out`.

    `held_out` is NaN but for the counts that `samples` lacks. Only the `free` terms' effects are fitted.
    A `start` that was fitted before keeps its scale and its latent space.
    """
    fresh, design = not len(start.basis), Design(samples.design, free)
    model = _with_baseline(start, samples, design, n_steps=4)
    ratios = model.ratios(samples)
    missing, truth = ratios.isnan(), model.ratios(samples._replace(counts=held_out))
    rows, genes = (~truth.isnan()).nonzero().T
    chosen = torch.randperm(len(rows), generator=tuning.generator)[:_MOST_HELD_OUT].to(rows.device)
    rows, genes = rows[chosen], genes[chosen]
    truth = truth[rows, genes]

    filled = ratios.nan_to_num_()
    residual, total = filled, _variances(filled, missing)
    for _ in range(_TUNING_ROUNDS):
        if fresh:
            variance = _variances(residual, missing)
            model = replace(model, scale=(0.9 * variance + 0.1 * (variance / total).median() * total).sqrt())
        weights = _row_weights(residual / model.scale, missing)
        model, profiles = _with_components(model, start, filled, weights, design, tuning.rank or MAX_RANK, tuning)
        centred = (truth - (samples.design[rows] * model.centre.T[genes]).sum(1)) / model.scale[genes]
        shrinkage = choose_shrinkage(
            profiles,
            Components(model.axes, model.squares),
            model.own_profiles(samples.position, samples.unchanged),
            (rows, genes, centred),
            len(model.scores) + len(model.scale),
            tuning.rank,
            tuning.penalty,
        )
        axes, squares = Components(model.axes, model.squares).first(shrinkage.rank)
        model = replace(
            model, axes=axes, squares=squares, scores=model.scores[:, : len(axes)], penalty=shrinkage.penalty
        )
        predicted, standardised = _predict(model, samples)
        filled = torch.where(missing, torch.addmm(predicted, samples.design, model.centre), filled)
        residual = standardised * model.scale

    variance, earlier = _variances(residual, missing), None if fresh else start.log_dispersion
    del profiles, residual, filled, ratios
    if fresh:
        # Log ratios understate the dispersion of a gene that is mostly zeros.
        by_moments = ((1 + model.variation) * (1 - model.dropout) - 1) * variance / total
        start_at = torch.where(by_moments > 5, torch.maximum(by_moments, variance), variance)
        model = replace(model, log_dispersion=start_at.log())
    noise = SampleNoise.usual(predicted)
    model = _with_gene_noise(model, samples, design, predicted, noise, 3, earlier)
    model = _with_gene_noise(model, samples, design, predicted, noise, 2, earlier)
    noise = _sample_noise(model, samples, predicted, standardised)
    model = _with_gene_noise(model, samples, design, predicted, noise, 2, earlier)
    if fresh:
        biology = (
            model.deviation(predicted).addmm_(samples.design[:, preserved], model.effects[preserved]).div_(model.scale)
        )
        basis = decompose(biology, tuning.n_latent, tuning.generator).axes
        model = replace(model, basis=torch.nn.functional.pad(basis, (0, 0, 0, tuning.n_latent - len(basis))))
    return Draft(model, predicted, standardised, noise)


def refit(draft: Draft, start: TissueModel, samples: Samples, free: Tensor, tuning: Tuning) -> Draft:
    """The tuned model, fitted to `samples` with their held-out counts put back."""
    design = Design(samples.design, free)
    model = _with_baseline(draft.model, samples, design, n_steps=1)
    filled = model.ratios(samples)
    filled = torch.where(filled.isnan(), torch.addmm(draft.predicted, samples.design, model.centre), filled)
    model = _with_components(model, start, filled, model.weights[samples.position], design, len(model.axes), tuning)[0]
    predicted, residual = _predict(model, samples)
    earlier = start.log_dispersion if len(start.basis) else None
    model = _with_gene_noise(model, samples, design, predicted, draft.noise, 2, earlier)
    return Draft(model, predicted, residual, draft.noise)


def with_terms(model: TissueModel, n_terms: int) -> TissueModel:
    """`model` with further batches, which have no effect yet."""
    names = ("baseline", "centre", "effects")
    padding = (0, 0, 0, n_terms - len(model.effects))
    return replace(model, **{name: torch.nn.functional.pad(getattr(model, name), padding) for name in names})


def with_samples(model: TissueModel, kept: np.ndarray, design: Tensor) -> TissueModel:
    """`model` with only the training samples `kept`, whose `design` is given."""
    scores, weights = model.scores[kept], model.weights[kept]
    if 0 < len(kept) < len(model.scores):
        # Centred profiles sum to zero, so those that stay would give away those that go.
        scores = scores - design @ torch.linalg.pinv(design * weights[:, None], rtol=1e-5) @ (scores * weights[:, None])
    return replace(model, scores=scores, weights=weights, leverages=model.leverages[kept])


def learn_batches(model: TissueModel, samples: Samples, free: Tensor) -> TissueModel:
    """`model` with the effects of the `free` terms learned from `samples`, and nothing else changed."""
    design = Design(samples.design, free)
    model = _with_baseline(model, samples, design, n_steps=5)
    predicted, residual = _predict(model, samples)
    noise = _sample_noise(model, samples, predicted, residual)
    fitted = _with_gene_noise(model, samples, design, predicted, noise, 4, model.log_dispersion)
    return replace(model, effects=fitted.effects)


def _with_baseline(model: TissueModel, samples: Samples, design: Design, n_steps: int) -> TissueModel:
    baseline = fit_baseline(samples.counts, samples.depth, design, model.baseline, model.zero_inflated, n_steps)
    # The batches' means move with their baselines. The intercept starts at the mean, where it is nearly right.
    shift = (baseline - model.baseline) * samples.counts.nan_to_num().any(0)
    shift[0] *= len(model.basis) > 0
    return replace(model, baseline=baseline, effects=model.effects + shift)


def _with_components(
    model: TissueModel, start: TissueModel, filled: Tensor, weights: Tensor, design: Design, rank: int, tuning: Tuning
) -> tuple[TissueModel, Tensor]:
    """Centre `filled`, and decompose it together with the profiles in `start`. Also returns its own profiles."""
    terms = (design.matrix[:, design.free] * weights[:, None]).double()
    solver = torch.linalg.pinv(terms, rtol=1e-6)
    centre = model.centre.index_fill(0, design.free, 0)
    centre[design.free] = (solver * weights).float() @ torch.addmm(filled, design.matrix, centre, alpha=-1)
    profiles = torch.addmm(filled, design.matrix, centre, alpha=-1).div_(model.scale)
    stacked = torch.cat([start.scores @ start.axes, profiles])
    all_weights = torch.cat([start.weights, weights])
    axes, squares = decompose(stacked.mul_(all_weights[:, None]), rank, tuning.generator)
    model = replace(
        model,
        centre=centre,
        axes=axes,
        squares=squares,
        scores=stacked @ axes.T / all_weights[:, None],
        weights=all_weights,
        leverages=torch.cat([start.leverages, (terms * solver.T).sum(1).float()]),
    )
    return model, profiles


def _with_gene_noise(
    model: TissueModel,
    samples: Samples,
    design: Design,
    predicted: Tensor,
    noise: SampleNoise,
    n_steps: int,
    earlier: Tensor | None,
) -> TissueModel:
    offset = model.deviation(predicted).add_(samples.depth.log()[:, None])
    start = GeneNoise(model.effects, model.log_dispersion, model.dropout)
    fitted = fit_gene_noise(
        samples.counts,
        offset,
        design,
        noise,
        start,
        zero_inflated=model.zero_inflated,
        n_steps=n_steps,
        earlier=earlier,
    )
    return replace(model, **fitted._asdict())


def _predict(model: TissueModel, samples: Samples) -> tuple[Tensor, Tensor]:
    predicted, residual = zip(*map(model.predict, samples.blocks()), strict=True)
    return torch.cat(predicted), torch.cat(residual)


def _sample_noise(model: TissueModel, samples: Samples, predicted: Tensor, residual: Tensor) -> SampleNoise:
    blocks = samples.blocks()
    size = len(blocks[0].counts)
    parts = zip(blocks, predicted.split(size), residual.split(size), strict=True)
    return SampleNoise(*map(torch.cat, zip(*(model.evidence(*part).noise for part in parts), strict=True)))


def _variances(residual: Tensor, missing: Tensor) -> Tensor:
    """Each gene's mean square, with one sample's worth of the typical gene's."""
    squares, n_observed = residual.square().sum(0), (~missing).sum(0)
    return (squares + (squares / n_observed.clamp(min=1)).median()) / (n_observed + 1) + _LEAST_VARIANCE


def _row_weights(standardised: Tensor, missing: Tensor) -> Tensor:
    """One over each sample's scatter. The cap is for shallow samples, whose log ratios are quiet but say little."""
    scatter = ((standardised.square().sum(1) + 5) / ((~missing).sum(1) + 5)).sqrt()
    return 1 / scatter.clamp(min=scatter.median() / 2)
