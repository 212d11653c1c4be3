"""Statistics that judge predictions and denoised counts."""

from skfrna.metrics.denoising import jensen_shannon_divergence, kbet, median_relative_error
from skfrna.metrics.roc import AUCInterval, DeLongResult, auc_interval, delong_test

__all__ = [
    "AUCInterval",
    "DeLongResult",
    "auc_interval",
    "delong_test",
    "jensen_shannon_divergence",
    "kbet",
    "median_relative_error",
]
