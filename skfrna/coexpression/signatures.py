"""Modules that the user names, such as published signatures."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.coexpression.projection import genes_needed
from skfrna.cohort.design import level_name
from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.genome import match_genes


class Signatures(NamedTuple):
    """By module name: the positions of the genes that can be used, and the names of the others."""

    members: dict[str, np.ndarray]
    absent: dict[str, list[str]]


def match_signatures(
    modules: Mapping[str, Iterable[str]], genes: np.ndarray, usable: np.ndarray, min_coverage: float
) -> Signatures:
    """Find each module's genes among `genes`, and refuse a module that has too few usable ones.

    The columns of an array, which are named ``x0``, ``x1``, …, may also be given by position.
    """
    if not isinstance(modules, Mapping) or not modules:
        raise ValueError(f"modules must be a dict from each module's name to its genes; got {modules!r}.")
    refuse_duplicates(pd.Index([str(name) for name in modules]), "module names")
    index, found = pd.Index(genes), Signatures({}, {})
    for name, listed in modules.items():
        is_list = isinstance(listed, Iterable) and not isinstance(listed, str)
        # A spreadsheet pads its shorter columns with NaN, which also turns Entrez ids into floats.
        wanted = pd.Index(sorted({level_name(gene) for gene in listed if pd.notna(gene)}) if is_list else [])
        if wanted.empty:
            raise ValueError(f"Module {name!r} must be a list of one or more genes; got {listed!r}.")
        positions = np.maximum(match_genes(wanted, genes), index.get_indexer("x" + wanted))
        present = (positions >= 0) & usable[positions]
        needed = genes_needed(len(wanted), min_coverage)
        if present.sum() < needed:
            raise ValueError(
                f"Module {name!r} has {present.sum()} of its {len(wanted)} genes in X and needs {needed:.0f} "
                f"(min_coverage={min_coverage}). Absent, constant or mostly missing: {first_few(wanted[~present])}. "
                f"X has {first_few(genes)}."
            )
        found.members[str(name)] = np.sort(positions[present])
        found.absent[str(name)] = wanted[~present].tolist()
    return found
