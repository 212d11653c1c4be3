"""Upgrades from format 3, by the estimator's name."""

from collections.abc import Callable

import numpy as np

from skfrna.io.models.estimators import Entry


def _upgrade_survival(entry: Entry) -> None:
    """Such a model has one cause, a constant hazard ratio and no prior."""
    entry["parameters"].pop("module_share", None)
    entry["parameters"]["prior"] = None
    fitted = entry["fitted"]
    if "coef" in fitted:
        hazard = {key: fitted.pop(key) for key in ("coef", "shares", "covariate_coef")}
        baseline = fitted.pop("baseline_hazard")
        constant = {"trend": np.zeros(len(hazard["coef"])), "lateness": np.zeros(len(baseline))}
        fitted["hazards"] = [hazard | constant | {"baseline": baseline}]
        fitted["prior_coef"] = None


UPGRADES: dict[str, Callable[[Entry], None]] = {"MetaGeneSurvival": _upgrade_survival}
