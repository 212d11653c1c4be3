"""Run trained networks: arrays in, arrays out."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skfrna.preffect.fitted_model import Model
from skfrna.preffect.likelihood import CountDistribution
from skfrna.preffect.vae.inputs import Inputs
from skfrna.preffect.vae.network import Decoded, as_tensors, build_module
from skfrna.runtime.devices import Device, device_or_cpu
from skfrna.typing import FloatArray, IntArray

# The edge decoder holds rows × training samples × latent.
_ROWS_AT_ONCE = 64


class Edges(NamedTuple):
    """From each of `rows` to one of the training samples."""

    rows: IntArray
    neighbours: IntArray
    attention: FloatArray


class Correction(NamedTuple):
    """What a tissue's network makes of some rows; `edges` is None without a graph."""

    distribution: CountDistribution
    latent: FloatArray
    edges: Edges | None


class Networks:
    """A model's networks on a device. Double precision keeps a row's result the same whatever block it is in."""

    def __init__(self, model: Model, device: Device) -> None:
        self.device = device_or_cpu(device)
        self.module = build_module(model, self.device, torch.float64).requires_grad_(False)

    def correct(self, inputs: list[Inputs]) -> list[Correction]:
        """Each tissue's corrected distribution and latent."""
        decoded = self.module([as_tensors(each, self.device, torch.float64) for each in inputs])
        return [_correction(result, given) for result, given in zip(decoded, inputs, strict=True)]

    def edge_odds(self, tissue: int, latent: FloatArray) -> FloatArray:
        """Rows × training samples: the odds of an edge, against those of a random pair."""
        network = self.module.tissues[tissue]
        parts = (torch.tensor(latent, device=self.device) / network.unit).split(_ROWS_AT_ONCE)
        return _array(torch.cat([network.edges(part, network.anchors / network.unit) for part in parts]).exp())


def _correction(decoded: Decoded, inputs: Inputs) -> Correction:
    dropout = None if decoded.dropout is None else _array(decoded.dropout)
    distribution = CountDistribution(_array(decoded.mean), _array(decoded.theta), dropout)
    edges = None
    if decoded.attention is not None:
        used = np.nonzero(inputs["strengths"])
        edges = Edges(used[0], inputs["neighbours"][used], _array(decoded.attention)[used])
    return Correction(distribution, _array(decoded.latent), edges)


def _array(values: Tensor) -> FloatArray:
    return values.cpu().numpy()
