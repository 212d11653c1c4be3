"""The steps of `fit`: hide some counts, tune the linear paths, train the networks on what was hidden, refit."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from skfrna.cohort.depth import library_sizes
from skfrna.preffect import fitting
from skfrna.preffect.blank import MIN_SAMPLES
from skfrna.preffect.context import from_other_tissues
from skfrna.preffect.identity import Match, first_copies
from skfrna.preffect.inference import PER_COUNT, blocks
from skfrna.preffect.model import Cohort, Model, Reading, Tissue
from skfrna.preffect.network import Preffect
from skfrna.preffect.tissue import Samples, TissueModel
from skfrna.preffect.training import Training, train

_HIDDEN_SHARE, _MOST_HIDDEN_PER_SAMPLE = 0.15, 256
# With fewer genes, two samples may have equal counts by chance.
_GENES_TO_TELL_COPIES = 20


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


class _Lesson(NamedTuple):
    """One tissue's data for a fit. `rows` are the samples that the linear path learns from."""

    tissue: Tissue
    start: TissueModel
    full: Reading
    masked: Reading
    hidden_genes: np.ndarray
    rows: np.ndarray
    free: Tensor
    tuning: fitting.Tuning


def learn(model: Model, cohort: Cohort, settings: Settings) -> Learned:
    """Add `cohort` to what `model`, which may be blank, has learned."""
    generator, rng = torch.Generator().manual_seed(settings.seed), np.random.default_rng(settings.seed)
    lessons = [_prepare(tissue, cohort, settings, generator, rng) for tissue in model.tissues]
    drafts = [_tune(lesson) for lesson in lessons]
    draft_model = _assemble(model, lessons, drafts)

    linears, module = draft_model.on(settings.device, torch.float32, settings.seed)
    inputs, targets = _hidden_counts(draft_model, linears, lessons, settings.graphs)
    if model.weights is None:
        _start_edge_decoders(module, inputs, generator)
    history, best_epoch = train(module, inputs, targets, settings.training, generator)

    fitted = _assemble(model, lessons, [_refit(*pair) for pair in zip(lessons, drafts, strict=True)])
    fitted.weights = {name: values.cpu().numpy() for name, values in module.state_dict().items()}
    for tissue, drafted, rows in zip(fitted.tissues, draft_model.tissues, inputs, strict=True):
        tissue.spread = drafted.spread
        if tissue.has_graph:
            tissue.edge_density = float((rows["strengths"] > 0).sum() / rows["present"].sum().clamp(min=1)) / len(
                tissue.ids
            )
    return Learned(fitted, history, best_epoch)


def learn_new_batches(tissue: Tissue, cohort: Cohort, device: torch.device) -> Tissue:
    """`tissue` with the effects of the batches in `cohort` that it does not know."""
    tissue, reading, free = _with_new_batches(tissue, cohort)
    linear = fitting.with_terms(TissueModel.from_arrays(tissue.linear, device, torch.float32), reading.design.shape[1])
    if len(free):
        samples = reading.take(reading.present & reading.design[:, free].any(axis=1)).samples(linear)
        linear = fitting.learn_batches(linear, samples, torch.tensor(free, device=device))
    return replace(tissue, linear=linear.to_arrays())


def _with_new_batches(tissue: Tissue, cohort: Cohort) -> tuple[Tissue, Reading, np.ndarray]:
    """The tissue with every batch of `cohort`, its reading, and the terms of the batches that are new."""
    n_known = tissue.conditions.first_batch_term + len(tissue.conditions.batches)
    has_reads = (cohort.counts > 0)[:, tissue.columns].any(axis=1)
    tissue = replace(tissue, conditions=tissue.conditions.with_batches_of(cohort.rows[has_reads]))
    reading = tissue.read(cohort, "average")
    return tissue, reading, np.arange(n_known, reading.design.shape[1])


