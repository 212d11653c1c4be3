"""The conditional VAE that corrects the linear path: one encoder, decoder and loss for all three models.

Every output layer starts at zero, where the network returns the linear path's prediction unchanged.
"""

import threading
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from skfrna.preffect.fitted_model import Model, Structure, Tissue
from skfrna.preffect.vae.inputs import N_SUMMARIES, Inputs

_N_GATES = 4
_N_MEAN_TERMS, _N_DISPERSION_TERMS, _N_DROPOUT_TERMS = 4, 5, 2
# In log units. The bounds here keep a diverging run finite, so that it can be reported.
_LARGEST_CORRECTION = 8.0
_LOG_SD_RANGE, _DROPOUT_LOGIT_RANGE = (-5, 5), (-15, 10)
# The latent starts out nearly certain, at 2% of its spread, since the linear path already places it well.
_STARTING_LOG_SD = -4
# A correction of the means is a small share of its term, so its steps are kept this much shorter than the others.
_FINE = 0.25
# A log fold change above this says no more about a count's dispersion.
_LARGE_DEVIATION = 3
_GLOBAL_GENERATOR = threading.Lock()


class Decoded(NamedTuple):
    """One tissue's results for some rows; `dropout` is None under NB, and the last two without a graph."""

    mean: Tensor
    theta: Tensor
    dropout: Tensor | None
    latent: Tensor
    kl: Tensor
    attention: Tensor | None
    edge_loss: Tensor | None


class _Perceptron(nn.Module):
    def __init__(self, n_inputs: int, n_outputs: int, structure: Structure) -> None:
        super().__init__()
        sizes = [n_inputs] + [structure.n_hidden] * structure.n_layers
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.output = nn.Linear(sizes[-1], n_outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, *inputs: Tensor) -> Tensor:
        hidden = torch.cat(inputs, 1)
        for layer in self.hidden:
            hidden = nn.functional.elu(layer(hidden))
        # Damped, so that the corrections that all samples share are learned before those of single samples.
        return self.output(hidden * (4 / hidden.shape[1]))


