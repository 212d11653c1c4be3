"""The subtype estimators beside a loop over umap-learn, hdbscan, scikit-learn and SciPy.

``python benchmarks/subtypes.py accuracy`` prints the figures of docs/subtypes.md from the cohorts in SKFRNA_DATA.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Case, Estimate, Work, duration, extrapolated, report, seconds, seconds_and_peak
from scipy import stats
from sklearn.cluster import DBSCAN, OPTICS, AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from skfrna import CentroidSubtyper, ConsensusUMAPClusterer, ConsensusUMAPSearch, annotate
from skfrna.cluster import annotation_agreement, marker_genes, reproducibility_curve, resampling_stability

OUTPUT_METRICS = {"euclidean": "euclidean", "spherical": "haversine", "hyperbolic": "hyperboloid"}
PANEL, USUAL, LARGE = (40, 300), (400, 2000), (4000, 2000)
LOOP = "umap-learn and hdbscan loop*"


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


def peer_estimate(work: Work, factor: float) -> Estimate:
    """`extrapolated`, once umap-learn has compiled its kernels."""
    return Estimate(lambda: warm_up() or extrapolated(work, factor).seconds())


@cache
def warm_up() -> None:
    for geometry in OUTPUT_METRICS:
        peer_run(simulate(*PANEL)[0], geometry)


def peer_sweep_run(X: pd.DataFrame, geometry: str) -> None:
    """One layout at the sweep's middle neighbour count, and its four clusterings."""
    layout = peer_run(X, geometry, min(55, len(X) // 2)).embedding_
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


def consensus(X: pd.DataFrame, subtype: np.ndarray) -> Iterator[Case]:
    model, run, one = ConsensusUMAPClusterer(random_state=0), partial(peer_run, X), X[:1]
    yield Case("`ConsensusUMAPClusterer.fit`", lambda: model.fit(X), LOOP, peer_estimate(run, 100))
    # Fitted on first use, so that a run of other rows does not pay for them.
    fitted, umap = cache(lambda: model.fit(X)), cache(run)
    if len(X) < LARGE[0]:
        ours, peer = lambda: fitted().predict(one), lambda: umap().transform(one)
        yield Case("`predict`, one sample", ours, "one UMAP.transform", peer)
        for geometry in OUTPUT_METRICS:
            single = ConsensusUMAPClusterer(100, 15, geometry, metric="euclidean", random_state=0)
            peer = peer_estimate(partial(run, geometry), 100)
            yield Case(f"`fit` on one graph, {geometry}", partial(single.fit, X), LOOP, peer)
        ours = partial(reproducibility_curve, model, X, n_repeats=2)
        yield Case("`reproducibility_curve`, two repeats", ours, LOOP, peer_estimate(run, 200))
        ours, peer = (
            partial(resampling_stability, model, X, subtype, n_resamples=2),
            partial(peer_run, X[len(X) // 5 :]),
        )
        yield Case("`resampling_stability`, two resamples", ours, LOOP, peer_estimate(peer, 200))
        ours = partial(ConsensusUMAPSearch([min(55, len(X) // 2)], random_state=0).fit, X)
        peer = peer_estimate(lambda: [peer_sweep_run(X, geometry) for geometry in OUTPUT_METRICS], 100)
        yield Case("`ConsensusUMAPSearch`, one neighbour count", ours, "that loop, sharing layouts*", peer)


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    X, subtype = simulate(n_samples, n_genes)
    yield from consensus(X, subtype)

    # A published signature has tens of genes.
    panel, one = X.iloc[:, :50], X.iloc[:1, :50]
    centroids, centre = CentroidSubtyper().fit(panel, subtype).centroids_, panel.median()
    subtyper, name = CentroidSubtyper(centroids, centre).fit(panel), "SciPy spearmanr"
    ours, peer = lambda: subtyper.fit(panel).predict(panel), lambda: peer_calls(panel, centroids)
    yield Case("`CentroidSubtyper`, 50 genes", ours, name, peer)
    yield Case("The same, one sample", lambda: subtyper.predict(one), name, lambda: peer_calls(one, centroids, centre))
    yield Case(
        "`marker_genes`", lambda: marker_genes(X, subtype), "SciPy mannwhitneyu", lambda: peer_markers(X, subtype)
    )

    counts, batch = (2**X).round(), pd.Series(np.arange(len(X)) % 3, name="batch")
    ours = partial(annotation_agreement, annotate(counts, batch), subtype)
    yield Case("`annotation_agreement`", ours, "SciPy, pandas", partial(peer_agreement, counts, batch, subtype))


def scaling(sizes: tuple[int, ...] = (5000, 20_000), cohort: int = 1000) -> Iterator[str]:
    """Time and memory on large cohorts, the gain from a second core, and the full sweep."""
    for n_samples in sizes:
        time, peak = seconds_and_peak(partial(ConsensusUMAPClusterer(random_state=0).fit, simulate(n_samples, 500)[0]))
        yield f"- `fit`, {n_samples:,} × 500: {duration(time)}, {peak:,.0f} MB."
    for shape in (USUAL, LARGE):
        fits = [partial(ConsensusUMAPClusterer(n_jobs=n, random_state=0).fit, simulate(*shape)[0]) for n in (1, 2)]
        one, two = np.min([[seconds(fit) for fit in fits] for _ in range(3)], axis=0)
        yield f"- A second core gives {one / two:.1f}× at {shape[0]:,} samples."
    X, _ = simulate(cohort, 1000)
    ours = 19 * seconds(partial(ConsensusUMAPSearch([55], random_state=0).fit, X))
    layouts = 1900 * sum(seconds(partial(peer_run, X, geometry, 55)) for geometry in OUTPUT_METRICS)
    shared = 1900 * sum(seconds(partial(peer_sweep_run, X, geometry)) for geometry in OUTPUT_METRICS)
    # The paper's algorithm embeds anew for each of the four clusterers.
    plain = shared + 3 * layouts
    yield (
        f"- The full sweep, {cohort:,} × 1,000: {ours / 60:.1f} min*. The paper's loop takes {plain / 3600:.0f} h* "
        f"({plain / ours:.0f}×), and one that shares its layouts {shared / 3600:.0f} h* ({shared / ours:.0f}×)."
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
    if sys.argv[1:] == ["accuracy"]:
        print(*accuracy(), sep="\n")
    else:
        with threadpool_limits(1):
            report(cases, (PANEL, USUAL, LARGE), scaling)
