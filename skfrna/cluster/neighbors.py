"""Nearest neighbours: exact up to 5,000 samples, and in linear time beyond."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import row_norms

_CANDIDATES = 5000
_ROWS_AT_ONCE = 1000
_CELL_SIZE = 250


class Neighbors(NamedTuple):
    """Each sample's nearest other samples and their distances, nearest first."""

    indices: np.ndarray
    distances: np.ndarray


def nearest_neighbors(view: np.ndarray, scores: np.ndarray, compare: str, n_others: int) -> Neighbors:
    """The neighbours among the rows of `view`, which have unit length if `compare` is ``"angle"``.

    `scores`, the rows' first principal components, choose which pairs are compared in a large cohort.
    """
    indices, distances = np.empty((len(view), n_others), np.int32), np.empty((len(view), n_others), np.float32)
    for members, candidates in _cells(scores, max(_CANDIDATES, 2 * n_others)):
        others = view if len(candidates) == len(view) else view[candidates]
        for rows in np.array_split(members, -(-len(members) // _ROWS_AT_ONCE)):
            apart = _dissimilarities(view[rows], others, compare)
            apart[rows[:, None] == candidates] = np.inf
            nearest = np.argpartition(apart, n_others - 1, axis=1)[:, :n_others]
            apart = np.take_along_axis(apart, nearest, axis=1)
            order = np.lexsort((nearest, apart))
            indices[rows] = candidates[np.take_along_axis(nearest, order, axis=1)]
            distances[rows] = np.maximum(np.take_along_axis(apart, order, axis=1), 0)
    return Neighbors(indices, np.sqrt(distances) if compare == "length" else distances)


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Squared Euclidean distances by one matrix product; rounding may leave one just below zero."""
    apart = rows @ others.T
    apart *= -2
    apart += row_norms(rows, squared=True)[:, None]
    apart += row_norms(others, squared=True)
    return apart


def _dissimilarities(rows: np.ndarray, others: np.ndarray, compare: str) -> np.ndarray:
    if compare == "length":
        return squared_distances(rows, others)
    return 1 - rows @ others.T if compare == "angle" else cdist(rows, others, "cityblock")


def _cells(scores: np.ndarray, n_candidates: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Groups of similar samples, each with the samples that lie in it or closest to its border."""
    if len(scores) <= n_candidates:
        yield np.arange(len(scores)), np.arange(len(scores))
        return
    centres = scores[:: max(_CELL_SIZE, len(scores) // 400)]
    for _ in range(4):
        cell = vq(scores, centres)[0]
        centres = np.array([scores[cell == c].mean(axis=0) for c in np.unique(cell)])
    apart = np.sqrt(np.maximum(squared_distances(centres, scores), 0))
    cell = apart.argmin(axis=0)
    apart -= apart.min(axis=0)
    for c in np.unique(cell):
        yield np.flatnonzero(cell == c), np.sort(np.argpartition(apart[c], n_candidates)[:n_candidates])
