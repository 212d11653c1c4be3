"""The three ways in which a model learns: a first fit, fine-tuning on a further cohort, and adapting to its batches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.design import categories, check_new_batches
from skfrna.decisions import record
from skfrna.exceptions import InputError
from skfrna.preffect.blocks import cores_for_blocks, map_blocks, row_blocks
from skfrna.preffect.covariates import BatchName, Covariates
from skfrna.preffect.fitted_model import Model, Structure, Tissue
from skfrna.preffect.holdout import MIN_SAMPLES, Split, split_tissue
from skfrna.preffect.input_counts import AnnotatedCounts, Reader
from skfrna.preffect.linear import fit as linear_fit
from skfrna.preffect.linear.case_mix import case_mix_shift, keeping_case_mix
from skfrna.preffect.linear.factors import Tuning
from skfrna.preffect.linear.fit import Draft, Reference
from skfrna.preffect.neighbours import Graph
from skfrna.preffect.predict import Block, Predictor, run_linear_paths
from skfrna.preffect.reference import ReferenceCohort, fit_reference
from skfrna.preffect.repair import (
    REFERENCE_COHORT,
    Libraries,
    Repair,
    frozen_batch,
    is_damaged,
    learn_damage,
    learn_frozen,
    libraries,
)
from skfrna.preffect.tissues import Pairings, split_columns
from skfrna.preffect.vae.inputs import Inputs, at_genes, network_inputs, stacked
from skfrna.preffect.vae.settings import Training, has_context
from skfrna.typing import FloatArray, NameArray

# The networks divide by the spread, which is 0 along an axis that the cohort does not have.
_LEAST_SPREAD = 0.05


class FitSettings(NamedTuple):
    """The parameters of one fit."""

    rank: int | None
    penalty: float | None
    reference_batch: BatchName | None
    graphs: list[Graph]
    training: Training
    seed: int

    def tuning(self, structure: Structure) -> Tuning:
        """Those of the linear paths."""
        return Tuning(self.rank, self.penalty, structure.n_latent, np.random.default_rng(self.seed))


@cores_for_blocks()
def first_fit(
    cohort: AnnotatedCounts,
    columns: NameArray,
    structure: Structure,
    settings: FitSettings,
    reference: ReferenceCohort | None,
) -> Model:
    """Hide some counts, tune the linear paths, train the networks on what was hidden, and refit on all the counts."""
    tuning = settings.tuning(structure)
    readers = _lay_out_tissues(cohort, columns, structure, settings.reference_batch)
    splits = [split_tissue(cohort, reader, tuning.rng) for reader in readers]
    zero_inflated = structure.likelihood == "zinb"
    references = [reference and fit_reference(reference, cohort, each, tuning, zero_inflated) for each in readers]
    drafts = [_tune_first(*each, zero_inflated, tuning) for each in zip(splits, references, strict=True)]
    model = _train_networks(_first_model(structure, splits, drafts), splits, cohort, settings)
    drafts = [_refit(draft, split, tuning) for draft, split in zip(drafts, splits, strict=True)]
    model = _with_networks_of(model, _first_model(structure, splits, drafts))
    if settings.reference_batch == REFERENCE_COHORT:
        model = replace(model, repair=_frozen_reference(references[0], model, columns[readers[0].columns]))
    return _with_repair(model, splits[0], cohort, settings)


@cores_for_blocks()
def fine_tune(earlier: Model, cohort: AnnotatedCounts, settings: FitSettings) -> Model:
    """The same stages from where the `earlier` model left off, with `cohort` added to its samples."""
    tuning = settings.tuning(earlier.structure)
    splits = [
        split_tissue(cohort, tissue.reader.with_batches_of(cohort), tuning.rng, tissue.training)
        for tissue in earlier.tissues
    ]
    drafts = [_tune_further(tissue, split, tuning) for tissue, split in zip(earlier.tissues, splits, strict=True)]
    model = _train_networks(_further_model(earlier, splits, drafts), splits, cohort, settings)
    drafts = [draft and _refit(draft, split, tuning) for draft, split in zip(drafts, splits, strict=True)]
    model = _with_networks_of(model, _further_model(earlier, splits, drafts))
    # A new batch is shifted onto the earlier ones, whose repair still holds. Without batches the levels have moved.
    if model.repair is not None and model.structure.batch[0] is not None:
        return model
    return _with_repair(model, splits[0], cohort, settings)


@cores_for_blocks()
def adapt_to_batches(model: Model, cohort: AnnotatedCounts) -> Model:
    """`model` with the effects of the batches in `cohort` that it does not know, and nothing else changed."""
    reader = model.tissues[0].reader
    if reader.covariates.batch is not None:
        labels = categories(cohort.rows[cohort.has_reads(reader.columns)], reader.covariates.batch)
        check_new_batches(labels, np.append(reader.covariates.batches, reader.covariates.lone))
    tissues, known = zip(*(_learn_new_batches(tissue, cohort) for tissue in model.tissues), strict=True)
    return replace(model, tissues=list(tissues), case_mix_known=model.case_mix_known and known[0])


def _lay_out_tissues(
    cohort: AnnotatedCounts, names: NameArray, structure: Structure, reference_batch: BatchName | None
) -> list[Reader]:
    layout = split_columns(names, structure.tissues)
    all_genes = pd.Index(np.concatenate([genes for _, genes in layout])).unique()
    readers = []
    for number, (columns, genes) in enumerate(layout):
        name = "X" if structure.tissues is None else f"the tissue {structure.tissues[number]!r}"
        if len(columns) < 2:
            raise ValueError(f"PreffectImputer predicts each gene from the others, but {name} has 1 feature(s).")
        rows = cohort.rows[cohort.has_reads(columns)]
        if len(rows) < MIN_SAMPLES:
            raise ValueError(f"PreffectImputer needs {MIN_SAMPLES} samples with reads; {name} has {len(rows)}.")
        covariates = Covariates.learn(rows, structure.batch[number], structure.remove, structure.preserve)
        readers.append(Reader.learn(cohort, columns, all_genes.get_indexer(genes), covariates))
    # Refused before the work, if it is no batch.
    frozen_batch(readers[0].covariates, reference_batch)
    return readers


def _tune_first(split: Split, reference: Reference | None, zero_inflated: bool, tuning: Tuning) -> Draft:
    split.require_samples("X")
    return linear_fit.first_fit(
        split.learned_from(split.masked),
        split.held_out,
        tuning,
        zero_inflated=zero_inflated,
        preserved=split.reader.covariates.preserved_terms,
        reference=reference,
    )


def _tune_further(tissue: Tissue, split: Split, tuning: Tuning) -> Draft | None:
    """None if the cohort lacks this tissue."""
    if not len(split.rows):
        return None
    covariates = split.reader.covariates
    linear = tissue.linear.with_terms(covariates.n_terms)
    if tissue.training is not None:
        design = tissue.training.design[split.kept]
        linear = linear.with_low_ranks(lambda low_rank: low_rank.keeping(split.kept, design))
    # Without batches to tell the cohorts apart, the gene levels become the new cohort's.
    new_batches = np.arange(tissue.reader.covariates.n_terms, covariates.n_terms)
    free = np.zeros(1, int) if covariates.batch is None else new_batches
    return linear_fit.fine_tune(linear, split.learned_from(split.masked), split.held_out, tuning, free)


def _refit(draft: Draft, split: Split, tuning: Tuning) -> Draft:
    return linear_fit.refit(draft, split.learned_from(split.full), tuning)


def _frozen_reference(reference: Reference | None, model: Model, names: NameArray) -> Repair:
    if reference is None:
        raise InputError("The reference cohort has no reads of the first tissue's genes, which are to be repaired.")
    lacking = np.delete(names, reference.genes)
    record("assumed", "no repair of genes", lacking, "the reference cohort has no reads of them", "reference_cohort")
    linear, levels = reference.model, model.tissues[0].linear.levels
    samples = linear.levels.sized(reference.samples)
    rates = linear.denoised(samples, linear.predict(samples).distribution)
    depth = levels.typical_depth * float(levels.frequencies[reference.genes].sum())
    return learn_frozen(libraries(reference.covariates, linear, samples, rates, None), None, reference.genes, depth)


def _with_repair(model: Model, split: Split, cohort: AnnotatedCounts, settings: FitSettings) -> Model:
    """`model` with the damage of the first tissue's libraries, if it has frozen samples to repair them towards."""
    repair, linear, covariates = model.repair, model.tissues[0].linear, split.reader.covariates
    if repair is None and settings.reference_batch in (None, REFERENCE_COHORT):
        return model
    batch = repair.batch if repair else frozen_batch(covariates, settings.reference_batch)
    learned = np.isin(np.arange(len(split.full)), split.rows)
    damaged = learned & is_damaged(covariates, split.full, batch)
    frozen = learned & ~damaged
    if damaged.sum() < MIN_SAMPLES or (repair is None and frozen.sum() < MIN_SAMPLES):
        why = f"it and the other batches need {MIN_SAMPLES} samples each to show a sample's own damage"
        record("assumed", "no repair towards the batch", [] if repair else [settings.reference_batch], why, "reference")
        return model
    predictor = Predictor(model, settings.graphs, settings.training.device)

    def libraries_of(block: Block) -> Libraries:
        prediction = predictor.predict(block)
        rates = linear.denoised(prediction.samples, prediction.distribution).astype(np.float32)
        return libraries(covariates, linear, prediction.samples, rates, batch)

    given = Libraries(*map(np.vstack, zip(*predictor.map(libraries_of, cohort, "average"), strict=True)))
    if repair is None:
        genes = np.arange(len(split.reader.columns))
        repair = learn_frozen(given.take(frozen, genes), batch, genes, linear.levels.typical_depth)
    typical = split.full.design[damaged].mean(axis=0, keepdims=True)
    effect = np.log(linear.factors(typical - covariates.adjusted(typical, batch)))
    return replace(model, repair=learn_damage(repair, given.take(damaged, repair.genes), effect[0, repair.genes]))


