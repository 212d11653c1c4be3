"""Which figures a study has, and their captions."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skfrna import plot
from skfrna.analysis.results import Results
from skfrna.analysis.traits import traits_of
from skfrna.cohort import annotate, annotation, drop_annotations
from skfrna.cohort.names import level_name
from skfrna.cohort.patients import PATIENT
from skfrna.plot.display import ALPHA, Display
from skfrna.plot.groups import is_measurement
from skfrna.plot.heatmaps import best_markers
from skfrna.plot.marks import MOST_LEGEND_ENTRIES
from skfrna.plot.text import term_name
from skfrna.report.performance import Performance, performance_of
from skfrna.report.summary.genes import has_several_levels, module_hazards
from skfrna.report.words import (
    annotations_in,
    count,
    event_name,
    gene_names,
    has_competing_events,
    hazard_name,
    outcome_names,
    quoted,
    sentence_case,
    trait_names,
    trait_phrase,
)
from skfrna.typing import Model

# Called with ax=, as a Display's from_* method or its plot is.
Drawing: TypeAlias = Callable[..., Display]

# More bars would outweigh the heat map under them, and more modules would not fit on a page.
_MOST_BARS, _MOST_MODULES = 5, 15
_KEY_TO_CURVES = "Ticks mark censored patients, and any bands are 95% confidence intervals."


class StudyFigure(NamedTuple):
    """A figure before it is drawn. Its file is `name`, and its place in the page is `name` up to any hyphen."""

    name: str
    caption: str
    draw: Drawing


def study_figures(study: Results) -> list[StudyFigure]:
    """Each figure that the study has."""
    figures = [_quality(study), *_comparisons(study), *_modules(study), *_risk(study), *_diagnostics(study)]
    if study.clusterer is None:
        return figures
    traits, clusterer = _traits(study), study.clusterer
    return [*figures, *_subtypes(study, clusterer), *_embeddings(study, clusterer, traits), *_biology(study, traits)]


def _one_of(place: str, number: int, name: str) -> str:
    """The name of one of several figures in a place, with what a file's name can safely hold of the user's."""
    return f"{place}-{number}-{re.sub('[^A-Za-z0-9]+', '_', name)[:30]}"


def _traits(study: Results) -> pd.DataFrame:
    """The traits that colours can show."""
    traits = traits_of(study).copy()
    if study.outcome is not None and study.settings.outcome in traits:
        traits[study.settings.outcome] = traits[study.settings.outcome].map(outcome_names(study))
    few = traits.nunique() <= MOST_LEGEND_ENTRIES
    return traits[[name for name, trait in traits.items() if few[name] or is_measurement(trait)]]


def _quality(study: Results) -> StudyFigure:
    batches = study.samples.annotations.get(study.samples.batch)
    # Colours without a key would say nothing.
    color_by = None if batches is None or batches.nunique() > MOST_LEGEND_ENTRIES else batches.map(level_name)
    depth = "Depth and detected genes (left), and each" if study.samples.are_counts else "Each"
    caption = f"Sample quality. {depth} sample's distance from the cohort's median profile. Flagged samples are ringed."
    draw = partial(plot.SampleQCDisplay.from_result, study.tables["sample_qc"], color_by=color_by)
    return StudyFigure("sample_qc", caption, draw)


def _subtypes(study: Results, clusterer: Model) -> Iterator[StudyFigure]:
    tables = study.tables
    draw: Drawing
    if clusterer.n_clusters_ > 1:
        caption = (
            f"One of the {clusterer.n_embeddings} UMAP embeddings, coloured by subtype. A point is a sample; the "
            "distances between groups have no meaning."
        )
        yield StudyFigure("embedding", caption, _embedding(clusterer))
        caption = "Consensus matrix: how often two samples share a subtype when patients are resampled."
        yield StudyFigure("consensus", caption, partial(plot.ConsensusDisplay.from_estimator, clusterer))
    if clusterer.n_clusters_ > 1 or study.settings.clusters != 1:
        caption = (
            "The choice of the number of subtypes. Each row cuts the cohort into so many clusters, and the bands "
            "follow the samples. The choice adds how well a cut keeps neighbours together (separation) and "
            "how clearly the data stop there (eigengap). Stability is 1 if every resample, cut into as many, finds "
            "every cluster. In the table of subtypes each resample chooses its own number, so that figure can differ."
            + (" None of these cuts was accepted." if clusterer.n_clusters_ < 2 else "")
        )
        if len(clusterer.resolutions_):
            yield StudyFigure("number_of_subtypes", caption, partial(plot.ResolutionDisplay.from_estimator, clusterer))
    if "subtype_survival" in tables and study.outcome is not None and clusterer.n_clusters_ <= MOST_LEGEND_ENTRIES:
        draw = partial(
            plot.KaplanMeierDisplay.from_outcome, study.outcome.table, clusterer, time_label=_time_label(study)
        )
        caption = f"{_curves(study)} by subtype, over all follow-up. {_KEY_TO_CURVES}"
        yield StudyFigure("survival_by_subtype", caption, draw)
    if "subtype_replication" in tables:
        for number, name in enumerate(tables["subtype_replication"].index.unique("cohort"), start=1):
            caption = f"Replication: each subtype's best match when {quoted(name)} is clustered on its own."
            draw = partial(plot.ReplicationDisplay.from_result, tables["subtype_replication"].loc[name])
            yield StudyFigure(_one_of("replication", number, name), caption, draw)


def _curves(study: Results) -> str:
    return "Cumulative incidence" if has_competing_events(study) else "Kaplan-Meier curves"


def _time_label(study: Results) -> str:
    return sentence_case(study.settings.time_unit) if study.settings.time_unit else str(study.settings.time)


def _embedding(clusterer: Model, color_by: pd.Series | None = None) -> Drawing:
    """The run in which most samples have the most room. A few stray ones can squeeze the rest into a corner."""
    lowest, low, high, highest = np.percentile(clusterer.embeddings_[:, clusterer.in_fit_], [0, 2, 98, 100], axis=1)
    run = np.argmax((high - low).prod(axis=1) / (highest - lowest).max(axis=1) ** 2)
    return partial(plot.EmbeddingDisplay.from_estimator, clusterer, run=int(run), color_by=color_by)


def _embeddings(study: Results, clusterer: Model, traits: pd.DataFrame) -> Iterator[StudyFigure]:
    colorings = {trait_phrase(study, name): trait for name, trait in traits.items()}
    if study.samples.are_counts:
        colorings["the sequencing depth"] = np.log10(study.samples.qc["depth"][traits.index]).rename(
            "log10 total count"
        )
    if clusterer.is_gradient_:
        colorings = {"place on the gradient": pd.Series(clusterer.gradient_position_, name="Gradient")} | colorings
    if not colorings and clusterer.n_clusters_ < 2:
        yield StudyFigure("embedding", "One of the UMAP embeddings.", _embedding(clusterer))
    for number, (phrase, values) in enumerate(colorings.items(), start=1):
        draw = _embedding(clusterer, values.rename(trait_names(study).get(values.name, values.name)))
        yield StudyFigure(_one_of("embedding_by", number, str(values.name)), f"The UMAP embedding by {phrase}.", draw)


def _biology(study: Results, traits: pd.DataFrame) -> Iterator[StudyFigure]:
    assert study.expression is not None
    tables, clusterer, logs = study.tables, study.clusterer, drop_annotations(study.expression)
    draw: Drawing
    markers = tables.get("subtype_markers")
    if markers is not None and len(best_markers(markers[markers.index.isin(logs.columns, level=1)], None, ALPHA)):
        markers, logs = _by_symbol(study, markers), logs.set_axis(gene_names(study, logs.columns), axis=1)
        bars = traits.iloc[:, :_MOST_BARS].rename(columns=trait_names(study))
        logs = annotate(logs, bars) if len(bars.columns) else logs
        caption = (
            f"Marker genes: those of the {count(logs.shape[1], 'gene')} analysed with the strongest evidence for each "
            f"subtype (q < {ALPHA}). A column is a sample. Expression is standardised by gene."
        )
        draw = partial(plot.MarkerHeatmapDisplay.from_result, markers, logs, clusterer, annotations=list(bars))
        yield StudyFigure("markers", caption, draw)
    sets = tables.get("subtype_gene_sets")
    if sets is not None and (sets["qvalue"] < ALPHA).any():
        caption = (
            "Pathways by subtype: the mean ssGSEA score of the top gene sets, in standard "
            f"deviations from the cohort's mean. A triangle gives the direction where the set's own test against the "
            f"other subtypes has q < {ALPHA}. That test is of the genes, so the two can disagree."
        )
        draw = partial(plot.SetScoreDisplay.from_result, sets, tables["gene_set_scores"], clusterer)
        yield StudyFigure("pathways", caption, draw)


def _comparisons(study: Results) -> Iterator[StudyFigure]:
    if "comparison_genes" not in study.tables:
        return
    all_sets = study.tables.get("comparison_gene_sets")
    for number, (name, genes) in enumerate(study.tables["comparison_genes"].groupby("comparison", sort=False), start=1):
        suffix = "" if number == 1 else f"-{number}"
        caption = f"Volcano plot: {name}. A point is a gene, and those at q < {ALPHA} are coloured."
        if has_several_levels(genes):
            caption += " Each is tested for any difference, and drawn at its largest fold change."
        named = _by_symbol(study, genes.dropna(axis=1, how="all")).rename_axis(columns=name)
        yield StudyFigure(f"volcano{suffix}", caption, partial(plot.VolcanoDisplay.from_result, named))
        sets = None if all_sets is None else all_sets[(all_sets["comparison"] == name) & (all_sets["qvalue"] < ALPHA)]
        if sets is None or sets.empty or has_several_levels(genes):
            continue
        caption = f"Gene set enrichment: {name}. The normalised enrichment scores of the top sets at q < {ALPHA}."
        yield StudyFigure(f"top_sets{suffix}", caption, partial(plot.TopSetsDisplay.from_result, sets))
        top = sets.index[0]
        caption = f"The running sum of {term_name(top)}, along the genes ranked by their moderated t: {name}."
        draw = partial(plot.RunningSumDisplay.from_result, genes["statistic"], study.gene_sets[top], test=sets.loc[top])
        yield StudyFigure(f"running_sum{suffix}", caption, draw)


def _by_symbol(study: Results, table: pd.DataFrame) -> pd.DataFrame:
    """`table`, whose last index level is the gene, under the names that a reader knows."""
    renamed = dict(zip(study.symbols.index, gene_names(study, study.symbols.index), strict=True))
    return table.rename(index=renamed, level=table.index.nlevels - 1) if renamed else table


def _modules(study: Results) -> Iterator[StudyFigure]:
    network, tables = study.network, study.tables
    if network is not None and network.linkage_ is not None:
        caption = "The gene tree, its branches, and the modules that they were merged into. Grey genes belong to none."
        caption += " Modules are named where there is room." if len(tables["modules"]) > _MOST_MODULES else ""
        yield StudyFigure("dendrogram", caption, partial(plot.DendrogramDisplay.from_estimator, network))
    if "module_traits" in tables:
        caption = f"Correlation of each module's meta-gene with each trait. Those at q < {ALPHA} are marked."
        if study.samples.n_patients < len(study.samples.X):
            caption += " It is within patients if a trait varies more there, and else between their means."
        named = tables["module_traits"].rename(index=trait_names(study), level="trait")
        yield StudyFigure("module_traits", caption, plot.ModuleTraitDisplay(named).plot)
    if (tests := module_hazards(study)) is not None:
        tests = tests.dropna(subset="hazard_ratio")
        shown = tests.nsmallest(_MOST_MODULES, "pvalue")
        which = f"the {len(shown)} strongest of {len(tests)} modules" if len(shown) < len(tests) else "each module"
        caption = f"Cox regression on {which}, one at a time. The q-values allow for all modules."
        if len(shown):
            display = plot.ForestDisplay(shown, f"{sentence_case(hazard_name(study))} per SD of the meta-gene")
            yield StudyFigure("module_forest", caption, display.plot)


def _risk(study: Results) -> Iterator[StudyFigure]:
    evidence = performance_of(study)
    if not evidence:
        return
    best = evidence[0]
    where = "in independent validation" if best.external else "in the held-out folds"
    if best.is_timed:
        for each in evidence:
            yield from _risk_groups(study, each)
    else:
        caption = f"ROC curves {where}, for {event_name(study)}."
        yield StudyFigure("roc", caption, partial(plot.CohortRocDisplay.from_result, best.result))

    ratios = best.ratios()
    ratios = (ratios.loc[best.main_rows] if best.external else ratios).dropna(subset="value")
    if ratios["low"].notna().any():
        terms, ratio = annotations_in(study, "grade", "covariates"), hazard_name(study) if best.is_timed else best.ratio
        adjusted = f", adjusted for {terms} where the cohort has it" if terms else ""
        caption = f"Forest plot: the {ratio} per standard deviation of the model's score {where}{adjusted}."
        table = ratios.rename(columns={"value": best.ratio.replace(" ", "_")})
        table = table.rename(index={"all folds": "All folds", "all cohorts": "All cohorts"})
        display = plot.ForestDisplay(table, f"{sentence_case(ratio)} per SD of the score")
        yield StudyFigure("forest", caption, display.plot)
    if len(best.calibration()) and best.ranking().loc[best.main_rows, "low"].notna().any():
        caption = (
            f"Calibration {where}: the observed against the predicted risk in groups of rising risk, with 95% "
            "confidence intervals. Well calibrated risks lie on the diagonal."
        )
        draw = partial(plot.RiskCalibrationDisplay.from_result, best.result, time_unit=study.settings.time_unit)
        yield StudyFigure("calibration", caption, draw)


def _risk_groups(study: Results, evidence: Performance) -> Iterator[StudyFigure]:
    curves = partial(plot.KaplanMeierDisplay.from_result, evidence.result, time_label=_time_label(study))
    if not evidence.external:
        caption = (
            f"{_curves(study)} by risk group in cross-validation. Each patient was scored and grouped by a model "
            f"that had not seen them, and the test allows for the folds' dependence. {_KEY_TO_CURVES}"
        )
        draw = partial(curves, patients=annotation(study.samples.X, PATIENT))
        yield StudyFigure("survival_by_risk-cross_validation", caption, draw)
        return
    judged = {name: cohort for name, cohort in study.cohorts.items() if cohort.outcome is not None}
    for number, (name, cohort) in enumerate(judged.items(), start=1):
        caption = (
            f"{_curves(study)} by risk group in the independent cohort {quoted(name)}, cut where the training "
            f"cohort set it. {_KEY_TO_CURVES}"
        )
        draw = partial(curves, cohort=name, patients=annotation(cohort.X, PATIENT))
        yield StudyFigure(_one_of("survival_by_risk", number, name), caption, draw)


def _diagnostics(study: Results) -> Iterator[StudyFigure]:
    network, imputer = study.network, study.preparation and study.preparation.named_steps.get("preffectimputer")
    if network is not None and network.linkage_ is not None:
        missed = "" if network.scale_free_reached_ else " None reached the threshold, so the usual one was taken."
        draw = partial(plot.ScaleFreeDisplay.from_estimator, network)
        yield StudyFigure("scale_free", f"The choice of the network's power.{missed}", draw)
    if imputer is not None and len(imputer.history_):
        caption = "Training of the denoiser's networks, which correct its linear model."
        yield StudyFigure("training", caption, partial(plot.TrainingCurveDisplay.from_estimator, imputer))
