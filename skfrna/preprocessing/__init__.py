"""From a raw matrix to comparable log expression."""

from skfrna.preprocessing.combat import ComBat
from skfrna.preprocessing.gene_filter import GeneFilter
from skfrna.preprocessing.gene_mapper import GeneMapper
from skfrna.preprocessing.gene_quality import gene_qc
from skfrna.preprocessing.normalizer import CountNormalizer
from skfrna.preprocessing.quality import failed_libraries, sample_qc
from skfrna.preprocessing.quantile import QuantileNormalizer

__all__ = [
    "ComBat",
    "CountNormalizer",
    "GeneFilter",
    "GeneMapper",
    "QuantileNormalizer",
    "failed_libraries",
    "gene_qc",
    "sample_qc",
]
