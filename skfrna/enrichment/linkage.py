"""Is a module only a stretch of chromosome, such as an amplicon?"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.utils import check_random_state

from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.cohort.validation import check_number, check_values
from skfrna.enrichment.membership import GeneLists
from skfrna.enrichment.over_representation import enrich, modules_and_genes
from skfrna.genome import match_genes
from skfrna.genome.names import as_text
from skfrna.runtime import require_memory
from skfrna.typing import FloatArray, Model, Seed

# A row of the table of pairs, with its copies while it is joined and ranked.
_BYTES_PER_PAIR = 120
# Shuffled pairs that are held at a time: a few megabytes.
_PAIRS_PER_BLOCK = 1_000_000
# A shuffle that ties with the observed order counts as no less extreme, whatever the rounding.
_ROUNDING = 1e-12


class Linkage(NamedTuple):
    """Distance against co-expression, for genes on the same chromosome.

    Attributes
    ----------
    pairs : DataFrame
        ``gene_a``, ``gene_b``, ``chromosome``, ``distance`` between their midpoints and Pearson ``correlation``.
    statistic : float
        Spearman's correlation of the two; negative if neighbours are more alike.
    pvalue : float
        Two-sided, from shuffling the genes along their chromosomes, since pairs are not independent.
    """

    pairs: pd.DataFrame
    statistic: float
    pvalue: float


def chromosome_enrichment(
    modules: Model | GeneLists, positions: pd.DataFrame, universe: Collection[str] | None = None
) -> pd.DataFrame:
    """Count each module's genes on each chromosome, and test for an excess.

    Parameters
    ----------
    modules, universe
        As in :func:`enrich`. Genes without a position are left out.
    positions : DataFrame
        ``chromosome``, ``start`` and ``end``, with the genes in the index or in a column ``gene``.

    Returns
    -------
    DataFrame
        As :func:`enrich` gives it, with the chromosome as ``term`` and the ``expected`` overlap.

    Examples
    --------
    >>> positions = pd.DataFrame({"chromosome": [17, 17, 6, 6], "start": 0, "end": 9}, list("ABCD"))
    >>> chromosome_enrichment({"M1": ["A", "B"]}, positions, list("ABCD"))[["term", "overlap", "expected"]]
      term  overlap  expected
    0   17        2       1.0
    """
    modules, measured = modules_and_genes(modules)
    genes = measured if universe is None else universe
    if genes is None:
        raise ValueError("Gene lists need a universe: pass the genes that were measured.")
    placed = _locate(positions, genes)
    names = placed.index.to_numpy()
    codes, chromosomes = pd.factorize(placed.chromosome, sort=True)
    table = enrich(modules, {each: names[codes == code] for code, each in enumerate(chromosomes)}, names)
    table.insert(3, "expected", table.module_size.to_numpy() * table.set_size.to_numpy() / len(placed))
    return table


def chromosomal_linkage(
    expression: pd.DataFrame,
    positions: pd.DataFrame,
    *,
    n_permutations: int = 999,
    random_state: Seed = None,
) -> Linkage:
    """Test whether genes that lie close together are more alike in their expression.

    Parameters
    ----------
    expression : DataFrame of shape (n_samples, n_genes)
        Log expression of one module's genes. Constant genes and those without a position are left out.
    positions : DataFrame
        As in :func:`chromosome_enrichment`.
    n_permutations : int, default=999
    random_state : int, RandomState or None

    Examples
    --------
    >>> positions = pd.DataFrame({"chromosome": 17, "start": [0, 10, 900], "end": [2, 12, 902]}, list("ABC"))
    >>> X = pd.DataFrame({"A": [1, 2, 3, 4], "B": [1, 2, 4, 3], "C": [4, 1, 3, 2]})
    >>> round(chromosomal_linkage(X, positions, random_state=0).statistic, 2)
    -1.0
    """
    check_number("n_permutations", n_permutations, 1, whole=True)
    values = check_values(expression, "chromosomal_linkage", allow_nan=True, min_samples=3)
    expression = pd.DataFrame(values, columns=expression.columns.astype(str))
    placed = _locate(positions, expression.columns[expression.std() > 0])
    sizes = placed.chromosome.value_counts()
    n_pairs = (sizes * (sizes - 1) // 2).sum()
    if n_pairs < 3:
        raise ValueError(f"Only {n_pairs} pair(s) of these genes share a chromosome; three are needed.")
    require_memory(_BYTES_PER_PAIR * n_pairs, f"A table of {n_pairs} gene pairs", "Pass one module's genes.")
    groups = [genes for _, genes in placed.groupby("chromosome") if len(genes) > 1]
    pairs = pd.concat([_pairs(expression, genes) for genes in groups], ignore_index=True)
    # Pairs with too few samples in common count as unrelated.
    distance, likeness = (_unit_ranks(pairs[column].fillna(0).to_numpy()) for column in ("distance", "correlation"))

    rng, shuffled, start = check_random_state(random_state), np.zeros(n_permutations), 0
    for genes in groups:
        a, b = np.triu_indices(len(genes), 1)
        square, span = np.zeros((len(genes), len(genes))), slice(start, start + len(a))
        square[a, b] = square[b, a] = likeness[span]
        orders = rng.random_sample((n_permutations, len(genes))).argsort(axis=1)
        blocks = np.array_split(orders, 1 + n_permutations * len(a) // _PAIRS_PER_BLOCK)
        shuffled += np.concatenate([square[block[:, a], block[:, b]] @ distance[span] for block in blocks])
        start = span.stop
    statistic, centre = float(distance @ likeness), shuffled.mean()
    as_extreme = np.sum(np.abs(shuffled - centre) >= abs(statistic - centre) - _ROUNDING)
    return Linkage(pairs, statistic, float((1 + as_extreme) / (1 + n_permutations)))


def _locate(positions: pd.DataFrame, genes: Collection[str]) -> pd.DataFrame:
    """The chromosome and midpoint of those `genes` that have a position."""
    table = positions.set_index("gene") if "gene" in positions else positions
    absent = [column for column in ("chromosome", "start", "end") if column not in table]
    if absent:
        raise ValueError(f"positions lacks the columns {first_few(absent)}; it has {first_few(table.columns)}.")
    names, wanted = pd.Index(as_text(table.index)), pd.Index(as_text(genes))
    # The positions take the names that the genes have.
    rows = match_genes(wanted, names)
    names = names.map(dict(zip(names[rows[rows >= 0]], wanted[rows >= 0], strict=True)))
    codes, chromosomes = pd.factorize(table["chromosome"])
    midpoints = (table["start"] + table["end"]) / 2
    known = names.notna() & (codes >= 0) & midpoints.notna().to_numpy()
    if not known.any():
        raise ValueError(
            f"No gene has a position: the genes are {first_few(genes)}; positions has {first_few(table.index)}."
        )
    placed = names[known]
    refuse_duplicates(placed, "genes in positions")
    columns = {"chromosome": chromosomes.astype(str).to_numpy()[codes[known]], "midpoint": midpoints.array[known]}
    return pd.DataFrame(columns, placed)


def _pairs(expression: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    a, b = np.triu_indices(len(genes), 1)
    midpoints, values = genes.midpoint.to_numpy(float), expression[genes.index]
    correlation = values.corr().to_numpy() if values.isna().any(axis=None) else np.corrcoef(values.T)
    columns = {
        "gene_a": genes.index[a],
        "gene_b": genes.index[b],
        "chromosome": genes.chromosome.iloc[0],
        "distance": np.abs(midpoints[a] - midpoints[b]),
        "correlation": correlation[a, b],
    }
    return pd.DataFrame(columns)


def _unit_ranks(values: FloatArray) -> FloatArray:
    centred = rankdata(values) - (len(values) + 1) / 2
    return centred / (np.linalg.norm(centred) or 1)
