"""Nearest neighbours: exact up to 5,000 samples, and in linear time beyond.

A layout magnifies the last bit of a distance, and BLAS rounds differently for each number of threads. So the
rows are rounded to whole numbers, whose products float64 sums exactly in any order.
"""

from collections.abc import Iterator
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import row_norms

from skfrna.cluster.graph.views import Distance
from skfrna.numerics.blocks import gene_blocks
from skfrna.typing import FloatArray, IntArray

# Up to here comparing all pairs costs less than the layouts do.
_CANDIDATES = 5000
# Blocks that keep the working arrays to tens of megabytes.
_ROWS_AT_ONCE = 1000
# A cell far smaller than its candidates has its neighbours among them. The cap keeps the search for cells linear.
_CELL_SIZE, _MOST_CELLS = 250, 400
# The longest row after rounding: float32 holds its entries exactly, and float64 its squared distances.
_LENGTH = 2.0**24


class Neighbors(NamedTuple):
    """Each sample's nearest other samples and their distances, in an arbitrary unit, nearest first."""

    indices: IntArray
    distances: FloatArray

    def first(self, n_others: int) -> "Neighbors":
        """The nearest few."""
        return Neighbors(self.indices[:, :n_others].copy(), self.distances[:, :n_others].copy())


def nearest_neighbors(view: FloatArray, distance: Distance, n_others: int, owners: IntArray) -> Neighbors:
    """The neighbours among the rows of `view`, which is overwritten. For the cosine they must have length 1.

    Rows with the same value in `owners` are never neighbours.
    """
    view /= float(row_norms(view).max()) or 1
    view *= _LENGTH
    np.rint(view, out=view)
    indices, distances = np.empty((len(view), n_others), np.int32), np.empty((len(view), n_others))
    for members, candidates in _cells(view, max(_CANDIDATES, 2 * (n_others + np.bincount(owners).max()))):
        others = view if len(candidates) == len(view) else view[candidates]
        for rows in np.array_split(members, -(-len(members) // _ROWS_AT_ONCE)):
            apart = _dissimilarities(view if len(rows) == len(view) else view[rows], others, distance)
            apart[owners[rows, None] == owners[candidates]] = np.inf
            nearest, distances[rows] = _least(apart, n_others)
            indices[rows] = candidates[nearest]
    return Neighbors(indices, np.sqrt(distances) if distance == "euclidean" else distances)


def _least(apart: FloatArray, n_least: int) -> tuple[IntArray, FloatArray]:
    """The columns and the values of each row's least entries, in order. `apart` is overwritten.

    Floats that are not negative sort as their bits do. With the column in the last bits, ``partition`` does the work
    of ``argpartition``, in a third of the time.
    """
    keys, column_bits = apart.view(np.int64), 2 ** apart.shape[1].bit_length() - 1
    keys &= np.iinfo(np.int64).max - column_bits
    keys |= np.arange(apart.shape[1])
    keys.partition(n_least - 1)
    least = np.sort(keys[:, :n_least])
    return least & column_bits, (least & ~column_bits).view(float)


def _squared_distances(rows: FloatArray, others: FloatArray) -> FloatArray:
    """Squared Euclidean distances in float64; unless the rows are whole, rounding may leave one just below zero."""

    def within(genes: slice) -> FloatArray:
        left, right = rows[:, genes].astype(float), others[:, genes].astype(float)
        # With the squared lengths as two more columns, one product does it all.
        left = np.column_stack([-2 * left, row_norms(left, squared=True), np.ones(len(left))])
        return left @ np.column_stack([right, np.ones(len(right)), row_norms(right, squared=True)]).T

    return reduce(iadd, map(within, gene_blocks(others, 1024)))


def _dissimilarities(rows: FloatArray, others: FloatArray, distance: Distance) -> FloatArray:
    if distance == "manhattan":
        return cdist(rows, others, "cityblock")
    apart = _squared_distances(rows, others)
    if distance == "cosine":
        # Between unit rows this is twice the cosine distance. A row of zeros is at a right angle to all.
        apart[~rows.any(axis=1)] += _LENGTH**2
        apart[:, ~others.any(axis=1)] += _LENGTH**2
    return apart


def _cells(view: FloatArray, n_candidates: int) -> Iterator[tuple[IntArray, IntArray]]:
    """Groups of similar samples, from a few steps of k-means, each with the samples closest to it."""
    if len(view) <= n_candidates:
        yield np.arange(len(view)), np.arange(len(view))
        return
    centres = view[:: max(_CELL_SIZE, len(view) // _MOST_CELLS)]
    for _ in range(4):
        apart = np.sqrt(_squared_distances(centres, view))
        cell = apart.argmin(axis=0)
        centres = np.rint([view[cell == c].mean(axis=0, dtype=float) for c in np.unique(cell)])
    apart -= apart.min(axis=0)
    for c in np.unique(cell):
        yield np.flatnonzero(cell == c), np.sort(np.argpartition(apart[c], n_candidates)[:n_candidates])
