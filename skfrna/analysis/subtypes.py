"""A study's subtypes, and the tables that describe them and put them to the test."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

import skfrna
from skfrna.analysis.confounding import subtype_confounding
from skfrna.analysis.genes import subtype_markers
from skfrna.analysis.outcome import StudyOutcome
from skfrna.analysis.preparation import logs_of_all_genes, without_effects
from skfrna.analysis.results import Results, Tables
from skfrna.analysis.screening import StudyCohort
from skfrna.analysis.settings import Settings
from skfrna.analysis.traits import KNOWN_SUBTYPE, depth_name, has_few_levels, traits_of
from skfrna.analysis.validation_cohorts import in_each_cohort
from skfrna.cluster import annotation_agreement, replication
from skfrna.cluster.samples import mostly_missing
from skfrna.cohort import annotate, annotation, drop_annotations, sample_ids
from skfrna.cohort.names import as_names, level_name
from skfrna.cohort.patients import PATIENT, patient_codes
from skfrna.decisions import record
from skfrna.metrics.estimates import MIN_EVENTS_FOR_INTERVAL
from skfrna.metrics.groups import patient_means, welch_test
from skfrna.prognosis import (
    cumulative_incidence,
    gray_test,
    hazard_ratios,
    kaplan_meier,
    logrank_test,
    proportional_hazards_test,
)
from skfrna.typing import IntArray, Model

# The labels come from the neighbour graph, and the report shows one embedding.
_EMBEDDINGS = 8


def with_subtypes(study: Results) -> Results:
    """`study` with any subtypes that were asked for. Samples far shallower than the rest are only placed in them."""
    samples, settings, logs = study.samples, study.settings, study.expression
    if logs is None or not settings.runs("subtypes"):
        return study
    clusterer = skfrna.ConsensusUMAPClusterer(
        n_embeddings=_EMBEDDINGS, n_clusters=settings.clusters, n_jobs=settings.jobs, random_state=settings.seed
    )
    shallow = samples.qc["low_depth"][sample_ids(logs)].to_numpy()
    labels = clusterer.fit(logs, leave_out=shallow | mostly_missing(logs.isna().to_numpy())).labels_
    tables = study.tables | _subtype_tables(samples, clusterer, traits_of(study), settings)
    if clusterer.n_clusters_ > 1:
        tables |= subtype_markers(samples, study.gene_sets, labels, settings)
        if "microenvironment" in tables:
            tables["subtype_microenvironment"] = _microenvironment(samples, labels, tables["microenvironment"])
        if study.outcome is not None and study.outcome.kind != "class":
            tables |= _survival(labels, study.outcome)
        test = partial(replication, logs, labels, random_state=settings.seed)
        tables |= in_each_cohort(study.cohorts, "subtype_replication", test)
    tables |= subtype_confounding(study, tables["subtypes"]["cluster"])
    return replace(study, clusterer=clusterer, subtype_model=study.prepared_for(clusterer), tables=tables)


def known_subtypes(samples: StudyCohort, settings: Settings) -> Tables:
    """Each sample's nearest centroid, and its correlation with each."""
    if settings.centroids is None:
        return {}
    centre = {"cohort": "cohort", "none": 0, None: None}[settings.centring]
    logs = without_effects(logs_of_all_genes(samples), samples, settings)
    caller = skfrna.CentroidSubtyper(settings.centroids, centre, balance=settings.balance).fit(logs)
    table = pd.DataFrame(np.asarray(caller.transform(logs)), sample_ids(logs), caller.get_feature_names_out())
    table.insert(0, KNOWN_SUBTYPE, caller.predict(logs))
    return {"known_subtypes": table}


