"""Each gene's level and its response to the annotations: one small regression per gene."""

from typing import NamedTuple

import torch
from torch import Tensor

PSEUDO_COUNT = 1.0
# The precision of the prior on each effect. It only matters for a gene that a batch lacks or never counts.
_RIDGE = 0.1
_LONGEST_STEP = 1.5
# Under ZINB, a zero where this many reads were expected is probably no measurement.
_SUSPECT_ZERO = 5.0


class Design(NamedTuple):
    """Samples × terms, the first being the intercept, and the positions of the terms that may be fitted."""

    matrix: Tensor
    free: Tensor


def library_size(counts: Tensor, total: Tensor, frequencies: Tensor, variation: Tensor) -> Tensor:
    """The depth that best explains each row, when each gene is NB with the squared coefficient of `variation`.

    The `total` follows the few largest genes, and would pass their noise on to all the others.
    """
    observed, values, depth = (~counts.isnan()).to(counts.dtype), counts.nan_to_num(), total[:, None]
    spread, ceiling = variation * frequencies, (1 + 8 * variation.sqrt()) * frequencies
    weights, capped = torch.empty_like(values), torch.empty_like(values)
    for _ in range(3):
        torch.div(observed, torch.mul(depth, spread, out=weights).add_(1), out=weights)
        seen = torch.mul(depth, ceiling, out=capped).add_(10).clamp_(max=values).mul_(weights).sum(1, keepdim=True)
        depth = torch.where(seen > 0, seen / weights.mul_(frequencies).sum(1, keepdim=True), depth)
    return depth[:, 0]


def expected_counts(depth: Tensor, design: Tensor, effects: Tensor) -> Tensor:
    """The counts that depth and annotations alone predict."""
    return (design @ effects).clamp_(-40, 5).exp_().mul_(depth[:, None])


def log_ratios(counts: Tensor, expected: Tensor, zero_inflated: bool) -> Tensor:
    """Log of observed over expected, drawn towards 0 where reads are few. NaN marks what was not measured."""
    ratios = (counts + PSEUDO_COUNT).div_(expected + PSEUDO_COUNT).log_()
    return ratios.masked_fill_((counts == 0) & (expected > _SUSPECT_ZERO), torch.nan) if zero_inflated else ratios


def newton_update(effects: Tensor, design: Design, gradient: Tensor, information: Tensor) -> Tensor:
    """`effects` (terms × genes) after one penalised Newton step, from each count's gradient and information."""
    terms = design.matrix[:, design.free]
    ridge = torch.where(design.free > 0, _RIDGE, 0.0).double()
    products = (terms[:, :, None] * terms[:, None, :]).flatten(1)
    gradients = (gradient.T @ terms).double() - ridge * effects[design.free].T
    steps = []
    for genes in torch.arange(len(gradients), device=terms.device).split(1024):
        hessians = (information[:, genes].T @ products).double().unflatten(1, (len(ridge), len(ridge)))
        steps.append(torch.linalg.solve(hessians + torch.diag(ridge + 1e-3), gradients[genes]))
    step = torch.cat(steps).T.to(effects.dtype)
    # A step is linear in the rate, so a long one overshoots on the log scale.
    length = (terms @ step).abs_().amax(0)
    reach = torch.where(length > _LONGEST_STEP, _LONGEST_STEP + (length / _LONGEST_STEP).log(), length)
    return effects.index_add(0, design.free, step * reach / length.clamp(min=1e-12))


def fit_baseline(
    counts: Tensor, depth: Tensor, design: Design, effects: Tensor, zero_inflated: bool, n_steps: int
) -> Tensor:
    """The effects at which the log ratios average 0: a geometric mean that trusts shallow samples less."""
    for _ in range(n_steps):
        expected = expected_counts(depth, design.matrix, effects)
        ratios = log_ratios(counts, expected, zero_inflated)
        slope = expected.div_(expected + PSEUDO_COUNT).masked_fill_(ratios.isnan(), 0)
        effects = newton_update(effects, design, ratios.nan_to_num_(), slope)
    return effects
