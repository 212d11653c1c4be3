"""The linear path: a Gaussian model of standardised log ratios, conditioned on the genes that were observed.

Its prediction for a sample is a ridge regression on the training samples' profiles. Two closed forms keep a count
from predicting itself: one takes the sample out of the training set, the other the gene out of the regression.
"""

from typing import NamedTuple

import torch
from torch import Tensor

MAX_RANK = 256
_RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 24, 32, 48, 64, 96, 128, 192, MAX_RANK)
_PENALTIES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 4.0, 12.0, 50.0)
_LARGEST_EXACT_SVD = 1200
_MOST_LEVERAGE = 0.99
_HELD_OUT_AT_ONCE = 1024


class Components(NamedTuple):
    """Orthonormal `axes` (components × genes), and the training profiles' sum of `squares` along each."""

    axes: Tensor
    squares: Tensor

    def first(self, rank: int) -> "Components":
        """The leading components."""
        return Components(self.axes[:rank], self.squares[:rank])


class OwnProfile(NamedTuple):
    """What the training set holds of each row; all zero for a new sample."""

    scores: Tensor
    weight: Tensor
    leverage: Tensor  # on the gene means and the effects of annotations
    unchanged: Tensor  # whether the row's values are exactly those of its training profile


class Shrinkage(NamedTuple):
    """How many components are kept, and the ridge penalty per row and column of the training matrix."""

    rank: int
    penalty: float


def decompose(profiles: Tensor, rank: int, generator: torch.Generator) -> Components:
    """At most `rank` leading components, without those that are rounding error."""
    if min(profiles.shape) > _LARGEST_EXACT_SVD:
        # A randomised range finder keeps the cost linear in samples and in genes.
        span = torch.randn(len(profiles), rank + 16, generator=generator).to(profiles)
        for _ in range(3):
            span = torch.linalg.qr(profiles @ (profiles.T @ span)).Q
        profiles = span.T @ profiles
    wide = len(profiles) <= profiles.shape[1]
    squares, vectors = torch.linalg.eigh((profiles @ profiles.T if wide else profiles.T @ profiles).double())
    rank = min(rank, max(int((squares > 1e-6 * squares[-1].clamp(min=1)).sum()), 1))
    squares, vectors = squares.flip(0)[:rank].clamp(min=1e-6).to(profiles), vectors.flip(1)[:, :rank].to(profiles)
    axes = (vectors / squares.sqrt()).T @ profiles if wide else vectors.T
    signs = axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()
    return Components((axes * signs).contiguous(), squares)


def condition(values: Tensor, observed: Tensor, axes: Tensor, precision: Tensor) -> Tensor:
    """Each row's posterior mean scores given its `observed` genes, by preconditioned conjugate gradients."""
    diagonal = observed.mean(1, keepdim=True) + precision
    residual = (values * observed) @ axes.T
    direction = residual / diagonal
    if bool(observed.all()):
        return direction
    scores = torch.zeros_like(residual)
    size = (residual * direction).sum(1, keepdim=True)
    target = size * (1e-18 if values.dtype == torch.float64 else 1e-8)
    for _ in range(4 * len(axes) + 8):
        # Each row stops by its own residual, so that no result depends on the rows beside it.
        if not bool((active := size > target).any()):
            break
        image = (direction @ axes).mul_(observed) @ axes.T + precision * direction
        step = torch.where(active, size / (direction * image).sum(1, keepdim=True), 0)
        scores, residual = scores + step * direction, residual - step * image
        previous, size = size, (residual**2 / diagonal).sum(1, keepdim=True)
        direction = residual / diagonal + torch.where(active, size / previous, 0) * direction
    return scores


def predict_left_out(profiles: Tensor, components: Components, ridge: float, own: OwnProfile) -> Tensor:
    """Predict every entry of `profiles` (NaN = missing) from the row's other genes and the other samples."""
    axes, precision = components.axes, ridge / components.squares
    observed, values = (~profiles.isnan()).to(profiles.dtype), profiles.nan_to_num()
    scores = condition(values, observed, axes, precision)
    predicted = scores @ axes
    if bool(own.weight.any()):
        stored = torch.lerp(own.scores @ axes, values, observed * own.unchanged[:, None])
        same = bool((own.unchanged | (own.weight == 0)).all())
        echo = scores if same else condition(stored, observed, axes, precision)
        influence = own.weight[:, None] ** 2 * own.scores / components.squares
        share, echo_share = ((influence * each).sum(1) + own.leverage for each in (scores, echo))
        stored -= predicted if same else echo @ axes
        predicted -= stored.mul_((share / (1 - echo_share.clamp(max=_MOST_LEVERAGE)))[:, None])
    # A gene's leverage is exact for a complete row; for another, the gaps are taken to be spread evenly.
    squared = axes**2
    leverage = ((1 / (1 + precision)) @ squared).clamp(max=0.95)
    odds = ((1 / (observed.mean(1, keepdim=True) + precision)) @ squared).div_(1 - leverage)
    return predicted.addcmul_(odds.mul_(observed), predicted - values)


def choose_shrinkage(
    filled: Tensor,
    components: Components,
    own: OwnProfile,
    held_out: tuple[Tensor, Tensor, Tensor],
    size: int,
    rank: int | None,
    penalty: float | None,
) -> Shrinkage:
    """The rank and penalty, where not given, with the least absolute error on the `held_out` (rows, genes, values).

    `filled` has predictions in their place, and `size` is the training matrix's rows plus columns.
    """
    loadings = components.axes.T.contiguous()
    ranks = sorted({min(each, len(components.axes)) for each in ([rank] if rank else _RANKS)})
    grid = [Shrinkage(each, level) for each in ranks for level in reversed([penalty] if penalty else _PENALTIES)]
    cut, ridge = filled.new_tensor(grid).T
    squares = components.squares[:, None]
    kept = squares / (squares + ridge * size) * (torch.arange(len(squares), device=cut.device)[:, None] < cut)
    sample_leverage = (own.weight[:, None] * own.scores) ** 2 @ (kept / squares) + own.leverage[:, None]
    gene_leverage = loadings**2 @ kept
    sample_rest, gene_rest = 1 - sample_leverage.clamp(max=_MOST_LEVERAGE), 1 - gene_leverage.clamp(max=0.95)
    errors, at_once = filled.new_zeros(len(grid)), _HELD_OUT_AT_ONCE if filled.is_cpu else max(len(held_out[0]), 1)
    for rows, genes, truth in zip(*(each.split(at_once) for each in held_out), strict=True):
        stand_in = filled[rows, genes, None]
        products = own.scores.index_select(0, rows).mul_(loadings.index_select(0, genes))
        residual = torch.addmm(stand_in, products, kept, alpha=-1)
        residual /= sample_rest.index_select(0, rows).mul_(gene_rest.index_select(0, genes))
        errors += own.weight[rows] @ residual.add_(truth[:, None] - stand_in).abs_()
    return grid[int(errors.argmin())]
