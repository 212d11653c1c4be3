"""The input contract: what a cohort is, and how a new one meets a fitted model."""

from skfrna.cohort.adaptation import adapt
from skfrna.cohort.aligner import GeneAligner
from skfrna.cohort.annotations import annotate, annotation, annotation_table, sample_ids
from skfrna.cohort.splitter import AnnotationKFold

__all__ = [
    "AnnotationKFold",
    "GeneAligner",
    "adapt",
    "annotate",
    "annotation",
    "annotation_table",
    "sample_ids",
]
