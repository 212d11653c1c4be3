"""Gene set enrichment analysis, with p-values from rotating the samples."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import false_discovery_control

from skfrna.cohort.names import first_few
from skfrna.cohort.scale import StatedScale
from skfrna.cohort.validation import check_number
from skfrna.decisions import record
from skfrna.differential.comparisons import Comparison, compare, compare_with_rest
from skfrna.differential.hypotheses import read_hypothesis
from skfrna.enrichment.membership import GeneLists, membership, sets_or_hallmarks
from skfrna.enrichment.rotation import normal_scores, null_sizes
from skfrna.enrichment.running_sum import enrichment_score, running_sum
from skfrna.exceptions import InputError, Option
from skfrna.runtime import require_memory
from skfrna.typing import Cohort, FloatArray, PerSample

# With the observed score, a thousand, as GSEA has. Fewer genes are a list to read, and no pathway.
_ROTATIONS, _MIN_GENES = 999, 5
# Below this p-value a set's own rotations are too few to count with, and those of all sets are pooled.
_TAIL = 0.05
_COLUMNS = ["es", "nes", "pvalue", "qvalue", "n_genes", "leading_edge", "comparison"]


class GenesAndSets(NamedTuple):
    """The tables of the `genes` and of the gene `sets`, and genes × comparisons of the moderated `t`."""

    genes: pd.DataFrame
    sets: pd.DataFrame
    t: pd.DataFrame


def gene_set_test(
    X: Cohort,
    group: str | PerSample | None = None,
    gene_sets: GeneLists | None = None,
    *,
    reference: Hashable | None = None,
    covariates: str | Sequence[str] | None = None,
    design: str | None = None,
    contrast: str | Sequence[str] | None = None,
    batch: str | None = None,
    scale: StatedScale = "auto",
    min_genes: int = _MIN_GENES,
    n_rotations: int = _ROTATIONS,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Gene set enrichment analysis (GSEA; Subramanian et al. 2005) on the moderated t, under any design.

    The p-value says whether a set's genes rank higher, or lower, than the others, by their mean normal score. It comes
    from rotating the samples (Wu et al. 2010), which allows for the genes' correlation. Only what exceeds that noise is
    shuffled between genes. Shuffling all of it, as preranked GSEA does, finds sets in groups drawn at random.

    That excess is what each t has beyond the 95th percentile that rotations give its rank, so random groups have next
    to none. It is scaled to each gene's precision. With repeated samples, the rotated residuals are those within
    patients or between them, whichever the contrast rests on most. A set whose enrichment score and mean normal score
    disagree in sign has p = 1.

    Parameters
    ----------
    X, group, reference, covariates, design, contrast, batch, scale
        As in :func:`~skfrna.differential_expression`. Pass all genes, since a set is compared with the others.
    gene_sets : dict, optional
        From each set's name to its genes, as :func:`~skfrna.io.read_gmt` gives it. By default, MSigDB's hallmarks.
    min_genes : int, default=5
        Sets with fewer expressed genes are left out, as is one that holds all genes.
    n_rotations : int, default=999
        The smallest p-value is 1 / ((`n_rotations` + 1) × the number of sets).
    random_state : int or None, default=0

    Returns
    -------
    DataFrame
        By set, the most significant first: the enrichment score ``es``; ``nes``, which is that over the mean size of
        the rotations' scores; a two-sided ``pvalue``; ``qvalue`` (Benjamini–Hochberg); the number of expressed members
        ``n_genes``; the ``leading_edge``, from its strongest gene on; and the ``comparison``. With several contrasts,
        as for three groups, each has a column ``nes[name]``, a set's row is that of its most significant contrast, and
        its p-value is Simes's for all of them.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> logs = pd.DataFrame(rng.normal(size=(12, 400))).add_prefix("g")
    >>> logs.iloc[6:, :20] += 1.5
    >>> sets = {f"set{i}": logs.columns[20 * i : 20 * i + 20] for i in range(10)}
    >>> table = gene_set_test(logs, ["normal"] * 6 + ["tumour"] * 6, sets, scale="log")
    >>> table.query("qvalue < 0.05 and nes > 0").index.tolist()
    ['set0']
    """
    check_number("min_genes", min_genes, 1, whole=True)
    check_number("n_rotations", n_rotations, round(1 / _TAIL), whole=True)
    sets = sets_or_hallmarks(gene_sets)
    stated = read_hypothesis(X, group, reference, covariates, design, contrast, batch, scale)
    comparison = compare(X, *stated)
    tables = _test_sets(comparison, sets, min_genes, n_rotations, random_state)
    if not tables:
        raise InputError(
            "No gene set has ",
            Option("min_genes", min_genes),
            f" or more, but not all, of the expressed genes of X, which are {first_few(comparison.t.dropna().index)}.",
        )
    return _strongest(tables).rename_axis(columns=comparison.table.columns.name)


