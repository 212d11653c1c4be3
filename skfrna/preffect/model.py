"""A fitted PREFFECT model as plain arrays, and how a cohort is read against it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.depth import library_sizes
from skfrna.preffect.background import Background
from skfrna.preffect.conditions import Conditions
from skfrna.preffect.identity import Match, checksums, recognise
from skfrna.preffect.network import Architecture, Preffect, Tables, build_module
from skfrna.preffect.tissue import Samples, TissueModel


class Cohort(NamedTuple):
    """The `counts` of every tissue with NaN for gaps, and `rows`, their numbers under their index."""

    counts: np.ndarray
    rows: pd.Series

    def of_tissue(self, columns: np.ndarray) -> np.ndarray:
        """The counts in a tissue's `columns`."""
        return self.counts if len(columns) == self.counts.shape[1] else self.counts[:, columns]

    def rows_with_reads(self, columns: np.ndarray) -> pd.Series:
        """The `rows` that have a read in a tissue's `columns`."""
        return self.rows[(self.of_tissue(columns) > 0).any(axis=1)]


class Reading(NamedTuple):
    """One tissue of a cohort. A sample without reads is not `present`: its counts are taken as missing."""

    match: Match
    measured: np.ndarray
    background: np.ndarray
    counts: np.ndarray  # what was measured, less the background
    depth: np.ndarray
    design: np.ndarray
    present: np.ndarray
    ids: np.ndarray
    sums: np.ndarray

    def take(self, rows: Any) -> "Reading":
        """Some of the rows."""
        match, *arrays = self
        return Reading(Match(*(each[rows] for each in match)), *(each[rows] for each in arrays))

    def samples(self, model: TissueModel) -> Samples:
        """The rows, on the device and in the precision of `model`."""
        depth = np.where(self.present, self.depth, model.typical_depth)
        samples = Samples.on(self.counts, depth, self.design, self.match, model.scale.device, model.scale.dtype)
        samples.counts[torch.tensor(~self.present, device=samples.counts.device)] = torch.nan
        return model.sized(samples)


@dataclass
class Tissue:
    """One tissue's part of a fitted model. The arrays from `marks` to `anchors` have a row per training sample."""

    columns: np.ndarray
    genes: np.ndarray  # codes that the tissues share
    conditions: Conditions
    shares: np.ndarray
    background: dict[str, np.ndarray]  # the fields of Background
    linear: dict[str, Any]  # TissueModel.to_arrays
    markers: np.ndarray
    marks: np.ndarray
    sums: np.ndarray
    ids: np.ndarray
    design: np.ndarray
    anchors: np.ndarray
    spread: np.ndarray
    has_graph: bool
    edge_density: float = 0.0

    def read(self, cohort: Cohort, handle_unknown: str) -> Reading:
        """This tissue's counts in `cohort`, with their depth, design and place among the training samples."""
        counts = measured = cohort.of_tissue(self.columns)
        depth = library_sizes(measured, self.shares)
        # A patient who lacks a tissue has no batch for it.
        annotated = np.ones(len(depth), bool) if measured is cohort.counts else depth > 0
        known = self.conditions.design(cohort.rows if annotated.all() else cohort.rows[annotated], handle_unknown)
        design = np.tile(self.conditions.average(), (len(depth), 1))
        design[annotated] = known
        sums = checksums(measured, design)
        match = recognise(measured[:, self.markers], sums, self.marks, self.sums)
        background = Background(**self.background).of(self.conditions.membership(design), depth)
        if background.any():
            counts = np.maximum(measured - background, 0)
            depth = library_sizes(counts, self.shares)
        ids = sample_ids(cohort.rows).to_numpy().astype(str)
        return Reading(match, measured, background, counts, depth, design, depth > 0, ids, sums)

    def hide(self, reading: Reading, genes: np.ndarray) -> Reading:
        """`reading` without the `genes` of a boolean mask. Training samples stay recognised."""
        counts = np.where(genes, np.nan, reading.counts)
        depth = library_sizes(counts, self.shares)
        match = reading.match._replace(unchanged=np.zeros(len(counts), bool))
        return reading._replace(counts=counts, depth=depth, match=match, present=depth > 0)

    def tables(self, linear: TissueModel) -> Tables:
        """What the network needs of this tissue."""
        anchors, spread = linear.scale.new_tensor(self.anchors), linear.scale.new_tensor(self.spread)
        return Tables(linear.basis * linear.scale, anchors, spread, linear.zero_inflated, self.has_graph)


@dataclass
class Model:
    """Everything that `fit` learns."""

    tissues: list[Tissue]
    architecture: tuple[int, int, int]
    n_neighbors: int
    weights: dict[str, np.ndarray] | None
    paired: np.ndarray  # training samples × tissues × latent, NaN for an absent tissue
    joint: np.ndarray  # from the tissues' latents side by side to the joint one

    def to_state(self) -> dict[str, Any]:
        """The model as nested dicts and lists."""
        return vars(self) | {"tissues": [vars(each) | {"conditions": vars(each.conditions)} for each in self.tissues]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The inverse of `to_state`."""
        tissues = [Tissue(**each | {"conditions": Conditions(**each["conditions"])}) for each in state["tissues"]]
        return replace(cls(**state), tissues=tissues)

    def on(self, device: torch.device, dtype: torch.dtype, seed: int = 0) -> tuple[list[TissueModel], Preffect]:
        """The linear paths and the networks, as tensors. `seed` starts networks that have no weights yet."""
        linears = [TissueModel.from_arrays(tissue.linear, device, dtype) for tissue in self.tissues]
        tables = [tissue.tables(linear) for tissue, linear in zip(self.tissues, linears, strict=True)]
        return linears, build_module(tables, Architecture(*self.architecture), seed, self.weights)
