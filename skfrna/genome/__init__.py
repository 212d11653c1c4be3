"""Human gene names, hallmark pathways and microenvironment markers, with nothing to download."""

from skfrna.genome.matching import match_genes
from skfrna.genome.names import annotate_genes, as_entrez_ids, gene_symbols
from skfrna.genome.tables import hallmarks, microenvironment_markers

__all__ = ["annotate_genes", "as_entrez_ids", "gene_symbols", "hallmarks", "match_genes", "microenvironment_markers"]
