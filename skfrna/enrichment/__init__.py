"""What genes have in common: functions, regulators and chromosomes, and each sample's score for a set of them."""

from skfrna.enrichment.drivers import driver_factors
from skfrna.enrichment.linkage import Linkage, chromosomal_linkage, chromosome_enrichment
from skfrna.enrichment.microenvironment import MicroenvironmentScorer, has_microenvironment_markers
from skfrna.enrichment.over_representation import enrich
from skfrna.enrichment.scorer import GeneSetScorer, has_hallmarks

__all__ = [
    "GeneSetScorer",
    "Linkage",
    "MicroenvironmentScorer",
    "chromosomal_linkage",
    "chromosome_enrichment",
    "driver_factors",
    "enrich",
    "has_hallmarks",
    "has_microenvironment_markers",
]
