"""Run a fitted model over a cohort, a block of rows at a time: the linear paths, and then the networks if any."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from skfrna.preffect.blocks import cores_for_blocks, map_blocks, row_blocks
from skfrna.preffect.covariates import HandleUnknown
from skfrna.preffect.fitted_model import Model
from skfrna.preffect.input_counts import AnnotatedCounts, TissueCounts
from skfrna.preffect.likelihood import CountDistribution
from skfrna.preffect.linear.model import LinearPrediction
from skfrna.preffect.neighbours import Graph
from skfrna.preffect.vae.inputs import network_inputs
from skfrna.runtime.devices import Device
from skfrna.typing import FloatArray, NameArray

if TYPE_CHECKING:
    from skfrna.preffect.vae.inference import Correction, Networks

Result = TypeVar("Result")


@dataclass(frozen=True)
class Block:
    """Some `rows` of a cohort: their `ids`, the first tissue's counts as `measured`, and each tissue's `samples`."""

    rows: slice
    ids: NameArray
    measured: FloatArray
    samples: list[TissueCounts]


@dataclass(frozen=True)
class Prediction:
    """What a `model` makes of a `block`. The lists have an item per tissue; without networks, none is `corrected`."""

    model: Model
    block: Block
    uncorrected: list[LinearPrediction]
    corrected: "list[Correction] | None"

    @property
    def samples(self) -> TissueCounts:
        """The first tissue's samples."""
        return self.block.samples[0]

    @property
    def distribution(self) -> CountDistribution:
        """Of the first tissue's counts, in each sample's own batch."""
        return (self.corrected or self.uncorrected)[0].distribution

    def latent(self, tissue: int) -> FloatArray:
        """A tissue's latent. The models work net of the preserved annotations, so their effect is put back."""
        linear, terms = self.model.tissues[tissue].linear, self.model.tissues[tissue].reader.covariates.preserved_terms
        preserved = self.block.samples[tissue].design[:, terms] @ linear.latent(linear.genes.effects[terms])
        if self.corrected is None:
            return linear.latent(self.uncorrected[tissue].deviation) + preserved
        return self.corrected[tissue].latent + preserved


class Predictor:
    """A fitted model, made ready for one call."""

    def __init__(self, model: Model, graphs: list[Graph], device: Device) -> None:
        self.model, self.graphs = model.in_double_precision(), graphs
        self.networks: Networks | None = None
        if model.weights is not None:
            # torch takes seconds to import.
            from skfrna.preffect.vae import inference

            self.networks = inference.Networks(model, device)

    @cores_for_blocks()
    def map(
        self, work: Callable[[Block], Result], cohort: AnnotatedCounts, handle_unknown: HandleUnknown
    ) -> list[Result]:
        """The result of `work` for each block of the cohort."""
        tissues, ids = self.model.tissues, cohort.ids
        designs = [tissue.reader.design(cohort, handle_unknown) for tissue in tissues]
        matches = [tissue.match(cohort) for tissue in tissues]

        def read_and_work(rows: slice) -> Result:
            measured = [cohort.of_tissue(tissue.reader.columns, rows) for tissue in tissues]
            samples = [
                tissue.reader.read(counts, design[rows], match.take(rows))
                for tissue, counts, design, match in zip(tissues, measured, designs, matches, strict=True)
            ]
            return work(Block(rows, ids[rows], measured[0], samples))

        blocks = row_blocks(*cohort.counts.shape)
        if self.networks is not None:
            # torch has threads of its own.
            return [read_and_work(rows) for rows in blocks]
        return map_blocks(read_and_work, blocks)

    def predict(self, block: Block) -> Prediction:
        """The distribution of each count of `block`, given the others."""
        samples, uncorrected = run_linear_paths(self.model, block.samples)
        corrected = None
        if self.networks is not None:
            corrected = self.networks.correct(network_inputs(self.model, samples, uncorrected, block.ids, self.graphs))
        return Prediction(self.model, replace(block, samples=samples), uncorrected, corrected)


def run_linear_paths(model: Model, samples: list[TissueCounts]) -> tuple[list[TissueCounts], list[LinearPrediction]]:
    """Each tissue's samples with their library sizes, and what its linear path makes of them."""
    linears = [tissue.linear for tissue in model.tissues]
    sized = [linear.levels.sized(each) for linear, each in zip(linears, samples, strict=True)]
    return sized, [linear.predict(each) for linear, each in zip(linears, sized, strict=True)]
