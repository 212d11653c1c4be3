import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from skfrna.cluster import ConsensusUMAPClusterer
from skfrna.cluster.embedding.geometry import GEOMETRIES
from skfrna.cluster.graph import neighbors
from skfrna.cluster.graph.cohort_views import view_cohort
from skfrna.cluster.graph.fuzzy import neighbour_sums

DATA = Path(__file__).with_name("data")
UMAP = np.load(DATA / "umap_reference.npz")
trustworthiness = runpy.run_path(DATA / "make_umap_reference.py")["trustworthiness"]


def graph_of(X, metric="euclidean", n_neighbors=10):
    return view_cohort(X, lambda: np.arange(len(X)), None).graphs([metric], [n_neighbors], None)[metric, n_neighbors]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "manhattan"])
def test_graph_is_umap_learns(metric):
    np.testing.assert_allclose(graph_of(UMAP["X"][:60], metric).toarray(), UMAP[f"{metric}_graph"], atol=1e-3)


def test_centred_and_scaled_cosine_are_the_cosine_of_such_genes():
    X = UMAP["X"].astype(float) + 7
    centred = X - X.mean(axis=0)
    for metric, same in {"centred_cosine": centred, "scaled_cosine": centred / X.std(axis=0)}.items():
        assert abs(graph_of(X, metric) - graph_of(same, "cosine")).max() < 1e-3


def test_neighbour_sums_are_the_matrix_product():
    graph, columns = graph_of(UMAP["X"]), UMAP["X"][:, :11]
    np.testing.assert_allclose(neighbour_sums(graph, columns), graph @ columns, atol=1e-4)


def test_approximate_neighbours_are_nearly_all_exact(groups, monkeypatch):
    monkeypatch.setattr(neighbors, "_CANDIDATES", 500)
    monkeypatch.setattr(neighbors, "_CELL_SIZE", 25)
    X, _ = groups([1200, 500, 300], n_genes=8, spacing=1)
    found = neighbors.nearest_neighbors(X.astype(np.float32), "euclidean", 10, np.arange(len(X))).indices
    exact = cdist(X, X).argsort(axis=1)[:, 1:11]
    assert (found[:, :, None] == exact[:, None]).any(axis=2).mean() > 0.95


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_layouts_lie_on_their_surface_differ_and_are_as_trustworthy_as_umap_learns(geometry, geodesics):
    layouts = ConsensusUMAPClusterer(8, 15, geometry, metric="euclidean", random_state=0).fit(UMAP["X"]).embeddings_
    assert layouts.shape == (8, 250, 2 if geometry == "euclidean" else 3)
    if geometry == "spherical":
        np.testing.assert_allclose(np.linalg.norm(layouts, axis=2), 1, rtol=1e-5)
    if geometry == "hyperbolic":
        np.testing.assert_allclose(layouts[..., 0] ** 2, 1 + (layouts[..., 1:] ** 2).sum(axis=2), rtol=1e-5)
    apart = [geodesics(points, geometry) for points in layouts]
    assert np.mean([trustworthiness(UMAP["X"], matrix) for matrix in apart]) > UMAP[geometry] - 0.01
    assert min(np.abs(apart[0] - other).mean() for other in apart[1:]) > 0.02

    surface = GEOMETRIES[geometry]
    np.testing.assert_allclose(surface.arc(surface.squared_chords(layouts[0], layouts[0])), apart[0], atol=1e-2)
