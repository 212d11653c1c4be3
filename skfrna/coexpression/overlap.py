"""The topological overlap matrix (Zhang and Horvath 2005)."""

import numpy as np

from skfrna.coexpression.adjacency import raise_to_power, similarity
from skfrna.coexpression.correlation import Profiles
from skfrna.coexpression.devices import tile_products
from skfrna.coexpression.settings import NetworkType
from skfrna.coexpression.tiles import Workers, gene_spans, upper_tiles
from skfrna.runtime import require_memory
from skfrna.runtime.kernels import compiled


def overlap_in_place(matrix: np.ndarray, power: float, workers: Workers) -> None:
    """Turn the float32 similarities in the upper tiles of `matrix` into the whole overlap, with a zero diagonal.

    The overlap grows in the lower tiles while the adjacency is read from the upper, so one matrix holds both.
    It is kept rather than 1 − overlap, in which float32 would round most of its digits away.
    """
    tiles = upper_tiles(len(matrix))
    sums = workers.run(raise_to_power, [(matrix, *tile, power) for tile in tiles], "Adjacency")
    connectivity = np.zeros(len(matrix))
    for (rows, columns), (row_sums, column_sums) in zip(tiles, sums, strict=True):
        connectivity[rows] += row_sums
        if rows != columns:
            connectivity[columns] += column_sums
    product = tile_products(matrix, workers.device)

    def compute(rows: slice, columns: slice) -> np.ndarray | None:
        shared = product(rows, columns)
        _normalise(shared, matrix[rows], columns.start, connectivity[rows], connectivity[columns])
        if rows == columns:
            return shared
        matrix[columns, rows] = shared.T
        return None

    def mirror(rows: slice, columns: slice, diagonal: np.ndarray | None) -> None:
        matrix[rows, columns] = matrix[columns, rows].T if diagonal is None else diagonal

    # The diagonal tiles cost half as much, so they even out the end.
    tiles.sort(key=lambda tile: tile[0] == tile[1])
    diagonals = workers.run(compute, tiles, "Overlap")
    workers.run(mirror, [(*tile, diagonal) for tile, diagonal in zip(tiles, diagonals, strict=True)], "Symmetry")
    np.fill_diagonal(matrix, 0)


def overlap_among(profiles: Profiles, genes: np.ndarray, network: NetworkType, power: float) -> np.ndarray:
    """The overlap of `genes` with one another, through their neighbours in the whole network."""
    require_memory(
        4.0 * len(genes) * (len(profiles) + 3 * len(genes)), f"The overlap of {len(genes)} genes", "Take fewer."
    )
    chosen, adjacency = profiles[genes], np.empty((len(genes), len(profiles)), np.float32)
    for columns in gene_spans(len(profiles)):
        adjacency[:, columns] = similarity(chosen, profiles[columns], network)
    adjacency[np.arange(len(genes)), genes] = 0
    connectivity, _ = raise_to_power(adjacency, slice(None), slice(0, len(profiles)), power)
    shared = adjacency @ adjacency.T
    _normalise(shared, adjacency.take(genes, axis=1), 0, connectivity, connectivity)
    np.fill_diagonal(shared, 0)
    return shared


@compiled(error_model="numpy")
def _normalise(shared: np.ndarray, adjacency: np.ndarray, start: int, row_k: np.ndarray, column_k: np.ndarray) -> None:
    for i in range(len(shared)):
        row, direct, k = shared[i], adjacency[i, start:], row_k[i]
        for j in range(len(row)):
            link = np.float64(direct[j])
            row[j] = (row[j] + link) / (min(k, column_k[j]) + 1 - link)
