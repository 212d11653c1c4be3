"""Call known subtypes by their nearest centroid."""

from collections.abc import Mapping
from numbers import Real
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfrna.cluster.graph.views import MIN_GENES_FOR_PROFILE
from skfrna.cohort.annotations import annotation, sample_ids
from skfrna.cohort.names import as_output, first_few, gene_names, refuse_duplicates
from skfrna.cohort.outcomes import class_codes, per_sample
from skfrna.cohort.scale_guard import MIN_COHORT_SIZE
from skfrna.cohort.validation import CohortEstimator, check_cohort, check_number, is_flat
from skfrna.exceptions import InputError, Option
from skfrna.genome import match_genes
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Schema
from skfrna.typing import Cohort, FloatArray, IntArray, NameArray, PerSample

Centre: TypeAlias = pd.Series | Mapping[str, float] | ArrayLike | Literal["cohort"] | None


class CentroidSubtyper(ClassifierMixin, TransformerMixin, CohortEstimator):
    """Call each sample the subtype whose centroid it follows best, by Spearman correlation, as PAM50 does.

    It takes log expression, subtracts each gene's centre, and correlates over the genes that a sample has.

    Parameters
    ----------
    centroids : DataFrame of shape (n_centroid_genes, n_subtypes), optional
        Centred expression, matched to `X` by gene, under any of its names (by position for an array). Without it the
        centroids are the means of the classes in `y`.
    centre : Series, array of shape (n_genes,), float or "cohort", optional
        Each gene's median in a reference cohort on the same platform, or 0 for data that are centred already.
        "cohort" states that the training cohort is the usual mix of subtypes, and takes its medians. With
        `centroids`, this or `balance` is required: a cohort of mostly one subtype, centred on itself, gets about
        half of its calls wrong, and its values do not show it.
    balance : str, optional
        An annotation, such as ER status, whose levels get equal weight in the medians. When the centroids are
        learned, the classes of `y` do by default.
    min_coverage : float, default=0.5
        The share of the centroids' genes that the cohort, and each sample, must have.

    Attributes
    ----------
    classes_ : ndarray of shape (n_subtypes,)
    centroids_ : DataFrame of shape (n_used_genes, n_subtypes)
    centre_ : Series of shape (n_used_genes,)
    absent_genes_ : ndarray of str
        The centroids' genes that the training cohort lacks.

    Examples
    --------
    >>> centroids = pd.DataFrame({"luminal": [1, 0.5, -1], "basal": [-1, 0, 1]}, ["ESR1", "PGR", "KRT5"])
    >>> medians = pd.Series({"ESR1": 10, "PGR": 6, "KRT5": 8})
    >>> X = pd.DataFrame({"KRT5": [6, 12], "ESR1": [12, 5], "PGR": [7, 5]})
    >>> CentroidSubtyper(centroids, medians).fit(X).predict(X).tolist()
    ['luminal', 'basal']
    """

    _takes_logs = True
    _takes_missing = True
    _proof_of_fit = "classes_"
    _schema = Schema(
        centre_values="centre_values_",
        classes="classes_",
        gene_positions="gene_positions_",
        centroid_values="centroid_values_",
        absent_genes="absent_genes_",
    )

    def __init__(
        self,
        centroids: pd.DataFrame | None = None,
        centre: Centre = None,
        *,
        balance: str | None = None,
        min_coverage: float = 0.5,
    ) -> None:
        self.centroids = centroids
        self.centre = centre
        self.balance = balance
        self.min_coverage = min_coverage

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.centroids is None
        # The ranks of two features, as in scikit-learn's checks, tell two classes apart at most.
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: Cohort, y: PerSample | None = None) -> Self:
        """Learn each gene's centre and, unless they are given, the centroids."""
        check_number("min_coverage", self.min_coverage, 0, 1)
        if self.centre is not None and self.balance is not None:
            raise ValueError("centre supplies the medians and balance learns them: set only one.")
        values = check_cohort(self, X, reset=True)
        if self.centroids is None:
            self._learn_centroids(X, values, y)
        else:
            self._adopt_centroids(X, values)
        return self

    def predict(self, X: Cohort) -> NameArray:
        """Each sample's subtype."""
        correlations = self._correlations(X)
        return self.classes_[correlations.argmax(axis=1)]

    def transform(self, X: Cohort) -> Cohort:
        """Each sample's Spearman correlation with each centroid."""
        return as_output(self, X, self._correlations(X))

    def decision_function(self, X: Cohort) -> FloatArray:
        """The correlations as an array; with two subtypes, the second less the first."""
        correlations = self._correlations(X)
        return correlations[:, 1] - correlations[:, 0] if len(self.classes_) == 2 else correlations

    def score(self, X: Cohort, y: PerSample, sample_weight: PerSample | None = None) -> float:
        """The share of the calls that are `y`."""
        return float(super().score(X, per_sample(y, X, "y"), sample_weight))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NameArray:
        """The subtypes' names."""
        gene_names(self, input_features)
        return self.classes_.astype(str).astype(object)

    @property
    def centroids_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return pd.DataFrame(self.centroid_values_.T, gene_names(self)[self.gene_positions_], self.classes_)

    @property
    def centre_(self) -> pd.Series:
        check_is_fitted(self)
        return pd.Series(self.centre_values_, gene_names(self)[self.gene_positions_], name="centre")

    def _learn_centroids(self, X: Cohort, values: FloatArray, y: PerSample | None) -> None:
        classes, codes = class_codes(y, X)
        means = np.array([gene_moments(values[codes == code]).mean for code in range(len(classes))])
        positions = np.flatnonzero(~np.isnan(means).any(axis=0))
        if len(positions) < 2:
            raise ValueError(
                f"A correlation needs two genes with values in every class; X has {len(positions)} feature(s)."
            )
        # Centred on a dominant class, that class's centroid would be zero, which correlates with nothing.
        self.centre_values_ = self._centre(X, values, positions, codes)
        self.classes_ = classes
        self.gene_positions_: IntArray = positions
        self.centroid_values_, self.absent_genes_ = means[:, positions] - self.centre_values_, np.array([], dtype=str)

    def _adopt_centroids(self, X: Cohort, values: FloatArray) -> None:
        table = _checked_centroids(self.centroids)
        if self.centre is None and self.balance is None:
            raise InputError(
                "Published centroids need the genes centred as in a mix of subtypes, so say how. Give ",
                Option("centre"),
                " a reference cohort's medians, or ",
                Option("balance"),
                " an annotation such as ER status, or state with ",
                Option("centre", "cohort"),
                " that this cohort is the usual mix.",
            )
        positions = self._positions(table.index, values.shape[1])
        found = (positions >= 0) & ~np.isnan(values[:, positions]).all(axis=0)
        if found.sum() < max(self.min_coverage * len(table), 2):
            raise InputError(
                f"The cohort has {found.sum()} of the {len(table)} centroid genes, and needs {self.min_coverage:.0%}. "
                f"It lacks {first_few(table.index[~found])}; its own genes are {first_few(gene_names(self))}. "
                "The centroids must have a row for each gene, and a column for each subtype.",
                advice="min_coverage sets the share.",
            )
        if self._learns_centre() and len(values) < MIN_COHORT_SIZE:
            raise ValueError(
                f"{len(values)} sample(s) cannot be centred on themselves ({MIN_COHORT_SIZE} at least): "
                "pass a reference cohort's medians as centre, or fit on that cohort."
            )
        self.centre_values_ = self._centre(X, values, positions[found], np.zeros(len(values), int))
        if isinstance(self.centre, Real) and table.min(axis=None) < 0:
            _refuse_uncentred(values[:, positions[found]] - self.centre_values_)
        self.classes_, self.gene_positions_ = table.columns.to_numpy(), positions[found]
        self.centroid_values_, self.absent_genes_ = table[found].to_numpy().T, table.index[~found].to_numpy(str)

    def _positions(self, genes: pd.Index, n_genes: int) -> IntArray:
        if hasattr(self, "feature_names_in_"):
            return match_genes(genes, self.feature_names_in_, of="the centroids")
        if len(genes) != n_genes:
            raise ValueError(f"X has no gene names, so it needs the centroids' {len(genes)} genes; it has {n_genes}.")
        return np.arange(n_genes)

    def _learns_centre(self) -> bool:
        return self.centre is None or (isinstance(self.centre, str) and self.centre == "cohort")

    def _centre(self, X: Cohort, values: FloatArray, positions: IntArray, groups: IntArray) -> FloatArray:
        if not self._learns_centre():
            return self._given_centre(positions)
        if self.centre is not None:
            groups = np.zeros_like(groups)
        if self.balance is not None:
            groups = _balancing_groups(X, self.balance)
        medians = _balanced_medians(values[groups >= 0][:, positions], groups[groups >= 0])
        if np.isnan(medians).any():
            lacking = gene_names(self)[positions[np.isnan(medians)]]
            raise ValueError(f"No sample with a value of {self.balance!r} has the genes {first_few(lacking)}.")
        return medians

    def _given_centre(self, positions: IntArray) -> FloatArray:
        genes, centre = gene_names(self), self.centre
        if isinstance(centre, pd.Series | dict) and hasattr(self, "feature_names_in_"):
            centre = pd.Series(centre).rename(index=str)
            refuse_duplicates(centre.index, "genes in centre")
            used = genes[positions]
            centre = pd.Series(np.r_[centre, np.nan][match_genes(used, centre.index)], used).reindex(genes)
        elif isinstance(centre, Real):
            centre = np.full(len(genes), centre)
        if np.asarray(centre).shape != genes.shape:
            raise ValueError(
                f'centre must be a Series by gene, a number, "cohort", or one value for each of {len(genes)} genes.'
            )
        centre = np.asarray(centre, dtype=float)[positions]
        if not np.isfinite(centre).all():
            raise ValueError(f"centre has no finite value for {first_few(genes[positions[~np.isfinite(centre)]])}.")
        return centre

    def _correlations(self, X: Cohort) -> FloatArray:
        values = check_cohort(self, X, reset=False)[:, self.gene_positions_]
        n_genes = len(self.gene_positions_) + len(self.absent_genes_)
        centred, judged = values - self.centre_values_, n_genes >= MIN_GENES_FOR_PROFILE
        needed = self.min_coverage * n_genes if judged else 0
        scant = (~np.isnan(values)).sum(axis=1) < max(needed, 1)
        if scant.any():
            raise ValueError(
                f"Samples {first_few(sample_ids(X)[scant])} have values for less than "
                f"min_coverage={self.min_coverage} of the {n_genes} centroid genes."
            )
        flat = is_flat(values) | is_flat(centred)
        if judged and flat.any():
            raise ValueError(f"Samples {first_few(sample_ids(X)[flat])} have the same value for every gene.")
        return _spearman(centred, self.centroid_values_)


