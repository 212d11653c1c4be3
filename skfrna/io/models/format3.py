"""Bring an estimator's entry in a file of format 3 up to format 4."""

from math import inf

import numpy as np

from skfrna.io.models.estimators import Entry


def upgrade_from_3(entry: Entry) -> Entry:
    """`entry`, changed in place."""
    if entry["name"] in _UPGRADES:
        _UPGRADES[entry["name"]](entry)
    return entry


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


def _preffect_imputer(entry: Entry) -> None:
    """Its samples lost their batch's factors, and neither damage nor noise of their own."""
    if "model" in entry["fitted"]:
        entry["fitted"]["model"]["repair"] = None
        for tissue in entry["fitted"]["model"]["tissues"]:
            tissue["linear"]["most_roughness"] = inf


def _meta_gene_survival(entry: Entry) -> None:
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


def _network(entry: Entry) -> None:
    # Its modules kept every gene, and so must a refit.
    entry["parameters"]["min_kme"] = 0
    if "module_names" in entry["fitted"]:
        entry["fitted"]["matches_exactly"] = True


def _clusterer(entry: Entry) -> None:
    # Its stability was that of its runs, and so must a refit's be.
    entry["parameters"]["n_resamples"] = 0


_UPGRADES = {
    "GeneAligner": _gene_aligner,
    "PreffectImputer": _preffect_imputer,
    "MetaGeneSurvival": _meta_gene_survival,
    "WGCNATransformer": _network,
    "ConsensusUMAPClusterer": _clusterer,
}
