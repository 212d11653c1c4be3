"""Bring an estimator's entry in a file of format 2 up to format 3."""

from skfrna.io.models.estimators import Entry


def upgrade_from_2(entry: Entry) -> Entry:
    """`entry`, changed in place."""
    if entry["name"] == "PreffectImputer" and "model" in entry["fitted"]:
        for tissue in entry["fitted"]["model"]["tissues"]:
            # Its denoised counts were posterior means.
            tissue["linear"]["depth_of_log_scale"] = 0.0
    return entry
