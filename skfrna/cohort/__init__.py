"""The input contract: what a cohort is, and how a new one meets a fitted model."""

from skfrna.cohort.adaptation import adapt, gives_relative_risks
from skfrna.cohort.aligner import GeneAligner, unusable_samples
from skfrna.cohort.annotations import annotate, annotation, annotation_table, drop_annotations, sample_ids
from skfrna.cohort.confounding import batch_confounding
from skfrna.cohort.copies import near_copies
from skfrna.cohort.folds import AnnotationKFold
from skfrna.cohort.patients import patient_codes
from skfrna.cohort.scale import decide_scale

__all__ = [
    "AnnotationKFold",
    "GeneAligner",
    "adapt",
    "annotate",
    "annotation",
    "annotation_table",
    "batch_confounding",
    "decide_scale",
    "drop_annotations",
    "gives_relative_risks",
    "near_copies",
    "patient_codes",
    "sample_ids",
    "unusable_samples",
]
