"""Near copies: the same tumour measured twice, found from the values alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.depth import library_sizes
from skfrna.cohort.scale import StatedScale, decide_scale, to_counts_or_logs
from skfrna.cohort.validation import UNCONVERTED, check_values, numeric_part
from skfrna.genome import match_genes
from skfrna.numerics.blocks import spread_evenly, take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.typing import BoolArray, Cohort, FloatArray, IntArray

# Among fewer genes, unrelated samples may agree by chance.
_MIN_GENES = 50
# Enough to measure a correlation to 0.03.
_MAX_GENES = 1000
# With fewer samples a gene's mean and spread are unknown, and so is the distance between unrelated samples.
_MIN_SAMPLES = 6
# More samples than five that are all alike are a subtype. So is an eighth of the cohort.
_MAX_COPIES, _MAX_SHARE = 4, 1 / 8
# The neighbours beyond the possible copies, which show how the distances grow by chance.
_UNRELATED = 6
# How many times nearer than the next neighbour a copy is. Unrelated samples of one cohort, which may share a batch or
# a rare subtype, reach two; those of two cohorts share less, while two platforms push copies apart.
_GAP_WITHIN, _GAP_BETWEEN = 3.0, 2.0
# The accepted chance that a table of few independent columns has any such gap by luck.
_FALSE_ALARM = 0.01
# Beyond this many pairs, neighbours are shortlisted on a random projection, which keeps distances to an eighth.
_MAX_EXACT_PAIRS, _PROJECTED, _SHORTLIST = 2000**2, 128, 24
# Against 20,000 samples, a block of these takes 60 MB.
_QUERIES_AT_ONCE = 256


class _Neighbours(NamedTuple):
    """Each sample's nearest others, in order, and 1 - r with each."""

    positions: IntArray
    distances: FloatArray


def near_copies(X: Cohort, other: Cohort | None = None, *, scale: StatedScale = "auto") -> pd.DataFrame:
    """Pairs of samples that are the same tumour twice, within `X` or between `X` and `other`.

    Unrelated samples can correlate highly, so no level of correlation makes a pair. Up to five samples of one tumour
    are found, and any number of exact copies. Tables of under 50 genes have no near copies.

    The distance is 1 − r over standardised genes. Each of a pair is three times nearer to the other than to its next
    neighbour (twice, between two cohorts), by a step that chance does not explain. Within a cohort they are also three
    times nearer than neighbours usually are, which a small subtype's members are not.

    Parameters
    ----------
    X, other : DataFrame or array of shape (n_samples, n_genes)
        On any scale. Two cohorts, even of two platforms, are compared on the genes that they share, under any names.
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        The scale of `X`.

    Returns
    -------
    DataFrame
        One row per pair: ``sample_id`` (an id of `X`), ``copy_id`` (a later one of `X`, or one of `other`) and
        their ``correlation`` over standardised genes. The ids of an array are its row numbers.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> logs = rng.normal(size=(30, 200))
    >>> logs[7] = logs[2] + rng.normal(scale=0.3, size=200)
    >>> near_copies(logs).round(1)
       sample_id  copy_id  correlation
    0          2        7          1.0
    """
    pairs = _pairs_within(_values(X), scale) if other is None else _pairs_between(*_on_shared_genes(X, other), scale)
    pairs = pairs.drop_duplicates(["sample_id", "copy_id"]).sort_values(["sample_id", "copy_id"], ignore_index=True)
    copies = sample_ids(X if other is None else other)
    return pairs.assign(sample_id=sample_ids(X)[pairs["sample_id"]], copy_id=copies[pairs["copy_id"]])


def copy_positions(X: Cohort, scale: StatedScale = "auto") -> tuple[IntArray, IntArray]:
    """The rows of each pair of near copies within `X`, which may also be a single column."""
    shape = X.shape if hasattr(X, "shape") else np.shape(X)
    pairs = _pairs() if len(shape) < 2 or shape[1] < _MIN_GENES else _pairs_within(_values(numeric_part(X)), scale)
    return pairs["sample_id"].to_numpy(), pairs["copy_id"].to_numpy()


def _values(X: Cohort) -> FloatArray:
    # A resampled cohort repeats its ids.
    unnamed = X.reset_index(drop=True) if isinstance(X, pd.DataFrame) else X
    return check_values(unnamed, "near_copies", allow_nan=True, dtype=UNCONVERTED)


def _on_shared_genes(X: Cohort, other: Cohort) -> tuple[FloatArray, FloatArray]:
    first, second = _values(X), _values(other)
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.DataFrame)):
        if first.shape[1] != second.shape[1]:
            raise ValueError(
                f"Arrays have no gene names to match, and these have {first.shape[1]} and {second.shape[1]} genes."
            )
        return first, second
    genes, other_genes = X.columns.map(str), other.columns.map(str)
    positions = match_genes(genes, other_genes)
    shared = (positions >= 0) & ~genes.duplicated(keep=False) & ~other_genes.duplicated(keep=False)[positions]
    return first[:, shared], second[:, positions[shared]]


