"""The model that a first fit starts from: its tissues and annotations are laid out, and it has no samples yet."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.depth import gene_shares, library_sizes
from skfrna.preffect.background import find_background
from skfrna.preffect.conditions import Conditions
from skfrna.preffect.identity import choose_markers
from skfrna.preffect.layout import split_columns
from skfrna.preffect.model import Cohort, Model, Tissue

MIN_SAMPLES = 3


class Structure(NamedTuple):
    """The parameters that shape a model, and so cannot change under a warm start."""

    likelihood: str
    tissues: list[str] | None
    batch: list[Any]  # for each tissue
    graph: list[bool]  # for each tissue
    remove: list[str]
    preserve: list[str]
    n_latent: int
    n_hidden: int
    n_layers: int
    n_heads: int
    n_neighbors: int


def blank_model(cohort: Cohort, column_names: np.ndarray, structure: Structure) -> Model:
    """Lay out a model of `cohort`."""
    layout = split_columns(column_names, structure.tissues)
    shared_genes = pd.Index(np.concatenate([genes for _, genes in layout])).unique()
    tissues = [
        _blank_tissue(cohort, columns, shared_genes.get_indexer(genes), number, structure)
        for number, (columns, genes) in enumerate(layout)
    ]
    return Model(
        tissues=tissues,
        architecture=(structure.n_hidden, structure.n_layers, structure.n_heads),
        n_neighbors=structure.n_neighbors,
        weights=None,
        paired=np.empty((0, len(tissues), structure.n_latent), np.float32),
        joint=np.eye(structure.n_latent),
    )


def _blank_tissue(cohort: Cohort, columns: np.ndarray, genes: np.ndarray, number: int, structure: Structure) -> Tissue:
    name = "X" if structure.tissues is None else f"the tissue {structure.tissues[number]!r}"
    if len(columns) < 2:
        raise ValueError(f"PreffectImputer predicts each gene from the others, but {name} has 1 feature(s).")
    counts = cohort.of_tissue(columns)
    if (has_reads := (counts > 0).any(axis=1)).sum() < MIN_SAMPLES:
        raise ValueError(f"PreffectImputer needs {MIN_SAMPLES} samples with reads; {name} has {has_reads.sum()}.")
    counts, rows = counts[has_reads], cohort.rows[has_reads]
    conditions = Conditions.learn(rows, structure.batch[number], structure.remove, structure.preserve)
    membership = conditions.membership(conditions.design(rows, "error"))
    markers, shares = choose_markers(counts), gene_shares(counts)
    return Tissue(
        columns=columns,
        genes=genes,
        conditions=conditions,
        shares=shares,
        background=find_background(counts, membership, library_sizes(counts, shares))._asdict(),
        linear={"zero_inflated": structure.likelihood == "zinb"},
        markers=markers,
        marks=np.empty((0, len(markers)), np.float32),
        sums=np.empty(0),
        ids=np.empty(0, str),
        design=np.empty((0, conditions.n_terms), np.float32),
        anchors=np.empty((0, structure.n_latent), np.float32),
        spread=np.empty(0, np.float32),
        has_graph=structure.graph[number],
    )
