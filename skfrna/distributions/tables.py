"""The selector's results as labelled tables, rebuilt from its stored arrays."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.names import first_few, gene_names
from skfrna.cohort.validation import CohortEstimator, check_values
from skfrna.distributions import diagnostics, likelihood_ratio
from skfrna.distributions.families import FAMILIES, FAMILY_PARAMETERS, PARAMETERS
from skfrna.distributions.fits import Fits
from skfrna.distributions.groups import GroupFits
from skfrna.numerics.blocks import gene_blocks


class SelectorTables(CohortEstimator):
    """The read-only side of `NBDistributionSelector`."""

    families_: list[str]
    library_sizes_: np.ndarray
    _fits: Fits
    _best: np.ndarray
    _inflation_statistic: np.ndarray
    _gene_statistics: np.ndarray
    _gene_shares: np.ndarray
    _mean_depth: float
    _groups: GroupFits | None

    @property
    def log_likelihood_(self) -> pd.DataFrame:
        """Genes × families: the maximised log-likelihood."""
        return self._by_family(self._pooled().log_likelihood)

    @property
    def aic_(self) -> pd.DataFrame:
        """Genes × families: Akaike's information criterion."""
        return self._by_family(self._pooled().criterion("aic"))

    @property
    def bic_(self) -> pd.DataFrame:
        """Genes × families: the Bayesian information criterion."""
        return self._by_family(self._pooled().criterion("bic"))

    @property
    def ks_(self) -> pd.DataFrame:
        """Genes × families: the Kolmogorov–Smirnov distance."""
        return self._by_family(self._pooled().ks)

    @property
    def best_distribution_(self) -> pd.Series:
        """Each gene's best family; None for a gene without a count."""
        genes = self._genes()
        return pd.Series(_family_names(self._best), genes, object, "best_distribution")

    @property
    def parameters_(self) -> pd.DataFrame:
        """Genes × (family, parameter), for a sample of the cohort's mean library size."""
        return self._parameter_table(self._pooled())

    @property
    def summary_(self) -> pd.DataFrame:
        """Per family: ``n_genes`` that it fits best, their ``share``, and its ``median_ks`` over all genes."""
        return self._summary(self._pooled(), self._best)

    @property
    def zero_inflation_(self) -> pd.DataFrame:
        """Per gene, the test of ZINB against NB: ``statistic``, ``pvalue`` and ``qvalue``."""
        genes = self._genes()
        return likelihood_ratio.zero_inflation_test(self._inflation_statistic, self._best >= 0).set_axis(genes)

    @property
    def zeros_(self) -> pd.DataFrame:
        """Per gene, the share of zeros: ``observed``, and expected by the ``poisson`` and ``nb`` fits."""
        names = {"zeros": "observed", "poisson_zeros": "poisson", "nb_zeros": "nb"}
        return self._statistics(names)

    @property
    def mean_variance_(self) -> pd.DataFrame:
        """Per gene, at the mean library size: ``mean``, ``variance``, and that of the ``poisson`` and ``nb`` fits."""
        names = {"mean": "mean", "variance": "variance", "poisson_variance": "poisson", "nb_variance": "nb"}
        return self._statistics(names)

    @property
    def mean_variance_trend_(self) -> pd.DataFrame:
        """The medians of `mean_variance_` in up to 20 bins of the mean, each of ``n_genes`` genes."""
        return diagnostics.variance_trend(self.mean_variance_)

    @property
    def dominant_genes_(self) -> pd.DataFrame:
        """All genes, from the largest ``share`` of the reads down, with their ``cumulative_share``."""
        genes = self._genes()
        share = pd.Series(self._gene_shares, genes).sort_values(ascending=False, kind="stable")
        return pd.DataFrame({"share": share, "cumulative_share": share.cumsum()})

    @property
    def group_parameters_(self) -> pd.DataFrame:
        """`parameters_` within each group, indexed by (group, gene)."""
        return pd.concat({name: self._parameter_table(fits) for name, fits, _ in self._by_group()}, names=["group"])

    @property
    def group_best_distribution_(self) -> pd.DataFrame:
        """Genes × groups: the best family."""
        return pd.DataFrame(
            {name: _family_names(best) for name, _, best in self._by_group()}, self._genes(), dtype=object
        )

    @property
    def group_summary_(self) -> pd.DataFrame:
        """`summary_` within each group, indexed by (group, family)."""
        return pd.concat({name: self._summary(fits, best) for name, fits, best in self._by_group()}, names=["group"])

    @property
    def group_test_(self) -> pd.DataFrame:
        """Per gene, whether the NB's mean or θ differs between groups.

        ``statistic`` / ``correction`` is referred to χ² with ``df`` degrees of freedom for ``pvalue`` and ``qvalue``.
        """
        test = likelihood_ratio.group_test(*self._group_fits().gain, self._best >= 0)
        return test.set_axis(self._genes())

    def gene_probabilities(self, gene: str | int, counts: ArrayLike, *, cumulative: bool = False) -> pd.DataFrame:
        """One gene's fitted probabilities, averaged over the training samples' depths as its raw counts are.

        Parameters
        ----------
        gene : str or int
            Its name or, after fitting on an array, its column.
        counts : array-like of shape (n_counts,)
        cumulative : bool, default=False
            Give P(Y ≤ count) and not P(Y = count). Its differences are the probabilities of histogram bins.

        Returns
        -------
        DataFrame of shape (n_counts, n_families)
        """
        from skfrna.distributions.probabilities import count_probabilities

        genes = self._genes()
        name = gene if hasattr(self, "feature_names_in_") or isinstance(gene, str) else f"x{gene}"
        if str(name) not in genes:
            raise ValueError(f"The gene {gene!r} is none of the fitted ones: {first_few(genes)}.")
        position, counts = genes.get_loc(str(name)), np.ravel(counts)
        values = check_values(counts[:, None], "gene_probabilities", counts=True)
        table = pd.DataFrame(0.0, pd.Index(counts, name="count"), pd.Index(self.families_, name="family"))
        if self._best[position] < 0:
            return table.add((values[:, 0] == 0) | cumulative, axis=0)
        exposure = self._training_depths() / self._mean_depth if self._mean_depth else np.ones(1)
        grid = np.broadcast_to(values.T, (len(exposure), len(values)))
        for column, family in enumerate(self._family_codes()):
            fit = np.broadcast_to(self._fits.parameters[position, family], (len(values), len(PARAMETERS)))
            for block in gene_blocks(grid):
                log_p, cdf = count_probabilities(grid[:, block].T, exposure, fit[block], cumulative=cumulative)
                table.iloc[block, column] = (cdf if cumulative else np.exp(log_p)).mean(axis=1)
        return table

    def _genes(self) -> pd.Index:
        check_is_fitted(self)
        return pd.Index(gene_names(self), name="gene")

    def _family_codes(self) -> list[int]:
        return [FAMILIES.index(name) for name in self.families_]

    def _pooled(self) -> Fits:
        check_is_fitted(self)
        return self._fits

    def _by_group(self) -> list[tuple[str, Fits, np.ndarray]]:
        groups = self._group_fits()
        return list(zip(groups.levels.tolist(), groups.fits, groups.best, strict=True))

    def _group_fits(self) -> GroupFits:
        check_is_fitted(self)
        if self._groups is None:
            raise AttributeError("Results per group need a fit with groupby set to an annotation's name.")
        return self._groups

    def _training_depths(self, group: str | None = None) -> np.ndarray:
        """The library sizes of the training samples with reads; their mean alone once the samples are forgotten."""
        if not len(self.library_sizes_):
            return np.array([self._mean_depth])
        chosen = self.library_sizes_ > 0
        if group is not None:
            chosen &= self._group_fits().labels == group
        return self.library_sizes_[chosen]

    def _by_family(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values[:, self._family_codes()], self._genes(), pd.Index(self.families_, name="family"))

    def _parameter_table(self, fits: Fits) -> pd.DataFrame:
        columns = {
            (family, name): fits.parameters[:, FAMILIES.index(family), PARAMETERS.index(name)]
            for family in self.families_
            for name in FAMILY_PARAMETERS[family]
        }
        return pd.DataFrame(columns, self._genes()).rename_axis(columns=["family", "parameter"])

    def _summary(self, fits: Fits, best: np.ndarray) -> pd.DataFrame:
        wins = np.bincount(best[best >= 0], minlength=len(FAMILIES))[self._family_codes()]
        median_ks = self._by_family(fits.ks)[best >= 0].median()
        return pd.DataFrame({"n_genes": wins, "share": wins / max(wins.sum(), 1), "median_ks": median_ks})

    def _statistics(self, names: dict[str, str]) -> pd.DataFrame:
        genes = self._genes()
        table = pd.DataFrame(self._gene_statistics, genes, diagnostics.GENE_STATISTICS, copy=True)
        return table[list(names)].rename(columns=names)


def _family_names(codes: np.ndarray) -> np.ndarray:
    return np.array([*FAMILIES, None], dtype=object)[codes]