def _learn_new_batches(tissue: Tissue, cohort: AnnotatedCounts) -> tuple[Tissue, bool]:
    """The tissue with the new batches' effects, and whether each could be told from the batch's mix of cases."""
    reader = tissue.reader.with_batches_of(cohort)
    free = np.arange(tissue.reader.covariates.n_terms, reader.covariates.n_terms)
    extended = replace(tissue, reader=reader, linear=tissue.linear.with_terms(reader.covariates.n_terms))
    if not len(free):
        return extended, True
    samples = reader.read(cohort.of_tissue(reader.columns), reader.design(cohort, "average"), tissue.match(cohort))
    in_batch = samples.present[:, None] & (samples.design[:, free] == 1)
    linear = linear_fit.learn_batches(extended.linear, samples.take(np.flatnonzero(in_batch.any(axis=1))), free)
    unlabelled = tissue.linear.levels.sized(replace(samples, design=tissue.reader.design(cohort, "average")))
    shifts = [case_mix_shift(tissue.linear, unlabelled.take(np.flatnonzero(rows))) for rows in in_batch.T]
    for term, shift in zip(free.tolist(), shifts, strict=True):
        if shift is not None:
            linear = keeping_case_mix(linear, term, shift)
    return replace(extended, linear=linear), all(shift is not None for shift in shifts)


