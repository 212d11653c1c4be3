"""Figures, as scikit-learn Displays: ``from_*`` computes and draws, and ``plot(ax=...)`` draws again."""

from skfrna.plot.counts import FamilyShareDisplay, GeneFitDisplay, MeanVarianceDisplay
from skfrna.plot.denoising import BatchAdjustmentDisplay, TrainingCurveDisplay
from skfrna.plot.flow import ResolutionDisplay
from skfrna.plot.forest import ForestDisplay
from skfrna.plot.groups import subtype_groups
from skfrna.plot.heatmaps import MarkerHeatmapDisplay, SetScoreDisplay
from skfrna.plot.modules import DendrogramDisplay, EnrichmentDisplay, ModuleTraitDisplay, ScaleFreeDisplay
from skfrna.plot.palette import module_color, subtype_color
from skfrna.plot.pathways import RunningSumDisplay, TopSetsDisplay
from skfrna.plot.quality import SampleQCDisplay
from skfrna.plot.risk import CohortRocDisplay, GeneRemovalDisplay, RiskCalibrationDisplay
from skfrna.plot.subtypes import (
    ConsensusDisplay,
    EmbeddingDisplay,
    ReplicationDisplay,
    ReproducibilityDisplay,
    SweepDisplay,
)
from skfrna.plot.survival import KaplanMeierDisplay
from skfrna.plot.volcano import VolcanoDisplay

__all__ = [
    "BatchAdjustmentDisplay",
    "CohortRocDisplay",
    "ConsensusDisplay",
    "DendrogramDisplay",
    "EmbeddingDisplay",
    "EnrichmentDisplay",
    "FamilyShareDisplay",
    "ForestDisplay",
    "GeneFitDisplay",
    "GeneRemovalDisplay",
    "KaplanMeierDisplay",
    "MarkerHeatmapDisplay",
    "MeanVarianceDisplay",
    "ModuleTraitDisplay",
    "ReplicationDisplay",
    "ReproducibilityDisplay",
    "ResolutionDisplay",
    "RiskCalibrationDisplay",
    "RunningSumDisplay",
    "SampleQCDisplay",
    "ScaleFreeDisplay",
    "SetScoreDisplay",
    "SweepDisplay",
    "TopSetsDisplay",
    "TrainingCurveDisplay",
    "VolcanoDisplay",
    "module_color",
    "subtype_color",
    "subtype_groups",
]
