"""One tissue's fitted linear path, and the evidence that it hands to the networks."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from skfrna.preffect.dispersion import SampleNoise, fit_sample_noise
from skfrna.preffect.effects import PSEUDO_COUNT, expected_counts, library_size, log_ratios
from skfrna.preffect.gaussian import Components, OwnProfile, predict_left_out
from skfrna.preffect.identity import Match


class Samples(NamedTuple):
    """Rows of one tissue, on the device. `position` and `unchanged` are those of `identity.Match`."""

    counts: Tensor
    depth: Tensor
    design: Tensor
    position: Tensor
    unchanged: Tensor

    @classmethod
    def on(
        cls, counts: np.ndarray, depth: np.ndarray, design: np.ndarray, match: Match, device: Any, dtype: Any
    ) -> Self:
        """Copy arrays to `device`."""
        numbers = [
            torch.tensor(np.ascontiguousarray(each), dtype=dtype, device=device) for each in (counts, depth, design)
        ]
        return cls(*numbers, *(torch.tensor(each, device=device) for each in match))

    def blocks(self) -> list[Self]:
        """The rows in blocks whose working arrays stay small."""
        size = rows_per_block(self.counts.shape[1], self.counts.device)
        return [type(self)(*parts) for parts in zip(*(each.split(size) for each in self), strict=True)]


class Evidence(NamedTuple):
    """What the linear path makes of some rows. No count takes part in its own `log_mean`."""

    log_mean: Tensor
    deviation: Tensor  # the part of log_mean that depth and annotations do not explain
    residual: Tensor  # standardised, and 0 where the count is missing
    noise: SampleNoise


def rows_per_block(n_genes: int, device: torch.device) -> int:
    """As many rows as suit a processor's cache, or as keep an accelerator busy."""
    return max((1 << 18 if device.type == "cpu" else 1 << 24) // n_genes, 48)


@dataclass
class TissueModel:
    """The linear path of one tissue. Effects are terms × genes, and `scores` are training samples × components."""

    zero_inflated: bool
    typical_depth: float
    # From counts to standardised profiles.
    frequencies: Tensor
    variation: Tensor
    baseline: Tensor
    centre: Tensor
    scale: Tensor
    # The Gaussian model of those profiles.
    axes: Tensor
    squares: Tensor
    penalty: float
    scores: Tensor
    weights: Tensor
    leverages: Tensor
    # From predicted profiles back to counts.
    effects: Tensor
    log_dispersion: Tensor
    dropout: Tensor
    # The latent space: orthonormal directions among the standardised deviations.
    basis: Tensor

    def to_arrays(self) -> dict[str, Any]:
        """The model as numpy arrays and scalars."""
        return {name: each.cpu().numpy() if torch.is_tensor(each) else each for name, each in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], device: Any, dtype: Any) -> Self:
        """The inverse of `to_arrays`."""
        tensors = {
            name: torch.tensor(each, dtype=dtype, device=device)
            for name, each in arrays.items()
            if isinstance(each, np.ndarray)
        }
        return cls(**(arrays | tensors))

    def sized(self, samples: Samples) -> Samples:
        """`samples` with each one's library size in place of its total count."""
        sizes = [library_size(each.counts, each.depth, self.frequencies, self.variation) for each in samples.blocks()]
        return samples._replace(depth=torch.cat(sizes))

    def ratios(self, samples: Samples) -> Tensor:
        """The log ratios of the counts to the baseline."""
        expected = expected_counts(samples.depth, samples.design, self.baseline)
        return log_ratios(samples.counts, expected, self.zero_inflated)

    def own_profiles(self, position: Tensor, unchanged: Tensor) -> OwnProfile:
        """What the model holds of the training samples at `position`."""
        known = position >= 0
        return OwnProfile(
            self.scores[position] * known[:, None],
            self.weights[position] * known,
            self.leverages[position] * known,
            unchanged,
        )

    def predict(self, samples: Samples) -> tuple[Tensor, Tensor]:
        """Each centred log ratio as the row's other genes predict it, and the standardised residual."""
        profiles = self.ratios(samples).sub_(samples.design @ self.centre).div_(self.scale)
        ridge = self.penalty * (len(self.scores) + len(self.scale))
        own = self.own_profiles(samples.position, samples.unchanged)
        predicted = predict_left_out(profiles, Components(self.axes, self.squares), ridge, own)
        residual = profiles.sub_(predicted).nan_to_num_()
        return predicted.mul_(self.scale), residual

    def deviation(self, predicted: Tensor) -> Tensor:
        """Predicted log ratios as log fold changes, undoing the pseudo-count's pull at the typical depth."""
        stretch = 1 + PSEUDO_COUNT / (self.typical_depth * self.baseline[0].exp()).clamp(min=0.02)
        raised = predicted.clamp(0, 15).expm1_().mul_(stretch).log1p_()
        return raised.addcmul_(predicted.clamp(-15, 0), stretch.clamp(max=3))

    def evidence(self, samples: Samples, predicted: Tensor, residual: Tensor) -> Evidence:
        """Turn the results of `predict` into a distribution for each count."""
        deviation = self.deviation(predicted)
        log_frequency = torch.addmm(deviation, samples.design, self.effects).clamp_(max=3)
        log_mean = log_frequency.add_(samples.depth.log()[:, None]).clamp_(min=-25)
        dropout = self.dropout if self.zero_inflated else None
        noise = fit_sample_noise(samples.counts, log_mean.exp(), self.log_dispersion, dropout)
        return Evidence(log_mean, deviation, residual, noise)

    def latent(self, deviation: Tensor) -> Tensor:
        """The coordinates of log fold changes in the latent space."""
        return (deviation / self.scale) @ self.basis.T