def _first_model(structure: Structure, splits: list[Split], drafts: list[Draft]) -> Model:
    tissues = [
        Tissue(
            reader=split.reader,
            linear=draft.model,
            training=replace(split.training, anchors=draft.latent),
            spread=np.maximum(draft.latent.std(axis=0), _LEAST_SPREAD),
            edge_density=0.0,
        )
        for split, draft in zip(splits, drafts, strict=True)
    ]
    joint: FloatArray = np.eye(structure.n_latent)
    pairings = None
    if len(tissues) > 1:
        latents = _latents(splits, drafts, structure.n_latent)
        pairings = Pairings.of(latents)
        joint = pairings.joint_axes(latents)
    return Model(
        structure=structure,
        tissues=tissues,
        pairings=pairings,
        joint=joint,
        repair=None,
        weights=None,
        history=[],
        best_epoch=0,
        case_mix_known=True,
    )


def _further_model(earlier: Model, splits: list[Split], drafts: list[Draft | None]) -> Model:
    tissues = []
    for tissue, split, draft in zip(earlier.tissues, splits, drafts, strict=True):
        linear, training = tissue.linear.with_terms(split.reader.covariates.n_terms), tissue.training
        if draft is not None:
            later = replace(split.training, anchors=draft.latent)
            linear, training = draft.model, later if training is None else training.followed_by(split.kept, later)
        tissues.append(replace(tissue, reader=split.reader, linear=linear, training=training))
    pairings = earlier.pairings
    if pairings is not None:
        pairings = pairings.joined(Pairings.of(_latents(splits, drafts, earlier.structure.n_latent)))
    return replace(earlier, tissues=tissues, pairings=pairings, history=[], best_epoch=0)


