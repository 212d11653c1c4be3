"""The earlier name of `ObservedOutcome`."""

from skfrna.prognosis.observed import ObservedOutcome as Truth

__all__ = ["Truth"]
