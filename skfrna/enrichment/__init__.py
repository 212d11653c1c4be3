"""Gene sets: over-representation analysis, tests between groups, and each sample's pathways and microenvironment."""

from skfrna.enrichment.drivers import driver_factors
from skfrna.enrichment.linkage import Linkage, chromosomal_linkage, chromosome_enrichment
from skfrna.enrichment.microenvironment import MicroenvironmentScorer, has_microenvironment_markers
from skfrna.enrichment.over_representation import enrich
from skfrna.enrichment.scorer import GeneSetScorer, has_hallmarks
from skfrna.enrichment.set_tests import GenesAndSets, compare_genes_and_sets, gene_set_test, markers_and_sets

__all__ = [
    "GeneSetScorer",
    "GenesAndSets",
    "Linkage",
    "MicroenvironmentScorer",
    "chromosomal_linkage",
    "chromosome_enrichment",
    "compare_genes_and_sets",
    "driver_factors",
    "enrich",
    "gene_set_test",
    "has_hallmarks",
    "has_microenvironment_markers",
    "markers_and_sets",
]