def _subtype_tables(samples: StudyCohort, clusterer: Model, traits: pd.DataFrame, settings: Settings) -> Tables:
    """Each sample's subtype at every k, and how the subtypes relate to the traits and the depth."""
    ids, labels, summary = sample_ids(samples.X), clusterer.labels_, clusterer.clusters_
    calls = pd.DataFrame({"cluster": labels, "confidence": clusterer.confidence_, "in_fit": clusterer.in_fit_}, ids)
    failed = pd.DataFrame({"cluster": -1, "confidence": 0.0, "in_fit": False}, samples.qc.index.difference(ids))
    calls = pd.concat([calls, failed]).loc[samples.qc.index]
    if clusterer.is_gradient_:
        calls["gradient_position"] = pd.Series(clusterer.gradient_position_, ids)
    names = as_names(settings.names)
    if names and len(names) == len(summary):
        summary = summary.assign(name=names)
        calls["name"] = calls["cluster"].map(summary["name"])
    else:
        # The number is known only now, and the user needs these results to choose the right names.
        record("left out", "the subtypes' names", names, f"the number of subtypes is {clusterer.n_clusters_}", "names")
    resolutions = clusterer.resolutions_
    tested = traits.join(annotation(samples.X, PATIENT))
    if samples.are_counts:
        tested[depth_name(settings)] = samples.qc["depth"].astype(float)
    agreement = annotation_agreement(annotate(drop_annotations(samples.X), tested), labels)
    tables = {
        "subtypes": calls,
        "subtype_summary": summary,
        "subtype_resolutions": resolutions,
        "subtype_levels": pd.DataFrame({f"cluster[k={k}]": clusterer.labels_at(k) for k in resolutions.index}, ids),
        "subtype_agreement": agreement,
    }
    classes = {name: _cross_table(trait, labels) for name, trait in traits.items() if has_few_levels(trait)}
    if classes and clusterer.n_clusters_ > 1:
        tables["subtype_classes"] = pd.concat(classes, names=["annotation", "level"])
    return tables


def _microenvironment(samples: StudyCohort, labels: IntArray, scores: pd.DataFrame) -> pd.DataFrame:
    """Each population's score in each subtype less that in the others, in standard deviations, with Welch's test."""
    placed = labels >= 0
    standardised = ((scores - scores.mean()) / scores.std()).to_numpy()[placed]
    values, groups = patient_means(standardised, labels[placed], patient_codes(samples.X)[placed])
    means, tests = pd.DataFrame(values), {}
    for label in np.unique(groups):
        inside = groups == label
        difference = (means[inside].mean() - means[~inside].mean()).to_numpy()
        tests[label] = welch_test(values, inside).table(scores.columns, difference=difference)
    return pd.concat(tests, names=["cluster", "population"])


def _survival(labels: IntArray, outcome: StudyOutcome) -> Tables:
    """The subtypes' curves, their test, and each one's hazard ratio against the others."""
    rows = outcome.table["time"].notna().to_numpy() & (labels >= 0)
    y, groups = outcome.table[rows], labels[rows]
    if len(set(groups)) < 2 or not y["event"].any():
        return {}
    curves, compare = (cumulative_incidence, gray_test) if "competing" in y else (kaplan_meier, logrank_test)
    had_event = y["event"].groupby(level=PATIENT).any()
    test = {"n": len(had_event), "events": int(had_event.sum()), **compare(y, groups)._asdict()}
    tables = {
        "subtype_survival": curves(y, groups).rename_axis(["cluster", "time"]),
        "subtype_logrank": pd.DataFrame(test, pd.Index(["subtypes"], name="groups")),
    }
    events = y["event"].groupby(groups).sum()
    judged = events.index[np.minimum(events, events.sum() - events) >= MIN_EVENTS_FOR_INTERVAL]
    if len(judged):
        terms = [pd.DataFrame({"subtype": groups == label}, y.index) for label in judged]
        ratios = pd.concat(hazard_ratios(y, term) for term in terms).set_axis(judged.rename("cluster"))
        ratios["proportional_pvalue"] = [proportional_hazards_test(y, term)["pvalue"].item() for term in terms]
        tables["subtype_hazards"] = ratios.assign(qvalue=false_discovery_control(ratios["pvalue"].fillna(1)))
    return tables


def _cross_table(trait: pd.Series, labels: IntArray) -> pd.DataFrame:
    counts = pd.crosstab(trait.to_numpy(), labels).reindex(columns=np.unique(labels), fill_value=0)
    return counts.rename(index=level_name, columns="cluster[{}]".format).rename_axis(columns=None)
