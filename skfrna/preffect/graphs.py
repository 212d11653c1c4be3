"""Build sample graphs for ``PreffectImputer(graph=...)``."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import kneighbors_graph

from skfrna.cohort.annotations import annotation, sample_ids
from skfrna.cohort.depth import gene_shares, library_sizes
from skfrna.cohort.moments import gene_moments
from skfrna.cohort.validation import check_number, check_values
from skfrna.runtime import require_memory


def correlation_graph(X: Any, n_neighbors: int = 10) -> pd.DataFrame:
    """Join each sample to those whose log expression, centred by gene, correlates best with its own.

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_genes)
        Counts, which may have NaN.
    n_neighbors : int
        How many samples each one chooses. An edge stands if either end chose it.

    Returns
    -------
    DataFrame of bool, samples × samples

    Examples
    --------
    >>> counts = pd.DataFrame([[90, 9, 30], [80, 7, 30], [8, 70, 30], [9, 90, 30]], index=list("abcd"))
    >>> correlation_graph(counts, n_neighbors=1).loc["a"].tolist()
    [False, True, False, False]
    """
    counts = check_values(X, "correlation_graph", counts=True, allow_nan=True, min_samples=2)
    depth = library_sizes(counts, gene_shares(counts))[:, None]
    logs = np.log1p(counts / np.where(depth > 0, depth, np.nan) * np.median(depth))
    centred = np.nan_to_num(logs - gene_moments(logs).mean)
    return _nearest(X, centred - centred.mean(axis=1, keepdims=True), n_neighbors, "cosine", centred.any(axis=1))


def feature_graph(features: Any, n_neighbors: int = 10, metric: str = "euclidean") -> pd.DataFrame:
    """Join each sample to its nearest in another kind of data, such as methylation or image features.

    Parameters
    ----------
    features : DataFrame of shape (n_samples, n_features)
        Each column is standardised. NaN is taken as the column's mean, and a row of NaN gets no edges.
    n_neighbors : int
        How many samples each one chooses. An edge stands if either end chose it.
    metric : str
        Any of `sklearn.neighbors.NearestNeighbors`.

    Returns
    -------
    DataFrame of bool, samples × samples

    Examples
    --------
    >>> purity = pd.DataFrame({"purity": [0.1, 0.2, 0.8, 0.9]}, index=list("abcd"))
    >>> feature_graph(purity, n_neighbors=1).loc["c"].tolist()
    [False, False, False, True]
    """
    values = check_values(features, "feature_graph", allow_nan=True, min_samples=2)
    moments = gene_moments(values)
    standardised = np.nan_to_num((values - moments.mean) / np.sqrt(np.where(moments.variance > 0, moments.variance, 1)))
    return _nearest(features, standardised, n_neighbors, metric, ~np.isnan(values).all(axis=1))


def annotation_graph(X: pd.DataFrame, name: str) -> pd.DataFrame:
    """Join the samples that share a level of an annotation, such as the patient.

    A graph made from the outcome, or from anything that was derived from it, leaks the outcome into the denoised
    counts, in every fold of a cross-validation.

    Parameters
    ----------
    X : DataFrame
        Annotated with `name`. A sample without a value gets no edges.
    name : str

    Returns
    -------
    DataFrame of bool, samples × samples

    Examples
    --------
    >>> from skfrna import annotate
    >>> counts = pd.DataFrame({"ESR1": [5, 9, 7]}, index=list("abc"))
    >>> X = annotate(counts, pd.Series(["P1", "P2", "P1"], counts.index, name="patient"))
    >>> annotation_graph(X, "patient").loc["a"].tolist()
    [False, False, True]
    """
    codes = pd.factorize(annotation(X, name, allow_missing=True))[0]
    joined = np.equal(codes[:, None], codes, out=_empty_graph(len(codes)), where=codes >= 0)
    np.fill_diagonal(joined, False)
    return pd.DataFrame(joined, sample_ids(X), sample_ids(X), copy=False)


def _nearest(X: Any, points: np.ndarray, n_neighbors: int, metric: str, usable: np.ndarray) -> pd.DataFrame:
    positions = np.flatnonzero(usable)
    check_number("n_neighbors", n_neighbors, 1, len(positions) - 1, whole=True)
    joined = _empty_graph(len(points))
    rows, columns = (positions[end] for end in kneighbors_graph(points[usable], n_neighbors, metric=metric).nonzero())
    joined[rows, columns] = joined[columns, rows] = True
    return pd.DataFrame(joined, sample_ids(X), sample_ids(X), copy=False)


def _empty_graph(size: int) -> np.ndarray:
    require_memory(size**2, f"A graph of {size} samples", 'Use graph="knn", which holds only its edges.')
    return np.zeros((size, size), bool)