class TissueNetwork(nn.Module):
    """The encoder and decoder of one tissue."""

    def __init__(self, tissue: Tissue, has_graph: bool, structure: Structure) -> None:
        super().__init__()
        loadings = tissue.linear.basis * tissue.linear.levels.scale
        for name, table in {"loadings": loadings, "anchors": tissue.anchors, "spread": tissue.spread}.items():
            self.register_buffer(name, torch.tensor(table), persistent=False)
        self.zero_inflated, self.has_graph = tissue.linear.levels.zero_inflated, has_graph
        n_latent = structure.n_latent
        n_inputs = 2 * n_latent + N_SUMMARIES
        if has_graph:
            from skfrna.preffect.vae.attention import EdgeDecoder, NeighbourAttention

            self.attention = NeighbourAttention(n_latent, structure.n_heads)
            self.edges = EdgeDecoder(n_latent)
            n_inputs += self.attention.size + 2
        self.encoder = _Perceptron(n_inputs, 2 * n_latent + _N_GATES, structure)
        n_terms = _N_MEAN_TERMS + _N_DISPERSION_TERMS + _N_DROPOUT_TERMS
        self.decoder = _Perceptron(n_latent + N_SUMMARIES, n_terms, structure)

    @property
    def unit(self) -> Tensor:
        """The length in the latent space that the layers see as 1."""
        return self.spread.max()

    def forward(self, rows: dict[str, Tensor]) -> Decoded:
        """Encode and decode; `network_inputs` describes `rows`. The latent is drawn if they hold `noise`."""
        latent, log_sd, attention = self.encode(rows)
        kl = 0.5 * (((latent - rows["own"]) / self.spread) ** 2 + (2 * log_sd).exp() - 1 - 2 * log_sd).sum(1)
        drawn = latent + self.spread * log_sd.exp() * rows["noise"] if "noise" in rows else latent
        edge_loss = self.edge_loss(latent, rows) if "negatives" in rows else None
        mean, theta, dropout = self.decode(drawn, rows)
        return Decoded(
            mean=mean, theta=theta, dropout=dropout, latent=latent, kl=kl, attention=attention, edge_loss=edge_loss
        )

    def encode(self, rows: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """The latent's mean and log standard deviation, and the attention paid to each neighbour."""
        own, matched, unit = rows["own"], rows["other_tissues"], self.unit
        has_matched = matched.any(1, keepdim=True)
        inputs = [own / unit, matched / unit, rows["summary"]]
        nearby, has_nearby, attention = torch.zeros_like(own), torch.zeros_like(has_matched), None
        if self.has_graph:
            features, nearby, attention = self.attention(
                own / unit, self.anchors / unit, rows["neighbours"], rows["strengths"]
            )
            degree = (rows["strengths"] > 0).sum(1, keepdim=True).to(own.dtype)
            inputs += [features, (nearby - own / unit).square().sum(1, keepdim=True).log1p(), (1 + degree).rsqrt()]
            nearby, has_nearby = nearby * unit, degree > 0
        shift, log_sd, gates = self.encoder(*inputs).split([len(self.spread), len(self.spread), _N_GATES], 1)
        latent = (
            own
            + _FINE * shift * self.spread
            + 2 * gates[:, 0:1] * has_nearby * (nearby - own)
            + gates[:, 1:2] * nearby
            + gates[:, 2:3] * has_matched * (matched - own)
            + gates[:, 3:4] * own
        )
        # Training never sees a sample without counts, so its context stands in unweighted.
        latent = torch.where(rows["present"], latent, torch.where(has_matched, matched, nearby))
        return latent, log_sd.clamp(*_LOG_SD_RANGE) + _STARTING_LOG_SD, attention

    def decode(self, latent: Tensor, rows: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """Each count's mean, theta and dropout. The sample sets coefficients and the count their terms."""
        moved, explained = (latent - rows["own"]) @ self.loadings, rows["own"] @ self.loadings
        if "genes" in rows:
            moved, explained = moved.gather(1, rows["genes"]), explained.gather(1, rows["genes"])
        coefficients = self.decoder(latent / self.unit, rows["summary"]) * rows["present"]
        for_mean, for_dispersion, for_dropout = coefficients.split(
            [_N_MEAN_TERMS, _N_DISPERSION_TERMS, _N_DROPOUT_TERMS], 1
        )
        deviation = rows["deviation"]
        scarcity = torch.sigmoid(1 - rows["log_mean"])
        # No intercept: the level of the means is set gene by gene, where wild counts are kept out of it.
        terms = (deviation, deviation * scarcity, deviation - explained, rows["same_gene"] / _FINE)
        correction = moved + _FINE * _combine(for_mean, terms)
        mean = (rows["log_mean"] + correction.clamp(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)).exp()

        size = deviation.abs().clamp(max=_LARGE_DEVIATION)
        correction = _combine(for_dispersion, (1, rows["log_roughness"], rows["relative_dispersion"], scarcity, size))
        theta = rows["theta"] / correction.clamp(-_LARGEST_CORRECTION, _LARGEST_CORRECTION).exp()
        if not self.zero_inflated:
            return mean, theta, None
        logits = rows["dropout"].logit() + _combine(for_dropout, (1, scarcity))
        return mean, theta, logits.clamp(*_DROPOUT_LOGIT_RANGE).sigmoid()

    def edge_loss(self, latent: Tensor, rows: dict[str, Tensor]) -> Tensor:
        """Each row's cross-entropy of telling its neighbours from training samples drawn at random."""
        own, joined = latent.detach() / self.unit, rows["strengths"] > 0
        near, far = (self.edges(own, self.anchors[rows[name]] / self.unit) for name in ("neighbours", "negatives"))
        loss = (softplus(-near) * joined).sum(1) / joined.sum(1).clamp(min=1) + softplus(far).mean(1)
        return loss * joined.any(1)


def _combine(coefficients: Tensor, terms: tuple[Tensor | int, ...]) -> Tensor:
    """The sum of the terms, each times its column of `coefficients`."""
    first, *others = coefficients.split(1, 1)
    total = first * terms[0]
    for column, term in zip(others, terms[1:], strict=True):
        total = torch.addcmul(total, column, term)
    return total


class Preffect(nn.Module):
    """One network for each tissue."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        parts = zip(model.tissues, model.structure.graph, strict=True)
        self.tissues = nn.ModuleList(TissueNetwork(tissue, has_graph, model.structure) for tissue, has_graph in parts)

    def forward(self, tissues: list[dict[str, Tensor]]) -> list[Decoded]:
        """Run each tissue's network on its rows."""
        return [network(rows) for network, rows in zip(self.tissues, tissues, strict=False)]


def build_module(model: Model, device: torch.device, dtype: torch.dtype, seed: int = 0) -> Preffect:
    """The networks of `model`. `seed` starts those that have no weights yet."""
    # torch's layers draw their first weights from its global generator.
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        module = Preffect(model)
    if model.weights is not None:
        module.load_state_dict({name: torch.tensor(values) for name, values in model.weights.items()})
    return module.to(device, dtype).eval()


def as_tensors(arrays: Inputs, device: torch.device, dtype: torch.dtype) -> dict[str, Tensor]:
    """The arrays on `device`, with their floats in the precision `dtype`."""
    return {
        name: torch.tensor(values, device=device, dtype=dtype if values.dtype.kind == "f" else None)
        for name, values in arrays.items()
    }
