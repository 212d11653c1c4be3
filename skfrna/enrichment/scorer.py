"""One score per sample and gene set: single-sample gene set enrichment (Barbie et al. 2009)."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.names import as_output, first_few, gene_names, refuse_duplicates
from skfrna.cohort.validation import CohortEstimator, check_cohort, check_number
from skfrna.enrichment.membership import NAMING_ADVICE, GeneLists, membership, sets_or_hallmarks
from skfrna.exceptions import FewGenesError
from skfrna.genome import hallmarks
from skfrna.genome.names import as_text
from skfrna.numerics.blocks import spread_evenly
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Schema
from skfrna.typing import BoolArray, Cohort, FloatArray, NameArray, Outcome

# By default, fewer genes or a smaller share of a set do not stand for it.
_MIN_GENES, _MIN_COVERAGE = 3, 0.1
# Samples ranked at a time, so that the working arrays stay small.
_BLOCK = 64
# Enough samples to tell each gene's usual rank, in a fraction of the time that scoring a cohort takes.
_TYPICAL_SAMPLES = 32


class GeneSetScorer(TransformerMixin, CohortEstimator):
    """Score each sample for each gene set, by how high the set's genes rank among all the sample's genes.

    The score is ssGSEA's, divided by the number of genes: it lies between about −0.5, where the set's genes are the
    sample's lowest, and 0.5. It depends on the order of the sample's own values alone, so counts and their logs give
    the same scores. Genes match under any of their names, as in :func:`~skfrna.genome.match_genes`, and in any case.

    Missing genes are left out, and the shift that their absence gives a typical training sample is taken off. So a
    smaller platform's scores stay comparable.

    Parameters
    ----------
    gene_sets : dict of name to genes, optional
        As :func:`skfrna.io.read_gmt` gives it. By default the 50 :func:`~skfrna.genome.hallmarks`.
    min_genes : int, default=3
        A set with fewer of its genes in the training cohort is not scored.
    min_coverage : float, default=0.1
        Nor is one with a smaller share of its genes there. A sample that lacks so many genes that it falls below
        either limit has NaN for that set.

    Attributes
    ----------
    coverage_ : DataFrame
        For every set: ``n_genes``, the ``n_found`` among the training genes, their share as ``coverage``, and
        whether it is ``scored``.
    mean_ranks_ : ndarray of shape (n_genes,)
        The typical training sample: each gene's mean rank, from 0 to 1.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame([[9, 8, 7, 1, 2, 3], [1, 2, 3, 9, 8, 7]], ["fast", "slow"], list("ABCDEF"))
    >>> scorer = GeneSetScorer({"growth": ["A", "B", "C", "Z"], "other": ["Y", "Z"]}).fit(X)
    >>> scorer.transform(X).round(2)
          growth
    fast    0.51
    slow   -0.48
    >>> scorer.coverage_
            n_genes  n_found  coverage  scored
    set
    growth        4        3      0.75    True
    other         2        0      0.00   False
    """

    _takes_missing = True
    _proof_of_fit = "coverage_"
    _schema = Schema(members="members_", coverage="coverage_", mean_ranks="mean_ranks_")

    def __init__(
        self, gene_sets: GeneLists | None = None, min_genes: int = _MIN_GENES, min_coverage: float = _MIN_COVERAGE
    ) -> None:
        self.gene_sets = gene_sets
        self.min_genes = min_genes
        self.min_coverage = min_coverage

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Find each set's genes among those of `X`, and each gene's usual rank."""
        check_number("min_genes", self.min_genes, 1, whole=True)
        check_number("min_coverage", self.min_coverage, 0, 1)
        gene_sets = sets_or_hallmarks(self.gene_sets)
        names = pd.Index([str(name) for name in gene_sets], name="set")
        refuse_duplicates(names, "names of gene sets")
        values = check_cohort(self, X, reset=True)
        genes = gene_names(self)
        # A gene that no sample has is absent, as one that GeneAligner added is.
        measured = np.flatnonzero(~np.isnan(values).all(axis=0))
        found, n_genes = membership(gene_sets.values(), genes[measured], of="the gene sets")
        n_found = np.diff(found.indptr)
        # A set's genes are ranked against the others, so there must be others.
        scored = _is_enough(n_found, n_genes, self.min_genes, self.min_coverage) & (n_found < len(measured))
        if not scored.any():
            raise FewGenesError(
                f"No gene set can be scored: each needs {self.min_genes} genes and {self.min_coverage:.0%} of its "
                f"genes in X, and X needs others to rank them against. X has {len(measured)} feature(s): "
                f"{first_few(genes[measured])}; the sets have {first_few(next(iter(gene_sets.values())))}.",
                advice=NAMING_ADVICE,
            )
        self.members_ = measured[found[scored].indices]
        coverage = n_found / np.maximum(n_genes, 1)
        columns = {"n_genes": n_genes, "n_found": n_found, "coverage": coverage, "scored": scored}
        self.coverage_ = pd.DataFrame(columns, names)
        typical = values[spread_evenly(np.arange(len(values)), _TYPICAL_SAMPLES)]
        ranks = np.array([_ranks(sample, sample) for sample in typical])
        ranks[ranks == 0] = np.nan
        self.mean_ranks_ = gene_moments(ranks / np.isfinite(ranks).sum(axis=1, keepdims=True)).mean
        return self

    def transform(self, X: Cohort) -> Cohort:
        """Samples × scored sets."""
        values = check_cohort(self, X, reset=False)
        sets = self.coverage_[self.coverage_["scored"]]
        starts = np.concatenate([[0], np.cumsum(sets["n_found"])])
        members = sparse.csr_array((np.ones(len(self.members_)), self.members_, starts), (len(sets), values.shape[1]))
        n_genes = sets["n_genes"].to_numpy()[:, None]
        blocks = [values[start : start + _BLOCK] for start in range(0, len(values), _BLOCK)]
        return as_output(self, X, np.vstack([self._comparable_scores(block, members, n_genes).T for block in blocks]))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NameArray:
        """The names of the scored sets."""
        check_is_fitted(self)
        gene_names(self, input_features)
        return self.coverage_.index[self.coverage_["scored"]].to_numpy(object)

    def _comparable_scores(self, values: FloatArray, members: sparse.csr_array, n_genes: np.ndarray) -> FloatArray:
        """Sets × samples. A set that has lost its abundant genes would else score low in every sample."""
        scores = self._scores(values, members, n_genes)
        lacking = np.isnan(values) & ~np.isnan(self.mean_ranks_)
        incomplete = lacking.any(axis=1)
        if incomplete.any():
            whole = self._scores(self.mean_ranks_[None], members, n_genes)
            partial = self._scores(np.where(lacking[incomplete], np.nan, self.mean_ranks_), members, n_genes)
            scores[:, incomplete] -= np.nan_to_num(partial - whole)
        return scores

    def _scores(self, values: FloatArray, members: sparse.csr_array, n_genes: np.ndarray) -> FloatArray:
        """Sets × samples.

        ssGSEA walks down a sample's genes and sums the difference between the shares of the set and of the rest that
        it has passed. A gene of rank r from the bottom has been passed at r of the steps. So the sum is the weighted
        mean rank of the set less the mean rank of the others, and needs no walk.
        """
        listed = np.flatnonzero(np.bincount(members.indices))
        members = members[:, listed]
        values = np.ascontiguousarray(values)
        ranks = np.column_stack([_ranks(sample[listed], sample) for sample in values])
        n_ranked = np.count_nonzero(~np.isnan(values), axis=1)
        n_found = members @ (ranks > 0)
        # As in the paper, a gene weighs as its rank to the power 0.25. Two square roots are far quicker than a power.
        weights = np.sqrt(np.sqrt(ranks))
        with np.errstate(divide="ignore", invalid="ignore"):
            inside = (members @ (weights * ranks)) / (members @ weights)
            outside = (n_ranked * (n_ranked + 1) / 2 - members @ ranks) / (n_ranked - n_found)
            enough = _is_enough(n_found, n_genes, self.min_genes, self.min_coverage) & (n_found < n_ranked)
            return np.where(enough, (inside - outside) / n_ranked, np.nan)


