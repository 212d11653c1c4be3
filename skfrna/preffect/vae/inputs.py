"""What the networks are told of a block of rows: the linear paths' results, the other tissues and the graph."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from skfrna.preffect.fitted_model import Model
from skfrna.preffect.input_counts import TissueCounts
from skfrna.preffect.linear.model import LinearModel, LinearPrediction
from skfrna.preffect.neighbours import Graph, Neighbours, nearest, strongest, supplied_edges
from skfrna.preffect.tissues import same_gene_residuals
from skfrna.typing import FloatArray, IntArray, NameArray

Inputs: TypeAlias = dict[str, np.ndarray]

N_SUMMARIES = 4
# The inputs with a value per count, though some repeat along an axis and are stored only once.
_PER_COUNT = ("log_mean", "theta", "deviation", "same_gene", "relative_dispersion", "dropout")
# In log units: depths and dispersions lie within about twentyfold of the typical one, and are scaled to about ±1.
_LOG_SPAN = 3


def network_inputs(
    model: Model, samples: list[TissueCounts], uncorrected: list[LinearPrediction], ids: NameArray, graphs: list[Graph]
) -> list[Inputs]:
    """Each tissue's inputs for the rows with these `ids`."""
    parts = zip(model.tissues, samples, uncorrected, strict=True)
    inputs = [_own_inputs(tissue.linear, rows, found) for tissue, rows, found in parts]
    if model.pairings is not None:
        latents = np.stack([np.where(each["present"], each["own"], np.nan) for each in inputs], axis=1)
        other_tissues = model.pairings.predict(latents)
        genes = [tissue.reader.genes for tissue in model.tissues]
        same_gene = same_gene_residuals([found.residual for found in uncorrected], genes)
        for number, tissue in enumerate(model.tissues):
            inputs[number]["other_tissues"] = other_tissues[:, number]
            inputs[number]["same_gene"] = same_gene[number] * tissue.linear.levels.scale
    for number, graph in enumerate(graphs):
        if graph is not None:
            found = _neighbours(model, number, graph, samples[number], inputs[number]["own"], ids)
            inputs[number]["neighbours"], inputs[number]["strengths"] = found
    return inputs


def at_genes(inputs: Inputs, genes: IntArray) -> Inputs:
    """`inputs` for only some `genes` of each row."""
    chosen: Inputs = {"genes": genes}
    for name in _PER_COUNT:
        chosen[name] = np.take_along_axis(np.broadcast_to(inputs[name], inputs["log_mean"].shape), genes, axis=1)
    return inputs | chosen


def stacked(blocks: list[Inputs]) -> Inputs:
    """Blocks of rows one under another. Their slots for neighbours are padded with zeros to the widest."""
    inputs: Inputs = {}
    for name in blocks[0]:
        width = max(block[name].shape[1] for block in blocks)
        inputs[name] = np.vstack([np.pad(block[name], [(0, 0), (0, width - block[name].shape[1])]) for block in blocks])
    return inputs


def _own_inputs(linear: LinearModel, samples: TissueCounts, uncorrected: LinearPrediction) -> Inputs:
    missing = np.isnan(samples.counts).mean(axis=1, keepdims=True)
    log_depth = np.log(samples.depth[:, None] / linear.levels.typical_depth)
    clumping = np.exp(uncorrected.noise.log_clumping)
    summary = [np.tanh(log_depth / _LOG_SPAN), missing, uncorrected.noise.log_roughness, clumping / (1 + clumping)]
    dispersion = linear.genes.log_dispersion - np.median(linear.genes.log_dispersion)
    own, nothing = linear.latent(uncorrected.deviation), np.zeros((1, 1))
    return {
        "own": own,
        "present": missing < 1,
        "summary": np.hstack(summary),
        "log_roughness": uncorrected.noise.log_roughness,
        "log_mean": np.log(uncorrected.distribution.mean),
        "theta": uncorrected.distribution.theta,
        "deviation": uncorrected.deviation,
        "relative_dispersion": dispersion.clip(-_LOG_SPAN, _LOG_SPAN)[None] / 2,
        "dropout": nothing if linear.genes.dropout is None else linear.genes.dropout[None],
        "other_tissues": np.zeros_like(own),
        "same_gene": nothing,
    }


def _neighbours(
    model: Model, number: int, graph: Graph, samples: TissueCounts, latent: FloatArray, ids: NameArray
) -> Neighbours:
    tissue, position = model.tissues[number], samples.match.recognised
    if not isinstance(graph, pd.DataFrame):
        return nearest(latent, tissue.anchors, position, samples.present, model.structure.n_neighbors)
    # The graph of one of several tissues need not list the patients who lack that tissue.
    listed = samples.present | np.isin(ids, graph.index.get_level_values(0).astype(str)) | (len(model.tissues) == 1)
    weights = np.zeros((len(ids), len(tissue.ids)), np.float32)
    weights[listed] = supplied_edges(graph, ids[listed], tissue.ids)
    return strongest(weights, position)
