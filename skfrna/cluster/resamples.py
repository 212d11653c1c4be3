"""Whether clusters are found again in subsets of the patients (Monti et al. 2003; Hennig 2007)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from skfrna.cluster.consensus.resolution import ConsensusRule, choose_k
from skfrna.cluster.consensus.spectral import GraphSpectrum
from skfrna.cluster.consensus.structure import MIN_STRUCTURE, judge_structure
from skfrna.cluster.embedding.lanes import WIDTH
from skfrna.cluster.graph.cohort_views import CohortViews
from skfrna.cluster.graph.views import COMPONENT_METRICS, Metric
from skfrna.cluster.plan import FitPlan
from skfrna.numerics.blocks import take_genes
from skfrna.runtime import run_tasks
from skfrna.runtime.blas import one_blas_thread
from skfrna.typing import FloatArray, IntArray

# The share of the patients in a resample, as in Monti et al. and ConsensusClusterPlus.
FRACTION = 0.8


def draw_subsets(
    patients: IntArray, n_resamples: int, rng: np.random.Generator, fraction: float = FRACTION
) -> list[IntArray]:
    """The rows of random subsets of the patients.

    As in repeated cross-validation, the patients take turns at being left out, so that all are drawn about as often.
    """
    names = np.unique(patients)
    subsets: list[IntArray] = []
    n_out = len(names) - round(fraction * len(names))
    n_turns = max(round(len(names) / max(n_out, 1)), 1)
    for resample in range(n_resamples):
        names = np.roll(names, -n_out) if resample % n_turns else rng.permutation(names)
        subsets.append(np.flatnonzero(np.isin(patients, names[n_out:])))
    return subsets


def best_jaccard(codes: IntArray, again: IntArray, n_clusters: int) -> FloatArray:
    """For each cluster, its Jaccard index with its best match in `again`; NaN if the subset has none of its samples."""
    table = np.zeros((n_clusters + 1, again.max() + 2))
    np.add.at(table, (codes + 1, again + 1), 1)
    sizes = table.sum(axis=1)
    union = np.maximum(sizes[:, None] + table.sum(axis=0) - table, 1)
    return np.where(sizes > 0, (table / union)[:, 1:].max(axis=1, initial=0), np.nan)[1:]


def mean_jaccard(labels: IntArray, resamples: IntArray) -> FloatArray:
    """Each cluster's mean `best_jaccard` over resamples × samples labels, in which -1 is a sample not drawn."""
    each = [best_jaccard(labels[again >= 0], again[again >= 0], labels.max() + 1) for again in resamples]
    return pd.DataFrame(each).mean().to_numpy()


def cluster_resamples(
    plan: FitPlan, run_labels: IntArray, ks: Sequence[int], structure: float, n_resamples: int, n_jobs: int | None
) -> IntArray:
    """Cuts × resamples × samples: each resample at the k that it chooses, then at each of `ks`. -1 is not drawn.

    A resample goes through the steps that decide the labels: its own genes, components, graph, test for structure and
    k. It needs no layouts, since the graph would overrule them.
    """
    views = plan.views
    if set(plan.metrics) <= set(COMPONENT_METRICS):
        # Subsets are then cheap to take, and lose only genes at the margin of the wide choice.
        views = replace(views, values=take_genes(views.values, views.wide_genes.genes).astype(np.float32, order="C"))
    # The test is dear, and a resample keeps about two thirds of the score: at four times the threshold, all would pass.
    is_plain = structure > 4 * max(plan.rule.min_structure or 0, MIN_STRUCTURE)
    rule = plan.rule._replace(min_structure=None) if is_plain else plan.rule
    subsets = draw_subsets(views.patients, n_resamples, np.random.default_rng(plan.seed))
    cut = partial(_cuts, views, plan.metrics, plan.counts, rule, run_labels, ks)
    labels = np.full((1 + len(ks), n_resamples, len(views.patients)), -1, np.int16)
    for resample, cuts in enumerate(run_tasks(cut, [(rows,) for rows in subsets], n_jobs=n_jobs)):
        labels[:, resample, subsets[resample]] = cuts
    return labels


@one_blas_thread()
def _cuts(
    cohort: CohortViews,
    metrics: Sequence[Metric],
    counts: Sequence[int],
    rule: ConsensusRule,
    run_labels: IntArray,
    ks: Sequence[int],
    rows: IntArray,
) -> list[IntArray]:
    views, counts = cohort.of_subset(rows), list(dict.fromkeys(min(count, len(rows)) for count in counts))
    spectrum = GraphSpectrum(views.pooled_graph(metrics, counts, None), WIDTH)
    is_tested = rule.min_structure is not None and not isinstance(rule.n_clusters, int)
    # A tenth of the nulls, since the verdicts are averaged over the resamples.
    structure = judge_structure(views.narrow.scores, views.patients, n_nulls=10).score if is_tested else np.inf
    own = choose_k(run_labels, rule, spectrum, structure)
    return [spectrum.settle(np.clip(k, 1, len(rows))) for k in (own, *ks)]
