import numpy as np
import pytest


@pytest.fixture(scope="session")
def groups():
    """Make Gaussian groups of the given sizes, as (X, labels)."""

    def make(sizes=(50, 40, 30), n_genes=50, spacing=3.0, seed=0):
        rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
        centres = spacing * rng.normal(size=(len(sizes), n_genes))
        return centres[labels] + rng.normal(size=(len(labels), n_genes)), labels

    return make


@pytest.fixture(scope="session")
def geodesics():
    """The textbook distance matrix of points in a geometry."""

    def distances(points, geometry):
        points = np.asarray(points, dtype=float)
        if geometry == "euclidean":
            return np.linalg.norm(points[:, None] - points, axis=2)
        if geometry == "spherical":
            points = points / np.linalg.norm(points, axis=1, keepdims=True)
            return np.arccos(np.clip(points @ points.T, -1, 1))
        t = np.sqrt(1 + (points[:, 1:] ** 2).sum(axis=1))
        return np.arccosh(np.maximum(np.outer(t, t) - points[:, 1:] @ points[:, 1:].T, 1))

    return distances
