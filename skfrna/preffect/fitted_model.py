"""Everything that a fit learns, as plain arrays."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skfrna.preffect.input_counts import AnnotatedCounts, Reader
from skfrna.preffect.linear.model import LinearModel
from skfrna.preffect.recognition import Match, recognise
from skfrna.preffect.repair import Repair
from skfrna.preffect.tissues import Pairings
from skfrna.typing import FloatArray, IntArray, NameArray

Epoch = dict[str, bool | int | float | str]


class Structure(NamedTuple):
    """The parameters that shape a model, and so cannot change under a warm start."""

    likelihood: str
    tissues: list[str] | None
    batch: list[str | None]  # for each tissue
    graph: list[bool]  # for each tissue
    remove: list[str]
    preserve: list[str]
    n_latent: int
    n_hidden: int
    n_layers: int
    n_heads: int
    n_neighbors: int


@dataclass(frozen=True)
class TrainingSamples:
    """One tissue's training samples. Every array but `markers` has a row for each."""

    markers: IntArray
    marks: FloatArray  # the counts of the markers
    ids: NameArray
    design: FloatArray
    anchors: FloatArray  # their places in the latent space

    def followed_by(self, kept: IntArray, later: "TrainingSamples") -> "TrainingSamples":
        """The samples `kept` of these, and then the `later` ones."""
        n_new_batches = later.design.shape[1] - self.design.shape[1]
        return TrainingSamples(
            markers=self.markers,
            marks=np.vstack([self.marks[kept], later.marks]),
            ids=np.append(self.ids[kept], later.ids),
            design=np.vstack([np.pad(self.design[kept], [(0, 0), (0, n_new_batches)]), later.design]),
            anchors=np.vstack([self.anchors[kept], later.anchors]),
        )


@dataclass(frozen=True)
class Tissue:
    """One tissue's part of a model. A shared model has no `training` samples."""

    reader: Reader
    linear: LinearModel
    training: TrainingSamples | None
    spread: FloatArray  # of the first training samples along each latent axis
    edge_density: float

    def match(self, cohort: AnnotatedCounts) -> Match:
        """Which training sample each row of `cohort` is, if any."""
        if self.training is None:
            return Match.exact(np.full(len(cohort.counts), -1))
        return recognise(cohort.counts[:, self.reader.columns[self.training.markers]], self.training.marks)

    @property
    def anchors(self) -> FloatArray:
        """The training samples' places in the latent space."""
        return np.empty((0, len(self.spread)), np.float32) if self.training is None else self.training.anchors

    @property
    def ids(self) -> NameArray:
        """The training samples' ids."""
        return np.empty(0, str) if self.training is None else self.training.ids


@dataclass(frozen=True)
class Model:
    """The linear paths, and the networks' `weights`, which are None if the networks change nothing."""

    structure: Structure
    tissues: list[Tissue]
    pairings: Pairings | None  # None for a single tissue
    joint: FloatArray  # from the tissues' latents side by side to the joint one
    repair: Repair | None  # None without frozen samples to repair towards
    weights: dict[str, FloatArray] | None
    history: list[Epoch]
    best_epoch: int
    case_mix_known: bool  # false once a new batch had to be taken to have the training cohort's mix of cases

    def in_double_precision(self) -> Self:
        """The same model, whose result for a row does not depend on how many rows are beside it."""
        return replace(self, tissues=[replace(each, linear=each.linear.in_double_precision()) for each in self.tissues])

    def without_samples(self) -> Self:
        """The model with nothing that has a row for each training sample."""
        tissues = []
        for tissue in self.tissues:
            linear = tissue.linear.with_low_ranks(lambda low_rank: replace(low_rank, members=None))
            tissues.append(replace(tissue, linear=linear, training=None))
        return replace(self, tissues=tissues)