def _checked_centroids(centroids: object) -> pd.DataFrame:
    if not isinstance(centroids, pd.DataFrame) or centroids.shape[1] < 2:
        raise ValueError("centroids must be a DataFrame of genes × subtypes, with two subtypes or more.")
    table = centroids.rename(index=str).apply(pd.to_numeric, errors="coerce").astype(float)
    refuse_duplicates(table.index, "genes in centroids")
    refuse_duplicates(table.columns, "subtypes in centroids")
    wrong = ~np.isfinite(table)
    if wrong.any(axis=None):
        raise ValueError(
            f"centroids must be finite numbers, with the genes as the index; the columns "
            f"{first_few(table.columns[wrong.any()])} are not, in rows {first_few(table.index[wrong.any(axis=1)])}."
        )
    return table


def _refuse_uncentred(centred: FloatArray) -> None:
    """Each gene's own level would otherwise outweigh the subtype in every correlation."""
    if centred.shape[1] >= MIN_GENES_FOR_PROFILE and np.nanquantile(centred, 0.1) > 0:
        raise InputError(
            "The cohort was stated to be centred, as the centroids are, but over 90% of its values are above the "
            "centre. Centre it on its own medians, or on balanced ones.",
            advice='Use centre="cohort", balance=, or the medians of a reference cohort.',
        )


