"""Open a file of format 1: one skops archive, in which an estimator is its attributes under the code's own names."""

import json
from collections.abc import Callable

import numpy as np

from skfrna.io.models.archive import WHAT, load_with_skops
from skfrna.io.models.estimators import Entry, estimator_from
from skfrna.io.models.format2 import upgrade_from_2
from skfrna.io.models.format3 import upgrade_from_3
from skfrna.io.models.names import Trusted
from skfrna.io.models.packing import Unpacker
from skfrna.io.source import parsing
from skfrna.schema import Record
from skfrna.typing import BoolArray, FloatArray, Model

_RENAMED = {
    "feature_names_in_": "genes",
    "n_features_in_": "n_genes",
    "_sklearn_output_config": "output_containers",
    "_metadata_request": "metadata_requests",
}
# The default of format 1's test for structure, whose score was on another scale.
_MIN_STRUCTURE = 4.0
# What format 1 used to bridge absent genes.
_RIDGE = 0.02


def read_format_1(content: bytes, trusted: Trusted) -> Model:
    """The model in a file of format 1."""
    packed = load_with_skops(content, trusted)
    with parsing(WHAT):
        return Unpacker({"estimator": _estimator, "json": lambda text: json.loads(text)}).unpack(packed)


def _estimator(name: str, state: Record) -> Model:
    """Format 2 names a fitted attribute as format 1 did, without its underscores, unless an upgrade says otherwise."""
    entry = Entry(name=name, parameters={}, fitted={}, notes={})
    for attribute, value in state.items():
        if attribute == attribute.strip("_"):
            entry["parameters"][attribute] = value
        else:
            entry["fitted"][_RENAMED.get(attribute, attribute.strip("_"))] = value
    if name in _UPGRADES:
        _UPGRADES[name](entry)
    return estimator_from(upgrade_from_3(upgrade_from_2(entry)))


def _gene_aligner(entry: Entry) -> None:
    """It knew logs from counts, converted neither, and kept nothing from which to tell a case mix."""
    fitted = entry["fitted"]
    if "adapted" not in fitted:
        return
    scale = "log" if fitted.pop("log_scale") else "counts"
    fitted.update(
        scale=scale,
        source_scale=scale,
        components=np.empty((0, len(fitted["mean"])), np.float32),
        floor=None,
        depth_reference=None,
        ranges={},
        case_mix_known=not fitted["adapted"],
    )


def _combat(entry: Entry) -> None:
    fitted = entry["fitted"]
    if "batch_shares" not in fitted:
        return
    fitted.update(
        removed_coding={},
        removed_mean=np.empty(0),
        removed_effects=np.empty((0, len(fitted["mean"]))),
        profile=None,
        # A batch that adapt has added has no share in the average.
        case_mix_known=bool(np.all(fitted["batch_shares"] > 0)),
    )


def _selector(entry: Entry) -> None:
    fitted = entry["fitted"]
    if "support" not in fitted:
        return
    renamed = {
        "best": "best_family",
        "inflation_statistic": "zero_inflation_statistic",
        "gene_statistics": "zeros_and_variances",
        "mean_depth": "mean_library_size",
    }
    fitted.update({new: fitted.pop(old) for old, new in renamed.items()})
    groups = fitted["groups"]
    fitted["groups"] = None
    if groups:
        fitted["groups"] = {
            "annotation": groups["name"],
            "levels": groups["levels"],
            "sample_levels": groups["labels"],
            "fits": groups["fits"],
            "best_family": groups["best"],
            "gain": {"statistic": groups["statistic"], "n_counts": groups["sizes"], "misfit": groups["misfit"]},
        }


def _clusterer(entry: Entry) -> None:
    """Replace the training samples' scores, among which a new sample found its neighbours, by a classifier."""
    from skfrna.cluster.predict import learn_classifier

    _search(entry)
    fitted = entry["fitted"]
    if "view_scores" not in fitted:
        return
    view = fitted["metrics"].index("euclidean") if "euclidean" in fitted["metrics"] else 0
    scores, axes = fitted.pop("view_scores")[view], fitted.pop("view_axes")[view]
    classifier = learn_classifier(scores.astype(float), fitted["labels"], [])
    del fitted["pac"]
    fitted |= {
        "projection": _projection(
            fitted["metrics"][view], fitted.pop("gene_means"), fitted.pop("gene_deviations"), axes
        ),
        "classifier": {"weights": classifier.weights, "intercepts": classifier.intercepts},
        "novelty": None,
        "flat_rule": None,
        "in_fit": np.ones(len(scores), bool),
        "is_gradient": False,
        "gradient_position": None,
    }


