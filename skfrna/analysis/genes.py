"""A study's tests of genes and gene sets. All run on the observed values, with the batch in the design."""

import logging

import pandas as pd

from skfrna.analysis.discovery import DiscoveryCohort
from skfrna.analysis.settings import Settings
from skfrna.cohort import annotate, annotation, annotation_table, drop_annotations, sample_ids
from skfrna.cohort.groups import is_categorical
from skfrna.cohort.names import level_name
from skfrna.cohort.patients import PATIENT
from skfrna.cohort.scale import Scale
from skfrna.differential import differential_expression, marker_genes
from skfrna.enrichment import GeneSetScorer
from skfrna.exceptions import InputError
from skfrna.typing import IntArray

_LOG = logging.getLogger("skfrna")


def score_gene_sets(samples: DiscoveryCohort, settings: Settings) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """Each sample's score for each gene set, and each set's coverage; None without sets."""
    if not settings.gene_sets:
        return None
    scorer = GeneSetScorer(settings.gene_sets)
    return scorer.fit_transform(samples.X), scorer.coverage_


def compare_groups(
    samples: DiscoveryCohort, scores: pd.DataFrame | None, settings: Settings
) -> dict[str, pd.DataFrame]:
    """The genes and gene sets that differ between the groups of the annotation to compare."""
    if settings.compare is None:
        return {}
    groups = annotation(samples.X, settings.compare, allow_missing=True)
    if is_categorical(groups):
        levels = [level_name(level) for level in groups.dropna().sort_values().unique()]
        groups = groups.map(level_name, na_action="ignore").astype(pd.CategoricalDtype(levels))
    elif groups.dtype.kind in "iu":
        # Integers that count from 0, as positive nodes do, would be taken for a clusterer's labels.
        groups = groups.astype(float)
    batch = None if samples.batch == settings.compare else samples.batch
    technical = [name for name in settings.columns("remove") if name != settings.compare]
    reference = None if settings.reference is None else level_name(settings.reference)
    tables = {}
    for kind, (values, scale) in _measures(samples, scores).items():
        X = _with_design(values, batch, technical)
        tests = differential_expression(X, groups, reference, technical, batch=batch, scale=scale)
        ranked = (
            tests.dropna(subset="pvalue").sort_values("pvalue", kind="stable").rename_axis(index=kind, columns=None)
        )
        tables[f"comparison_{kind}s"] = ranked.assign(comparison=tests.columns.name)
    return tables


def describe_subtypes(
    samples: DiscoveryCohort, scores: pd.DataFrame | None, labels: IntArray, settings: Settings
) -> dict[str, pd.DataFrame]:
    """The genes and gene sets that are up or down in each subtype, against the rest."""
    if labels.max() < 1:
        return {}
    technical, tables = settings.columns("remove"), {}
    groups = pd.Series(labels, sample_ids(samples.X), name="subtype")
    for kind, (values, scale) in _measures(samples, scores).items():
        X = _with_design(values, samples.batch, technical)
        try:
            tests = marker_genes(X, groups, technical, batch=samples.batch, scale=scale)
        except InputError as error:
            # The user did not choose these groups, so the rest of the study should not fail for them.
            _LOG.warning("The subtypes have no markers. %s", error)
            return {}
        name = "subtype_markers" if kind == "gene" else "subtype_gene_sets"
        tables[name] = tests.dropna(subset="pvalue").rename_axis(index=["cluster", kind], columns=None)
    return tables


def _measures(samples: DiscoveryCohort, scores: pd.DataFrame | None) -> dict[str, tuple[pd.DataFrame, Scale]]:
    genes: dict[str, tuple[pd.DataFrame, Scale]] = {"gene": (samples.X, samples.scale)}
    return genes if scores is None else genes | {"gene_set": (scores, "log")}


def _with_design(X: pd.DataFrame, batch: str | None, technical: list[str]) -> pd.DataFrame:
    """`X` with only the terms of the design: a trait that happens to be called "batch" is none."""
    names = list(dict.fromkeys(filter(None, [PATIENT, batch, *technical])))
    return annotate(drop_annotations(X), annotation_table(X)[names])
