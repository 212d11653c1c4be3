"""The conditional VAE that corrects the linear path: one encoder, decoder and loss for all three models.

Every output layer starts at zero, where the network returns the linear path's prediction unchanged.
"""

import threading
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from skfrna.preffect.dispersion import SampleNoise, inverse_dispersion
from skfrna.preffect.likelihood import CountDistribution

N_SUMMARIES = 4
_N_GATES = 4
_N_MEAN_TERMS, _N_DISPERSION_TERMS, _N_DROPOUT_TERMS = 4, 5, 2
_LARGEST_CORRECTION = 8.0
_WILD_LOSS = 25.0
_GLOBAL_GENERATOR = threading.Lock()


class Architecture(NamedTuple):
    """The sizes that the user sets."""

    n_hidden: int
    n_layers: int
    n_heads: int


class Tables(NamedTuple):
    """What a tissue's network looks up and does not learn."""

    loadings: Tensor  # latent × genes, in log fold changes
    anchors: Tensor  # training samples × latent
    spread: Tensor  # of the anchors along each latent axis
    zero_inflated: bool
    has_graph: bool


class Decoded(NamedTuple):
    """One tissue's results for some rows; the last two are None without a graph."""

    distribution: CountDistribution
    latent: Tensor
    kl: Tensor
    attention: Tensor | None
    edge_loss: Tensor | None


class _Perceptron(nn.Module):
    def __init__(self, n_inputs: int, n_outputs: int, architecture: Architecture) -> None:
        super().__init__()
        sizes = [n_inputs] + [architecture.n_hidden] * architecture.n_layers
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

    def __init__(self, tables: Tables, architecture: Architecture) -> None:
        super().__init__()
        for name in ("loadings", "anchors", "spread"):
            self.register_buffer(name, getattr(tables, name), persistent=False)
        self.zero_inflated, self.has_graph = tables.zero_inflated, tables.has_graph
        n_latent = len(tables.spread)
        n_inputs = 2 * n_latent + N_SUMMARIES
        if tables.has_graph:
            from skfrna.preffect.attention import EdgeDecoder, NeighbourAttention

            self.attention = NeighbourAttention(n_latent, architecture.n_heads)
            self.edges = EdgeDecoder(n_latent)
            n_inputs += self.attention.size + 2
        self.encoder = _Perceptron(n_inputs, 2 * n_latent + _N_GATES, architecture)
        n_terms = _N_MEAN_TERMS + _N_DISPERSION_TERMS + _N_DROPOUT_TERMS
        self.decoder = _Perceptron(n_latent + N_SUMMARIES, n_terms, architecture)

    @property
    def unit(self) -> Tensor:
        """The length in the latent space that the layers see as 1."""
        return self.spread.max()

    def forward(self, rows: dict[str, Tensor]) -> Decoded:
        """Encode and decode; `inference.network_inputs` describes `rows`. The latent is drawn if they hold `noise`."""
        latent, log_sd, attention = self.encode(rows)
        kl = 0.5 * (((latent - rows["own"]) / self.spread) ** 2 + (2 * log_sd).exp() - 1 - 2 * log_sd).sum(1)
        drawn = latent + self.spread * log_sd.exp() * rows["noise"] if "noise" in rows else latent
        edge_loss = self.edge_loss(latent, rows) if "strangers" in rows else None
        return Decoded(self.decode(drawn, rows), latent, kl, attention, edge_loss)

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
            + 0.25 * shift * self.spread
            + 2 * gates[:, 0:1] * has_nearby * (nearby - own)
            + gates[:, 1:2] * nearby
            + gates[:, 2:3] * has_matched * (matched - own)
            + gates[:, 3:4] * own
        )
        # Training never sees a sample without counts, so its context stands in unweighted.
        latent = torch.where(rows["present"], latent, torch.where(has_matched, matched, nearby))
        return latent, log_sd.clamp(-5, 5) - 4, attention

    def decode(self, latent: Tensor, rows: dict[str, Tensor]) -> CountDistribution:
        """Each count's distribution. The sample sets coefficients and each count its terms, so no gene has weights."""
        moved, explained = (latent - rows["own"]) @ self.loadings, rows["own"] @ self.loadings
        if "genes" in rows:
            moved, explained = moved.gather(1, rows["genes"]), explained.gather(1, rows["genes"])
        coefficients = self.decoder(latent / self.unit, rows["summary"]) * rows["present"]
        for_mean, for_dispersion, for_dropout = coefficients.split(
            [_N_MEAN_TERMS, _N_DISPERSION_TERMS, _N_DROPOUT_TERMS], 1
        )
        deviation, log_dispersion = rows["deviation"], rows["log_dispersion"]
        scarcity = torch.sigmoid(1 - rows["log_mean"])
        # No intercept: the level of the means is set gene by gene, where wild counts are kept out of it.
        terms: tuple[Any, ...] = (deviation, deviation * scarcity, deviation - explained, 4 * rows["same_gene"])
        correction = moved + 0.25 * _combine(for_mean, terms)
        mean = (rows["log_mean"] + correction.clamp(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)).exp()

        noise = SampleNoise(rows["log_roughness"], rows["log_clumping"])
        theta = inverse_dispersion(rows["log_mean"].exp(), log_dispersion, noise)
        terms = (1, noise.log_roughness, rows["relative_dispersion"], scarcity, deviation.abs().clamp(max=3))
        theta = theta * (-_combine(for_dispersion, terms)).clamp(-_LARGEST_CORRECTION, _LARGEST_CORRECTION).exp()
        if not self.zero_inflated:
            return CountDistribution(mean, theta)
        logits = rows["dropout"].logit() + _combine(for_dropout, (1, scarcity))
        return CountDistribution(mean, theta, logits.clamp(-15, 10).sigmoid())

    def edge_loss(self, latent: Tensor, rows: dict[str, Tensor]) -> Tensor:
        """Each row's cross-entropy of telling its neighbours from training samples drawn at random."""
        own, joined = latent.detach() / self.unit, rows["strengths"] > 0
        near, far = (self.edges(own, self.anchors[rows[name]] / self.unit) for name in ("neighbours", "strangers"))
        loss = (softplus(-near) * joined).sum(1) / joined.sum(1).clamp(min=1) + softplus(far).mean(1)
        return loss * joined.any(1)