def _projection(metric: str, means: np.ndarray, deviations: np.ndarray, axes: np.ndarray) -> Record:
    """The record of the projection that gave format 1's scores under `metric`."""
    centred = metric not in ("cosine", "correlation")
    genes = np.flatnonzero(deviations > 0) if centred and deviations.any() else np.arange(len(means))
    units = deviations if metric == "scaled_cosine" else np.full(len(means), deviations.max() if centred else 1.0)
    return {
        "genes": genes,
        "means": means[genes] * centred,
        "weights": 1 / np.where(units > 0, units, 1)[genes],
        "axes": axes[genes],
        "ridge": np.full(axes.shape[1], _RIDGE),
        "has_brightness": False,
        "by_angle": metric not in ("euclidean", "manhattan"),
    }


def _search(entry: Entry) -> None:
    """Leave the old default threshold out, so that a refit takes today's."""
    if entry["parameters"].get("min_structure") == _MIN_STRUCTURE:
        del entry["parameters"]["min_structure"]


def _centroids(entry: Entry) -> None:
    """Published centroids without a stated centring meant the cohort's own medians."""
    given = entry["parameters"]
    if given["centroids"] is not None and given["centre"] is None and given["balance"] is None:
        given["centre"] = "cohort"


def _imputer(entry: Entry) -> None:
    fitted = entry["fitted"]
    if "state" not in fitted:
        return
    state = fitted.pop("state")
    model, structure = state["model"], state["structure"]
    covariates = model["tissues"][0]["conditions"]
    several = len(model["tissues"]) > 1
    # The networks change nothing while their output layers are still zero.
    trained = any(values.any() for name, values in model["weights"].items() if ".output." in name)
    fitted["model"] = {
        "structure": structure,
        "tissues": [_tissue(tissue) for tissue in model["tissues"]],
        "pairings": _pairings(model["paired"]) if several else None,
        "joint_axes": model["joint"],
        "network_weights": model["weights"] if trained or several or any(structure["graph"]) else None,
        "history": state["history"],
        "best_epoch": fitted.pop("best_epoch"),
        "case_mix_known": len(covariates["batches"]) == covariates["n_founding"],
    }


def _tissue(tissue: Record) -> Record:
    covariates = dict(tissue["conditions"])
    covariates["batches_of_one"] = covariates.pop("lone")
    covariates["n_batches_averaged"] = covariates.pop("n_founding")
    return {
        "input": {
            "columns": tissue["columns"],
            "gene_codes": tissue["genes"],
            "covariates": covariates,
            "gene_shares": tissue["shares"],
            "background": tissue["background"],
        },
        "linear": _linear(tissue["linear"], in_last_fit=~np.isnan(tissue["sums"])),
        "samples": {
            "marker_genes": tissue["markers"],
            "marker_counts": tissue["marks"],
            "ids": tissue["ids"],
            "design": tissue["design"],
            "latent": tissue["anchors"],
        },
        "latent_spread": tissue["spread"],
        "edge_density": tissue["edge_density"],
    }


def _linear(linear: Record, in_last_fit: BoolArray) -> Record:
    levels = ("zero_inflated", "typical_depth", "frequencies", "variation", "baseline", "centre", "scale")
    samples = {key: linear[key] for key in ("scores", "weights", "leverages")}
    return {
        "levels": {key: linear[key] for key in levels},
        "low_rank": {
            "axes": linear["axes"],
            "sums_of_squares": linear["squares"],
            "penalty": linear["penalty"],
            "n_samples": len(linear["scores"]),
            "samples": samples | {"remainders": _remainders(linear) * in_last_fit},
        },
        "with_reference": None,
        "genes": {
            "effects": linear["effects"],
            "log_dispersion": linear["log_dispersion"],
            "dropout": linear["dropout"] if linear["zero_inflated"] else None,
        },
        "sample_noise_fit": {"most_steps": 7, "least_change": 0.0},
        "gap_factors": np.ones_like(linear["scale"]),
        "latent_axes": linear["basis"],
    }


def _remainders(linear: Record) -> FloatArray:
    """A bound on what the axes leave out of each profile, which format 1 did not keep.

    That is part of the residual: the left-out error, which is one over the weight, times one minus the leverage.
    """
    n_samples, n_genes = len(linear["scores"]), len(linear["scale"])
    ridge = linear["penalty"] * (n_samples + n_genes)
    weighted = linear["scores"] * linear["weights"][:, None]
    leverage = (weighted**2 / (linear["squares"] + ridge)).sum(axis=1) + linear["leverages"]
    # The weights are those of a round before the last, hence the margin.
    return n_genes * (3 * (1 - leverage) / linear["weights"]) ** 2


def _pairings(paired: FloatArray) -> Record:
    from skfrna.preffect.tissues import Pairings

    pairings = Pairings.of(paired)
    return {"tissues_present": pairings.patterns, "n_patients": pairings.sizes, "latent_products": pairings.products}


# Each changes an entry in place. The other estimators need no more than the renaming.
_UPGRADES: dict[str, Callable[[Entry], None]] = {
    "CentroidSubtyper": _centroids,
    "ComBat": _combat,
    "ConsensusUMAPClusterer": _clusterer,
    "ConsensusUMAPSearch": _search,
    "GeneAligner": _gene_aligner,
    "NBDistributionSelector": _selector,
    "PreffectImputer": _imputer,
}
