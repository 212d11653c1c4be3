"""Which human gene a name stands for."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.decisions import record
from skfrna.genome.tables import read_table
from skfrna.typing import IntArray

# As NCBI's annotation files write an Entrez id.
ENTREZ_PREFIX = "GeneID:"
_ENTREZ_KEY = ENTREZ_PREFIX.upper()
# The only human symbols that look like a mouse's.
_OPEN_READING_FRAME = re.compile(r"C\d+orf")
_VERSIONED = re.compile(r"(ENS[A-Z]*\d{11})\.\d+")


class Meaning(NamedTuple):
    """The rows of the gene table that a name may stand for, and whether it is only their alias."""

    genes: tuple[int, ...]
    is_alias: bool


def gene_symbols(names: Iterable[object]) -> pd.Index:
    """The current symbol for each of `names`. A name that is unknown or ambiguous, stays as it is.

    >>> gene_symbols(["ENSG00000141510.18", "CDCA1", "ESR1", "1007_s_at"]).tolist()
    ['TP53', 'NUF2', 'ESR1', '1007_s_at']
    """
    texts = as_text(names)
    rows = _rows(texts)
    return pd.Index(np.where(rows >= 0, read_table("genes")["symbol"].to_numpy()[rows], np.array(texts, dtype=object)))


def annotate_genes(names: Iterable[object]) -> pd.DataFrame:
    """Look up human genes by symbol, alias or Ensembl id.

    Returns
    -------
    DataFrame
        Indexed by `names`: ``symbol``, ``entrez_id``, ``ensembl_id``, ``gene_type``, ``chromosome`` and ``band``, as
        text. They are missing for a name that is unknown or ambiguous.

    Examples
    --------
    >>> annotate_genes(["IL8"])[["symbol", "ensembl_id", "band"]]
        symbol       ensembl_id    band
    IL8  CXCL8  ENSG00000169429  4q13.3
    """
    index = pd.Index(names)
    found = read_table("genes").drop(columns="aliases").reindex(_rows(as_text(index)))
    return found.where(found != "").set_axis(index)


def as_entrez_ids(names: Iterable[object]) -> pd.Index:
    """State that the numbers among `names` are Entrez ids. A bare number could as well be a probe's, so names no gene.

    >>> as_entrez_ids([7157, "ESR1"]).tolist()
    ['GeneID:7157', 'ESR1']
    >>> gene_symbols(as_entrez_ids([7157])).tolist()
    ['TP53']
    """
    texts = as_text(names)
    numbers = [text for text in texts if text.isdecimal()]
    record("renamed", "genes", numbers, f"they are Entrez ids, written as {ENTREZ_PREFIX}7157")
    return pd.Index([ENTREZ_PREFIX + text if text.isdecimal() else text for text in texts])


def as_text(names: Iterable[object]) -> list[str]:
    """Gene names as text. One missing value in a column of numbers turns 7157 into 7157.0."""
    listed = names.tolist() if isinstance(names, pd.Index | pd.Series | np.ndarray) else names
    return [str(int(name)) if isinstance(name, float) and name.is_integer() else str(name) for name in listed]


def without_version(name: str) -> str:
    """An Ensembl id without its version, and any other name as it is."""
    versioned = _VERSIONED.fullmatch(name)
    return versioned[1] if versioned else name


# Enough for every gene of a whole transcriptome, which a study looks up in step after step.
@lru_cache(maxsize=100_000)
def meaning(name: str) -> Meaning:
    """What `name` stands for, in any letter case but that of ``Esr1``, which marks a mouse's or a rat's gene."""
    if name == name.capitalize() != name.upper() and not _OPEN_READING_FRAME.match(name):
        return Meaning((), is_alias=False)
    key = without_version(name.upper())
    column = "entrez_id" if key.startswith(_ENTREZ_KEY) else "ensembl_id" if key.startswith("ENSG") else "symbol"
    row = _row_by(column).get(key.removeprefix(_ENTREZ_KEY))
    return Meaning(_aliases().get(key, ()), is_alias=True) if row is None else Meaning((row,), is_alias=False)


def _rows(names: list[str]) -> IntArray:
    """Each name's row in the gene table, or -1. An alias of several genes is the one that `names` otherwise lack."""
    candidates = [meaning(name).genes for name in names]
    named = {genes[0] for genes in candidates if len(genes) == 1}
    left = [genes if len(genes) < 2 else tuple(set(genes) - named) for genes in candidates]
    return np.array([genes[0] if len(genes) == 1 else -1 for genes in left], dtype=np.intp)


@cache
def _row_by(column: str) -> dict[str, int]:
    return {name.upper(): row for row, name in enumerate(read_table("genes")[column].tolist()) if name}


@cache
def _aliases() -> dict[str, tuple[int, ...]]:
    aliases: dict[str, tuple[int, ...]] = {}
    for row, listed in enumerate(read_table("genes")["aliases"].tolist()):
        if listed:
            for alias in set(listed.upper().split("|")):
                aliases[alias] = (*aliases.get(alias, ()), row)
    return aliases
