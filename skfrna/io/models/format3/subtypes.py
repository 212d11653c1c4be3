"""Upgrades from format 3, by the estimator's name."""

from collections.abc import Callable

from skfrna.io.models.estimators import Entry

UPGRADES: dict[str, Callable[[Entry], None]] = {}
