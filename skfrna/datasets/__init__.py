"""Simulated cohorts, each with its truth."""

from skfrna.datasets.ffpe import make_ffpe_cohort

__all__ = ["make_ffpe_cohort"]
