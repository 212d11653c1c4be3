"""The biweight midcorrelation (Langfelder and Horvath 2012)."""

import numpy as np

from skfrna.runtime.kernels import compiled

# A value this many median absolute deviations from the median has no weight.
_REACH = 9.0


def biweight_deviations(values: np.ndarray) -> np.ndarray:
    """Each column's weighted deviations from its median; plain ones from its mean if its MAD is zero."""
    centre, inverse_reach = _centres(np.array(values.T, float, order="C"), np.zeros((1, len(values)), bool))
    deviations = values - centre[:, 0]
    return deviations * np.maximum(1 - (deviations * inverse_reach[:, 0]) ** 2, 0) ** 2


def pairwise_biweight(a: np.ndarray, b: np.ndarray, complete: np.ndarray) -> np.ndarray:
    """Redo the entries of `complete` whose genes (rows of `a` and `b`) have missing values, on their shared samples."""
    # A gene's median and MAD depend on its partner only through the partner's missing values.
    patterns_a, pattern_of_a = _gap_patterns(a)
    patterns_b, pattern_of_b = _gap_patterns(b)
    result = complete.astype(np.float32, copy=False)
    _correlate_pairs(
        np.nan_to_num(a),
        np.nan_to_num(b),
        1.0 - patterns_a,
        1.0 - patterns_b,
        pattern_of_a,
        pattern_of_b,
        *_centres(a, patterns_b),
        *_centres(b, patterns_a),
        result,
    )
    return result.astype(complete.dtype, copy=False)


def _gap_patterns(genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct patterns of missing samples, the first being none, and each gene's."""
    missing = np.vstack([np.zeros(genes.shape[1], bool), np.isnan(genes)])
    keys = np.packbits(missing, axis=1)
    _, first, pattern = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return missing[first], pattern[1:]


def _centres(genes: np.ndarray, left_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Genes × patterns: the centre, and the inverse of the reach, without each pattern's samples."""
    return _sorted_centres(genes, np.argsort(genes, axis=1), left_out)


@compiled(error_model="numpy")
def _sorted_centres(genes: np.ndarray, order: np.ndarray, left_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre, inverse_reach = np.zeros((len(genes), len(left_out))), np.zeros((len(genes), len(left_out)))
    kept = np.empty(genes.shape[1])
    for gene in range(len(genes)):
        for pattern in range(len(left_out)):
            n = 0
            for sample in order[gene]:
                kept[n] = genes[gene, sample]
                n += not (left_out[pattern, sample] | np.isnan(genes[gene, sample]))
            if n == 0:
                continue
            median = (kept[(n - 1) // 2] + kept[n // 2]) / 2
            mad = (_nth_deviation(kept, n, median, (n - 1) // 2) + _nth_deviation(kept, n, median, n // 2)) / 2
            if mad > 0:
                centre[gene, pattern], inverse_reach[gene, pattern] = median, 1 / (_REACH * mad)
            else:
                shift = 0.0
                for position in range(n):
                    shift += kept[position] - median
                centre[gene, pattern] = median + shift / n
    return centre, inverse_reach


@compiled()
def _nth_deviation(ordered: np.ndarray, n: int, centre: float, rank: int) -> float:
    """The absolute deviation of that rank: the values nearest to the centre are a window, found by bisection."""
    low, high = 0, n - rank - 1
    while low < high:
        middle = (low + high) // 2
        if centre - ordered[middle] > ordered[middle + rank + 1] - centre:
            low = middle + 1
        else:
            high = middle
    return max(centre - ordered[low], ordered[low + rank] - centre)


@compiled(fastmath=True, error_model="numpy")
def _correlate_pairs(
    a: np.ndarray,
    b: np.ndarray,
    present_a: np.ndarray,
    present_b: np.ndarray,
    pattern_of_a: np.ndarray,
    pattern_of_b: np.ndarray,
    centre_a: np.ndarray,
    inverse_reach_a: np.ndarray,
    centre_b: np.ndarray,
    inverse_reach_b: np.ndarray,
    result: np.ndarray,
) -> None:
    for i in range(len(a)):
        for j in range(len(b)):
            own, other = pattern_of_a[i], pattern_of_b[j]
            if own == 0 and other == 0:
                continue
            centre_x, scale_x = centre_a[i, other], inverse_reach_a[i, other]
            centre_y, scale_y = centre_b[j, own], inverse_reach_b[j, own]
            xx = xy = yy = 0.0
            for sample in range(a.shape[1]):
                shared = present_a[own, sample] * present_b[other, sample]
                x, y = a[i, sample] - centre_x, b[j, sample] - centre_y
                x *= max(shared - (x * scale_x) ** 2, 0.0) ** 2
                y *= max(shared - (y * scale_y) ** 2, 0.0) ** 2
                xx += x * x
                xy += x * y
                yy += y * y
            result[i, j] = xy / np.sqrt(xx * yy) if xx * yy > 0 else 0.0