def _prepare(tissue: Tissue, cohort: Cohort, settings: Settings, generator: Any, rng: np.random.Generator) -> _Lesson:
    tissue, full, free = _with_new_batches(tissue, cohort)
    conditions, (n_samples, n_genes), device = tissue.conditions, full.counts.shape, settings.device
    marks, sums = full.measured[:, tissue.markers].astype(np.float32), full.sums

    # A sample that is there twice would predict itself, so only its first copy is learned from.
    first_copy = np.arange(n_samples)
    if n_genes >= _GENES_TO_TELL_COPIES:
        first_copy = first_copies(marks, sums)
    rows = np.flatnonzero(full.present & (first_copy == np.arange(n_samples)))
    fresh = not len(tissue.ids)
    if fresh and len(rows) < MIN_SAMPLES:
        raise ValueError(
            f"PreffectImputer needs {MIN_SAMPLES} different samples with reads in each tissue; got {len(rows)}."
        )
    if len(rows) < MIN_SAMPLES:
        rows = rows[:0]
    # Likewise a sample of an earlier fit gives way to its new self.
    kept = np.setdiff1d(np.arange(len(tissue.ids)), full.match.position[rows])
    kept_design = np.pad(tissue.design[kept], [(0, 0), (0, full.design.shape[1] - tissue.design.shape[1])])
    position = np.full(n_samples, -1)
    position[rows] = len(kept) + np.arange(len(rows))
    if len(rows):
        full = full._replace(match=Match(position[first_copy], position >= 0))
        tissue = replace(
            tissue,
            marks=np.vstack([tissue.marks[kept], marks[rows]]),
            sums=np.append(np.full(len(kept), np.nan), sums[rows]),
            ids=np.append(tissue.ids[kept], full.ids[rows]),
            design=np.vstack([kept_design, full.design[rows]], dtype=np.float32),
            anchors=tissue.anchors[kept],
        )

    # Windows of one shuffled ring of genes hide every gene about equally often.
    window = np.arange(min(math.ceil(_HIDDEN_SHARE * n_genes), _MOST_HIDDEN_PER_SAMPLE))
    starts = rng.permutation(n_samples) * n_genes // n_samples
    hidden_genes = rng.permutation(n_genes)[(starts[:, None] + window) % n_genes]
    counts = full.counts.astype(np.float32)
    np.put_along_axis(counts, hidden_genes, np.nan, axis=1)
    depth = library_sizes(counts, tissue.shares)
    masked = full._replace(counts=counts, depth=np.where(depth > 0, depth, full.depth))

    if fresh:
        some = masked.take(rows)
        samples = Samples.on(some.counts, some.depth, some.design, some.match, device, torch.float32)
        start = fitting.mean_model(samples, tissue.linear["zero_inflated"])
        free = np.arange(some.design.shape[1])
    else:
        start = fitting.with_terms(TissueModel.from_arrays(tissue.linear, device, torch.float32), full.design.shape[1])
        start = fitting.with_samples(start, kept, start.scale.new_tensor(kept_design))
        free = np.zeros(1, int) if conditions.batch is None else free
    tuning = fitting.Tuning(
        settings.rank, settings.penalty, tissue.anchors.shape[1], conditions.preserved_terms, generator
    )
    return _Lesson(tissue, start, full, masked, hidden_genes, rows, torch.tensor(free, device=device), tuning)


def _tune(lesson: _Lesson) -> fitting.Draft | None:
    if not len(lesson.rows):
        return None
    samples = lesson.masked.take(lesson.rows).samples(lesson.start)
    held_out = (
        lesson.full.take(lesson.rows).samples(lesson.start).counts.masked_fill_(~samples.counts.isnan(), torch.nan)
    )
    return fitting.tune(lesson.start, samples, lesson.free, held_out, lesson.tuning)


def _refit(lesson: _Lesson, draft: fitting.Draft | None) -> fitting.Draft | None:
    if draft is None:
        return None
    samples = lesson.full.take(lesson.rows).samples(lesson.start)
    return fitting.refit(draft, lesson.start, samples, lesson.free, lesson.tuning)


def _assemble(model: Model, lessons: list[_Lesson], drafts: list[fitting.Draft | None]) -> Model:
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
    model: Model, linears: list[TissueModel], lessons: list[_Lesson], graphs: list[Any]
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
