"""A study's co-expression modules, and the tables that describe them and put them to the test."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import skfrna
from skfrna.analysis.results import Results
from skfrna.analysis.settings import Settings
from skfrna.analysis.traits import depth_name, has_few_levels, traits_of
from skfrna.analysis.validation_cohorts import in_each_cohort
from skfrna.coexpression import module_preservation
from skfrna.cohort import drop_annotations
from skfrna.enrichment import enrich
from skfrna.exceptions import NoModuleError
from skfrna.prognosis import time_to_recurrence
from skfrna.runtime import meanwhile, worker_count
from skfrna.typing import Model

# Zsummary needs only the mean and the spread of its null distribution.
_PERMUTATIONS = 50


def unfitted_network(settings: Settings) -> Model:
    """The study's `WGCNATransformer`."""
    # Starting a GPU takes longer than a network of the usual size, so one is used only if it is named.
    device = None if settings.device in ("auto", "cpu") else settings.device
    return skfrna.WGCNATransformer(min_module_size=settings.min_module_size, device=device, n_jobs=settings.jobs)


def find_modules(logs: pd.DataFrame, settings: Settings) -> Model | None:
    """The fitted `WGCNATransformer`; None if it has no module."""
    try:
        return unfitted_network(settings).fit(logs)
    except NoModuleError:
        return None


def network_meanwhile(
    logs: pd.DataFrame | None, settings: Settings
) -> AbstractContextManager[Callable[[], Model | None]]:
    """Start `find_modules` beside the caller's work, if it is asked for. It yields the function that waits for it."""
    if logs is None or not settings.runs("modules"):
        return nullcontext(lambda: None)
    return meanwhile(partial(find_modules, logs, settings), in_parallel=worker_count(settings.jobs) > 1)


def with_modules(study: Results, network: Model | None) -> Results:
    """`study` with the modules, what they are made of, what they go with, and whether other cohorts have them."""
    if network is None:
        return study
    logs, outcome, traits = study.expression, study.outcome, traits_of(study)
    meta_genes = network.transform(logs)
    tables = study.tables | {
        "modules": network.summary_.drop(columns=["label", "hex"]),
        "module_genes": network.genes_,
        "meta_genes": drop_annotations(meta_genes),
    }
    if study.samples.are_counts:
        traits = traits.assign(**{depth_name(study.settings): np.log10(study.samples.qc["depth"])})
    # Patient ids and the like are no traits.
    usable = [name for name, trait in traits.items() if has_few_levels(trait) or trait.dtype.kind in "fiu"]
    if usable:
        tables["module_traits"] = network.trait_correlations(logs, traits[usable])
    if "microenvironment" in tables:
        tables["module_microenvironment"] = network.trait_correlations(logs, tables["microenvironment"])
    if outcome is not None and outcome.kind != "class":
        tests = time_to_recurrence(meta_genes, outcome.table["time"], outcome.table["event"])
        tables["module_survival"] = tests.rename_axis("module")
    # A gene that the filter dropped must not be sought under an alias.
    in_network = set(network.feature_names_in_)
    sets = {name: [gene for gene in genes if gene in in_network] for name, genes in study.gene_sets.items()}
    if any(sets.values()):
        tables["enrichment"] = enrich(network, sets)
    test = partial(module_preservation, network, logs, n_permutations=_PERMUTATIONS, random_state=study.settings.seed)
    tables |= in_each_cohort(study.cohorts, "module_preservation", test)
    return replace(study, network=network, tables=tables)
