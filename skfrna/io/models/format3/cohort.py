"""Upgrades from format 3, by the estimator's name."""

from collections.abc import Callable

import numpy as np

from skfrna.io.models.estimators import Entry


def _gene_aligner(entry: Entry) -> None:
    """It matched identical names only, kept no base of its logs, and judged neither small panels nor small cohorts."""
    fitted = entry["fitted"]
    if "adapted" not in fitted:
        return
    old = fitted["ranges"]
    if fitted["scale"] in ("counts", "log_counts"):
        names = {"logged": "logged", "per_million": "normalised", "divided": "divided", "distance": "profile"}
        ranges = {"logged": _constant(0), "normalised": _constant(0)}
        ranges |= {new: old[name] for name, new in names.items() if name in old}
    else:
        # A normal value lies 0.67 standard deviations from its mean, in the median.
        ranges = {"distance": _constant(0.67)} | {name: old[name] for name in ("distance", "level") if name in old}
        if "unit" in old:
            ranges["unit"] = old["unit"] | {"quantiles": np.log2(np.maximum(old["unit"]["quantiles"], 1e-3))}
        if "total" in old:
            ranges["total"] = old["total"] | {"quantiles": -old["total"]["quantiles"][::-1]}
    fitted.update(ranges=ranges, log_base=None, gene_lengths=None, exact_names=True)


def _constant(value: float) -> dict[str, object]:
    """The range of a measure that was not stored, as a large cohort would have it."""
    return {"quantiles": np.full(21, float(value)), "n_samples": 100}


UPGRADES: dict[str, Callable[[Entry], None]] = {"GeneAligner": _gene_aligner}
