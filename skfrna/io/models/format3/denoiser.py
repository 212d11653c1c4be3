"""Upgrades from format 3, by the estimator's name."""

from collections.abc import Callable
from math import inf

from skfrna.io.models.estimators import Entry


def _without_repair(entry: Entry) -> None:
    """Its samples lost their batch's factors, and neither damage nor noise of their own."""
    if "model" in entry["fitted"]:
        entry["fitted"]["model"]["repair"] = None
        for tissue in entry["fitted"]["model"]["tissues"]:
            tissue["linear"]["most_roughness"] = inf


UPGRADES: dict[str, Callable[[Entry], None]] = {"PreffectImputer": _without_repair}
