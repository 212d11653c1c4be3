"""Over-representation of gene sets in modules, with Enrichr's statistics."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import false_discovery_control

from skfrna.cohort.names import first_few, gene_names
from skfrna.cohort.steps import module_step
from skfrna.enrichment.hypergeometric import log_upper_tail


def enrich(
    modules: Any, gene_sets: Mapping[str, Collection[str]], universe: Collection[str] | int | None = None
) -> pd.DataFrame:
    """Test every module against every gene set, offline. Symbols match in any letter case.

    Parameters
    ----------
    modules : fitted model with a WGCNATransformer, or dict of name to genes
    gene_sets : dict of term to genes
        As :func:`skfrna.io.read_gmt` gives it.
    universe : list of genes or int, optional
        The genes that could have been in a module; all others are ignored. For a model the default is the
        genes that its network was built from. ``20000`` is Enrichr's universe, under which everything on
        a targeted panel looks enriched.

    Returns
    -------
    DataFrame
        One row per module and term that share a gene, by module and rising p-value: ``module``, ``term``,
        ``overlap``, ``module_size``, ``set_size``, the hypergeometric ``pvalue``, ``qvalue``
        (Benjamini–Hochberg over that module's rows), ``odds_ratio``, ``combined_score`` (−ln p × odds
        ratio) and the shared ``genes``, joined by semicolons.

    Examples
    --------
    >>> table = enrich({"M1": ["TOP2A", "MKI67"]}, {"mitosis": ["TOP2A", "MKI67", "PLK1"]}, universe=25)
    >>> table[["term", "overlap", "pvalue", "genes"]].round(2)
          term  overlap  pvalue        genes
    0  mitosis        2    0.01  TOP2A;MKI67
    """
    modules, measured = modules_and_genes(modules)
    background: Any = measured if universe is None else universe
    if background is None:
        raise ValueError("Gene lists need a universe: pass the genes that were measured, or their number.")
    counted = isinstance(background, Integral)
    listed = chain(*modules.values(), *gene_sets.values()) if counted else background
    spelling = {(text := str(gene)).upper(): text for gene in reversed(dict.fromkeys(listed))}
    names = list(spelling.values())[::-1]
    position = dict(zip(reversed(spelling), range(len(names)), strict=True))
    in_module, in_set = _membership(modules.values(), position), _membership(gene_sets.values(), position)
    if not in_module.nnz or not in_set.nnz:
        raise ValueError(
            f"The {'gene sets' if in_module.nnz else 'modules'} hold no gene of the universe. The universe has "
            f"{first_few(names)}; the modules have {first_few(chain(*modules.values()))}; the sets have "
            f"{first_few(chain(*gene_sets.values()))}. skfrna.GeneMapper converts identifiers."
        )
    module, term, overlap, shared = _overlaps(in_module, in_set, names)
    n, size = np.diff(in_module.indptr)[module], np.diff(in_set.indptr)[term]
    total = int(background) if counted else len(names)
    if (neither := total - n - size + overlap).min(initial=0) < 0:
        raise ValueError(
            f"universe={total} is smaller than a module and a set together ({total - neither.min()} genes)."
        )

    log_p = log_upper_tail(overlap, n, size, total)
    odds_ratio = overlap * neither / np.maximum((n - overlap) * (size - overlap), 1)
    table = pd.DataFrame(
        {
            "module": np.array(list(modules), dtype=object)[module],
            "term": np.array(list(gene_sets), dtype=object)[term],
            "overlap": overlap,
            "module_size": n,
            "set_size": size,
            "pvalue": np.exp(log_p),
            "qvalue": np.nan,
            "odds_ratio": odds_ratio,
            "combined_score": -log_p * odds_ratio,
            "genes": shared,
        }
    )
    table["qvalue"] = table.pvalue.groupby(module).transform(false_discovery_control)
    return table.iloc[np.lexsort((log_p, module))].reset_index(drop=True)


def modules_and_genes(modules: Any) -> tuple[Mapping[str, Collection[str]], np.ndarray | None]:
    """The gene lists of a mapping or a fitted model, and for a model all the genes of its network."""
    if isinstance(modules, Mapping):
        return modules, None
    if not hasattr(modules, "fit"):
        raise ValueError(f"modules must be a fitted model or a dict of name to genes, not {type(modules).__name__}.")
    network = module_step(modules)
    return network.modules_, gene_names(network)


def _membership(lists: Iterable[Collection[str]], position: dict[str, int]) -> sparse.csr_array:
    """Lists × genes, without repeats and without genes that have no `position`, which is by upper-case name."""
    lists = list(lists)
    if loose := [genes for genes in lists if isinstance(genes, str)]:
        raise ValueError(f"Each module and gene set must be a list of genes, not the text {first_few(loose, 1)}.")
    codes, spellings = pd.factorize(np.array(list(chain(*lists)), dtype=object), use_na_sentinel=False)
    columns = np.array([position.get(str(gene).upper(), -1) for gene in spellings], int)[codes]
    rows = np.repeat(np.arange(len(lists)), [len(genes) for genes in lists])
    known = columns >= 0
    return sparse.csr_array((np.ones(known.sum(), bool), (rows[known], columns[known])), (len(lists), len(position)))


def _overlaps(
    in_module: sparse.csr_array, in_set: sparse.csr_array, names: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    """(module, set, number of shared genes, their names) for each pair that shares any."""
    by_gene, symbols = in_set.tocsc(), np.array(names, dtype=object)
    pairs, shared = [np.empty((3, 0), int)], []
    for module, genes in enumerate(np.split(in_module.indices, in_module.indptr[1:-1])):
        hits = by_gene[:, genes].tocsr()
        terms = np.flatnonzero(np.diff(hits.indptr))
        starts, ends, listed = hits.indptr[terms], hits.indptr[terms + 1], symbols[genes[hits.indices]].tolist()
        pairs.append(np.array([np.full(len(terms), module), terms, ends - starts]))
        shared += [";".join(listed[start:end]) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    module_codes, term_codes, overlap = np.hstack(pairs)
    return module_codes, term_codes, overlap, shared
