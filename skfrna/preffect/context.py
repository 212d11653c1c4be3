"""What is known of a sample besides its own counts: its neighbours in a graph, and its other tissues."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import first_few, refuse_duplicates


class Neighbours(NamedTuple):
    """Rows × slots: positions among the training samples, and each edge's strength (0 in an unused slot)."""

    positions: Tensor
    strengths: Tensor


def check_graph(graph: Any) -> None:
    """Raise a `ValueError` unless `graph` is None, ``"knn"`` or a symmetric, labelled table of edge weights."""
    if graph is None or (isinstance(graph, str) and graph == "knn"):
        return
    if not isinstance(graph, pd.DataFrame):
        got = repr(graph) if isinstance(graph, str) else type(graph).__name__
        raise ValueError(
            f'graph must be None, "knn" or a samples × samples DataFrame labelled by sample id; got {got}.'
        )
    rows, columns = _labels(graph)
    refuse_duplicates(rows, "sample ids in the rows of graph")
    refuse_duplicates(columns, "sample ids in the columns of graph")
    if len(unmatched := rows.symmetric_difference(columns, sort=False)):
        raise ValueError(f"graph must have the same sample ids on both axes, but {first_few(unmatched)} are on one.")
    weights, order = graph.to_numpy(), columns.get_indexer(rows)
    for first in range(0, len(rows), 512):
        block = slice(first, first + 512)
        try:
            outward, inward = weights[block][:, order].astype(float), weights[:, order[block]].T.astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"graph must hold numbers or booleans: {error}") from error
        for wrong, demand in (
            (~(np.isfinite(outward) & (outward >= 0)), "hold finite weights of 0 or more"),
            (np.abs(outward - inward) > 1e-6 * np.abs(outward), "be symmetric (try np.maximum(graph, graph.T))"),
        ):
            if wrong.any():
                pairs = [f"{rows[first + row]} to {rows[column]}" for row, column in np.argwhere(wrong)[:3]]
                raise ValueError(f"graph must {demand}; see {first_few(pairs)}.")


def supplied_edges(graph: pd.DataFrame, ids: np.ndarray, training_ids: np.ndarray) -> np.ndarray:
    """The weights between the samples `ids` and the training samples, without self-edges."""
    rows, columns = _labels(graph)
    if (absent := (positions := rows.get_indexer(ids)) < 0).any():
        raise ValueError(
            f"The samples {first_few(ids[absent])} are not in graph, whose ids are {first_few(rows)}. "
            "Add them, with a row and a column of zeros if they have no edges."
        )
    targets = columns.get_indexer(training_ids)
    weights = graph.iloc[positions].to_numpy(np.float32)[:, targets]
    return weights * ((targets >= 0) & (ids[:, None] != training_ids))


def strongest(weights: Tensor, own_position: Tensor) -> Neighbours:
    """Every edge of rows × training samples, in as many slots as the best connected row needs."""
    weights = weights * (torch.arange(weights.shape[1], device=weights.device) != own_position[:, None])
    strengths, positions = weights.topk(max(int((weights > 0).sum(1).max()), 1))
    return Neighbours(positions, strengths)


def nearest(latent: Tensor, anchors: Tensor, own_position: Tensor, present: Tensor, n_neighbors: int) -> Neighbours:
    """Each row's nearest training samples in the latent space, other than itself."""
    distances = torch.cdist(latent, anchors)
    distances[torch.arange(len(anchors), device=anchors.device) == own_position[:, None]] = torch.inf
    positions = distances.topk(min(n_neighbors, len(anchors) - 1), largest=False).indices
    return Neighbours(positions, present[:, None].expand_as(positions).to(latent.dtype))


def from_other_tissues(latents: Tensor, training: Tensor) -> Tensor:
    """Predict each tissue's latent from the row's other tissues, by ridge regression; 0 where it has none.

    Both arguments and the result are samples × tissues × latent, with NaN for an absent tissue.
    """
    predicted = torch.zeros_like(latents)
    if latents.shape[1] == 1:
        return predicted
    present, trained = ~latents[:, :, 0].isnan(), ~training[:, :, 0].isnan()
    for target in range(latents.shape[1]):
        others = present.clone()
        others[:, target] = False
        for pattern in others.unique(dim=0):
            examples = training[trained[:, pattern].all(1) & trained[:, target]]
            if not (pattern.any() and len(examples)):
                continue
            given, rows = examples[:, pattern].flatten(1), (others == pattern).all(1)
            ridge = (given.square().sum(1).mean() + 1e-6) * torch.eye(given.shape[1]).to(given)
            slopes = torch.linalg.solve(given.T @ given + ridge, given.T @ examples[:, target])
            predicted[rows, target] = latents[rows][:, pattern].flatten(1) @ slopes
    return predicted


def same_gene_residuals(residuals: list[Tensor], genes: list[Tensor]) -> list[Tensor]:
    """For each tissue, the mean residual of each of its `genes` (as shared codes) in the row's other tissues."""
    if len(residuals) == 1:
        return [residuals[0].new_zeros(1, 1)]
    bounded = [residual.clamp(-4, 4) for residual in residuals]
    total = bounded[0].new_zeros(len(bounded[0]), max(int(codes.max()) for codes in genes) + 1)
    for residual, codes in zip(bounded, genes, strict=True):
        total.index_add_(1, codes, residual)
    return [(total[:, codes] - own) / (len(genes) - 1) for own, codes in zip(bounded, genes, strict=True)]


def _labels(graph: pd.DataFrame) -> tuple[pd.Index, pd.Index]:
    return sample_ids(graph).astype(str), graph.columns.get_level_values(0).astype(str)
