"""Bring an estimator's entry in a file of format 3 up to format 4."""

from skfrna.io.models.estimators import Entry
from skfrna.io.models.format3 import cohort, denoiser, gene_sets, risk, subtypes

_UPGRADES = cohort.UPGRADES | denoiser.UPGRADES | gene_sets.UPGRADES | risk.UPGRADES | subtypes.UPGRADES


def upgrade_from_3(entry: Entry) -> Entry:
    """`entry`, changed in place."""
    if entry["name"] in _UPGRADES:
        _UPGRADES[entry["name"]](entry)
    return entry
