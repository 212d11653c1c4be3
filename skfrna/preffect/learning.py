"""The steps of `fit`: hide some counts, tune the linear paths, train the networks on what was hidden, refit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from skfrna.preffect import fitting
from skfrna.preffect.context import from_other_tissues
from skfrna.preffect.inference import PER_COUNT, blocks
from skfrna.preffect.lessons import Lesson, prepare_lesson
from skfrna.preffect.model import Cohort, Model
from skfrna.preffect.network import Preffect
from skfrna.preffect.tissue import TissueModel
from skfrna.preffect.training import Training, train


class Settings(NamedTuple):
    """The parameters of one fit."""

    rank: int | None
    penalty: float | None
    graphs: list[Any]
    training: Training
    device: torch.device
    seed: int


class Learned(NamedTuple):
    """A model, and how its networks' training went."""

    model: Model
    history: list[dict[str, Any]]
    best_epoch: int


def learn(model: Model, cohort: Cohort, settings: Settings) -> Learned:
    """Add `cohort` to what `model`, which may be blank, has learned."""
    generator, rng = torch.Generator().manual_seed(settings.seed), np.random.default_rng(settings.seed)
    tuning = fitting.Tuning(settings.rank, settings.penalty, model.joint.shape[1], generator)
    lessons = [prepare_lesson(tissue, cohort, settings.device, rng) for tissue in model.tissues]
    drafts = [lesson.tune(tuning) for lesson in lessons]
    draft_model = _assemble(model, lessons, drafts)

    linears, module = draft_model.on(settings.device, torch.float32, settings.seed)
    inputs, targets = _hidden_counts(draft_model, linears, lessons, settings.graphs)
    if model.weights is None:
        _start_edge_decoders(module, inputs, generator)
    history, best_epoch = train(module, inputs, targets, settings.training, generator)

    fitted = _assemble(
        model, lessons, [lesson.refit(draft, tuning) for lesson, draft in zip(lessons, drafts, strict=True)]
    )
    fitted.weights = {name: values.cpu().numpy() for name, values in module.state_dict().items()}
    for tissue, drafted, rows in zip(fitted.tissues, draft_model.tissues, inputs, strict=True):
        tissue.spread = drafted.spread
        if tissue.has_graph:
            mean_degree = float((rows["strengths"] > 0).sum() / rows["present"].sum().clamp(min=1))
            tissue.edge_density = mean_degree / len(tissue.ids)
    return Learned(fitted, history, best_epoch)


def _assemble(model: Model, lessons: list[Lesson], drafts: list[fitting.Draft | None]) -> Model:
    """`model` with the drafted linear paths, and the places of the training samples in their latent spaces."""
    tissues = []
    paired = np.full((len(lessons[0].full.ids), *model.paired.shape[1:]), np.nan, np.float32)
    for t, (lesson, draft) in enumerate(zip(lessons, drafts, strict=True)):
        tissue = replace(lesson.tissue, linear=(draft.model if draft else lesson.start).to_arrays())
        if draft is not None:
            paired[lesson.rows, t] = latent = draft.model.latent(draft.model.deviation(draft.predicted)).cpu().numpy()
            tissue.anchors = np.vstack([tissue.anchors, latent])
            if not len(tissue.spread):
                tissue.spread = np.maximum(latent.std(axis=0), 0.05)
        tissues.append(tissue)
    if len(tissues) == 1:
        return replace(model, tissues=tissues)
    model = replace(model, tissues=tissues, paired=np.vstack([model.paired, paired]))
    if model.weights is None:
        latents = torch.tensor(paired)
        side_by_side = torch.where(latents.isnan(), from_other_tissues(latents, latents), latents).flatten(1)
        model.joint = torch.linalg.eigh(side_by_side.T.cov()).eigenvectors.flip(1)[:, : paired.shape[2]].numpy().copy()
    return model


def _hidden_counts(
    model: Model, linears: list[TissueModel], lessons: list[Lesson], graphs: list[Any]
) -> tuple[list[dict[str, Tensor]], list[Tensor]]:
    """The networks' inputs for the hidden counts, which no linear path has seen, and those counts."""
    like = linears[0].scale
    genes = [torch.tensor(lesson.hidden_genes, device=like.device) for lesson in lessons]
    parts: list[list[dict[str, Tensor]]] = [[] for _ in lessons]
    for block in blocks(model, linears, [lesson.masked for lesson in lessons], graphs):
        for part, rows, samples, hidden in zip(parts, block.inputs, block.samples, genes, strict=True):
            chosen = {name: rows[name].expand_as(samples.counts).gather(1, hidden[block.rows]) for name in PER_COUNT}
            part.append(rows | chosen | {"genes": hidden[block.rows]})
    targets = []
    for lesson in lessons:
        counts = np.full(lesson.hidden_genes.shape, np.nan)
        counts[lesson.rows] = np.take_along_axis(lesson.full.counts, lesson.hidden_genes, axis=1)[lesson.rows]
        targets.append(like.new_tensor(counts))
    return [{name: _stack([rows[name] for rows in part]) for name in part[0]} for part in parts], targets


def _stack(parts: list[Tensor]) -> Tensor:
    """Blocks of rows one under another, padded with zeros to the widest."""
    width = max(part.shape[1] for part in parts)
    return torch.cat([torch.nn.functional.pad(part, (0, width - part.shape[1])) for part in parts])


def _start_edge_decoders(module: Preffect, inputs: list[dict[str, Tensor]], generator: Any) -> None:
    for network, rows in zip(module.tissues, inputs, strict=True):
        if network.has_graph and bool((joined := rows["strengths"] > 0).any()):
            own, neighbours = rows["own"][joined.nonzero()[:, 0]], rows["neighbours"][joined]
            strangers = torch.randint(len(network.anchors), neighbours.shape, generator=generator).to(own.device)
            network.edges.start_from(
                *((own - network.anchors[ends]) / network.unit for ends in (neighbours, strangers))
            )
