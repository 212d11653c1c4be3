"""From correlations to connection strengths."""

import numpy as np

from skfrna.coexpression.correlation import Profiles, correlate
from skfrna.coexpression.settings import NetworkType
from skfrna.runtime.kernels import compiled

# The product of two such values is still a normal float32; subnormal ones are many times slower.
NEGLIGIBLE = np.float32(1e-18)


def similarity(a: Profiles, b: Profiles, network: NetworkType) -> np.ndarray:
    """The similarity, from 0 to 1, of each gene of `a` to each of `b`."""
    return to_similarity(correlate(a, b), network)


def to_similarity(correlations: np.ndarray, network: NetworkType) -> np.ndarray:
    """Turn correlations into similarities, in place."""
    if network == "unsigned":
        np.abs(correlations, out=correlations)
    elif network == "signed":
        correlations += 1
        correlations /= 2
    return correlations.clip(0, 1, out=correlations)


def raise_to_power(matrix: np.ndarray, rows: slice, columns: slice, power: float) -> tuple[np.ndarray, np.ndarray]:
    """Turn a tile of float32 similarities into adjacencies, in place, and return its row and column sums."""
    return _raise_to_power(matrix[rows], columns.start, columns.stop, int(power), float(power % 1))


@compiled(fastmath={"reassoc", "nsz"})
def _raise_to_power(
    rows: np.ndarray, start: int, stop: int, whole: int, fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    width = stop - start
    row_sums, column_sums, raised = np.zeros(len(rows)), np.zeros(width), np.empty(width)
    for i in range(len(rows)):
        row = rows[i, start:stop]
        for j in range(width):
            raised[j] = row[j]
        for _ in range(whole - 1):
            for j in range(width):
                raised[j] *= row[j]
        if fraction:
            for j in range(width):
                raised[j] *= row[j] ** fraction
        total = 0.0
        for j in range(width):
            value = raised[j] if raised[j] > NEGLIGIBLE else 0.0
            row[j] = value
            column_sums[j] += value
            total += value
        row_sums[i] = total
    return row_sums, column_sums
