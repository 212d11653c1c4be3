"""From a raw matrix to comparable log expression."""

from skfrna.preprocessing.gene_filter import GeneFilter
from skfrna.preprocessing.normalizer import CountNormalizer

__all__ = ["CountNormalizer", "GeneFilter"]
