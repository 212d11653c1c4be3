"""Over-representation of gene sets in modules, with Enrichr's statistics."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain, pairwise

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import false_discovery_control

from skfrna.cohort.names import first_few, gene_names
from skfrna.cohort.steps import module_step
from skfrna.enrichment.hypergeometric import log_upper_tail
from skfrna.enrichment.membership import NAMING_ADVICE, GeneLists, membership, sets_or_hallmarks, upper_case
from skfrna.exceptions import FewGenesError
from skfrna.genome import match_genes
from skfrna.genome.names import as_text
from skfrna.typing import IntArray, Model, NameArray

# A term has a direction if its genes that run one way are at least twice those that run the other.
_MAJORITY = 2


def enrich(
    modules: Model | GeneLists, gene_sets: GeneLists | None = None, universe: Collection[str] | int | None = None
) -> pd.DataFrame:
    """Test every module against every gene set, offline, by over-representation analysis.

    Genes match under any of their names, as in :func:`~skfrna.genome.match_genes`, and in any letter case.

    Where a module of n genes and a set of K share a, in a universe of N, the odds ratio is
    a(N − n − K + a) / max((n − a)(K − a), 1). With ``universe=20000`` the p-values, odds ratios and scores are
    Enrichr's. Its q-values are lower, since it counts only the sets that share a gene.

    Parameters
    ----------
    modules : fitted model with a WGCNATransformer, or dict of name to genes
    gene_sets : dict of term to genes, optional
        As :func:`skfrna.io.read_gmt` gives it. By default the 50 :func:`~skfrna.genome.hallmarks`.
    universe : list of genes or int, optional
        The genes that could have been in a module; all others are ignored. For a model the default is the
        genes that its network was built from. ``20000`` is Enrichr's universe, under which everything on
        a targeted panel looks enriched.

    Returns
    -------
    DataFrame
        One row per module and term that share a gene, by module and rising p-value: ``module``, ``term``,
        ``overlap``, ``module_size``, ``set_size``, the hypergeometric ``pvalue``, ``qvalue``
        (Benjamini–Hochberg over all sets that have a gene in the universe), ``odds_ratio``, ``combined_score``
        (−ln p × odds ratio) and the shared ``genes``, joined by semicolons. For a model, ``n_against`` counts the
        shared genes that fall as the meta-gene rises, and ``direction`` is "up" if they are at most a third,
        "down" if they are two thirds or more, and else "mixed".

    Examples
    --------
    >>> table = enrich({"M1": ["TOP2A", "MKI67"]}, {"mitosis": ["TOP2A", "MKI67", "PLK1"]}, universe=25)
    >>> table[["term", "overlap", "pvalue", "genes"]].round(2)
          term  overlap  pvalue        genes
    0  mitosis        2    0.01  TOP2A;MKI67
    """
    lists, measured = modules_and_genes(modules)
    gene_sets = sets_or_hallmarks(gene_sets)
    genes, total = _universe(measured if universe is None else universe, lists, gene_sets)
    in_module = membership(lists.values(), genes).found
    # Not on the record: most genes of a set lie outside any universe, and `set_size` counts those within.
    in_set = membership(gene_sets.values(), genes).found
    if not in_module.nnz or not in_set.nnz:
        raise FewGenesError(
            f"The {'gene sets' if in_module.nnz else 'modules'} hold no gene of the universe. The universe has "
            f"{first_few(genes)}; the modules have {first_few(chain(*lists.values()))}; the sets have "
            f"{first_few(chain(*gene_sets.values()))}.",
            advice=NAMING_ADVICE,
        )
    module, term, shared = _shared_genes(in_module, in_set)
    overlap, set_sizes = np.diff(shared.indptr).astype(int), np.diff(in_set.indptr).astype(int)
    module_size, set_size = np.diff(in_module.indptr).astype(int)[module], set_sizes[term]
    neither = total - module_size - set_size + overlap
    if neither.min(initial=0) < 0:
        raise ValueError(
            f"universe={total} is smaller than a module and a set together ({total - neither.min()} genes)."
        )

    log_p = log_upper_tail(overlap, module_size, set_size, total)
    odds_ratio = overlap * neither / np.maximum((module_size - overlap) * (set_size - overlap), 1)
    pvalue = np.exp(log_p)
    by_module = np.split(pvalue, np.flatnonzero(np.diff(module)) + 1)
    n_tested = int(np.count_nonzero(set_sizes))
    listed = genes[shared.indices].tolist()
    columns = {
        "module": np.array(list(lists), dtype=object)[module],
        "term": np.array(list(gene_sets), dtype=object)[term],
        "overlap": overlap,
        "module_size": module_size,
        "set_size": set_size,
        "pvalue": pvalue,
        "qvalue": np.concatenate([_qvalues(each, n_tested) for each in by_module]),
        "odds_ratio": odds_ratio,
        "combined_score": -log_p * odds_ratio,
        "genes": np.array([";".join(listed[start:end]) for start, end in pairwise(shared.indptr)], dtype=object),
    }
    if not isinstance(modules, Mapping):
        against = membership(_opposed_genes(module_step(modules)), genes).found
        n_against = (against[module] * shared).sum(axis=1)
        n_along = overlap - n_against
        columns["n_against"] = n_against
        columns["direction"] = np.select(
            [n_along >= _MAJORITY * n_against, n_against >= _MAJORITY * n_along], ["up", "down"], "mixed"
        )
    return pd.DataFrame(columns).take(np.lexsort((log_p, module))).reset_index(drop=True)


def modules_and_genes(modules: Model | GeneLists) -> tuple[GeneLists, NameArray | None]:
    """The gene lists of a mapping or a fitted model, and for a model all the genes of its network."""
    if isinstance(modules, Mapping):
        return modules, None
    if not hasattr(modules, "fit"):
        raise ValueError(f"modules must be a fitted model or a dict of name to genes, not {type(modules).__name__}.")
    network = module_step(modules)
    return network.modules_, gene_names(network)


def _universe(given: Collection[str] | int | None, lists: GeneLists, gene_sets: GeneLists) -> tuple[NameArray, int]:
    """The genes that count, each under its first spelling, and the size of the universe."""
    if given is None:
        raise ValueError("Gene lists need a universe: pass the genes that were measured, or their number.")
    if isinstance(given, Collection):
        genes = _distinct(given)
        return genes, len(genes)
    in_modules, in_sets = _distinct(chain(*lists.values())), _distinct(chain(*gene_sets.values()))
    others = in_sets[match_genes(in_sets, in_modules, any_case=True, reuse=True) < 0]
    return np.concatenate([in_modules, others]), int(given)


def _distinct(genes: Iterable[object]) -> NameArray:
    names = np.array(as_text(dict.fromkeys(genes)), dtype=object)
    return names[~upper_case(names).duplicated()]


def _shared_genes(in_module: sparse.csr_array, in_set: sparse.csr_array) -> tuple[IntArray, IntArray, sparse.csr_array]:
    """The module and the set of each pair that shares a gene, and pairs × genes: which they share."""
    by_gene = in_set.tocsc()
    terms, shared = [], []
    for start, end in pairwise(in_module.indptr):
        members = in_module.indices[start:end]
        hits = by_gene[:, members].tocsr()
        terms.append(np.flatnonzero(np.diff(hits.indptr)))
        shared.append(sparse.csr_array((hits.data, members[hits.indices], hits.indptr), in_set.shape)[terms[-1]])
    module = np.repeat(np.arange(len(terms)), [len(found) for found in terms])
    return module, np.concatenate(terms), sparse.vstack(shared, format="csr")


def _qvalues(pvalues: np.ndarray, n_tested: int) -> np.ndarray:
    """The sets that share no gene with a module were tested too, and have a p-value of 1."""
    return false_discovery_control(np.pad(pvalues, (0, n_tested - len(pvalues)), constant_values=1))[: len(pvalues)]


def _opposed_genes(network: Model) -> list[list[str]]:
    """The genes of each module that fall as its meta-gene rises."""
    kme = network.kme_
    return [kme.loc[genes, name].loc[lambda own: own < 0].index.tolist() for name, genes in network.modules_.items()]
