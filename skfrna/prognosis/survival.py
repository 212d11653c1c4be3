"""From expression to the time until an event."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Tags

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.design import categories, design_matrix, learn_coding, term_names
from skfrna.cohort.folds import split_patients
from skfrna.cohort.follow_up import Survival, check_survival
from skfrna.cohort.names import first_few, gene_names, wrap_like
from skfrna.cohort.patients import patient_codes
from skfrna.cohort.validation import CohortEstimator, check_choice, check_number
from skfrna.exceptions import LostModuleError, NoModuleError
from skfrna.metrics.concordance import concordance_interval
from skfrna.numerics.moments import gene_moments
from skfrna.prognosis.censoring import check_within_follow_up, default_times, round_numbers
from skfrna.prognosis.drivers import driver_variance
from skfrna.prognosis.meta_genes import check_meta_genes
from skfrna.prognosis.ridge_cox import RiskSets, fit_ridge_cox
from skfrna.prognosis.wald import PRIOR_STD
from skfrna.schema import Schema
from skfrna.typing import BoolArray, Cohort, FloatArray, IntArray, NameArray, Outcome, PerSample

if TYPE_CHECKING:
    from skfrna.coexpression import WGCNATransformer

_GROUP_NAMES = {2: ["low", "high"], 3: ["low", "intermediate", "high"]}
# Each inner fit then sees nine tenths of the patients, and behaves much as the final one does.
_INNER_FOLDS = 10
# A score that did not hold in the inner folds still orders patients, at a hazard ratio of 1.01 per standard deviation.
_LEAST_SLOPE = 0.01
# Genes stand in for one another, so a tenth of the score's will do, as for a module. Meta-genes do not.
_LEAST_COVERAGE_OF_GENES, _LEAST_COVERAGE_OF_MODULES = 0.1, 0.9
# The baseline hazard is kept at this many round times or more, so that it gives away no patient's own.
_BASELINE_STEPS = 40
# As many as a report's table has room for.
_LEADING_GENES = 5


class MetaGeneSurvival(CohortEstimator):
    """A Cox model of the time to an event, from meta-genes, or from genes and their modules.

    A ridge penalty spreads the weight over all columns, and is eased for a meta-gene that stands out from the rest.
    Scores from inner folds, which did not see their own patient, then set how steeply the risk rises with the score,
    the weight of the covariates, the baseline hazard and the cuts between risk groups. So these hold for new patients,
    however well the model fits its own.

    Parameters
    ----------
    covariates : str or list of str, optional
        Annotations to add as predictors. Text, booleans and categoricals are compared with their first level.
    network : WGCNATransformer, optional
        Says that `X` holds genes, and finds their modules. Without it, each column is a meta-gene.
    penalty : float, default=3.0
        The ridge penalty, per standardised column.
    module_share : float, default=0.5
        With a `network`, the share of the prior variance that goes to the meta-genes rather than to single genes.
    cohort : str, optional
        The annotation that names each training sample's study. Patients are compared within their own study only.
    n_groups : {2, 3}, default=2
        The risk groups, of equal size in training: low and high, or low, intermediate and high.

    Attributes
    ----------
    module_risk_ : DataFrame
        By module, weightiest first: ``n_genes``, its ``share`` of the variance of the expression's score, its
        meta-gene's ``correlation`` with that score, and its ``leading_genes``.
    gene_risk_ : DataFrame
        The same by column of `X`: its ``module``, its ``share``, and its ``log_hazard_ratio`` per standard deviation.
    covariate_risk_ : Series
        The hazard ratio of each covariate, per standard deviation or for a level.
    cuts_ : ndarray of shape (n_groups - 1,)
        The risk scores between the groups.
    times_ : ndarray of shape (2,)
        Two round times that the training cohort's follow-up supports; the default of `predict_survival`.
    baseline_times_, baseline_hazard_ : ndarray
        The cumulative hazard at a risk score of zero, at round times up to the end of follow-up.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["stroma", "cycle"])
    >>> relapse = rng.exponential(8 * np.exp(-X["cycle"]))
    >>> y = pd.DataFrame({"event": relapse < 10, "time": relapse.clip(max=10)})
    >>> model = MetaGeneSurvival().fit(X, y)
    >>> model.module_risk_.index[0], round(model.score(X, y), 1)
    ('cycle', 0.7)
    >>> patient = pd.DataFrame({"stroma": [0], "cycle": [1]})
    >>> model.predict_group(patient).tolist(), model.predict_survival(patient, [1, 5]).round(1).to_numpy().tolist()
    (['high'], [[0.7, 0.2]])
    """

    _takes_logs = True
    _proof_of_fit = "cuts_"
    _schema = Schema(
        mean="mean_",
        std="std_",
        coef="coef_",
        shares="shares_",
        module_names="module_names_",
        module_of="module_of_",
        module_correlations="module_correlations_",
        coding="coding_",
        covariate_coef="covariate_coef_",
        times="times_",
        baseline_times="baseline_times_",
        baseline_hazard="baseline_hazard_",
        cuts="cuts_",
    )

    def __init__(
        self,
        covariates: str | Sequence[str] | None = None,
        *,
        network: "WGCNATransformer | None" = None,
        penalty: float = 3.0,
        module_share: float = 0.5,
        cohort: str | None = None,
        n_groups: Literal[2, 3] = 2,
    ) -> None:
        self.covariates = covariates
        self.network = network
        self.penalty = penalty
        self.module_share = module_share
        self.cohort = cohort
        self.n_groups = n_groups

    def fit(self, X: Cohort, y: Outcome) -> Self:
        """Fit the model to a survival outcome: a DataFrame of ``event`` and ``time``, or such a structured array."""
        check_number("penalty", self.penalty, np.finfo(float).eps)
        check_number("module_share", self.module_share, 0, 1)
        check_number("n_groups", self.n_groups, 2, whole=True)
        check_choice("n_groups", int(self.n_groups), list(_GROUP_NAMES))
        values = check_meta_genes(self, X, reset=True)
        samples = X if isinstance(X, pd.DataFrame) else values
        outcome = check_survival(y, samples, min_events=2)
        self.times_ = default_times(y)
        self.coding_ = learn_coding(X, self.covariates)
        strata = np.zeros(len(values), int) if self.cohort is None else pd.factorize(categories(X, self.cohort))[0]

        standardised = self._learn_scale(values)
        loadings = self._find_modules(samples, standardised)
        weights, held_out = self._fit_score(standardised, loadings, outcome, strata, patient_codes(samples))

        spread = held_out.std() or 1.0
        terms = np.column_stack([held_out / spread, design_matrix(samples, self.coding_)])
        slopes = fit_ridge_cox(terms, outcome, 1 / PRIOR_STD**2, strata, first_at_least=_LEAST_SLOPE)
        self.coef_, self.covariate_coef_ = weights * slopes[0] / spread, slopes[1:]
        self._attribute_risk(standardised, loadings)
        self._learn_baseline(outcome, terms @ slopes)
        self.cuts_ = np.quantile(terms @ slopes, np.arange(1, self.n_groups) / self.n_groups)
        return self

    def predict(self, X: Cohort) -> FloatArray:
        """The risk score: the log of the hazard ratio against a patient with average values and first levels."""
        values = check_meta_genes(self, X, reset=False)
        coverage = self._measured_share(values, np.ones(values.shape[1], bool))
        least = _LEAST_COVERAGE_OF_MODULES if self.network is None else _LEAST_COVERAGE_OF_GENES
        lost = coverage < least
        if lost.any():
            by_share = np.argsort(-self.shares_)
            missing = gene_names(self)[by_share][np.isnan(values[np.ix_(lost, by_share)]).any(axis=0)]
            raise LostModuleError(
                f"The samples {first_few(sample_ids(X)[lost])} have under {least:.0%} of what carries the risk. "
                f"Missing are {first_few(missing, 10)}.",
                advice="For a small panel, fit the model on the shared genes.",
            )
        score = np.nan_to_num((values - self.mean_) / self.std_, copy=False) @ self.coef_ / coverage
        return score + self.covariate_score(X) if self.coding_ else score

    def covariate_score(self, X: Cohort) -> FloatArray:
        """The part of the risk score that comes from the covariates."""
        return design_matrix(X, self.coding_) @ self.covariate_coef_

    def predict_survival(self, X: Cohort, times: PerSample | float | None = None) -> pd.DataFrame | FloatArray:
        """Samples × `times`: the chance of being free of the event by then. One minus it is the risk."""
        score = self.predict(X)
        times = self.times_ if times is None else check_within_follow_up(times, self.baseline_times_[-1], "times")
        survival = self.survival_of(score, times)
        return wrap_like(X, survival, pd.Index(times, name="time"))

    def predict_group(self, X: Cohort) -> NameArray:
        """Each sample's risk group, by the cuts that training set."""
        return np.asarray(self.group_of(self.predict(X)))

    def survival_of(self, score: FloatArray, times: FloatArray) -> FloatArray:
        """The chance of being free of the event at each of the `times`, by risk score; NaN beyond all follow-up."""
        baseline = np.interp(times, self.baseline_times_, self.baseline_hazard_, right=np.nan)
        with np.errstate(divide="ignore", over="ignore"):
            return np.exp(-np.exp(np.add.outer(score, np.log(baseline))))

    def group_of(self, score: FloatArray) -> pd.Categorical:
        """The risk group of each risk score, as ordered categories."""
        names = _GROUP_NAMES[len(self.cuts_) + 1]
        return pd.Categorical.from_codes(np.searchsorted(self.cuts_, score), names, ordered=True)

    def score(self, X: Cohort, y: Outcome) -> float:
        """Harrell's C-index of the risk score."""
        return concordance_interval(y, pd.Series(self.predict(X), sample_ids(X))).c

    def coverage(self, X: Cohort) -> pd.DataFrame:
        """Samples × modules: how much of each was measured, a gene counting by its share of the risk."""
        values = check_meta_genes(self, X, reset=False)
        shares = [self._measured_share(values, self.module_of_ == module) for module in range(len(self.module_names_))]
        return pd.DataFrame(dict(zip(self.module_names_, shares, strict=True)), sample_ids(X))

    @property
    def gene_risk_(self) -> pd.DataFrame:
        modules = np.array([*self.module_names_, "none"], dtype=object)[self.module_of_]
        columns = {"module": modules, "share": self.shares_, "log_hazard_ratio": self.coef_}
        table = pd.DataFrame(columns, pd.Index(gene_names(self), name="gene"))
        return table.sort_values("share", ascending=False, kind="stable")

    @property
    def module_risk_(self) -> pd.DataFrame:
        genes = self.gene_risk_.reset_index().groupby("module")
        columns = {
            "n_genes": genes.size(),
            "share": genes["share"].sum(),
            "correlation": pd.Series(self.module_correlations_, self.module_names_),
            "leading_genes": genes["gene"].agg(lambda names: " ".join(names.iloc[:_LEADING_GENES])),
        }
        table = pd.DataFrame(columns).rename_axis("module").sort_values("share", ascending=False)
        return table.drop(columns=["n_genes", "leading_genes"]) if self.network is None else table

    @property
    def covariate_risk_(self) -> pd.Series:
        terms = pd.Index(term_names(self.coding_), name="term")
        return pd.Series(np.exp(self.covariate_coef_), terms, name="hazard_ratio")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = self.network is not None
        return tags

    def _learn_scale(self, values: FloatArray) -> FloatArray:
        """The standardised values, with a gap at the mean."""
        _, mean, variance = gene_moments(values)
        if not (variance > 0).any():
            raise ValueError("Every column is constant or missing.")
        # A column that did not vary stays at zero, whatever a new sample has there.
        self.mean_, self.std_ = np.nan_to_num(mean), np.where(variance > 0, np.sqrt(variance), np.inf)
        return np.nan_to_num((values - self.mean_) / self.std_, copy=False)

    def _find_modules(self, X: Cohort, standardised: FloatArray) -> FloatArray:
        """Genes × modules: the weights that give each meta-gene, at unit variance. Empty without a network."""
        genes = pd.Index(gene_names(self))
        self.module_names_, self.module_of_ = list(genes), np.arange(len(genes))
        if self.network is None:
            return np.empty((len(genes), 0))
        network = clone(self.network)
        try:
            meta_genes = np.nan_to_num(np.asarray(network.fit_transform(X)))
            modules = network.modules_
        except NoModuleError:
            # The single genes carry the risk alone.
            meta_genes, modules = np.empty((len(standardised), 0)), {}
        members = np.array([genes.isin(names) for names in modules.values()]).reshape(-1, len(genes)).T
        self.module_names_, self.module_of_ = list(modules), np.full(len(genes), -1)
        if modules:
            self.module_of_ = np.where(members.any(axis=1), members.argmax(axis=1), -1)
        loadings = members * (standardised.T @ meta_genes)
        return loadings / (standardised @ loadings).std(axis=0, ddof=1)

    def _fit_score(
        self, standardised: FloatArray, loadings: FloatArray, outcome: Survival, strata: IntArray, patients: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """The ridge weight of each column, and each sample's score from a fit that has not seen its patient."""
        varies = np.isfinite(self.std_)
        sizes = np.count_nonzero(loadings, axis=0)
        module_share = self.module_share if len(sizes) else 0.0
        # What all genes of a sample have in common is mostly the brightness of its array.
        brightness = varies / varies.sum() * (self.network is not None)
        terms = np.hstack([standardised - (standardised @ brightness)[:, None], standardised @ loadings])
        shares = np.append(varies * (1 - module_share) / varies.sum(), module_share * sizes / sizes.sum())
        is_meta_gene = (shares > 0) & (np.arange(len(shares)) >= (0 if self.network is None else len(varies)))

        def fit_terms(rows: IntArray) -> FloatArray:
            # The same penalty per patient keeps an inner fold's scores on the scale of the final ones.
            penalty = self.penalty * len(rows) / len(terms)
            known, fared, variance = terms[rows], outcome.take(rows), shares / penalty
            variance[is_meta_gene] += driver_variance(
                known[:, is_meta_gene], variance[is_meta_gene], fared, strata[rows]
            )
            # Each term is scaled by its prior standard deviation, so that one penalty serves all.
            known *= np.sqrt(variance)
            return np.sqrt(variance) * fit_ridge_cox(known, fared, 1.0, strata[rows])

        held_out = np.empty(len(terms))
        n_folds = min(_INNER_FOLDS, len(np.unique(patients)))
        for train, test in split_patients(patients, outcome.event.astype(int), n_folds, random_state=0):
            held_out[test] = terms[test] @ fit_terms(train)

        of_genes, of_modules = np.split(fit_terms(np.arange(len(terms))), [len(varies)])
        return of_genes - brightness * of_genes.sum() + loadings @ of_modules, held_out

    def _attribute_risk(self, standardised: FloatArray, loadings: FloatArray) -> None:
        score = standardised @ self.coef_
        covariances = score @ standardised / (len(score) - 1)
        variance = self.coef_ @ covariances or 1.0
        self.shares_ = self.coef_ * covariances / variance
        self.module_correlations_ = (covariances if self.network is None else covariances @ loadings) / variance**0.5

    def _learn_baseline(self, outcome: Survival, score: FloatArray) -> None:
        longest = outcome.time.max()
        step = round_numbers(longest / _BASELINE_STEPS)[-1]
        # The last time is rounded up to a tenth of a step.
        end = np.ceil(np.round(10 * longest / step, 9)) * step / 10
        self.baseline_times_ = np.append(np.arange(np.ceil(longest / step - 1e-9)) * step, max(end, longest))
        risk_sets = RiskSets(outcome)
        reached = np.searchsorted(risk_sets.times, self.baseline_times_, side="right")
        self.baseline_hazard_ = np.append(0, risk_sets.cumulative_hazard(score))[reached]

    def _measured_share(self, values: FloatArray, columns: BoolArray) -> FloatArray:
        """How much of the risk that some `columns` carry each sample has values for."""
        shares = self.shares_[columns].clip(min=0)
        return 1 - np.isnan(values[:, columns]) @ shares / (shares.sum() or 1)
