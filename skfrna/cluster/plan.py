"""All that the clusterer or its sweep settles before the first run, and that no seed changes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from skfrna.cluster.consensus.clusterers import CLUSTERERS, Clusterer, RunSettings
from skfrna.cluster.consensus.resolution import ConsensusRule
from skfrna.cluster.consensus.runs import Runs, run_ensemble
from skfrna.cluster.consensus.spectral import GraphSpectrum
from skfrna.cluster.consensus.structure import StructureTest, judge_structure
from skfrna.cluster.consensus.umap_learn import run_umap_learn
from skfrna.cluster.embedding.geometry import GEOMETRIES, GeometryName
from skfrna.cluster.graph.cohort_views import CohortViews, default_metrics, default_neighbor_counts, sum_of
from skfrna.cluster.graph.views import COMPONENT_METRICS, GeneMetric, Metric
from skfrna.cluster.samples import ChosenSamples, choose_samples
from skfrna.cohort.validation import check_choice, check_number
from skfrna.typing import Cohort, Model, PerSample, Seed

Engine: TypeAlias = Literal["skfrna", "umap-learn"]
NeighborCounts: TypeAlias = int | Sequence[int] | Literal["auto"]
Metrics: TypeAlias = Metric | Sequence[Metric] | Literal["auto"]


@dataclass(frozen=True, kw_only=True)
class FitPlan:
    """Validated parameters, the cohort's views, and a graph for each metric and neighbour count.

    There is one of the `run_settings` for each geometry.
    """

    samples: ChosenSamples
    engine: Engine
    metrics: list[Metric]
    counts: list[int]
    run_settings: list[RunSettings]
    rule: ConsensusRule
    seed: int
    views: CohortViews
    graphs: dict[tuple[Metric, int], sparse.csr_array]

    @cached_property
    def spectrum(self) -> GraphSpectrum:
        """That of the pooled graph."""
        return GraphSpectrum(sum_of(list(self.graphs.values())))

    def test_structure(self) -> StructureTest:
        """Whether the cohort has clusters at all."""
        return judge_structure(self.views.narrow.scores, self.views.patients)

    def run(self, n_runs: int, seed: int, n_jobs: int | None, progress: str | None) -> Runs:
        """Lay the cohort out `n_runs` times in the one geometry, and cluster each layout."""
        [settings] = self.run_settings
        if self.engine == "umap-learn":
            return run_umap_learn(self.views, list(self.graphs), settings, n_runs, seed, n_jobs, progress)
        return run_ensemble(list(self.graphs.values()), settings, n_runs, seed, n_jobs, progress)


def plan_fit(clusterer: Model, X: Cohort, leave_out: PerSample | None = None) -> FitPlan:
    """The plan of a `ConsensusUMAPClusterer`, which is a sweep of one geometry and one clusterer."""
    check_choice("engine", clusterer.engine, get_args(Engine))
    return plan_sweep(clusterer, X, leave_out, [clusterer.geometry], [clusterer.clusterer], clusterer.engine)


def plan_sweep(
    estimator: Model,
    X: Cohort,
    leave_out: PerSample | None,
    geometries: list[GeometryName],
    clusterers: list[Clusterer],
    engine: Engine = "skfrna",
) -> FitPlan:
    """Validate `X` and the parameters of `estimator`, and build the cohort's graphs."""
    samples = choose_samples(estimator, X, leave_out)
    n_samples, n_genes = int(samples.in_fit.sum()), samples.values.shape[1]
    metrics = _metric_names(estimator.metric, n_genes, engine)
    counts = _neighbor_counts(estimator.n_neighbors, n_samples, engine)
    run_settings = [_run_settings(estimator, geometry, clusterers, n_samples) for geometry in geometries]
    rule, seed = _consensus_rule(estimator, n_samples, engine), draw_seed(estimator.random_state)
    views = samples.views(X, estimator.n_jobs)
    return FitPlan(
        samples=samples,
        engine=engine,
        metrics=metrics,
        counts=counts,
        run_settings=run_settings,
        rule=rule,
        seed=seed,
        views=views,
        graphs=views.graphs(metrics, counts, estimator.n_jobs),
    )


def as_list(name: str, value: object) -> list[Any]:
    """A parameter that takes one value or several, as a list. The caller checks what they are."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise ValueError(f"{name} must not be empty.")
    return values


def _neighbor_counts(n_neighbors: NeighborCounts, n_samples: int, engine: Engine) -> list[int]:
    """The distinct neighbour counts asked for, none above the cohort's size."""
    if isinstance(n_neighbors, str) and n_neighbors == "auto":
        # The paper keeps umap-learn's default.
        return default_neighbor_counts(n_samples) if engine == "skfrna" else [min(15, n_samples)]
    counts: list[int] = as_list("n_neighbors", n_neighbors)
    for count in counts:
        check_number("n_neighbors", count, 2, whole=True)
    return list(dict.fromkeys(min(int(count), n_samples) for count in counts))


def _metric_names(metric: Metrics, n_genes: int, engine: Engine) -> list[Metric]:
    """The distinct metrics asked for."""
    if isinstance(metric, str) and metric == "auto":
        return default_metrics(n_genes) if engine == "skfrna" else ["euclidean"]
    metrics, choices = as_list("metric", metric), COMPONENT_METRICS + get_args(GeneMetric)
    for name in metrics:
        check_choice("metric", name, choices)
    return list(dict.fromkeys(choices[choices.index(name)] for name in metrics))


def _consensus_rule(estimator: Model, n_samples: int, engine: Engine) -> ConsensusRule:
    """The validated parameters of the consensus step."""
    n_clusters, refine = estimator.n_clusters, estimator.refine
    if isinstance(n_clusters, str):
        check_choice("n_clusters, unless None or a number,", n_clusters, ["modal"])
    elif n_clusters is not None:
        check_number("n_clusters", n_clusters, 1, n_samples, whole=True)
    check_choice("refine", bool(refine) if isinstance(refine, np.bool_) else refine, [True, False, "auto"])
    if estimator.min_structure is not None:
        check_number("min_structure", estimator.min_structure, 0)
    return ConsensusRule(
        n_clusters="modal" if n_clusters is None and engine == "umap-learn" else n_clusters,
        refine=engine == "skfrna" if isinstance(refine, str) else bool(refine),
        min_structure=estimator.min_structure,
        min_cluster_size=estimator.min_cluster_size,
    )


def _run_settings(estimator: Model, geometry: GeometryName, clusterers: list[Clusterer], n_samples: int) -> RunSettings:
    """The validated parameters of each run."""
    check_number("n_embeddings", estimator.n_embeddings, 1, whole=True)
    check_choice("geometry", geometry, GEOMETRIES)
    for clusterer in clusterers:
        if not hasattr(clusterer, "fit_predict") or isinstance(clusterer, type):
            check_choice("clusterer, unless an estimator with fit_predict,", clusterer, CLUSTERERS)
    if estimator.min_cluster_size is not None:
        check_number("min_cluster_size", estimator.min_cluster_size, 2, n_samples, whole=True)
    n_clusters = None if isinstance(estimator.n_clusters, str) else estimator.n_clusters
    return RunSettings(geometry, clusterers, estimator.min_cluster_size, n_clusters)


def draw_seed(random_state: Seed) -> int:
    """One integer from which every run's stream follows. An integer stands for itself."""
    generator = check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int((np.random.RandomState() if random_state is None else generator).randint(2**31 - 1))
