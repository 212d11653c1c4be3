"""Which count model a cohort follows, gene by gene."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.annotations import annotation
from skfrna.cohort.depth import gene_shares, library_sizes
from skfrna.cohort.design import categories
from skfrna.cohort.names import as_names, as_output, first_few, gene_names, level_name
from skfrna.cohort.validation import UNCONVERTED, check_choice, check_cohort, check_number
from skfrna.distributions.diagnostics import depth_by_group, gene_statistics
from skfrna.distributions.families import FAMILIES, NB, ZINB, draw_counts
from skfrna.distributions.fits import FITS_SCHEMA, Criterion, Fits, fit_families, sample_log_likelihood
from skfrna.distributions.groups import GROUPS_SCHEMA, GroupFits, group_gain
from skfrna.distributions.likelihood_ratio import advise_likelihood
from skfrna.distributions.tables import SelectorTables
from skfrna.runtime import require_memory
from skfrna.schema import Part, Schema
from skfrna.typing import Cohort, Outcome, Seed

# Six families' parameters, likelihoods and distances, held twice while the blocks are joined.
_BYTES_PER_FITTED_GENE = 600
# Beyond this, rounding error swamps a log-likelihood.
_LARGEST_COUNT = 1e12


class NBDistributionSelector(TransformerMixin, SelectorTables):
    """Fit six count models to every gene by maximum likelihood, and say which holds.

    Counts may be fractional. NaN and empty samples are left out of the fits. `transform` passes the counts on,
    without the genes that had no count in `fit` or that `keep` rules out. The results are tables, such as
    `summary_`, `best_distribution_`, `aic_`, `parameters_` and `zero_inflation_`, each documented as a property.

    Parameters
    ----------
    distributions : sequence of str, default=("nb", "zinb", "poisson", "zip", "gaussian", "exponential")
        The families that compete. The last two are binned to whole numbers, so all six give probabilities.
    criterion : {"aic", "bic", "ks"}, default="aic"
        How the best is chosen. On a tie the family with fewer parameters wins.
    trim : float, default=0.0
        The share of each gene's counts left out at each end, rounded down. The tests and the diagnostics
        always use every count.
    library_size : str or None, default="total"
        What each sample's mean is proportional to: its total count, the annotation of this name, or nothing.
    groupby : str, optional
        An annotation, such as batch or subtype. Each of its levels gets fits of its own as well.
    keep : sequence of str, optional
        Pass on only the genes whose best family is one of these.
    n_jobs : int, optional
        The number of threads.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    likelihood_ : {"nb", "zinb"}
        The likelihood to give `PreffectImputer`: ``"zinb"`` if clearly over a tenth of the genes are zero-inflated.
    families_ : list of str
        The families that competed.
    library_sizes_ : ndarray of shape (n_samples,)
        Of the training samples; their total counts if ``library_size=None``. Empty after :func:`skfrna.for_sharing`,
        when their mean stands in for them.
    support_ : ndarray of shape (n_genes,)
        Which genes `transform` keeps.

    Examples
    --------
    >>> counts = np.random.default_rng(0).negative_binomial(5, 0.1, size=(200, 30))
    >>> counts[::3, 0] = 0
    >>> selector = NBDistributionSelector().fit(counts)
    >>> selector.best_distribution_.iloc[:3].tolist(), selector.likelihood_
    (['zinb', 'nb', 'nb'], 'nb')
    """

    _takes_counts = True
    _takes_missing = True
    _proof_of_fit = "support_"
    _schema = Schema(
        groups=Part("_groups", GroupFits, GROUPS_SCHEMA),
        fits=Part("_fits", Fits, FITS_SCHEMA),
        best_family="_best",
        gene_shares="_gene_shares",
        zero_inflation_statistic="_inflation_statistic",
        zeros_and_variances="_gene_statistics",
        library_sizes="library_sizes_",
        mean_library_size="_mean_depth",
        families="families_",
        support="support_",
        likelihood="likelihood_",
    )

    def __init__(
        self,
        distributions: Sequence[str] = FAMILIES,
        criterion: Criterion = "aic",
        trim: float = 0.0,
        library_size: str | None = "total",
        groupby: str | None = None,
        keep: Sequence[str] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.distributions = distributions
        self.criterion = criterion
        self.trim = trim
        self.library_size = library_size
        self.groupby = groupby
        self.keep = keep
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Fit every family to every gene of the samples × genes counts `X`."""
        names = self._check_parameters()
        families = [FAMILIES.index(name) for name in names]
        counts = check_cohort(self, X, reset=True, min_samples=2, dtype=UNCONVERTED)
        if counts.shape[1] == 1 and self.library_size == "total":
            raise ValueError(
                "With n_features=1 the total count is the gene itself, and no measure of depth. "
                "Set library_size to an annotation's name, or to None."
            )
        huge = np.fmax.reduce(counts, axis=0) > _LARGEST_COUNT
        if huge.any():
            raise ValueError(f"Counts above {_LARGEST_COUNT:g} cannot be fitted: {first_few(gene_names(self)[huge])}.")
        labels = np.array([], dtype=str) if self.groupby is None else categories(X, self.groupby)
        n_fits = counts.shape[1] * (1 + len(np.unique(labels)))
        require_memory(_BYTES_PER_FITTED_GENE * n_fits, "The fits", "Keep fewer genes, or use fewer groups.")
        shares = gene_shares(counts)
        if not shares.any():
            raise ValueError("No gene can be modelled: every count in X is zero or NaN.")
        depth = self._library_sizes(X, counts, shares)
        mean_depth = 0.0 if self.library_size is None else float(depth[depth > 0].mean())
        exposure = depth / mean_depth if mean_depth else np.ones(len(depth))

        fit = partial(fit_families, counts, exposure, n_jobs=self.n_jobs, progress=self._progress())
        untrimmed = fit([ZINB, *families], ks=not self.trim)
        fits = fit(families, trim=self.trim) if self.trim else untrimmed
        best = fits.best(self.criterion, families)
        support = np.isin(best, families if self.keep is None else [FAMILIES.index(k) for k in as_names(self.keep)])
        if not support.any():
            winners = first_few((FAMILIES[family] for family in np.unique(best[best >= 0])), 6)
            raise ValueError(f"keep={self.keep!r} leaves no gene: the best families are {winners}.")

        self._groups = self._fit_groups(counts, exposure, labels, families)
        self._fits, self._best, self._gene_shares = fits, best, shares
        self._inflation_statistic = 2 * (untrimmed.log_likelihood[:, ZINB] - untrimmed.log_likelihood[:, NB])
        self._gene_statistics = gene_statistics(counts, exposure, untrimmed.parameters, self.n_jobs)
        self.library_sizes_, self._mean_depth = depth, mean_depth
        self.families_, self.support_ = names, support
        self.likelihood_ = advise_likelihood(self.zero_inflation_[best >= 0])
        return self

    def transform(self, X: Cohort) -> Cohort:
        """The kept genes of `X`, unchanged and in their order."""
        return as_output(self, X, check_cohort(self, X, reset=False, dtype=UNCONVERTED)[:, self.support_])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The names of the kept genes."""
        check_is_fitted(self)
        return gene_names(self, input_features)[self.support_]

    def score_samples(self, X: Cohort) -> np.ndarray:
        """Each sample's log-likelihood under each gene's best family.

        NaN, and genes that had no count in `fit`, add nothing. With `groupby`, a sample is scored by the fits of
        its group; by those of the whole cohort if the group is new.
        """
        counts = check_cohort(self, X, reset=False, dtype=UNCONVERTED)
        exposure = self._exposure(self._library_sizes(X, counts, self._gene_shares))
        labels = categories(X, self._groups.name) if self._groups else np.full(len(counts), "")
        scores = np.zeros(len(counts))
        for level in np.unique(labels):
            scores += sample_log_likelihood(counts, exposure * (labels == level), self._best_parameters(level))
        return scores

    def score(self, X: Cohort, y: Outcome | None = None) -> float:
        """The mean log-likelihood of the samples in `X`; higher is better."""
        return float(self.score_samples(X).mean())

    def sample(
        self,
        n_samples: int = 1,
        *,
        library_size: ArrayLike | None = None,
        group: Hashable = None,
        random_state: Seed = None,
    ) -> pd.DataFrame | np.ndarray:
        """Draw counts from each gene's best family, independently of the other genes.

        Parameters
        ----------
        n_samples : int, default=1
        library_size : float or array-like of shape (n_samples,), optional
            By default, drawn from the training samples.
        group : optional
            A level of `groupby`, whose fits are then used.
        random_state : int, RandomState or None

        Returns
        -------
        DataFrame or ndarray of shape (n_samples, n_genes)
            All the genes seen in `fit`; a DataFrame if they had names.
        """
        genes = self._genes()
        # A Generator draws gamma variates faster than a RandomState.
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))
        check_number("n_samples", n_samples, 1, whole=True)
        require_memory(32.0 * n_samples * len(genes), "The drawn cohort", "Draw fewer samples at a time.")
        level = None if group is None else level_name(group)
        if level is not None:
            levels = self._groups.levels.tolist() if self._groups else []
            if level not in levels:
                raise ValueError(f"group={level!r} is no level of groupby (fitted: {first_few(levels) or 'none'}).")
        if library_size is None:
            pool = self._training_depths(level)
            depth = rng.choice(pool, n_samples) if len(pool) else np.zeros(n_samples)
        elif not self._mean_depth:
            raise ValueError("The fits have no library size to set: they were made with library_size=None.")
        else:
            depth = np.asarray(library_size, dtype=float)
            if depth.shape not in {(), (n_samples,)} or not (np.isfinite(depth) & (depth > 0)).all():
                raise ValueError(f"library_size must be one positive number, or {n_samples}; got {library_size!r}.")
        counts = draw_counts(self._best_parameters(level), self._exposure(np.broadcast_to(depth, n_samples)), rng)
        return pd.DataFrame(counts, columns=genes.rename(None)) if hasattr(self, "feature_names_in_") else counts

    def library_size_by(self, X: Cohort, name: str) -> pd.DataFrame:
        """The library sizes of `X` for each level of its annotation `name`, such as the batch.

        Returns
        -------
        DataFrame
            Per level: ``n_samples``, ``min``, ``median`` and ``max``. ``pvalue``, the same in every row, is the
            Kruskal–Wallis test of a difference between the levels.
        """
        counts = check_cohort(self, X, reset=False, dtype=UNCONVERTED)
        return depth_by_group(self._library_sizes(X, counts, self._gene_shares), categories(X, name))

    def _check_parameters(self) -> list[str]:
        """Check the parameters, and return the competing families."""
        check_choice("criterion", self.criterion, get_args(Criterion))
        check_number("trim", self.trim, 0, 0.49)
        for name in ("library_size", "groupby"):
            value = getattr(self, name)
            if not isinstance(value, str | None):
                raise ValueError(f"{name} must be an annotation's name (see skfrna.annotate) or None; got {value!r}.")
        families = _check_families("distributions", self.distributions, FAMILIES)
        if self.keep is not None:
            _check_families("keep", self.keep, families)
        return families

    def _library_sizes(self, X: Cohort, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
        totals = library_sizes(counts, shares)
        if self.library_size is None or self.library_size == "total":
            return totals
        sizes = pd.to_numeric(annotation(X, self.library_size).astype(object), errors="coerce").astype(float)
        wrong = ~np.isfinite(sizes) | (sizes < 0) | ((sizes == 0) & (totals > 0))
        if wrong.any():
            raise ValueError(
                f"The library size {self.library_size!r} is no positive number for samples "
                f"{first_few(sizes.index[wrong])}."
            )
        return sizes.to_numpy()

    def _exposure(self, depth: np.ndarray) -> np.ndarray:
        return depth / self._mean_depth if self._mean_depth else np.ones(len(depth))

    def _fit_groups(
        self, counts: np.ndarray, exposure: np.ndarray, labels: np.ndarray, families: list[int]
    ) -> GroupFits | None:
        if self.groupby is None:
            return None
        levels = np.unique(labels)
        if len(levels) == len(labels):
            raise ValueError(f"groupby={self.groupby!r} gives every sample a group of its own: {first_few(levels)}.")
        members = levels[:, None] == labels
        fit = partial(fit_families, counts, trim=self.trim, n_jobs=self.n_jobs, progress=self._progress())
        fits = [fit(exposure * rows, families) for rows in members]
        return GroupFits(
            name=self.groupby,
            levels=levels,
            labels=labels,
            fits=fits,
            best=np.array([group.best(self.criterion, families) for group in fits]),
            gain=group_gain(counts, exposure, members, self.n_jobs),
        )

    def _progress(self) -> str | None:
        return "Fitting genes" if self.verbose else None

    def _forget_samples(self) -> None:
        self.library_sizes_ = np.empty(0)
        if self._groups is not None:
            self._groups = self._groups._replace(labels=np.array([], dtype=str))

    def _best_parameters(self, group: str | None) -> np.ndarray:
        """Each gene's best fit in `group`; the cohort's where the group had too few counts to judge by."""
        parameters = self._pooled().parameters_of(self._best)
        for name, fits, best in self._by_group() if self._groups else ():
            if name == group:
                own = (best >= 0) & (fits.n_counts > 1)
                parameters[own] = fits.parameters_of(best)[own]
        return parameters


def _check_families(parameter: str, value: Sequence[str], choices: Sequence[str]) -> list[str]:
    names = as_names(value) if hasattr(value, "__iter__") else []
    if not names:
        raise ValueError(f"{parameter} must list at least one of {first_few(choices, 6)}; got {value!r}.")
    for name in names:
        check_choice(f"Each of {parameter}", name, choices)
    return list(dict.fromkeys(map(str, names)))