def compare_genes_and_sets(
    X: Cohort,
    group: str | PerSample | None = None,
    gene_sets: GeneLists | None = None,
    *,
    reference: Hashable | None = None,
    covariates: str | Sequence[str] | None = None,
    design: str | None = None,
    contrast: str | Sequence[str] | None = None,
    batch: str | None = None,
    scale: StatedScale = "auto",
    random_state: int | None = 0,
) -> GenesAndSets:
    """The tables of :func:`~skfrna.differential_expression` and of :func:`~skfrna.gene_set_test`, from one fit.

    The table of the sets is empty if none has enough genes in `X`, or if `gene_sets` is an empty dict.
    """
    stated = read_hypothesis(X, group, reference, covariates, design, contrast, batch, scale)
    comparison = compare(X, *stated)
    tables = _test_sets(comparison, gene_sets, _MIN_GENES, _ROTATIONS, random_state)
    sets = _strongest(tables) if tables else pd.DataFrame(columns=_COLUMNS).rename_axis("gene_set")
    return GenesAndSets(comparison.table, sets.rename_axis(columns=comparison.table.columns.name), comparison.t)


def markers_and_sets(
    X: Cohort,
    groups: str | PerSample,
    gene_sets: GeneLists | None = None,
    *,
    covariates: str | Sequence[str] | None = None,
    batch: str | None = None,
    scale: StatedScale = "auto",
    random_state: int | None = 0,
) -> GenesAndSets:
    """The table of :func:`~skfrna.differential.marker_genes`, and each group's sets against the rest, from one fit.

    The sets have the columns of :func:`~skfrna.gene_set_test`, and are indexed by ``group`` and ``gene_set``. Their
    table is empty if none has enough genes in `X`, or if `gene_sets` is an empty dict.
    """
    comparison = compare_with_rest(X, groups, covariates, batch, scale)
    tables = _test_sets(comparison, gene_sets, _MIN_GENES, _ROTATIONS, random_state)
    names = ["group", "gene_set"]
    if not tables:
        return GenesAndSets(comparison.table, pd.DataFrame(columns=[*names, *_COLUMNS]).set_index(names), comparison.t)
    sets = pd.concat({group: _ranked(table) for group, table in tables.items()}, names=names)
    return GenesAndSets(comparison.table, sets, comparison.t)


