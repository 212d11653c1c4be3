"""The soft-thresholding power: how close to scale-free each candidate makes the network."""

import numpy as np

from skfrna.coexpression.adjacency import NEGLIGIBLE, similarity
from skfrna.coexpression.correlation import Profiles
from skfrna.coexpression.settings import N_POWERS, Correlation, NetworkType, usual_power
from skfrna.coexpression.tiles import Workers, gene_spans, upper_tiles
from skfrna.runtime.kernels import compiled

# As in R's scaleFreeFitIndex.
_N_BINS = 10
# The relative error of a float32 similarity.
_ROUNDING = 1e-6
# R's floor under the frequency of an empty bin.
_EMPTY_BIN = 1e-9


def scale_free_table(
    values: np.ndarray,
    correlation: Correlation,
    network: NetworkType,
    n_isolated: int,
    workers: Workers,
    keep: np.ndarray | None = None,
) -> np.ndarray:
    """Powers 1 to 20 × `FIT_COLUMNS`, from one pass over the correlations.

    `n_isolated` further genes count with no connection. The upper tiles of `keep`, if it is given, receive the
    similarities, with a zero diagonal.
    """
    profiles = Profiles.of(values, correlation)

    def score(rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        tile = similarity(profiles[rows], profiles[columns], network)
        if rows == columns:
            # Rounding differs between the two halves where values are missing.
            tile = np.triu(tile, 1)
        if keep is not None:
            keep[rows, columns] = tile + tile.T if rows == columns else tile
        return _power_sums(tile)

    tiles = upper_tiles(len(profiles))
    connectivity = np.zeros((N_POWERS, len(profiles) + n_isolated))
    for (rows, columns), (row_sums, column_sums) in zip(tiles, workers.run(score, tiles, "Powers"), strict=True):
        connectivity[:, rows] += row_sums
        connectivity[:, columns] += column_sums
    doubtful = _near_a_bin_edge(connectivity[:, : len(profiles)], connectivity.min(axis=1))
    if len(doubtful):
        connectivity[:, doubtful] = _exact_connectivity(Profiles.of(values, correlation, float), doubtful, network)
    return np.array([scale_free_fit(k) for k in connectivity])


def scale_free_fit(k: np.ndarray) -> list[float]:
    """`FIT_COLUMNS` for the connectivities `k`: log frequency against log connectivity, over ten equal bins."""
    summary = [k.mean(), np.median(k), k.max()]
    if k.max() - k.min() <= _ROUNDING * k.max():
        return [0.0, 0.0, 0.0, 0.0, *summary]
    edges = np.linspace(k.min(), k.max(), _N_BINS + 1)
    bins = np.searchsorted(edges[1:-1], k)
    counts, totals = np.bincount(bins, minlength=_N_BINS), np.bincount(bins, k, _N_BINS)
    typical = np.where(totals > 0, totals / np.maximum(counts, 1), (edges[:-1] + edges[1:]) / 2)
    frequency = np.log10(counts / len(k) + _EMPTY_BIN)
    frequency -= frequency.mean()
    predictors = np.column_stack([np.log10(typical), typical / k.max()])
    predictors -= predictors.mean(axis=0)
    total = max(frequency @ frequency, np.finfo(float).tiny)
    slope = predictors[:, 0] @ frequency / (predictors[:, 0] @ predictors[:, 0])
    r_squared = slope * (predictors[:, 0] @ frequency) / total
    residuals = frequency - predictors @ np.linalg.lstsq(predictors, frequency)[0]
    truncated = 1 - residuals @ residuals / total * (_N_BINS - 1) / (_N_BINS - 3)
    return [-np.sign(slope) * r_squared, r_squared, slope, truncated, *summary]


def choose_power(table: np.ndarray, target: float, n_samples: int, network: NetworkType) -> int:
    """The lowest power whose signed fit reaches `target`, or else the usual one for that many samples."""
    reached = np.flatnonzero(table[:, 0] >= target)
    return int(reached[0]) + 1 if len(reached) else usual_power(n_samples, network)


def _near_a_bin_edge(connectivity: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """The genes that float32 rounding may have put in the wrong bin, and those that set the bins' width.

    In a nearly empty bin one gene moves the fit by far more than rounding does.
    """
    doubtful: list[int] = []
    for power, (k, low) in enumerate(zip(connectivity, lowest, strict=True), 1):
        error = _ROUNDING * power * k
        width = (k.max() - low) / _N_BINS
        # Bins that are hardly wider than the error have no shape worth saving.
        if width > 1000 * error.max():
            edge = np.round((k - low) / width).clip(1, _N_BINS - 1) * width + low
            near = np.abs(k - edge) < error
            if near.any():
                doubtful += [*np.flatnonzero(near), k.argmin(), k.argmax()]
    return np.unique(np.array(doubtful, int))


def _exact_connectivity(profiles: Profiles, genes: np.ndarray, network: NetworkType) -> np.ndarray:
    """Powers × `genes`, in the precision of `profiles`."""
    connectivity = np.empty((N_POWERS, len(genes)))
    for span in gene_spans(len(genes)):
        close = similarity(profiles[genes[span]], profiles, network)
        close[np.arange(len(close)), genes[span]] = 0
        raised = np.ones_like(close)
        for k in connectivity:
            raised *= close
            k[span] = raised.sum(axis=1)
    return connectivity


@compiled(fastmath={"reassoc", "nsz"})
def _power_sums(tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = tile.shape
    row_sums, column_sums = np.zeros((N_POWERS, height), np.float32), np.zeros((N_POWERS, width), np.float32)
    raised = np.empty(width, np.float32)
    for i in range(height):
        row = tile[i]
        raised[:] = 1
        for power in range(N_POWERS):
            sums, total = column_sums[power], np.float32(0)
            for j in range(width):
                value = raised[j] * row[j]
                raised[j] = value if value > NEGLIGIBLE else np.float32(0)
                sums[j] += value
                total += value
            row_sums[power, i] = total
    return row_sums, column_sums
