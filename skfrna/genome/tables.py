"""The tables in ``data``, each read on first use. ``data/README.md`` has their credits, versions and licences."""

from functools import cache
from importlib.resources import files

import pandas as pd


def hallmarks() -> dict[str, list[str]]:
    """The 50 hallmark gene sets of MSigDB 7.0 (Liberzon et al. 2015; CC BY 4.0), as gene symbols.

    >>> len(hallmarks()["HALLMARK_E2F_TARGETS"])
    200
    """
    return _gene_sets("hallmarks")


def microenvironment_markers() -> dict[str, list[str]]:
    """The marker genes of MCP-counter's ten cell populations (Becht et al. 2016; CC0).

    >>> microenvironment_markers()["CD8 T cells"]
    ['CD8B']
    """
    return _gene_sets("mcp_counter")


@cache
def read_table(name: str) -> pd.DataFrame:
    """A table as text, with empty text for a missing value. All callers share it, so none may change it."""
    with (files("skfrna.genome") / "data" / f"{name}.tsv.gz").open("rb") as file:
        return pd.read_csv(file, sep="\t", compression="gzip", dtype=object, na_filter=False)


def _gene_sets(name: str) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for term, gene in read_table(name).to_numpy().tolist():
        sets.setdefault(term, []).append(gene)
    return sets
