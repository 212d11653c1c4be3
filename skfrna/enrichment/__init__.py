"""What a module's genes have in common: functions, regulators and chromosomes."""

from skfrna.enrichment.drivers import driver_factors
from skfrna.enrichment.gene_sets import enrich
from skfrna.enrichment.linkage import Linkage, chromosomal_linkage, chromosome_enrichment

__all__ = ["Linkage", "chromosomal_linkage", "chromosome_enrichment", "driver_factors", "enrich"]
