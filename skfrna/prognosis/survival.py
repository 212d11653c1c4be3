"""From expression to the time until an event."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.design import categories, design_matrix, learn_coding, term_names
from skfrna.cohort.folds import split_patients
from skfrna.cohort.follow_up import Survival, check_survival
from skfrna.cohort.names import first_few, gene_names, wrap_like
from skfrna.cohort.patients import fold_units, has_patients, patient_codes
from skfrna.cohort.validation import CohortEstimator, check_choice, check_number
from skfrna.exceptions import InputError, LostModuleError, NoModuleError, Option
from skfrna.metrics.concordance import concordance_interval
from skfrna.metrics.groups import patient_units
from skfrna.numerics.moments import gene_moments
from skfrna.prognosis.censoring import check_within_follow_up, default_times
from skfrna.prognosis.classifier import check_meta_genes
from skfrna.prognosis.hazards import HAZARD_SCHEMA, CauseHazard, TrainingSet, baseline_times, cumulative_incidences
from skfrna.prognosis.prior import Prior, prior_weights
from skfrna.prognosis.ridge_cox import ReducedTerms
from skfrna.schema import Part, Schema
from skfrna.typing import BoolArray, Cohort, FloatArray, IntArray, NameArray, Outcome, PerSample

if TYPE_CHECKING:
    from skfrna.coexpression import WGCNATransformer

_GROUP_NAMES = {2: ["low", "high"], 3: ["low", "intermediate", "high"]}
# Each inner fit then sees nine tenths of the patients, and behaves much as the final one does.
_INNER_FOLDS = 10
# Genes stand in for one another, so a tenth of the score's will do, as for a module. Meta-genes do not.
_LEAST_COVERAGE_OF_GENES, _LEAST_COVERAGE_OF_MODULES = 0.1, 0.9
# The mean of so many genes is mostly the brightness of an array. That of a short signature is its biology.
_LEAST_GENES_TO_CENTRE = 100
# As many as a report's table has room for.
_LEADING_GENES = 5


class MetaGeneSurvival(CohortEstimator):
    """A ridge Cox model of the time to an event, from genes or meta-genes, with prior knowledge as one more term.

    Scores from inner folds, which did not see their own patient, set how steeply the risk rises with the score and
    how that changes with time, the weight of the covariates, the baseline hazard and the cuts between risk groups. So
    these hold for new patients, however well the model fits its own. If the outcome has competing events, they get a
    second cause-specific model, and the risks are cumulative incidences.

    Tied events are put in a random order, so times in whole years give unbiased risks.

    Parameters
    ----------
    covariates : str or list of str, optional
        Annotations to add as predictors. Text, booleans and categoricals are compared with their first level.
    network : WGCNATransformer, optional
        Finds the modules by which `module_risk_` explains the risk. It changes no prediction, and implies `genes`.
    genes : bool, default=False
        Says that `X` holds genes, and not meta-genes or gene-set scores. Each sample is then centred, and the genes
        present stand in for missing ones until they carry under 10% of the score. Meta-genes must carry 90%.
    prior : "general", Series, DataFrame or None, default="general"
        A score whose hazard ratio is expected at 1.3 per standard deviation, unless the data say otherwise. The general
        one is the mean over six hallmark gene sets of proliferation, growth and hypoxia. A Series gives each
        gene's weight per standard deviation, higher being riskier; another model's `gene_risk_` will do too. With
        under 30 of its genes, or half of a shorter signature's, it is left out. It never applies to a competing event.
    penalty : float, default=3.0
        The ridge penalty, per standardised column.
    cohort : str, optional
        The annotation that names each training sample's study. Patients are compared within their own study only.
    n_groups : {2, 3}, default=2
        The risk groups, of equal size in training: low and high, or low, intermediate and high.

    Attributes
    ----------
    gene_risk_ : DataFrame
        By column of `X`, largest contribution first: its ``module``, its ``log_hazard_ratio`` per standard deviation,
        and its ``share`` of the score. That is its term's covariance with the score, among the positive ones.
    module_risk_ : DataFrame
        The same by module: ``n_genes``, ``share``, its meta-gene's ``correlation`` with the score, ``leading_genes``.
    covariate_risk_ : Series
        The hazard ratio of each covariate, per standard deviation or for a level.
    prior_coef_ : ndarray of shape (n_genes,) or None
        The weights of the prior's score, at unit variance. None if the model has no prior.
    hazards_ : list
        The Cox model of the event and, if there were any, that of the competing events. Each one's ``trend`` is how
        the log hazard ratios change with time, so the risks by one time need not be in the order of the risk score.
    cuts_ : ndarray of shape (n_groups - 1,)
        The risk scores between the groups.
    times_ : ndarray of shape (2,)
        Two round times that the training cohort's follow-up supports; the default of `predict_survival`.
    baseline_times_, baseline_hazard_ : ndarray
        The event's cumulative hazard at a risk score of zero, at round times up to the end of follow-up.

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
        prior_coef="prior_coef_",
        hazards=Part("hazards_", CauseHazard, HAZARD_SCHEMA, many=True),
        module_names="module_names_",
        module_of="module_of_",
        module_correlations="module_correlations_",
        coding="coding_",
        times="times_",
        baseline_times="baseline_times_",
        cuts="cuts_",
    )

    def __init__(
        self,
        covariates: str | Sequence[str] | None = None,
        *,
        network: "WGCNATransformer | None" = None,
        genes: bool = False,
        prior: Prior = "general",
        penalty: float = 3.0,
        cohort: str | None = None,
        n_groups: Literal[2, 3] = 2,
    ) -> None:
        self.covariates = covariates
        self.network = network
        self.genes = genes
        self.prior = prior
        self.penalty = penalty
        self.cohort = cohort
        self.n_groups = n_groups

    def fit(self, X: Cohort, y: Outcome) -> Self:
        """Fit the model to a survival outcome, as from :func:`~skfrna.prognosis.survival_outcome`.

        A patient's samples or near copies count as one together, and no inner fold parts them.
        """
        check_number("penalty", self.penalty, np.finfo(float).eps)
        check_number("n_groups", self.n_groups, 2, whole=True)
        check_choice("n_groups", int(self.n_groups), list(_GROUP_NAMES))
        values = check_meta_genes(self, X, reset=True)
        samples = X if isinstance(X, pd.DataFrame) else values
        outcome = check_survival(y, samples, min_events=2)
        self.times_, self.baseline_times_ = default_times(y), baseline_times(outcome.time.max())
        self.coding_ = learn_coding(X, self.covariates)

        inseparable = fold_units(samples)
        unit = patient_units(np.column_stack(outcome), patient_codes(X) if has_patients(X) else inseparable)[1]
        weights = 1 / np.bincount(unit)[unit]

        columns = self._learn_scale(values)
        varies = np.isfinite(self.std_)
        centring = varies / varies.sum() * (self.takes_genes and varies.sum() >= _LEAST_GENES_TO_CENTRE)
        prior = prior_weights(self.prior, gene_names(self), varies, centring)
        self.prior_coef_ = None if prior is None else prior / ((columns @ prior).std(ddof=1) or np.inf)
        ridge_unit = np.sqrt(self.penalty * varies.sum())
        training = TrainingSet(
            columns=columns,
            ridge=ReducedTerms((columns - (columns @ centring)[:, None]) * (varies / ridge_unit)),
            ridge_unit=ridge_unit,
            covariates=design_matrix(samples, self.coding_),
            strata=np.zeros(len(values), int) if self.cohort is None else pd.factorize(categories(X, self.cohort))[0],
            folds=_inner_folds(inseparable, outcome),
            weights=weights[:, None],
            times=self.baseline_times_,
        )
        hazard, held_out = training.fit_cause(outcome, self.prior_coef_)
        self.hazards_ = [hazard]
        if outcome.competing.any():
            self.hazards_.append(training.fit_cause(Survival(outcome.competing, outcome.time, outcome.event))[0])
        self.cuts_ = np.quantile(np.bincount(unit, weights * held_out), np.arange(1, self.n_groups) / self.n_groups)
        self._learn_modules(samples, columns)
        return self

    def explain(self, X: Cohort, network: "WGCNATransformer") -> Self:
        """Explain the risk by the modules of a `network` that is already fitted. No prediction changes.

        `X` is the training expression, on which each meta-gene is correlated with the score.
        """
        check_is_fitted(network)
        if not self.takes_genes:
            raise InputError("Modules explain a model of genes: fit it with ", Option("genes", True), ".")
        values = check_meta_genes(self, X, reset=False)
        genes = pd.Index(gene_names(self))
        self.module_correlations_ = _correlations(self._standardised(values) @ self.coef_, network.transform(X))
        self.module_names_, self.module_of_ = list(network.modules_), np.full(len(genes), -1)
        # Backwards, so that a gene of several modules counts for the first.
        for module, members in reversed(list(enumerate(network.modules_.values()))):
            self.module_of_[genes.isin(members)] = module
        return self

    def predict(self, X: Cohort) -> FloatArray:
        """The risk score: the log hazard ratio at the median event time, against average values and first levels."""
        return self.score_and_risks(X, np.empty(0))[0]

    def covariate_score(self, X: Cohort) -> FloatArray:
        """The part of the risk score that comes from the covariates."""
        return design_matrix(X, self.coding_) @ self.hazards_[0].covariate_coef

    def prior_score(self, X: Cohort) -> FloatArray:
        """The prior's score alone, which has seen no outcome."""
        values = check_meta_genes(self, X, reset=False)
        if self.prior_coef_ is None:
            raise InputError("The model has no prior.")
        return self._standardised(values) @ self.prior_coef_

    def predict_survival(self, X: Cohort, times: PerSample | float | None = None) -> pd.DataFrame | FloatArray:
        """Samples × `times`: the chance of not having had the event by then. One minus it is the risk."""
        check_is_fitted(self)
        times = self.times_ if times is None else check_within_follow_up(times, self.baseline_times_[-1], "times")
        return wrap_like(X, 1 - self.score_and_risks(X, times)[1], pd.Index(times, name="time"))

    def predict_group(self, X: Cohort) -> NameArray:
        """Each sample's risk group, by the cuts that training set."""
        return np.asarray(self.group_of(self.predict(X)))

    def score_and_risks(self, X: Cohort, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The risk score, and the risk of the event by each of the `times`; NaN beyond all follow-up."""
        values = self._checked(X)
        covariates = design_matrix(X if self.coding_ else values, self.coding_)
        standardised, scores, by_period = self._standardised(values), [], []
        for hazard in self.hazards_:
            # The columns present stand in for the rest.
            coverage = np.maximum(_measured_share(values, hazard.shares), self._least_coverage)
            scores.append(standardised @ hazard.coef / coverage + covariates @ hazard.covariate_coef)
            by_period.append(hazard.by_period(scores[-1], standardised @ hazard.trend / coverage))
        return scores[0], cumulative_incidences(by_period, self.baseline_times_, times)

    def group_of(self, score: FloatArray) -> pd.Categorical:
        """The risk group of each risk score, as ordered categories."""
        names = _GROUP_NAMES[len(self.cuts_) + 1]
        return pd.Categorical.from_codes(np.searchsorted(self.cuts_, score), names, ordered=True)

    def score(self, X: Cohort, y: Outcome) -> float:
        """Harrell's C-index of the risk score."""
        return concordance_interval(y, pd.Series(self.predict(X), sample_ids(X))).c

    def coverage(self, X: Cohort) -> pd.DataFrame:
        """Samples × modules: how much of each was measured, a gene counting by its share of the risk."""
        values, shares = check_meta_genes(self, X, reset=False), self.hazards_[0].shares
        members = {name: self.module_of_ == module for module, name in enumerate(self.module_names_)}
        measured = {name: _measured_share(values[:, genes], shares[genes]) for name, genes in members.items()}
        return pd.DataFrame(measured, sample_ids(X))

    @property
    def coef_(self) -> FloatArray:
        return self.hazards_[0].coef

    @property
    def baseline_hazard_(self) -> FloatArray:
        return self.hazards_[0].baseline

    @property
    def gene_risk_(self) -> pd.DataFrame:
        modules = np.array([*self.module_names_, "none"], dtype=object)[self.module_of_]
        columns = {"module": modules, "share": self.hazards_[0].shares, "log_hazard_ratio": self.coef_}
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
        return table if self.takes_genes else table.drop(columns=["n_genes", "leading_genes"])

    @property
    def covariate_risk_(self) -> pd.Series:
        terms = pd.Index(term_names(self.coding_), name="term")
        return pd.Series(np.exp(self.hazards_[0].covariate_coef), terms, name="hazard_ratio")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = self.takes_genes
        return tags

    @property
    def takes_genes(self) -> bool:
        """Whether the columns are genes, and not meta-genes."""
        return bool(self.genes) or self.network is not None

    def _learn_scale(self, values: FloatArray) -> FloatArray:
        _, mean, variance = gene_moments(values)
        if not (variance > 0).any():
            raise ValueError("Every column is constant or missing.")
        # A column that did not vary stays at zero, whatever a new sample has there.
        self.mean_, self.std_ = np.nan_to_num(mean), np.where(variance > 0, np.sqrt(variance), np.inf)
        return self._standardised(values)

    def _standardised(self, values: FloatArray) -> FloatArray:
        """A missing value is at the mean."""
        standardised = (values - self.mean_) / self.std_
        standardised[np.isnan(standardised)] = 0
        return standardised

    def _learn_modules(self, X: Cohort, columns: FloatArray) -> None:
        if self.takes_genes:
            self.module_names_, self.module_of_ = [], np.full(len(self.coef_), -1)
            self.module_correlations_ = np.empty(0)
        else:
            self.module_names_, self.module_of_ = list(gene_names(self)), np.arange(len(self.coef_))
            self.module_correlations_ = _correlations(columns @ self.coef_, columns)
        if self.network is not None:
            # Without a module, the single genes explain the risk.
            with suppress(NoModuleError):
                self.explain(X, clone(self.network).fit(X))

    def _checked(self, X: Cohort) -> FloatArray:
        """The values, if every sample has enough of the score's columns."""
        values = check_meta_genes(self, X, reset=False)
        shares = self.hazards_[0].shares
        lost = _measured_share(values, shares) < self._least_coverage
        if lost.any():
            by_share = np.argsort(-shares)
            missing = gene_names(self)[by_share][np.isnan(values[np.ix_(lost, by_share)]).any(axis=0)]
            raise LostModuleError(
                f"Too many of the model's genes are missing in the samples {first_few(sample_ids(X)[lost])}: the rest "
                f"carry under {self._least_coverage:.0%} of the score. Missing are {first_few(missing, 10)}.",
                advice="For a small panel, fit the model on the shared genes.",
            )
        return values

    @property
    def _least_coverage(self) -> float:
        return _LEAST_COVERAGE_OF_GENES if self.takes_genes else _LEAST_COVERAGE_OF_MODULES


def _inner_folds(patients: IntArray, outcome: Survival) -> BoolArray:
    """Samples × folds: True where a sample is held out."""
    n_folds = min(_INNER_FOLDS, len(np.unique(patients)))
    held_out = np.zeros((len(patients), n_folds), bool)
    for fold, (_, test) in enumerate(split_patients(patients, outcome.event.astype(int), n_folds, random_state=0)):
        held_out[test, fold] = True
    return held_out


def _measured_share(values: FloatArray, shares: FloatArray) -> FloatArray:
    """How much of the columns' `shares` each sample has values for."""
    missing = np.isnan(values)
    # Models of saved format 3 have negative shares too.
    shares = shares.clip(min=0)
    return 1 - missing @ shares / (shares.sum() or 1) if missing.any() else np.ones(len(values))


def _correlations(score: FloatArray, columns: Cohort) -> FloatArray:
    """Of each column with the score; a missing value counts as the mean, and a constant has none."""
    table = pd.DataFrame(columns)
    centred, score = (table - table.mean()).fillna(0).to_numpy(float), score - score.mean()
    lengths = np.linalg.norm(centred, axis=0) * np.linalg.norm(score)
    return score @ centred / np.where(lengths > 0, lengths, 1)
