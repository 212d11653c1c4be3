"""Which genes each list holds."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from skfrna.cohort.names import first_few
from skfrna.genome import hallmarks, match_genes
from skfrna.genome.names import as_text
from skfrna.typing import IntArray

GeneLists: TypeAlias = Mapping[str, Collection[str]]

NAMING_ADVICE = "skfrna.GeneMapper converts probe ids, and skfrna.genome.as_entrez_ids marks numbers as Entrez ids."


class Membership(NamedTuple):
    """Lists × genes, true where a list holds a gene, and how many distinct genes each list has in all."""

    found: sparse.csr_array
    n_listed: IntArray


def sets_or_hallmarks(gene_sets: GeneLists | None) -> GeneLists:
    """The sets that a `gene_sets` parameter stands for."""
    return hallmarks() if gene_sets is None else check_gene_lists("gene_sets", gene_sets)


def check_gene_lists(parameter: str, lists: GeneLists) -> GeneLists:
    """`lists`, which must be a dict that is not empty."""
    if not isinstance(lists, Mapping) or not lists:
        raise ValueError(f"{parameter} must be a dict from each set's name to its genes, as read_gmt gives it.")
    return lists


def upper_case(genes: Iterable[object]) -> pd.Index:
    """The form in which two spellings are the same name."""
    return pd.Index([name.upper() for name in as_text(genes)], dtype=object)


def membership(
    lists: Iterable[Collection[str]], genes: Iterable[str], of: str = "", *, any_case: bool = True
) -> Membership:
    """Find each list's members among `genes`, by :func:`~skfrna.genome.match_genes`, which has the options.

    >>> found, n_listed = membership([["esr1", "ENSG00000091831", "PGR"], []], ["MKI67", "ESR1"])
    >>> found.toarray().tolist(), n_listed.tolist()
    ([[False, True], [False, False]], [2, 0])
    """
    lists, genes = list(lists), as_text(genes)
    loose = [members for members in lists if isinstance(members, str) or not isinstance(members, Collection)]
    if loose:
        raise ValueError(f"Each module and gene set must be a list of genes, not the text {first_few(loose, 1)}.")
    # A spreadsheet pads its shorter columns with NaN, whose code is -1.
    codes, spellings = pd.factorize(np.fromiter(chain.from_iterable(lists), object))
    owners = np.repeat(np.arange(len(lists)), [len(members) for members in lists])[codes >= 0]
    columns = match_genes(spellings, genes, of=of, any_case=any_case, reuse=True)
    # The members that were not found are counted in further columns.
    absent = columns < 0
    columns[absent] = len(genes) + upper_case(spellings[absent]).factorize()[0]
    shape = (len(lists), len(genes) + len(spellings))
    held = sparse.csr_array((np.ones(len(owners), bool), (owners, columns[codes[codes >= 0]])), shape)
    return Membership(held[:, : len(genes)], np.diff(held.indptr))
