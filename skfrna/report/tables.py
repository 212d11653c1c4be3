"""The tables of a study."""

from collections.abc import Callable, Mapping
from dataclasses import fields

import pandas as pd

from skfrna.cluster import annotation_agreement, marker_genes
from skfrna.cohort import annotation_table, sample_ids
from skfrna.enrichment import enrich
from skfrna.preprocessing import sample_qc
from skfrna.prognosis import Validation
from skfrna.report.study import Study

_TABLES: dict[str, Callable[[Study], pd.DataFrame | None]] = {
    "sample_qc": lambda study: sample_qc(study.X),
    "count_families": lambda study: study.selector and study.selector.summary_,
    "subtypes": lambda study: pd.DataFrame(
        {"cluster": study.clusterer.labels_, "confidence": study.clusterer.confidence_}, sample_ids(study.X)
    ),
    "subtype_summary": lambda study: study.clusterer.clusters_,
    "subtype_agreement": lambda study: annotation_agreement(study.X, study.clusterer.labels_),
    "subtype_markers": lambda study: marker_genes(study.expression, study.clusterer.labels_),
}
_MODULE_TABLES: dict[str, Callable[[Study], pd.DataFrame | None]] = {
    "modules": lambda study: study.network.summary_.drop(columns=["label", "hex"]),
    "module_genes": lambda study: study.network.genes_,
    "meta_genes": lambda study: study.network.transform(study.expression).set_axis(sample_ids(study.X)),
    "module_traits": lambda study: _module_traits(study),
    "module_tests": lambda study: study.risk and study.risk.model[-1].module_tests_,
    "training_odds_ratios": lambda study: study.risk and study.risk.model[-1].odds_ratios_,
}
_EVIDENCE = [table.name for table in fields(Validation)]
TABLE_NAMES = [
    *_TABLES,
    *_MODULE_TABLES,
    "enrichment",
    *(f"{source}_{name}" for source in ("cv", "validation") for name in _EVIDENCE),
]
_MOST_TRAIT_LEVELS = 8


def study_tables(study: Study, gene_sets: Mapping[str, list[str]] | None) -> dict[str, pd.DataFrame]:
    """Those of `TABLE_NAMES` that the study has."""
    makers = _TABLES | (_MODULE_TABLES if study.network else {})
    tables = {name: table for name, make in makers.items() if (table := make(study)) is not None}
    if gene_sets and study.network:
        tables["enrichment"] = enrich(study.network, gene_sets)
    for source, result in ({"cv": study.risk.folds, "validation": study.risk.cohorts} if study.risk else {}).items():
        tables |= {f"{source}_{name}": getattr(result, name) for name in _EVIDENCE if result}
    return tables


def _module_traits(study: Study) -> pd.DataFrame | None:
    traits = annotation_table(study.X)
    if study.batch:
        traits[study.batch] = traits[study.batch].astype(str)
    # Patient ids and the like are no traits.
    levels = traits.nunique()
    usable = (levels > 1) & ((levels <= _MOST_TRAIT_LEVELS) | traits.columns.isin(traits.select_dtypes("number")))
    return study.network.trait_correlations(study.expression, traits.loc[:, usable]) if usable.any() else None