def _pairs_within(values: FloatArray, scale: StatedScale) -> pd.DataFrame:
    if values.shape[1] < _MIN_GENES:
        return _pairs()
    genes = _telling_genes(values)
    usable = np.flatnonzero(_has_profile(take_genes(values, genes)))
    _, first, original = np.unique(_fingerprints(values, usable), return_index=True, return_inverse=True)
    # Exact copies are set aside, so that any number of them is found and none hides a near one.
    distinct, original = usable[first], usable[first][original]
    exact = _pairs(original, usable, np.ones(len(usable))).query("sample_id != copy_id")
    if len(distinct) < _MIN_SAMPLES:
        return exact
    distinct = np.sort(distinct)
    profiles = _standardised(_logs(values, genes, scale)[distinct])
    neighbours = _neighbours(profiles)
    copied = _stand_out(neighbours, _GAP_WITHIN) & _nearer_than_usual(profiles, neighbours)
    rows, columns, correlation = _mutual(neighbours, copied, neighbours, copied)
    near = _pairs(distinct[rows], distinct[columns], correlation).query("sample_id < copy_id")
    return pd.concat([exact, near])


def _pairs_between(first: FloatArray, second: FloatArray, scale: StatedScale) -> pd.DataFrame:
    if first.shape[1] < _MIN_GENES:
        return _pairs()
    genes = _telling_genes(first)
    rows, columns = (np.flatnonzero(_has_profile(take_genes(values, genes))) for values in (first, second))
    if not len(rows) or not len(columns):
        return _pairs()
    prints = pd.DataFrame({"sample_id": rows, "print": _fingerprints(first, rows)})
    same = prints.merge(pd.DataFrame({"copy_id": columns, "print": _fingerprints(second, columns)}))
    found = [_pairs(same["sample_id"].to_numpy(), same["copy_id"].to_numpy(), np.ones(len(same)))]
    if max(len(rows), len(columns)) < _MIN_SAMPLES:
        return found[0]
    logs, other_logs = _logs(first, genes, scale)[rows], _logs(second, genes, "auto")[columns]
    # On one platform the cohorts share their genes' levels, whatever their size and case mix. On two they do not.
    views = [np.split(_standardised(np.vstack([logs, other_logs])), [len(logs)])]
    if min(len(rows), len(columns)) >= _MIN_SAMPLES:
        views.append([_standardised(logs), _standardised(other_logs)])
    for profiles, other_profiles in views:
        forth, back = _neighbours(profiles, other_profiles), _neighbours(other_profiles, profiles)
        mine, theirs, correlation = _mutual(
            forth, _stand_out(forth, _GAP_BETWEEN), back, _stand_out(back, _GAP_BETWEEN)
        )
        found.append(_pairs(rows[mine], columns[theirs], correlation))
    return pd.concat(found)


def _pairs(samples: ArrayLike = (), copies: ArrayLike = (), correlation: ArrayLike = ()) -> pd.DataFrame:
    table = pd.DataFrame({"sample_id": samples, "copy_id": copies, "correlation": correlation})
    return table.astype({"sample_id": int, "copy_id": int, "correlation": float})


