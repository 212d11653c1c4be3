"""Gene set enrichment analysis, with p-values from rotating the samples."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import false_discovery_control

from skfrna.cohort.names import first_few
from skfrna.cohort.scale import StatedScale
from skfrna.cohort.validation import check_number
from skfrna.decisions import record
from skfrna.differential.comparisons import Comparison, compare, compare_with_rest
from skfrna.differential.hypotheses import read_hypothesis
from skfrna.differential.rotation import RotatableResiduals, error_strata, rotatable_residuals
from skfrna.enrichment.membership import GeneLists, membership, sets_or_hallmarks
from skfrna.enrichment.running_sum import enrichment_score, running_sum
from skfrna.exceptions import InputError, Option
from skfrna.runtime import require_memory
from skfrna.typing import Cohort, FloatArray, PerSample

# With the observed score, a thousand, as GSEA has. Fewer genes are a list to read, and no pathway.
_ROTATIONS, _MIN_GENES = 999, 5
# Below this p-value a set's own rotations are too few to count with, and those of all sets are pooled.
_TAIL = 0.05
# The rotated residuals of 20,000 genes then take 20 MB. The first so many give NES its denominator, within 2%.
_ROTATIONS_AT_ONCE = 250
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
    from rotating the samples (Wu et al. 2010), which allows for the genes' correlation. Shuffling genes, as preranked
    GSEA does, finds sets in groups that were drawn at random.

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
    stated = read_hypothesis(
        X, group, reference=reference, covariates=covariates, design=design, contrast=contrast, batch=batch, scale=scale
    )
    comparison = compare(X, *stated)
    tables = _test_sets(comparison, sets, min_genes, n_rotations, random_state)
    if not tables:
        raise InputError(
            "No gene set has ",
            Option("min_genes", min_genes),
            f" or more, but not all, of the expressed genes of X, which are {first_few(comparison.t.index)}.",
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
    stated = read_hypothesis(
        X, group, reference=reference, covariates=covariates, design=design, contrast=contrast, batch=batch, scale=scale
    )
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
    is_estimated = comparison.t.notna().any().to_numpy()
    genes = np.flatnonzero(np.isfinite(comparison.t.loc[:, is_estimated]).all(axis=1))
    t = comparison.t.iloc[genes, is_estimated]
    found = membership(sets.values(), t.index, of="the gene sets").found
    sizes, names = np.diff(found.indptr), pd.Index(list(sets), name="gene_set")
    kept = (sizes >= min_genes) & (sizes < len(genes))
    record("left out", "gene sets", names[~kept], f"they hold under {min_genes} of the tested genes, or all")
    if t.empty or not kept.any():
        return {}
    found = found[kept]
    require_memory(8.0 * n_rotations * kept.sum() * (t.shape[1] + 3), "Rotating the gene sets", "Test fewer at a time.")
    # The quantiles of the normal distribution, from the highest rank to the lowest.
    normal_scores = -ndtri((np.arange(len(t)) + 0.5) / len(t))
    contrasts = comparison.contrasts[is_estimated]
    rng, tables = np.random.default_rng(random_state), {}
    strata = error_strata(comparison.models, contrasts)
    for stratum in np.unique(strata):
        space, rankings = rotatable_residuals(comparison.models, stratum, genes), t.loc[:, strata == stratum]
        nulls = _rotate(space, rankings.to_numpy(), normal_scores, found, n_rotations, rng)
        for (name, ranking), *null in zip(rankings.items(), *nulls, strict=True):
            tables[name] = _table(ranking, normal_scores, found, *null).assign(comparison=name).set_axis(names[kept])
    return {name: tables[name] for name in t}


def _rotate(
    space: RotatableResiduals,
    t: FloatArray,
    normal_scores: FloatArray,
    found: sparse.csr_array,
    n_rotations: int,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """The null sizes: of the mean normal score, contrasts × rotations × sets, and of the mean enrichment score.

    The contrasts, which are the columns of `t`, share the rotated residuals, since those cost most.
    """
    from skfrna.enrichment.null_scores import rotated_scores

    sets = found.indices.astype(np.uint32), found.indptr.astype(np.int64)
    effects = [space.null_effects(ranking) for ranking in t.T]
    means, typical = np.empty((len(effects), n_rotations, found.shape[0])), np.empty((len(effects), found.shape[0]))
    for start in range(0, n_rotations, _ROTATIONS_AT_ONCE):
        along, directions = space.directions(min(_ROTATIONS_AT_ONCE, n_rotations - start), rng)
        rotated = along, directions @ space.residuals, space.freedom, space.least
        for contrast, effect in enumerate(effects):
            mean, enrichment = rotated_scores(effect, *rotated, normal_scores, *sets, start == 0)
            means[contrast, start : start + len(along)] = mean
            if start == 0:
                typical[contrast] = enrichment.mean(axis=0)
    return means, typical


def _table(
    t: pd.Series, normal_scores: FloatArray, found: sparse.csr_array, null: FloatArray, typical: FloatArray
) -> pd.DataFrame:
    order = np.argsort(-t.to_numpy(), kind="stable")
    weights, genes, by_rank = np.abs(t.to_numpy())[order], t.index.to_numpy()[order], found[:, order].sorted_indices()
    scores, edges = np.empty(found.shape[0]), []
    for row, ranks in enumerate(np.split(by_rank.indices, by_rank.indptr[1:-1])):
        scores[row], edge = enrichment_score(running_sum(ranks, weights[ranks], len(t)))
        edges.append(tuple(genes[ranks[edge]]))
    # The enrichment score is not what is tested: a few strong genes raise it in any set, and it saturates at 1.
    # A set whose genes lean one way, and whose score points the other, has no direction to report.
    sizes = np.diff(found.indptr)
    leaning = np.maximum(np.sign(scores) * (by_rank @ normal_scores) / sizes, 0)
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
    pvalues = np.array([table["pvalue"] for table in tables.values()])
    strongest = _ranked(pd.concat(tables.values())).groupby(level=0).head(1).reindex(next(iter(tables.values())).index)
    pvalue = false_discovery_control(pvalues, axis=0).min(axis=0)
    each = {f"nes[{name}]": table["nes"] for name, table in tables.items()}
    return _ranked(strongest.assign(pvalue=pvalue, qvalue=false_discovery_control(pvalue), **each))


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[np.lexsort((-table["nes"].abs(), table["pvalue"]))]
