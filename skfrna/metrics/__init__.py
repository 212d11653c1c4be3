"""Statistics that judge predictions and denoised counts."""

from skfrna.metrics.roc import AUCInterval, DeLongResult, auc_interval, delong_test

__all__ = ["AUCInterval", "DeLongResult", "auc_interval", "delong_test"]
