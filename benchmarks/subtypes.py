"""The subtype estimators beside a loop over umap-learn, hdbscan, scikit-learn and SciPy.

``python benchmarks/subtypes.py accuracy`` prints the figures of docs/subtypes.md from the cohorts in SKFRNA_DATA.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Comparison, seconds, seconds_and_peak
from scipy import stats
from sklearn.cluster import DBSCAN, OPTICS, AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from skfrna import CentroidSubtyper, ConsensusUMAPClusterer, ConsensusUMAPSearch, annotate
from skfrna.cluster import annotation_agreement, marker_genes, reproducibility_curve, resampling_stability

OUTPUT_METRICS = {"euclidean": "euclidean", "spherical": "haversine", "hyperbolic": "hyperboloid"}
PANEL, USUAL, LARGE = (40, 300), (400, 2000), (4000, 2000)
LOOP = "umap-learn + hdbscan loop (from one run)"


def simulate(n_samples: int, n_genes: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Log expression with four subtypes and three gradients."""
    rng, subtype = np.random.default_rng(0), np.arange(n_samples) % 4
    factors = np.c_[2 * np.eye(4)[subtype], rng.normal(0, 0.7, (n_samples, 3))]
    values = 8 + 0.3 * factors @ rng.normal(size=(7, n_genes)) + rng.normal(size=(n_samples, n_genes))
    return pd.DataFrame(values).add_prefix("G"), subtype


def peer_run(X: pd.DataFrame, geometry: str = "euclidean", n_neighbors: int = 15):
    """One run of the paper's method; returns the fitted UMAP."""
    from hdbscan import HDBSCAN
    from umap import UMAP

    with warnings.catch_warnings(action="ignore"):
        umap = UMAP(n_neighbors, output_metric=OUTPUT_METRICS[geometry], random_state=0).fit(X)
        HDBSCAN(min_cluster_size=15).fit(umap.embedding_)
    return umap


def peer_sweep_run(X: pd.DataFrame, geometry: str) -> None:
    """One layout at the sweep's middle neighbour count, and its four clusterings."""
    layout = peer_run(X, geometry, 55).embedding_
    for clusterer in (DBSCAN(), OPTICS(min_samples=15), AgglomerativeClustering(4)):
        clusterer.fit(layout)


def peer_calls(X: pd.DataFrame, centroids: pd.DataFrame, centre: pd.Series | None = None) -> list[int]:
    centred, table = (X - (X.median() if centre is None else centre)).to_numpy(), centroids.to_numpy()
    return [stats.spearmanr(sample, table).statistic[0, 1:].argmax() for sample in centred]


def peer_markers(X: pd.DataFrame, labels: np.ndarray) -> list:
    return [stats.mannwhitneyu(X[labels == label], X[labels != label]) for label in np.unique(labels)]


def peer_agreement(counts: pd.DataFrame, batch: pd.Series, labels: np.ndarray) -> tuple:
    table, depths = pd.crosstab(labels, batch), [depth for _, depth in counts.sum(axis=1).groupby(labels)]
    by_level = stats.chi2_contingency(table), stats.contingency.association(table), adjusted_rand_score(batch, labels)
    return by_level, stats.kruskal(*depths)


def compare_at(shape: tuple[int, int]) -> Iterator[Comparison]:
    (X, subtype), size = simulate(*shape), "{} × {}".format(*shape)
    model, run = ConsensusUMAPClusterer(random_state=0), seconds(partial(peer_run, X))
    yield Comparison("ConsensusUMAPClusterer.fit", size, seconds(lambda: model.fit(X)), LOOP, 100 * run)

    centroids = CentroidSubtyper().fit(X, subtype).centroids_
    # A published signature has tens of genes.
    panel = X.iloc[:, :50]
    ours = seconds(lambda: CentroidSubtyper(centroids[:50], panel.median()).fit(panel).predict(panel), 3)
    peer = seconds(lambda: peer_calls(panel, centroids[:50]))
    yield Comparison("CentroidSubtyper, fit and predict", f"{len(X)} × 50", ours, "SciPy spearmanr loop", peer)

    ours, peer = seconds(lambda: marker_genes(X, subtype), 2), seconds(lambda: peer_markers(X, subtype))
    yield Comparison("marker_genes", size, ours, "SciPy mannwhitneyu per cluster", peer)
    counts, batch = (2**X).round(), pd.Series(np.arange(len(X)) % 3, name="batch")
    annotated = annotate(counts, batch)
    ours = seconds(lambda: annotation_agreement(annotated, subtype), 3)
    peer = seconds(lambda: peer_agreement(counts, batch, subtype), 3)
    yield Comparison("annotation_agreement", size, ours, "pandas + SciPy", peer)
    if shape != USUAL:
        return

    one, centre, umap = X[:1], panel.median(), peer_run(X)
    ours, peer = seconds(lambda: model.predict(one), 5), seconds(lambda: umap.transform(one), 3)
    yield Comparison("ConsensusUMAPClusterer.predict", f"1 × {shape[1]}", ours, "one UMAP.transform", peer)
    one, table = panel[:1], centroids[:50]
    subtyper = CentroidSubtyper(table, centre).fit(panel)
    ours, peer = seconds(lambda: subtyper.predict(one), 9), seconds(lambda: peer_calls(one, table, centre), 9)
    yield Comparison("CentroidSubtyper.predict", "1 × 50", ours, "SciPy spearmanr", peer)
    for geometry in OUTPUT_METRICS:
        single = ConsensusUMAPClusterer(100, 15, geometry, metric="euclidean", random_state=0)
        ours, peer = seconds(partial(single.fit, X)), 100 * seconds(partial(peer_run, X, geometry))
        yield Comparison(f"ConsensusUMAPClusterer.fit, one graph, {geometry}", size, ours, LOOP, peer)
    ours = seconds(lambda: reproducibility_curve(model, X, n_repeats=2))
    yield Comparison("reproducibility_curve, 2 repeats", size, ours, LOOP, 200 * run)
    ours = seconds(lambda: resampling_stability(model, X, subtype, n_resamples=2))
    peer = 200 * seconds(partial(peer_run, X[: int(0.8 * len(X))]))
    yield Comparison("resampling_stability, 2 resamples", size, ours, LOOP, peer)
    ours = seconds(lambda: ConsensusUMAPSearch([55], random_state=0).fit(X))
    peer = 100 * sum(seconds(partial(peer_sweep_run, X, geometry)) for geometry in OUTPUT_METRICS)
    yield Comparison(
        "ConsensusUMAPSearch.fit, one neighbour count", size, ours, "loop sharing layouts (from 3 runs)", peer
    )