def _combine(coefficients: Tensor, terms: tuple[Any, ...]) -> Tensor:
    """The sum of the terms, each times its column of `coefficients`."""
    first, *others = coefficients.split(1, 1)
    total = first * terms[0]
    for column, term in zip(others, terms[1:], strict=True):
        total = torch.addcmul(total, column, term)
    return total


class Preffect(nn.Module):
    """One network for each tissue."""

    def __init__(self, tables: list[Tables], architecture: Architecture) -> None:
        super().__init__()
        self.tissues = nn.ModuleList(TissueNetwork(each, architecture) for each in tables)

    def forward(self, tissues: list[dict[str, Tensor]]) -> list[Decoded]:
        """Run each tissue's network on its rows."""
        return [network(rows) for network, rows in zip(self.tissues, tissues, strict=False)]


def build_module(
    tables: list[Tables], architecture: Architecture, seed: int, weights: dict[str, Any] | None = None
) -> Preffect:
    """The networks, with `weights` if given, on the device and in the precision of `tables`."""
    # torch's layers draw their first weights from its global generator.
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        module = Preffect(tables, architecture)
    if weights is not None:
        module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return module.to(tables[0].loadings).eval()


class PreffectLoss(nn.Module):
    """The negative log-likelihood per hidden count; in training, plus the KL and graph terms."""

    def __init__(self, kl_weight: float) -> None:
        super().__init__()
        self.kl_weight = kl_weight

    def forward(self, decoded: list[Decoded], targets: list[Any]) -> Tensor:
        """`targets` holds each tissue's hidden counts, NaN where they are missing anyway."""
        total = 0.0
        for tissue, counts in zip(decoded, targets, strict=True):
            observed = ~counts.isnan()
            loss = -tissue.distribution.log_prob(counts.nan_to_num()) * observed
            # Past a point the loss grows by its logarithm, so that one wild count cannot steer the training.
            loss = (loss.clamp(max=_WILD_LOSS) + _WILD_LOSS * (loss / _WILD_LOSS).clamp(min=1).log()).sum(1)
            if self.training:
                loss = loss + self.kl_weight * tissue.kl * observed.any(1)
            total = total + loss.sum() / observed.sum().clamp(min=1)
            if tissue.edge_loss is not None:
                total = total + 0.1 * tissue.edge_loss.mean()
        return total
