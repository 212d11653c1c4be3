"""Figures, as scikit-learn Displays: ``from_*`` computes and draws, and ``plot(ax=...)`` draws again."""

from skfrna.plot.counts import FamilyShareDisplay, GeneFitDisplay, MeanVarianceDisplay
from skfrna.plot.denoising import BatchAdjustmentDisplay, TrainingCurveDisplay
from skfrna.plot.modules import DendrogramDisplay, EnrichmentDisplay, ModuleTraitDisplay, ScaleFreeDisplay
from skfrna.plot.risk import CohortRocDisplay, GeneRemovalDisplay
from skfrna.plot.subtypes import ConsensusDisplay, EmbeddingDisplay, ReproducibilityDisplay, SweepDisplay

__all__ = [
    "BatchAdjustmentDisplay",
    "CohortRocDisplay",
    "ConsensusDisplay",
    "DendrogramDisplay",
    "EmbeddingDisplay",
    "EnrichmentDisplay",
    "FamilyShareDisplay",
    "GeneFitDisplay",
    "GeneRemovalDisplay",
    "MeanVarianceDisplay",
    "ModuleTraitDisplay",
    "ReproducibilityDisplay",
    "ScaleFreeDisplay",
    "SweepDisplay",
    "TrainingCurveDisplay",
]
