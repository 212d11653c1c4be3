"""The tables that describe a study's samples, subtypes, modules and risk model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from skfrna.analysis.confounding import outcome_confounding
from skfrna.analysis.discovery import DiscoveryCohort
from skfrna.analysis.models import Expression
from skfrna.analysis.outcome import StudyOutcome
from skfrna.analysis.settings import OUTCOME_ROLES, Settings
from skfrna.analysis.validation_cohorts import DISCOVERY, ValidationCohort
from skfrna.cluster import annotation_agreement
from skfrna.cohort import annotate, annotation_table, drop_annotations, sample_ids
from skfrna.cohort.groups import is_categorical
from skfrna.cohort.names import level_name
from skfrna.cohort.patients import PATIENT
from skfrna.enrichment import enrich
from skfrna.preprocessing import sample_qc
from skfrna.prognosis import kaplan_meier, logrank_test, time_to_recurrence
from skfrna.typing import IntArray, Model

Tables = dict[str, pd.DataFrame]

# A trait is worth a table down to a few samples a level, as with a dozen histological types, and up to a page of rows.
_SAMPLES_PER_LEVEL, _LEVELS_IN_A_TABLE = 5, (8, 24)


def sample_tables(samples: DiscoveryCohort, expression: Expression, cohorts: Mapping[str, ValidationCohort]) -> Tables:
    """Quality, near copies, the samples left out, and the count models."""
    tables = {"sample_qc": sample_qc(samples.X, scale=samples.scale)}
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
    if samples.are_counts:
        tables["count_families"] = expression.preparation["nbdistributionselector"].summary_
    return tables


def traits_of(samples: DiscoveryCohort, outcome: StudyOutcome | None, settings: Settings) -> pd.DataFrame:
    """The annotations to test as they are. An outcome with times is not among them: it takes survival tests."""
    table = annotation_table(samples.X)
    traits = table[[name for name in settings.columns() if name not in settings.columns(*OUTCOME_ROLES)]]
    if outcome is not None and outcome.kind == "class":
        traits = traits.assign(**{str(settings.outcome): outcome.table["event"].to_numpy(float, na_value=np.nan)})
    return traits.loc[:, (traits.nunique() > 1) & (traits.columns != PATIENT)]


def subtype_tables(
    samples: DiscoveryCohort, clusterer: Model, traits: pd.DataFrame, qc: pd.DataFrame, outcome: StudyOutcome | None
) -> Tables:
    """Each sample's subtype at every k, and how the subtypes relate to the traits, the depth and survival."""
    ids, labels = sample_ids(samples.X), clusterer.labels_
    calls = pd.DataFrame({"cluster": labels, "confidence": clusterer.confidence_, "in_fit": clusterer.in_fit_}, ids)
    resolutions = clusterer.resolutions_
    tables = {
        "subtypes": calls.assign(gradient_position=clusterer.gradient_position_) if clusterer.is_gradient_ else calls,
        "subtype_summary": clusterer.clusters_,
        "subtype_resolutions": resolutions,
        "subtype_levels": pd.DataFrame({f"cluster[k={k}]": clusterer.labels_at(k) for k in resolutions.index}, ids),
    }
    annotated = annotate(drop_annotations(samples.X), traits.join(annotation_table(samples.X)[PATIENT]))
    depth = qc["depth"] if samples.are_counts else None
    tables["subtype_agreement"] = annotation_agreement(annotated, labels, depth=depth)
    if clusterer.n_clusters_ < 2:
        return tables
    classes = {name: _cross_table(trait, labels) for name, trait in traits.items() if _has_few_levels(trait)}
    if classes:
        tables["subtype_classes"] = pd.concat(classes, names=["annotation", "level"])
    if outcome is not None and outcome.kind != "class":
        tables |= _survival_by_subtype(outcome.table, labels)
    return tables


def module_tables(
    network: Model, logs: pd.DataFrame, traits: pd.DataFrame, outcome: StudyOutcome | None, settings: Settings
) -> Tables:
    """The modules, their genes and meta-genes, and how those relate to the traits, gene sets and survival."""
    meta_genes = network.transform(logs)
    tables = {
        "modules": network.summary_.drop(columns=["label", "hex"]),
        "module_genes": network.genes_,
        "meta_genes": drop_annotations(meta_genes),
    }
    # Patient ids and the like are no traits.
    usable = [name for name, trait in traits.items() if _has_few_levels(trait) or trait.dtype.kind in "fiu"]
    if usable:
        tables["module_traits"] = network.trait_correlations(logs, traits[usable])
    if settings.gene_sets:
        tables["enrichment"] = enrich(network, settings.gene_sets)
    if outcome is not None and outcome.kind != "class":
        tests = time_to_recurrence(meta_genes, outcome.table["time"], outcome.table["event"])
        tables["module_survival"] = tests.rename_axis("module")
    return tables


def risk_tables(model: Pipeline, samples: DiscoveryCohort, outcome: StudyOutcome, settings: Settings) -> Tables:
    """The outcome's labels, how far technical groups determine it, and what the final model rests on."""
    final, tables = model[-1], {"outcome_labels": outcome.roles}
    confounding = outcome_confounding(samples, outcome, settings)
    if len(confounding):
        tables["outcome_confounding"] = confounding
    if outcome.kind == "survival":
        return tables | {"module_risk": final.module_risk_, "gene_risk": final.gene_risk_}
    return tables | {"module_tests": final.module_tests_, "training_odds_ratios": final.odds_ratios_}


def _has_few_levels(trait: pd.Series) -> bool:
    return is_categorical(trait) and trait.nunique() <= np.clip(len(trait) / _SAMPLES_PER_LEVEL, *_LEVELS_IN_A_TABLE)


def _cross_table(trait: pd.Series, labels: IntArray) -> pd.DataFrame:
    counts = pd.crosstab(trait.to_numpy(), labels).reindex(columns=np.unique(labels), fill_value=0)
    return counts.rename(index=level_name, columns="cluster[{}]".format).rename_axis(columns=None)


def _survival_by_subtype(outcome: pd.DataFrame, labels: IntArray) -> Tables:
    rows = outcome["time"].notna().to_numpy() & (labels >= 0)
    y, groups = outcome[rows], labels[rows]
    if len(set(groups)) < 2 or not y["event"].any():
        return {}
    had_event = y["event"].groupby(level=PATIENT).any()
    test = {"n": len(had_event), "events": int(had_event.sum()), **logrank_test(y, groups)._asdict()}
    return {
        "subtype_survival": kaplan_meier(y, groups).rename_axis(["cluster", "time"]),
        "subtype_logrank": pd.DataFrame(test, pd.Index(["subtypes"], name="groups")),
    }
