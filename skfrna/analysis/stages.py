"""A study's analysis, stage by stage."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from skfrna.analysis import confounding, genes, modules, risk, subtypes
from skfrna.analysis.discovery import DiscoveryCohort, discovery_cohort
from skfrna.analysis.outcome import StudyOutcome, read_outcome, record_labels
from skfrna.analysis.preparation import prepare_expression
from skfrna.analysis.results import Results, Tables
from skfrna.analysis.screening import Given, is_tissue
from skfrna.analysis.settings import Settings, excluded_by_cohort
from skfrna.analysis.traits import depth_name, traits_of
from skfrna.analysis.validation_cohorts import DISCOVERY, ValidationCohort, shared_genes, validation_cohorts
from skfrna.cohort import sample_ids
from skfrna.decisions import announce, decision_table, readable_table, record, recording
from skfrna.runtime.blas import one_blas_thread
from skfrna.typing import Model


# One BLAS thread, so that the results do not depend on the number of cores.
@one_blas_thread()
def analyse(X: Given, validation_data: Mapping[str, Given], settings: Settings) -> Results:
    """Check the input, then run each stage that was asked for."""
    with recording() as decisions:
        study = _read_input(X, validation_data, settings)
        # Before the long fits, since a fold without events or a comparison that cannot be estimated is refused.
        splits = risk.plan_folds(study) if settings.runs("risk") else None
        if settings.runs("comparison"):
            study.tables.update(genes.compare_groups(study.samples, study.gene_sets, settings))
        if settings.runs("subtypes"):
            study.tables.update(subtypes.known_subtypes(study.samples, settings))
        announce(decisions)
        n_announced = len(decisions)

        cross_validation = nullcontext() if splits is None else risk.folds_meanwhile(study, splits)
        progress = tqdm(desc="Preparing", total=4, disable=settings.quiet, bar_format="{desc:<12}{bar:30} {elapsed}")

        def begin(stage: str) -> None:
            progress.set_description_str(stage)
            progress.update()

        with cross_validation as wait_for_folds, progress:
            study = _prepare(study)
            with modules.network_meanwhile(study.expression, settings) as wait_for_network:
                begin("Subtypes")
                study = _find_subtypes(study)
                begin("Modules")
                study = _describe_modules(study, wait_for_network())
            begin("Risk")
            if splits is not None and wait_for_folds is not None:
                study = risk.with_risk_model(study, splits, wait_for_folds)
            begin("Fitted")
    announce(decisions[n_announced:])
    tables = study.tables | genes.with_symbols(study.tables, study.symbols) | {"decisions": readable_table(decisions)}
    return replace(study, decisions=decision_table(decisions), tables=tables)


def _read_input(X: Given, validation_data: Mapping[str, Given], settings: Settings) -> Results:
    settings.check()
    samples = discovery_cohort(X, settings, excluded_by_cohort(settings.exclude, validation_data)[""])
    outcome = None if settings.outcome is None else _outcome_of_tumours(samples, settings)
    cohorts = validation_cohorts(validation_data, samples, outcome, settings)
    if settings.common_genes:
        samples = replace(samples, X=shared_genes(samples.X, cohorts))
    return Results(
        settings=settings,
        samples=samples,
        outcome=outcome,
        cohorts=cohorts,
        symbols=genes.human_symbols(samples.X.columns),
        gene_sets=genes.gene_sets_for(samples, settings),
        tables=_sample_tables(samples, cohorts) | ({"outcome_labels": outcome.roles} if outcome else {}),
    )


def _outcome_of_tumours(samples: DiscoveryCohort, settings: Settings) -> StudyOutcome:
    """The outcome. Normal tissue that is only there to be compared with has none."""
    outcome = read_outcome(samples.X, settings)
    record_labels(outcome)
    if settings.keep_normals or is_tissue(samples.X, str(settings.outcome), samples.normals):
        return outcome
    record("left out", "samples of the risk model", samples.normals, "normal tissue", "keep_normals")
    is_tumour = ~sample_ids(samples.X).astype(str).isin(samples.normals)
    table = outcome.table.copy()
    table.loc[~is_tumour, table.columns.intersection(["event", "time"])] = None
    return replace(outcome, table=table, used=outcome.used & is_tumour)


def _sample_tables(samples: DiscoveryCohort, cohorts: Mapping[str, ValidationCohort]) -> Tables:
    """Quality, near copies and the samples left out."""
    tables = {"sample_qc": samples.qc}
    if samples.control_qc is not None:
        tables["control_qc"] = samples.control_qc
    copies = {DISCOVERY: samples.copies.assign(copy_cohort=DISCOVERY)}
    copies |= {name: cohort.copies for name, cohort in cohorts.items()}
    left_out = {DISCOVERY: samples.left_out} | {name: cohort.left_out for name, cohort in cohorts.items()}
    for name, parts in {
        "near_copies": {cohort: pairs.set_index("sample_id") for cohort, pairs in copies.items() if len(pairs)},
        "left_out": {cohort: reasons.to_frame() for cohort, reasons in left_out.items() if len(reasons)},
    }.items():
        if parts:
            tables[name] = pd.concat(parts, names=["cohort", "sample"])
    return tables


def _prepare(study: Results) -> Results:
    runs = study.settings.runs
    if runs("subtypes") or runs("modules"):
        study.tables.update(genes.score_samples(study.samples, study.settings))
    elif not (runs("denoising") or runs("risk")):
        return study
    preparation, expression, tables = prepare_expression(study.samples, study.settings)
    return replace(study, preparation=preparation, expression=expression, tables=study.tables | tables)


def _find_subtypes(study: Results) -> Results:
    samples, settings, logs = study.samples, study.settings, study.expression
    if not settings.runs("subtypes"):
        return study
    clusterer: Model = subtypes.find_subtypes(logs, samples, settings)
    traits, labels = traits_of(study), clusterer.labels_
    tables = study.tables | subtypes.subtype_tables(samples, clusterer, traits, settings)
    if clusterer.n_clusters_ > 1:
        tables |= genes.subtype_markers(samples, study.gene_sets, labels, settings)
        tables |= subtypes.subtype_microenvironment(samples, labels, tables.get("microenvironment"))
        tables |= subtypes.subtype_survival(labels, study.outcome)
        tables |= subtypes.replicate_subtypes(logs, labels, study.cohorts, settings)
    tables |= confounding.subtype_confounding(study, tables["subtypes"]["cluster"])
    return replace(study, clusterer=clusterer, subtype_model=study.prepared_for(clusterer), tables=tables)


def _describe_modules(study: Results, network: Model | None) -> Results:
    settings, logs = study.settings, study.expression
    if network is None:
        return study
    traits = traits_of(study)
    if study.samples.are_counts:
        traits = traits.assign(**{depth_name(settings): np.log10(study.samples.qc["depth"])})
    tables = modules.module_tables(network, logs, traits, study.outcome, study.tables.get("microenvironment"))
    tables |= modules.module_enrichment(network, study.gene_sets)
    tables |= modules.preserve_modules(network, logs, study.cohorts, settings)
    return replace(study, network=network, tables=study.tables | tables)
