"""Run a fitted model over a cohort, a block of rows at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skfrna.preffect import context
from skfrna.preffect.model import Model, Reading
from skfrna.preffect.network import Decoded, Preffect
from skfrna.preffect.tissue import Evidence, Samples, TissueModel, rows_per_block

# The inputs with a value per count, though some repeat along an axis and are stored only once.
PER_COUNT = ("log_mean", "deviation", "same_gene", "log_dispersion", "relative_dispersion", "dropout")
_MOST_ROWS = 2048


class Block(NamedTuple):
    """Some `rows` of a cohort; the lists have an item per tissue."""

    rows: slice
    readings: list[Reading]
    samples: list[Samples]
    inputs: list[dict[str, Tensor]]


class Result(NamedTuple):
    """A block, what the networks made of it, and the model that did."""

    block: Block
    decoded: list[Decoded]
    linears: list[TissueModel]
    module: Preffect


class Engine(NamedTuple):
    """A fitted model as tensors. Double precision keeps a row's result the same whatever block it is in."""

    model: Model
    linears: list[TissueModel]
    module: Preffect

    @classmethod
    def of(cls, model: Model, device: torch.device) -> "Engine":
        """Put `model` on `device`."""
        linears, module = model.on(device, torch.float64)
        return cls(model, linears, module.requires_grad_(False))


@torch.inference_mode()
def infer(engine: Engine, readings: list[Reading], graphs: list[Any]) -> Iterator[Result]:
    """The posterior for each block."""
    for block in blocks(engine.model, engine.linears, readings, graphs):
        yield Result(block, engine.module(block.inputs), engine.linears, engine.module)


def blocks(model: Model, linears: list[TissueModel], readings: list[Reading], graphs: list[Any]) -> Iterator[Block]:
    """Run the linear paths, and gather each row's context."""
    like = linears[0].scale
    paired, anchors = like.new_tensor(model.paired), [like.new_tensor(tissue.anchors) for tissue in model.tissues]
    genes = [torch.tensor(tissue.genes, device=like.device) for tissue in model.tissues]
    graphs_are_sparse = not any(isinstance(graph, pd.DataFrame) for graph in graphs)
    size = min(rows_per_block(sum(map(len, genes)), like.device), _MOST_ROWS if graphs_are_sparse else _MOST_ROWS // 8)
    for first in range(0, len(readings[0].counts), size):
        rows = slice(first, first + size)
        parts = [reading.take(rows) for reading in readings]
        samples = [part.samples(linear) for part, linear in zip(parts, linears, strict=True)]
        evidence = [linear.evidence(each, *linear.predict(each)) for linear, each in zip(linears, samples, strict=True)]
        inputs = [network_inputs(*each) for each in zip(linears, samples, evidence, strict=True)]
        latents = torch.stack([torch.where(each["present"], each["own"], torch.nan) for each in inputs], 1)
        other_tissues = context.from_other_tissues(latents, paired)
        same_gene = context.same_gene_residuals([each.residual for each in evidence], genes)
        for t, (tissue, graph, each) in enumerate(zip(model.tissues, graphs, inputs, strict=True)):
            each["other_tissues"], each["same_gene"] = other_tissues[:, t], same_gene[t] * linears[t].scale
            if isinstance(graph, pd.DataFrame):
                weights = like.new_zeros(len(parts[t].ids), len(tissue.ids))
                # The graph of a tissue need not list the patients who lack that tissue.
                listed = parts[t].present | np.isin(parts[t].ids, graph.index.get_level_values(0).astype(str))
                listed |= len(graphs) == 1
                weights[listed] = like.new_tensor(context.supplied_edges(graph, parts[t].ids[listed], tissue.ids))
                each["neighbours"], each["strengths"] = context.strongest(weights, samples[t].position)
            elif graph is not None:
                each["neighbours"], each["strengths"] = context.nearest(
                    each["own"], anchors[t], samples[t].position, each["present"][:, 0], model.n_neighbors
                )
        yield Block(rows, parts, samples, inputs)


def network_inputs(linear: TissueModel, samples: Samples, evidence: Evidence) -> dict[str, Tensor]:
    """What a tissue's network is told of its own counts; `blocks` adds the other tissues and the graph."""
    observed = (~samples.counts.isnan()).mean(1, keepdim=True, dtype=samples.counts.dtype)
    log_depth = (samples.depth[:, None] / linear.typical_depth).log()
    noise = evidence.noise
    return {
        "own": linear.latent(evidence.deviation),
        "present": observed > 0,
        "summary": torch.cat(
            [log_depth.div(3).tanh(), 1 - observed, noise.log_roughness, noise.log_clumping.sigmoid()], 1
        ),
        "log_roughness": noise.log_roughness,
        "log_clumping": noise.log_clumping,
        "log_mean": evidence.log_mean,
        "deviation": evidence.deviation,
        "log_dispersion": linear.log_dispersion[None],
        "relative_dispersion": (linear.log_dispersion - linear.log_dispersion.median()).clamp(-3, 3)[None] / 2,
        "dropout": linear.dropout[None],
    }
