"""All that a `ConsensusUMAPClusterer` settles before its first run."""

from typing import Any, NamedTuple

from scipy import sparse

from skfrna.cluster import parameters
from skfrna.cluster.consensus import Evidence, Rule
from skfrna.cluster.ensemble import Recipe
from skfrna.cluster.survey import Survey, pooled_graph, survey_cohort


class Plan(NamedTuple):
    """Validated parameters, and the graphs and evidence that no seed changes."""

    metrics: list[str]
    counts: list[int]
    recipe: Recipe
    rule: Rule
    seed: int
    survey: Survey
    graphs: list[sparse.csr_array]
    evidence: Evidence


def plan_fit(clusterer: Any, X: Any) -> Plan:
    """Validate `X` and the parameters of `clusterer`, which records the genes, and survey the cohort."""
    values = parameters.check_expression(clusterer, X, reset=True)
    n_samples, n_genes = values.shape
    metrics = parameters.metric_names(clusterer.metric, n_genes)
    counts = parameters.neighbor_counts(clusterer.n_neighbors, n_samples)
    recipe = parameters.run_recipe(clusterer, clusterer.geometry, [clusterer.clusterer], n_samples)
    rule, seed = parameters.consensus_rule(clusterer, n_samples), parameters.draw_seed(clusterer.random_state)
    survey = survey_cohort(values, metrics, counts, clusterer.n_jobs)
    graphs = survey.graphs(counts)
    evidence = Evidence(pooled_graph(graphs), survey.components, survey.structure)
    return Plan(metrics, counts, recipe, rule, seed, survey, graphs, evidence)