def has_hallmarks(genes: Iterable[str]) -> bool:
    """Whether `genes` are human, and enough for ``GeneSetScorer()`` to score most of the hallmarks.

    >>> has_hallmarks(["ESR1", "MKI67", "ERBB2"])
    False
    """
    return bool(scorable_in_human(hallmarks(), genes).mean() > 0.5)


def scorable_in_human(gene_sets: GeneLists, genes: Iterable[str]) -> BoolArray:
    """Which sets of human genes meet the default limits. Another species' genes of the same name do not count."""
    # The zebrafish's and the frog's symbols are in lower case.
    genes = [gene for gene in as_text(genes) if not gene.islower()]
    found, n_genes = membership(gene_sets.values(), genes, any_case=False)
    return _is_enough(np.diff(found.indptr), n_genes, _MIN_GENES, _MIN_COVERAGE)


def _is_enough(n_found: np.ndarray, n_genes: np.ndarray, min_genes: int, min_coverage: float) -> BoolArray:
    return (n_found >= min_genes) & (n_found / np.maximum(n_genes, 1) >= min_coverage)


def _ranks(values: FloatArray, sample: FloatArray) -> FloatArray:
    """The ranks in `sample` of some of its `values`: from 1, with their mean for ties, and 0 for NaN.

    scipy's ``rankdata`` ranks every gene, by a stable sort that would take nearly all of the scorer's time.
    """
    ordered = np.sort(sample)
    # A search is quickest for values in rising order.
    order = np.argsort(values)
    rising = values[order]
    ranks = np.empty(len(values))
    ranks[order] = (ordered.searchsorted(rising, "left") + ordered.searchsorted(rising, "right") + 1) / 2
    ranks[np.isnan(values)] = 0
    return ranks