def _balancing_groups(X: Cohort, name: str) -> IntArray:
    """Each sample's level of the annotation; -1 where it is unknown, and the sample is left out."""
    groups, levels = pd.factorize(annotation(X, name, allow_missing=True))
    if not 2 <= len(levels) <= len(groups) / 2:
        raise ValueError(
            f"balance={name!r} needs a few groups, two at least, but has the levels {first_few(levels) or 'none'}. "
            "A cohort of one kind cannot be balanced: pass a reference cohort's medians as centre."
        )
    return groups


def _spearman(samples: FloatArray, centroids: FloatArray) -> FloatArray:
    """Samples × centroids, each sample over the genes that it has; 0 where either side is constant."""
    correlations, present = np.empty((len(samples), len(centroids))), ~np.isnan(samples)
    patterns: dict[bytes, list[int]] = {}
    for row, genes in enumerate(present):
        patterns.setdefault(genes.tobytes(), []).append(row)
    for rows in patterns.values():
        genes = present[rows[0]]
        ranks = rankdata(np.vstack([centroids, samples[rows]])[:, genes], axis=1) - (genes.sum() + 1) / 2
        # Sums of products of half-integers are exact, so a tie between centroids is one in any batch.
        lengths = np.sqrt(np.maximum(np.einsum("ij,ij->i", ranks, ranks), 1e-30))
        own, theirs = slice(len(centroids), None), slice(len(centroids))
        correlations[rows] = ranks[own] @ ranks[theirs].T / np.outer(lengths[own], lengths[theirs])
    return correlations


def _balanced_medians(values: FloatArray, groups: IntArray) -> FloatArray:
    """Each gene's median with every group given the same weight, over the values that are not NaN."""
    by_gene = np.ascontiguousarray(values.T)
    measured = ~np.isnan(by_gene) @ np.eye(groups.max() + 1)[groups]
    order = np.argsort(by_gene, axis=1)
    ordered = np.take_along_axis(by_gene, order, axis=1)
    weights = np.take_along_axis(1 / np.maximum(measured, 1), groups[order], axis=1) * ~np.isnan(ordered)
    below = np.cumsum(weights, axis=1)
    half, genes = below[:, -1:] / 2, np.arange(len(ordered))
    # Where exactly half the weight lies on each side of a gap, the median is its middle.
    lower, upper = (np.argmax(below >= half + margin, axis=1) for margin in (-1e-9, 1e-9))
    return (ordered[genes, lower] + ordered[genes, upper]) / 2
