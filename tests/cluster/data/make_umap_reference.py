"""Write umap_reference.npz: umap-learn's graph, and its layouts' trustworthiness, on simulated data.

Importing umap-learn compiles for most of a minute, so the tests read its answers from that file.
"""

from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist


def trustworthiness(X, apart, k=15):
    """How far the k nearest neighbours under the distances `apart` are also near in `X`."""
    n, ranks = len(X), cdist(X, X).argsort(axis=1).argsort(axis=1)
    nearest = (apart + np.diag(np.full(n, np.inf))).argsort(axis=1)[:, :k]
    excess = (np.take_along_axis(ranks, nearest, axis=1) - k).clip(0).sum()
    return 1 - 2 * excess / (n * k * (2 * n - 3 * k - 1))


def distances(layout, output_metric):
    """Distances, or values in their order, between umap-learn's coordinates."""
    a, b = layout.T.astype(float)
    if output_metric == "haversine":
        layout = np.c_[np.sin(a) * np.cos(b), np.sin(a) * np.sin(b), np.cos(a)]
    if output_metric == "hyperboloid":
        t = np.sqrt(1 + a**2 + b**2)
        return np.outer(t, t) - layout @ layout.T
    return cdist(layout, layout)


if __name__ == "__main__":
    import umap

    rng = np.random.default_rng(0)
    latent = rng.normal(size=(250, 5)) + 2 * rng.normal(size=(4, 5))[np.arange(250) % 4]
    X = (latent @ rng.normal(size=(5, 16)) + rng.normal(size=(250, 16))).astype(np.float32)
    answers = {"X": X, "version": umap.__version__}
    for metric in ("euclidean", "cosine", "correlation", "manhattan"):
        model = umap.UMAP(10, metric=metric, transform_mode="graph", compatibility_layout=True).fit(X[:60])
        answers[f"{metric}_graph"] = model.graph_.toarray()
    for geometry, name in {"euclidean": "euclidean", "spherical": "haversine", "hyperbolic": "hyperboloid"}.items():
        models = [umap.UMAP(15, output_metric=name, random_state=s, compatibility_layout=True) for s in range(3)]
        answers[geometry] = np.mean([trustworthiness(X, distances(m.fit_transform(X), name)) for m in models])
    np.savez_compressed(Path(__file__).with_name("umap_reference.npz"), **answers)