def _telling_genes(values: FloatArray) -> IntArray:
    """An even draw from the genes that vary; of a whole transcriptome, from the half that is expressed."""
    _, mean, variance = gene_moments(values[:: 1 + len(values) // 200])
    genes = np.flatnonzero(variance > 0)
    if len(genes) < _MIN_GENES:
        genes = np.arange(values.shape[1])
    elif len(genes) > 2 * _MAX_GENES:
        genes = genes[mean[genes] >= np.median(mean[genes])]
    return spread_evenly(genes, _MAX_GENES)


def _has_profile(values: FloatArray) -> BoolArray:
    """Which samples have enough values above their lowest: two empty libraries are no copies."""
    return (values > np.fmin.reduce(values, axis=1)[:, None]).sum(axis=1) >= _MIN_GENES / 2


def _fingerprints(values: FloatArray, rows: IntArray) -> IntArray:
    """Equal for rows that agree in every gene, to single precision."""
    return np.array([hash(values[row].astype(np.float32).tobytes()) for row in rows], dtype=np.int64)


def _logs(values: FloatArray, genes: IntArray, stated: StatedScale) -> FloatArray:
    scale = decide_scale(values) if stated == "auto" else stated
    taken = to_counts_or_logs(take_genes(values, genes), scale)
    if scale in ("log", "linear"):
        return taken
    depth = library_sizes(taken)
    return np.log2(taken * (np.median(depth[depth > 0]) / np.where(depth > 0, depth, np.nan))[:, None] + 1)


def _standardised(logs: FloatArray) -> FloatArray:
    """Genes at unit variance, without each sample's brightness. A missing value counts as the gene's mean."""
    centred = logs - gene_moments(logs).mean
    centred -= gene_moments(centred.T).mean[:, None]
    spread = np.sqrt(gene_moments(centred).variance)
    centred /= np.where(spread > 0, spread, np.nan)
    centred -= gene_moments(centred.T).mean[:, None]
    return np.nan_to_num(centred, copy=False).astype(np.float32)


def _neighbours(profiles: FloatArray, others: FloatArray | None = None) -> _Neighbours:
    """The nearest of `others` to each profile; without `others`, the nearest of the other profiles."""
    from sklearn.preprocessing import normalize

    queries = normalize(profiles)
    targets = queries if others is None else normalize(others)
    available = len(targets) - (others is None)
    points, query_points = targets, queries
    if len(queries) * len(targets) > _MAX_EXACT_PAIRS:
        projection = np.random.default_rng(0).standard_normal((queries.shape[1], _PROJECTED), dtype=np.float32)
        points, query_points = normalize(targets @ projection), normalize(queries @ projection)
    listed = _shortlist(query_points, points, min(_SHORTLIST, available), skip_own=others is None)
    distances = np.array([1 - targets[row] @ query for query, row in zip(queries, listed, strict=True)], dtype=float)
    order = np.argsort(distances, axis=1)[:, : _most_copies(available + 1) + _UNRELATED]
    # Single precision cannot tell smaller distances apart.
    distances = np.maximum(np.take_along_axis(distances, order, axis=1), 1e-6)
    return _Neighbours(np.take_along_axis(listed, order, axis=1), distances)


def _shortlist(queries: FloatArray, points: FloatArray, size: int, *, skip_own: bool) -> IntArray:
    """The `size` nearest of the unit `points` to each query. scikit-learn's search takes twice as long, in doubles."""
    lists = []
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        likeness = queries[start : start + _QUERIES_AT_ONCE] @ points.T
        if skip_own:
            np.fill_diagonal(likeness[:, start:], -np.inf)
        lists.append(np.argpartition(likeness, -size, axis=1)[:, -size:].copy())
    return np.vstack(lists)


def _most_copies(n_samples: int) -> int:
    return int(np.clip(n_samples * _MAX_SHARE, 1, _MAX_COPIES))


def _stand_out(neighbours: _Neighbours, least_gap: float) -> BoolArray:
    """Which of each sample's first neighbours come before a gap in its distances that chance does not explain."""
    n_samples, n_listed = neighbours.distances.shape
    most = max(n_listed - _UNRELATED, 1)
    if n_listed < _MIN_SAMPLES - 1:
        # Too few to compare with. The view from the other cohort decides.
        return np.ones((n_samples, n_listed), dtype=bool)
    gaps = np.diff(np.log(neighbours.distances), axis=1)
    # Among random points, the k-th gap is exponential with a mean of `chance` / k (Levina and Bickel 2004).
    # Copies widen the first gaps and subtypes the later ones, so the smaller estimate holds.
    first = gaps[:, 0]
    # Only 2% of an exponential lies beyond six medians: what does is left out as copies.
    from_first = np.median(first[first <= 6 * np.median(first)]) / np.log(2)
    from_later = np.median(gaps[:, most:].sum(axis=1)) / np.sum(1 / np.arange(most + 1, n_listed))
    chance = min(from_first, from_later)
    wide = gaps[:, :most] > max(np.log(least_gap), chance * np.log(n_samples / _FALSE_ALARM))
    return np.logical_or.accumulate(wide[:, ::-1], axis=1)[:, ::-1]


def _nearer_than_usual(profiles: FloatArray, neighbours: _Neighbours) -> BoolArray:
    """Which first neighbours differ by far less than is usual. The members of a remote subtype do not."""
    most = max(neighbours.distances.shape[1] - _UNRELATED, 1)
    lengths = np.linalg.norm(profiles, axis=1)
    own, theirs = lengths[:, None], lengths[neighbours.positions]
    squared = (own - theirs) ** 2 + 2 * own * theirs * neighbours.distances
    return _GAP_WITHIN * squared[:, :most] < np.median(squared[:, most])


def _mutual(
    forth: _Neighbours, forth_copied: BoolArray, back: _Neighbours, back_copied: BoolArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """The pairs in which each sample takes the other for its copy, and their correlation."""
    rows, ranks = np.nonzero(forth_copied)
    columns = forth.positions[rows, ranks]
    returned = back.positions[columns, : back_copied.shape[1]] == rows[:, None]
    agreed = (returned & back_copied[columns]).any(axis=1)
    return rows[agreed], columns[agreed], 1 - forth.distances[rows, ranks][agreed]
