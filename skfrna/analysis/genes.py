"""A study's tests of genes and gene sets. All run on the observed values, with the batch in the design."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from skfrna.analysis.preparation import logs_of_all_genes, without_effects
from skfrna.analysis.results import Tables
from skfrna.analysis.screening import StudyCohort
from skfrna.analysis.settings import Settings
from skfrna.cohort import annotate, annotation, annotation_table, drop_annotations, sample_ids
from skfrna.cohort.groups import is_categorical
from skfrna.cohort.names import as_names, level_name
from skfrna.cohort.patients import PATIENT
from skfrna.decisions import from_source, record
from skfrna.enrichment import GeneSetScorer, MicroenvironmentScorer, has_hallmarks, has_microenvironment_markers
from skfrna.enrichment.membership import membership
from skfrna.enrichment.set_tests import compare_genes_and_sets, markers_and_sets
from skfrna.exceptions import InputError
from skfrna.genome import annotate_genes, hallmarks
from skfrna.typing import IntArray

GeneSets: TypeAlias = Mapping[str, Sequence[str]]

_TABLES_BY_GENE = ("subtype_markers", "comparison_genes", "module_genes", "gene_risk")


def gene_sets_for(samples: StudyCohort, settings: Settings) -> GeneSets:
    """The sets to test, with those of their genes that the cohort has, under the cohort's names."""
    listed, genes = _listed_sets(samples, settings), samples.X.columns
    if not listed:
        return {}
    found = membership(listed.values(), genes, of="the gene sets").found.toarray()
    return {name: genes[row].tolist() for name, row in zip(listed, found, strict=True)}


def _listed_sets(samples: StudyCohort, settings: Settings) -> GeneSets:
    """The user's gene sets, or else the hallmarks if the cohort has enough of their genes."""
    if settings.gene_sets is not None:
        return settings.gene_sets
    return hallmarks() if has_hallmarks(samples.X.columns) else {}


def human_symbols(genes: pd.Index) -> pd.Series:
    """Today's symbol of each gene that has another name here. Unless most genes are human, a match is an accident."""
    symbols = annotate_genes(genes)["symbol"].dropna()
    is_human = 2 * len(symbols) > len(genes)
    return symbols[is_human & (symbols != symbols.index)]


def with_symbols(tables: Tables, symbols: pd.Series) -> Tables:
    """The tables of genes, with a column ``symbol`` if any gene has another name than that."""
    named = {}
    for name in (name for name in _TABLES_BY_GENE if name in tables and len(symbols)):
        genes = tables[name].index.get_level_values(-1).to_series()
        named[name] = tables[name].assign(symbol=genes.map(symbols).fillna(genes).to_numpy())
    if "enrichment" in tables and len(symbols):
        lookup, shared = symbols.to_dict(), tables["enrichment"]["genes"].str.split(";")
        listed = [";".join(lookup.get(gene, gene) for gene in genes) for genes in shared]
        named["enrichment"] = tables["enrichment"].assign(symbols=listed)
    return named


def score_samples(samples: StudyCohort, settings: Settings) -> Tables:
    """Each sample's score for each gene set and each population of the microenvironment, where the genes allow."""
    scores, tables, gene_sets = {}, {}, _listed_sets(samples, settings)
    if gene_sets:
        scorer = GeneSetScorer(gene_sets)
        scores["gene_set_scores"] = scorer.fit_transform(samples.X)
        tables["gene_set_coverage"] = scorer.coverage_
    if has_microenvironment_markers(samples.X.columns):
        scores["microenvironment"] = MicroenvironmentScorer().fit_transform(logs_of_all_genes(samples))
    # They are set against subtypes and modules that are free of the batch. FFPE alone lowers some by a whole SD.
    with from_source("Scores of gene sets and cells"):
        return {
            name: drop_annotations(without_effects(each, samples, settings)) for name, each in scores.items()
        } | tables


def compare_groups(samples: StudyCohort, gene_sets: GeneSets, settings: Settings) -> Tables:
    """The genes and gene sets that differ by the annotation to compare, or in each contrast of the design."""
    tested = settings.columns("compare", "design")
    batch = None if samples.batch in tested else samples.batch
    technical = [name for name in settings.columns("remove") if name not in tested]
    # Without stated patients the test itself decides whether near copies are one patient or the design's replicates.
    patient = [PATIENT] if samples.stated_patients or samples.copies.empty else []
    X = _annotated_with(samples.X, [*patient, batch, *technical, *settings.columns("design")])
    contrasts: Sequence[str | None] = as_names(settings.contrast)
    contrasts = contrasts or [None]
    questions: list[dict[str, Any]] = [{"design": settings.design, "contrast": contrast} for contrast in contrasts]
    if settings.compare is not None:
        reference = None if settings.reference is None else level_name(settings.reference)
        questions = [{"group": _groups(samples.X, settings.compare), "reference": reference}]
    shared: dict[str, Any] = {"covariates": technical, "batch": batch, "scale": samples.scale}
    genes, sets = [], []
    for question in questions:
        found = compare_genes_and_sets(X, gene_sets=gene_sets, random_state=settings.seed, **shared, **question)
        ranked = found.genes.dropna(subset="pvalue").sort_values("pvalue", kind="stable")
        genes.append(ranked.rename_axis(index="gene", columns=None).assign(comparison=found.genes.columns.name))
        sets.append(_for_csv(found.sets).assign(comparison=found.genes.columns.name))
    tables = {"comparison_genes": pd.concat(genes)}
    return tables | ({"comparison_gene_sets": pd.concat(sets)} if len(sets[0]) else {})


def subtype_markers(samples: StudyCohort, gene_sets: GeneSets, labels: IntArray, settings: Settings) -> Tables:
    """The genes and gene sets that are up or down in each subtype, against the rest."""
    technical, groups = settings.columns("remove"), pd.Series(labels, sample_ids(samples.X), name="subtype")
    X = _annotated_with(samples.X, [PATIENT, samples.batch, *technical])
    try:
        found = markers_and_sets(
            X,
            groups,
            gene_sets,
            covariates=technical,
            batch=samples.batch,
            scale=samples.scale,
            random_state=settings.seed,
        )
    except InputError as error:
        # The user did not choose these groups, so the rest of the study should not fail for them.
        record("left out", "the table", ["subtype_markers"], "".join(map(str, error.parts)).rstrip("."))
        return {}
    tables = {
        "subtype_markers": found.genes.dropna(subset="pvalue").rename_axis(index=["cluster", "gene"], columns=None)
    }
    if len(found.sets):
        tables["subtype_gene_sets"] = _for_csv(found.sets).rename_axis(index=["cluster", "gene_set"])
    return tables


def _groups(X: pd.DataFrame, name: str) -> pd.Series:
    """The annotation as named levels, or else as numbers for a trend."""
    values = annotation(X, name, allow_missing=True)
    if not is_categorical(values):
        return values
    levels = [level_name(level) for level in values.dropna().sort_values().unique()]
    return values.map(level_name, na_action="ignore").astype(pd.CategoricalDtype(levels))


def _for_csv(sets: pd.DataFrame) -> pd.DataFrame:
    return sets.assign(leading_edge=sets["leading_edge"].map(";".join)).rename_axis(columns=None)


def _annotated_with(X: pd.DataFrame, names: list[str | None]) -> pd.DataFrame:
    """`X` with only the terms of the design: a trait that happens to be called "batch" is none."""
    terms = annotation_table(X)[list(dict.fromkeys(filter(None, names)))]
    return annotate(drop_annotations(X), terms) if len(terms.columns) else drop_annotations(X)