def warm_up() -> None:
    X, _ = simulate(*PANEL)
    ConsensusUMAPSearch([10], n_embeddings=1).fit(X)
    for geometry in OUTPUT_METRICS:
        peer_run(X, geometry)


def comparisons() -> Iterator[Comparison]:
    """Each estimator and function beside its peer, on one core."""
    warm_up()
    with threadpool_limits(1):
        for shape in (PANEL, USUAL, LARGE):
            yield from compare_at(shape)


def scaling(sizes: tuple[int, ...] = (5000, 20_000), cohort: int = 1000) -> Iterator[str]:
    """Time and memory on large cohorts, the gain from a second core, and the full sweep."""
    warm_up()
    with threadpool_limits(1):
        for n_samples in sizes:
            time, peak = seconds_and_peak(
                partial(ConsensusUMAPClusterer(random_state=0).fit, simulate(n_samples, 500)[0])
            )
            yield f"ConsensusUMAPClusterer.fit, {n_samples} × 500, one core: {time:.1f} s, peak {peak:.2f} GB"
        X, _ = simulate(cohort, 1000)
        one, two = (seconds(partial(ConsensusUMAPClusterer(n_jobs=n, random_state=0).fit, X), 3) for n in (1, 2))
        yield f"ConsensusUMAPClusterer.fit, {cohort} × 1000: {one:.2f} s on one core, {one / two:.2f}× faster on two"
        ours = 19 * seconds(partial(ConsensusUMAPSearch([55], random_state=0).fit, X))
        layouts = 1900 * sum(seconds(partial(peer_run, X, geometry, 55)) for geometry in OUTPUT_METRICS)
        shared = 1900 * sum(seconds(partial(peer_sweep_run, X, geometry)) for geometry in OUTPUT_METRICS)
        # The paper's algorithm embeds anew for each of the four clusterers.
        plain = shared + 3 * layouts
        yield (
            f"The full sweep, {cohort} × 1000, one core: {ours / 60:.1f} min (from one of 19 neighbour counts); "
            f"the paper's loop {plain / 3600:.1f} h (from single runs), {plain / ours:.0f}×; "
            f"a loop that shares its layouts {shared / 3600:.1f} h, {shared / ours:.0f}×"
        )


def accuracy() -> Iterator[str]:
    """Agreement with published subtypes at default settings, between seeds, and at the best of a sweep."""
    folder = Path(os.environ["SKFRNA_DATA"], "subtypes")
    for name, column in {"tcga_brca_blind": "pam50", "tcga_brca": "pam50", "tcga_ov": "subtype"}.items():
        X, meta = (pd.read_csv(next(folder.glob(f"{name}.{part}.*")), index_col=0) for part in ("expr", "meta"))
        ari = partial(adjusted_rand_score, meta[column])
        first, second = (ConsensusUMAPClusterer(random_state=seed).fit_predict(X) for seed in (0, 1))
        told = [ari(KMeans(meta[column].nunique(), n_init=10, random_state=s).fit_predict(X)) for s in range(5)]
        search = ConsensusUMAPSearch([10, 20, 40, 70, 100], n_embeddings=32, random_state=0).fit(X, meta[column])
        results = search.results_
        yield (
            f"{name}: {first.max() + 1} clusters, ARI {ari(first):.3f}, between seeds "
            f"{adjusted_rand_score(first, second):.3f}; k-means told k {np.mean(told):.3f}; sweep's best by ARI "
            f"{results['ari'].max():.3f}, by score {results['ari'][results['score'].idxmax()]:.3f}"
        )


if __name__ == "__main__":
    for part in [accuracy] if sys.argv[1:] == ["accuracy"] else [comparisons, scaling]:
        for line in part():
            print(line, flush=True)