def _latents(splits: list[Split], drafts: Sequence[Draft | None], n_latent: int) -> FloatArray:
    """Patients × tissues × latent, with NaN where a tissue is not learned from."""
    latents = np.full((len(splits[0].full), len(splits), n_latent), np.nan)
    for number, (split, draft) in enumerate(zip(splits, drafts, strict=True)):
        if draft is not None:
            latents[split.rows, number] = draft.latent
    return latents


def _train_networks(model: Model, splits: list[Split], cohort: AnnotatedCounts, settings: FitSettings) -> Model:
    """`model` with networks that have learned from the hidden counts, if it is to have any."""
    training = settings.training.for_model(model, splits[0])
    if training.model == "linear" or not (training.max_epochs or has_context(model)):
        return model
    # torch and skorch take seconds to import.
    from skfrna.preffect.vae.training import train_networks

    inputs = _inputs_for_hidden_counts(model, splits, cohort.ids, settings.graphs)
    trained = train_networks(model, inputs, [split.hidden_counts for split in splits], training, settings.seed)
    if trained.best_epoch == 0 and model.weights is None and not has_context(model) and training.model == "auto":
        return replace(trained, weights=None)
    return replace(trained, tissues=[_with_edge_density(*each) for each in zip(model.tissues, inputs, strict=True)])


def _inputs_for_hidden_counts(model: Model, splits: list[Split], ids: NameArray, graphs: list[Graph]) -> list[Inputs]:
    def inputs_of(rows: slice) -> list[Inputs]:
        samples, uncorrected = run_linear_paths(model, [split.masked.take(rows) for split in splits])
        inputs = network_inputs(model, samples, uncorrected, ids[rows], graphs)
        return [at_genes(each, split.hidden_genes[rows]) for each, split in zip(inputs, splits, strict=True)]

    blocks = map_blocks(inputs_of, row_blocks(*splits[0].full.counts.shape))
    return [stacked(list(tissue_blocks)) for tissue_blocks in zip(*blocks, strict=True)]


def _with_edge_density(tissue: Tissue, inputs: Inputs) -> Tissue:
    if "strengths" not in inputs:
        return tissue
    mean_degree = (inputs["strengths"] > 0).sum() / max(inputs["present"].sum(), 1)
    return replace(tissue, edge_density=float(mean_degree / len(tissue.ids)))


def _with_networks_of(trained: Model, refitted: Model) -> Model:
    """The `refitted` linear paths, under the networks that were `trained` on their drafts."""
    tissues = [
        replace(tissue, spread=drafted.spread, edge_density=drafted.edge_density)
        for tissue, drafted in zip(refitted.tissues, trained.tissues, strict=True)
    ]
    return replace(trained, tissues=tissues, pairings=refitted.pairings, joint=refitted.joint)
