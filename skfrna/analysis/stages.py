"""A study's analysis, stage by stage."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

import pandas as pd
from tqdm.auto import tqdm

from skfrna.analysis import genes, modules, risk, subtypes
from skfrna.analysis.outcome import StudyOutcome, read_outcome, record_labels
from skfrna.analysis.preparation import prepare_expression
from skfrna.analysis.results import DISCOVERY, Results, Tables
from skfrna.analysis.screening import Given, StudyCohort, discovery_cohort, is_tissue
from skfrna.analysis.settings import Settings, excluded_by_cohort
from skfrna.analysis.validation_cohorts import shared_genes, validation_cohorts
from skfrna.cohort import sample_ids
from skfrna.decisions import announce, decision_table, readable_table, record, recording
from skfrna.runtime.blas import one_blas_thread


# One BLAS thread, so that the results do not depend on the number of cores.
@one_blas_thread()
def analyse(X: Given, validation_data: Mapping[str, Given], settings: Settings) -> Results:
    """Check the input, then run each stage that was asked for."""
    with recording() as decisions:
        study = _read_input(X, validation_data, settings)
        study.tables.update(_sample_tables(study))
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
                study = subtypes.with_subtypes(study)
                begin("Modules")
                study = modules.with_modules(study, wait_for_network())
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
    )


def _outcome_of_tumours(samples: StudyCohort, settings: Settings) -> StudyOutcome:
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


def _sample_tables(study: Results) -> Tables:
    """Quality, near copies, the samples left out and the outcome's labels."""
    tables, cohorts = {"sample_qc": study.samples.qc}, study.all_cohorts
    if study.samples.control_qc is not None:
        tables["control_qc"] = study.samples.control_qc
    copies = {name: cohort.copies.set_index("sample_id") for name, cohort in cohorts.items()}
    copies[DISCOVERY] = copies[DISCOVERY].assign(copy_cohort=DISCOVERY)
    left_out = {name: cohort.left_out.to_frame() for name, cohort in cohorts.items()}
    for name, parts in {"near_copies": copies, "left_out": left_out}.items():
        if found := {cohort: rows for cohort, rows in parts.items() if len(rows)}:
            tables[name] = pd.concat(found, names=["cohort", "sample"])
    return tables | ({"outcome_labels": study.outcome.roles} if study.outcome else {})


def _prepare(study: Results) -> Results:
    runs = study.settings.runs
    if runs("subtypes") or runs("modules"):
        study.tables.update(genes.score_samples(study.samples, study.settings))
    elif not (runs("denoising") or runs("risk")):
        return study
    preparation, expression, tables = prepare_expression(study.samples, study.settings)
    return replace(study, preparation=preparation, expression=expression, tables=study.tables | tables)
