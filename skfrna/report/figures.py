"""The figures of a study, as PNG images. They are drawn without pyplot, so no window system is involved."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from skfrna import plot
from skfrna.preprocessing import CountNormalizer
from skfrna.report.study import Study


def study_figures(study: Study, tables: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """Each figure that the study has, by name, in base64."""
    images = {}

    def draw(name: str, make: Callable[..., Any], *arguments: Any, panels: int = 1) -> None:
        figure, buffer = Figure(layout="constrained"), io.BytesIO()
        figure.set_size_inches(make(*arguments, ax=figure.subplots(1, panels)).size)
        figure.savefig(buffer, dpi=130)
        images[name] = base64.b64encode(buffer.getvalue()).decode()

    if selector := study.selector:
        draw("families", plot.FamilyShareDisplay.from_estimator, selector)
        draw("variance", plot.MeanVarianceDisplay.from_estimator, selector)
        draw("training", plot.TrainingCurveDisplay.from_estimator, study.preparation["preffectimputer"])
    if study.batch:
        before = study.preparation[:2].transform(study.X)
        before = CountNormalizer().fit_transform(before) if selector else before
        draw("batches", plot.BatchAdjustmentDisplay.from_cohorts, before, study.expression, study.batch, panels=2)
    draw("consensus", plot.ConsensusDisplay.from_estimator, study.clusterer)
    draw("embedding", plot.EmbeddingDisplay.from_estimator, study.clusterer)
    if study.network and study.network.linkage_ is not None:
        draw("scale_free", plot.ScaleFreeDisplay.from_estimator, study.network, panels=2)
        draw("dendrogram", plot.DendrogramDisplay.from_estimator, study.network)
    if (traits := tables.get("module_traits")) is not None:
        draw("traits", plot.ModuleTraitDisplay(traits).plot)
    if len(enrichment := tables.get("enrichment", ())):
        draw("enrichment", plot.EnrichmentDisplay.from_result, enrichment)
    if study.risk:
        draw("cv", plot.CohortRocDisplay.from_result, study.risk.folds)
        if study.risk.cohorts:
            draw("validation", plot.CohortRocDisplay.from_result, study.risk.cohorts)
    return images
