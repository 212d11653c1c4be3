"""Which figures a study has, and their captions."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna import plot
from skfrna.analysis.results import Results
from skfrna.analysis.tables import traits_of
from skfrna.cohort import annotate, annotation, drop_annotations
from skfrna.cohort.patients import PATIENT
from skfrna.plot.display import ALPHA
from skfrna.plot.groups import is_measurement
from skfrna.plot.heatmaps import best_markers
from skfrna.plot.marks import MOST_LEGEND_ENTRIES
from skfrna.report.evidence import Evidence, evidence_of, has_enough_events
from skfrna.report.rendering import Drawing
from skfrna.report.words import count, event_name, listing, outcome_names, quoted, sentence_case

# More bars would outweigh the heat map under them, and more modules would not fit on a page.
_MOST_BARS, _MOST_MODULES = 5, 15
_KEY_TO_CURVES = "Ticks mark censored patients, and any bands are 95% intervals."


class StudyFigure(NamedTuple):
    """A figure before it is drawn. Its file is `name`, and its place in the page is `name` up to any hyphen."""

    name: str
    caption: str
    draw: Drawing


def study_figures(study: Results) -> list[StudyFigure]:
    """Each figure that the study has."""
    traits = _traits(study)
    return [
        _quality(study),
        *_subtypes(study),
        *_embeddings(study, traits),
        *_biology(study, traits),
        *_modules(study),
        *_risk(study),
        *_diagnostics(study),
    ]


def _one_of(place: str, number: int, name: str) -> str:
    """The name of one of several figures in a place, with what a file's name can safely hold of the user's."""
    return f"{place}-{number}-{re.sub('[^A-Za-z0-9]+', '_', name)[:30]}"


def _traits(study: Results) -> pd.DataFrame:
    """The traits that colours can show."""
    traits = traits_of(study.samples, study.outcome, study.settings).copy()
    if study.outcome is not None and study.settings.outcome in traits:
        traits[study.settings.outcome] = traits[study.settings.outcome].map(outcome_names(study))
    few = traits.nunique() <= MOST_LEGEND_ENTRIES
    return traits[[name for name, trait in traits.items() if few[name] or is_measurement(trait)]]


def _quality(study: Results) -> StudyFigure:
    batch = study.samples.batch
    color_by = annotation(study.samples.X, batch) if batch else None
    depth = "Depth and detected genes (left), and each" if study.samples.are_counts else "Each"
    caption = f"Sample quality. {depth} sample's distance from the cohort's median profile. Flagged samples are ringed."
    draw = partial(plot.SampleQCDisplay.from_result, study.tables["sample_qc"], color_by=color_by)
    return StudyFigure("sample_qc", caption, draw)


def _subtypes(study: Results) -> Iterator[StudyFigure]:
    clusterer, tables = study.clusterer, study.tables
    if clusterer.n_clusters_ > 1:
        caption = (
            f"One of the {clusterer.n_embeddings} UMAP embeddings, coloured by subtype. A point is a sample; the "
            "distances between groups have no meaning."
        )
        yield StudyFigure("embedding", caption, partial(plot.EmbeddingDisplay.from_estimator, clusterer))
        caption = "Consensus: how often the runs put two samples in the same subtype. Clean blocks are stable subtypes."
        yield StudyFigure("consensus", caption, partial(plot.ConsensusDisplay.from_estimator, clusterer))
    if clusterer.n_clusters_ > 1 or study.settings.clusters != 1:
        caption = (
            "The choice of the number of subtypes. Each row cuts the cohort into so many clusters, and the bands "
            "follow the samples. The choice adds how well a cut keeps neighbours together (separation) and "
            "how clearly the data stop there (eigengap). Stability is 1 if every run finds every cluster."
            + (" None of these cuts was accepted." if clusterer.n_clusters_ < 2 else "")
        )
        if len(clusterer.resolutions_):
            yield StudyFigure("number_of_subtypes", caption, partial(plot.ResolutionDisplay.from_estimator, clusterer))
    if "subtype_survival" in tables and study.outcome is not None and clusterer.n_clusters_ <= MOST_LEGEND_ENTRIES:
        draw = partial(
            plot.KaplanMeierDisplay.from_outcome, study.outcome.table, clusterer, time_label=str(study.settings.time)
        )
        caption = f"Kaplan-Meier curves by subtype, over all follow-up. {_KEY_TO_CURVES}"
        yield StudyFigure("survival_by_subtype", caption, draw)


def _embeddings(study: Results, traits: pd.DataFrame) -> Iterator[StudyFigure]:
    clusterer, colorings = study.clusterer, {quoted(name): trait for name, trait in traits.items()}
    if study.samples.are_counts:
        colorings["sequencing depth"] = np.log10(study.tables["sample_qc"]["depth"]).rename("log10 total count")
    if clusterer.is_gradient_:
        colorings = {"place on the gradient": pd.Series(clusterer.gradient_position_, name="Gradient")} | colorings
    if not colorings and clusterer.n_clusters_ < 2:
        yield StudyFigure(
            "embedding", "One of the UMAP embeddings.", partial(plot.EmbeddingDisplay.from_estimator, clusterer)
        )
    for number, (phrase, values) in enumerate(colorings.items(), start=1):
        draw = partial(plot.EmbeddingDisplay.from_estimator, clusterer, color_by=values)
        yield StudyFigure(_one_of("embedding_by", number, str(values.name)), f"The UMAP embedding by {phrase}.", draw)


def _biology(study: Results, traits: pd.DataFrame) -> Iterator[StudyFigure]:
    tables, clusterer, logs = study.tables, study.clusterer, drop_annotations(study.expression)
    draw: Drawing
    markers = tables.get("subtype_markers")
    if markers is not None and len(best_markers(markers[markers.index.isin(logs.columns, level=1)], None, ALPHA)):
        bars = traits.iloc[:, :_MOST_BARS]
        logs = annotate(logs, bars) if len(bars.columns) else logs
        caption = (
            f"Marker genes: those of the {count(logs.shape[1], 'gene')} analysed that are most surely higher in each "
            f"subtype (q < {ALPHA}). A column is a sample. Expression is standardised by gene."
        )
        draw = partial(plot.MarkerHeatmapDisplay.from_result, markers, logs, clusterer, annotations=list(bars))
        yield StudyFigure("markers", caption, draw)
    sets = tables.get("subtype_gene_sets")
    if sets is not None and (sets["qvalue"] < ALPHA).any():
        caption = (
            "Pathways by subtype: the mean ssGSEA score of the gene sets that differ most surely, in standard "
            f"deviations from the cohort's mean. A dot marks a subtype that differs from the rest at q < {ALPHA}."
        )
        draw = partial(plot.SetScoreDisplay.from_result, sets, tables["gene_set_scores"], clusterer)
        yield StudyFigure("pathways", caption, draw)
    genes = tables.get("comparison_genes")
    if genes is not None and len(genes):
        several = genes.columns.str.startswith("log_fold_change[").any()
        caption = f"Volcano plot. A point is a gene, and those at q < {ALPHA} are coloured."
        caption += " Each is tested for any difference, and drawn at its largest fold change." if several else ""
        named = genes.rename_axis(columns=genes["comparison"].iloc[0])
        yield StudyFigure("volcano", caption, partial(plot.VolcanoDisplay.from_result, named))


def _modules(study: Results) -> Iterator[StudyFigure]:
    network, tables = study.network, study.tables
    if network is not None and network.linkage_ is not None:
        caption = "The gene tree, its branches, and the modules that they were merged into. Grey genes belong to none."
        caption += " Modules are named where there is room." if len(tables["modules"]) > _MOST_MODULES else ""
        yield StudyFigure("dendrogram", caption, partial(plot.DendrogramDisplay.from_estimator, network))
    if "module_traits" in tables:
        caption = f"Correlation of each module's meta-gene with each trait. Those at q < {ALPHA} are marked."
        yield StudyFigure("module_traits", caption, plot.ModuleTraitDisplay(tables["module_traits"]).plot)
    if "module_survival" in tables and has_enough_events(study):
        tests = tables["module_survival"].dropna(subset="hazard_ratio")
        shown = tests.nsmallest(_MOST_MODULES, "pvalue")
        which = f"the {len(shown)} strongest of {len(tests)} modules" if len(shown) < len(tests) else "each module"
        caption = f"Cox regression on {which}, one at a time. The q-values allow for all modules."
        if len(shown):
            display = plot.ForestDisplay(shown, "Hazard ratio per SD of the meta-gene")
            yield StudyFigure("module_forest", caption, display.plot)


def _risk(study: Results) -> Iterator[StudyFigure]:
    evidence = evidence_of(study)
    if not evidence:
        return
    best = evidence[0]
    where = "in the independent cohorts" if best.external else "in the held-out folds"
    if best.is_timed:
        for each in evidence:
            yield from _risk_groups(study, each)
    else:
        caption = f"ROC curves {where}, for {event_name(study)}."
        yield StudyFigure("roc", caption, partial(plot.CohortRocDisplay.from_result, best.result))

    ratios = best.ratios()
    ratios = (ratios.loc[best.main_rows] if best.external else ratios).dropna(subset="value")
    if ratios["low"].notna().any():
        terms = study.settings.columns("grade", "covariates")
        adjusted = f", adjusted for {listing(map(quoted, terms))} where the cohort has it" if terms else ""
        caption = f"Forest plot: the {best.ratio} per standard deviation of the model's score {where}{adjusted}."
        table = ratios.rename(columns={"value": best.ratio.replace(" ", "_")})
        table = table.rename(index={"all folds": "All folds", "all cohorts": "All cohorts"})
        display = plot.ForestDisplay(table, f"{sentence_case(best.ratio)} per SD of the score")
        yield StudyFigure("forest", caption, display.plot)
    if len(best.calibration()) and best.ranking().loc[best.main_rows, "low"].notna().any():
        caption = (
            f"Calibration {where}: the observed against the predicted risk in groups of rising risk, with 95% "
            "intervals. True risks lie on the diagonal."
        )
        yield StudyFigure("calibration", caption, partial(plot.RiskCalibrationDisplay.from_result, best.result))


def _risk_groups(study: Results, evidence: Evidence) -> Iterator[StudyFigure]:
    curves = partial(plot.KaplanMeierDisplay.from_result, evidence.result, time_label=str(study.settings.time))
    if not evidence.external:
        caption = (
            "Kaplan-Meier curves by risk group in cross-validation. Each patient was scored and grouped by a model "
            f"that had not seen them, and the test allows for the folds' dependence. {_KEY_TO_CURVES}"
        )
        draw = partial(curves, patients=annotation(study.samples.X, PATIENT))
        yield StudyFigure("survival_by_risk-cross_validation", caption, draw)
        return
    for number, (name, cohort) in enumerate(study.cohorts.items(), start=1):
        caption = (
            f"Kaplan-Meier curves by risk group in the independent cohort {quoted(name)}, cut where the training "
            f"cohort set it. {_KEY_TO_CURVES}"
        )
        draw = partial(curves, cohort=name, patients=annotation(cohort.X, PATIENT))
        yield StudyFigure(_one_of("survival_by_risk", number, name), caption, draw)


def _diagnostics(study: Results) -> Iterator[StudyFigure]:
    network, imputer = study.network, study.preparation.named_steps.get("preffectimputer")
    if network is not None and network.linkage_ is not None:
        missed = "" if network.scale_free_reached_ else " None reached the threshold, so the usual one was taken."
        draw = partial(plot.ScaleFreeDisplay.from_estimator, network)
        yield StudyFigure("scale_free", f"The choice of the network's power.{missed}", draw)
    if imputer is not None and len(imputer.history_):
        caption = "Training of the denoiser's networks, which correct its linear model."
        yield StudyFigure("training", caption, partial(plot.TrainingCurveDisplay.from_estimator, imputer))