def _test_sets(
    comparison: Comparison, gene_sets: GeneLists | None, min_genes: int, n_rotations: int, random_state: int | None
) -> dict[Hashable, pd.DataFrame]:
    """A table for each contrast that can be estimated, with the sets in their own order."""
    if isinstance(gene_sets, dict) and not gene_sets:
        return {}
    sets = sets_or_hallmarks(gene_sets)
    members, names = membership(sets.values(), comparison.t.index, of="the gene sets").found, pd.Index(list(sets))
    # The contrasts of one fit that rest most on one error stratum, within patients or between them, share rotations.
    sharing = defaultdict(list)
    for name in comparison.t.dropna(axis=1, how="all"):
        contrast = comparison.contrasts[name]
        sharing[id(contrast.models), int(contrast.variance_parts().argmax())].append(name)
    rng, tables = np.random.default_rng(random_state), {}
    for (_, stratum), shared in sharing.items():
        models = comparison.contrasts[shared[0]].models
        t, fit = comparison.t[shared].iloc[models.genes], models.moderated
        by_precision = np.einsum("gsii,gs->g", fit.covariance, np.nan_to_num(fit.variance)).argsort()
        genes = by_precision[np.isfinite(t.to_numpy()[by_precision]).all(axis=1)]
        t, found = t.iloc[genes], members[:, models.genes[genes]]
        sizes = np.diff(found.indptr)
        kept = (sizes >= min_genes) & (sizes < len(genes))
        record("left out", "gene sets", names[~kept], f"they hold under {min_genes} of the tested genes, or all")
        if not kept.any():
            continue
        require_memory(8.0 * n_rotations * kept.sum() * (len(shared) + 3), "Rotating the gene sets", "Test fewer.")
        nulls = null_sizes(models, stratum, genes, t.to_numpy().T, found[kept], n_rotations, rng)
        for name, *null in zip(shared, *nulls, strict=True):
            table = _table(t[name], found[kept], *null).assign(comparison=name)
            tables[name] = table.set_axis(names[kept].rename("gene_set"))
    return {name: tables[name] for name in comparison.t if name in tables}


def _table(t: pd.Series, found: sparse.csr_array, null: FloatArray, typical: FloatArray) -> pd.DataFrame:
    order = np.argsort(-t.to_numpy(), kind="stable")
    weights, genes, by_rank = np.abs(t.to_numpy())[order], t.index.to_numpy()[order], found[:, order].sorted_indices()
    scores, edges = np.empty(found.shape[0]), []
    for row, ranks in enumerate(np.split(by_rank.indices, by_rank.indptr[1:-1])):
        scores[row], edge = enrichment_score(running_sum(ranks, weights[ranks], len(t)))
        edges.append(tuple(genes[ranks[edge]]))
    # The enrichment score is not what is tested: a few strong genes raise it in any set, and it saturates at 1.
    # A set whose genes lean one way, and whose score points the other, has no direction to report.
    sizes = np.diff(found.indptr)
    leaning = np.maximum(np.sign(scores) * (by_rank @ normal_scores(len(t))) / sizes, 0)
    pvalue = _pvalues(np.vstack([leaning, null]))
    columns = [scores, scores / typical, pvalue, false_discovery_control(pvalue), sizes, edges]
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=False)))


def _pvalues(scores: FloatArray) -> FloatArray:
    """The share of each column that reaches its first row, the observed score.

    Beyond a set's highest twentieth, each score is measured by its excess over that, relative to the set's mean excess,
    and is ranked among those of all sets. The observed row is treated as any other, so under the null hypothesis the
    p-values stay uniform over the sets, and they are as fine as a correction for that many tests needs.
    """
    n_tail = int(_TAIL * len(scores))
    highest = np.partition(scores, -n_tail - 1, axis=0)[-n_tail - 1 :]
    excess, observed = highest[1:] - highest[0], scores[0] - highest[0]
    unit = np.maximum(excess.mean(axis=0), np.finfo(float).eps)
    pooled = np.sort(excess / unit, axis=None)
    n_reaching = len(pooled) - np.searchsorted(pooled, observed / unit)
    return np.where(observed > 0, n_reaching / scores.size, np.mean(scores >= scores[0], axis=0))


def _strongest(tables: dict[Hashable, pd.DataFrame]) -> pd.DataFrame:
    """Each set's row for its most significant contrast, with Simes's p-value for any of them."""
    if len(tables) == 1:
        return _ranked(*tables.values())
    strongest = _ranked(pd.concat(tables.values())).groupby(level=0).head(1)
    # A set may have too few genes in the contrast of a shallow group.
    pvalues = np.array([table["pvalue"].reindex(strongest.index, fill_value=1) for table in tables.values()])
    pvalue = false_discovery_control(pvalues, axis=0).min(axis=0)
    each = {f"nes[{name}]": table["nes"] for name, table in tables.items()}
    return _ranked(strongest.assign(pvalue=pvalue, qvalue=false_discovery_control(pvalue), **each))


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[np.lexsort((-table["nes"].abs(), table["pvalue"]))]
