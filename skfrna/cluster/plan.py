"""All that a `ConsensusUMAPClusterer` settles before its first run, and that no seed changes."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from skfrna.cluster import parameters
from skfrna.cluster.consensus.resolution import Rule
from skfrna.cluster.consensus.runs import Runs, RunSettings, run_ensemble
from skfrna.cluster.consensus.spectral import GraphSpectrum
from skfrna.cluster.consensus.umap_learn import run_umap_learn
from skfrna.cluster.graph.cohort_views import CohortViews, sum_of, view_cohort
from skfrna.cluster.graph.flat import FlatRule, learn_flat_rule
from skfrna.cluster.graph.views import Metric
from skfrna.cohort.patients import patient_codes
from skfrna.cohort.validation import check_choice
from skfrna.exceptions import InputError
from skfrna.typing import BoolArray, Cohort, FloatArray, IntArray, Model, PerSample


class ChosenSamples(NamedTuple):
    """A cohort's values, which of its samples take part in the fit, and the rule that found its failed libraries."""

    values: FloatArray
    in_fit: BoolArray
    flat_rule: FlatRule | None

    def views(self, X: Cohort, n_jobs: int | None) -> CohortViews:
        """The views of the samples that take part. `X` is the cohort as it was given, with its annotations."""
        values = self.values if self.in_fit.all() else self.values[self.in_fit]
        annotated = X if isinstance(X, pd.DataFrame) else self.values
        return view_cohort(values, partial(_patients, annotated, self.in_fit), n_jobs)

    def spread(self, fitted: np.ndarray, fill: float, axis: int = -1) -> np.ndarray:
        """An array over the samples in the fit, with `fill` for the others along `axis`."""
        if self.in_fit.all():
            return fitted
        before = np.cumsum(self.in_fit)[~self.in_fit]
        return np.insert(fitted, before, fill, axis=axis)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Validated parameters, the cohort's views, and a graph for each metric and neighbour count."""

    samples: ChosenSamples
    engine: parameters.Engine
    metrics: list[Metric]
    counts: list[int]
    recipe: RunSettings
    rule: Rule
    seed: int
    views: CohortViews
    graphs: dict[tuple[Metric, int], sparse.csr_array]
    spectrum: GraphSpectrum

    def run(self, n_runs: int, seed: int, n_jobs: int | None, progress: str | None) -> Runs:
        """Lay the cohort out `n_runs` times, and cluster each layout."""
        if self.engine == "umap-learn":
            return run_umap_learn(self.views, list(self.graphs), self.recipe, n_runs, seed, n_jobs, progress)
        return run_ensemble(list(self.graphs.values()), self.recipe, n_runs, seed, n_jobs, progress)


def choose_samples(estimator: Model, X: Cohort, leave_out: PerSample | None) -> ChosenSamples:
    """Validate `X` for the ``fit`` of `estimator`, which records the genes, and set the failed libraries aside."""
    values = parameters.check_expression(estimator, X, reset=True)
    wanted = parameters.check_leave_out(X, values, leave_out)
    flat_rule = learn_flat_rule(values, np.sum(~np.isnan(values), axis=1) > 0)
    in_fit = wanted & ~flat_rule.marks(values) if flat_rule else wanted
    if in_fit.sum() < parameters.SMALLEST_COHORT:
        raise InputError(
            f"Only {in_fit.sum()} samples can be clustered, and {parameters.SMALLEST_COHORT} are needed. "
            "The others have about the same value for every gene, as failed libraries do."
        )
    return ChosenSamples(values, in_fit, flat_rule)


def plan_fit(clusterer: Model, X: Cohort, leave_out: PerSample | None = None) -> Plan:
    """Validate `X` and the parameters of `clusterer`, and build the cohort's graphs."""
    samples, engine = choose_samples(clusterer, X, leave_out), clusterer.engine
    n_samples, n_genes = int(samples.in_fit.sum()), samples.values.shape[1]
    check_choice("engine", engine, get_args(parameters.Engine))
    metrics = parameters.metric_names(clusterer.metric, n_genes, engine)
    counts = parameters.neighbor_counts(clusterer.n_neighbors, n_samples, engine)
    recipe = parameters.run_recipe(clusterer, clusterer.geometry, [clusterer.clusterer], n_samples)
    rule = parameters.consensus_rule(clusterer, n_samples, engine)
    seed = parameters.draw_seed(clusterer.random_state)
    views = samples.views(X, clusterer.n_jobs)
    graphs = views.graphs(metrics, counts, clusterer.n_jobs)
    return Plan(
        samples=samples,
        engine=engine,
        metrics=metrics,
        counts=counts,
        recipe=recipe,
        rule=rule,
        seed=seed,
        views=views,
        graphs=graphs,
        spectrum=GraphSpectrum(sum_of(list(graphs.values()))),
    )


def _patients(X: Cohort, in_fit: BoolArray) -> IntArray:
    return patient_codes(X)[in_fit]
