"""Upgrades from format 3, by the estimator's name."""

from collections.abc import Callable

from skfrna.io.models.estimators import Entry


def _network(entry: Entry) -> None:
    # Its modules kept every gene, and so must a refit.
    entry["parameters"]["min_kme"] = 0
    if "module_names" in entry["fitted"]:
        entry["fitted"]["matches_exactly"] = True


def _clusterer(entry: Entry) -> None:
    # Its stability was that of its runs, and so must a refit's be.
    entry["parameters"]["n_resamples"] = 0


UPGRADES: dict[str, Callable[[Entry], None]] = {"WGCNATransformer": _network, "ConsensusUMAPClusterer": _clusterer}
