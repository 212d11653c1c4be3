"""From meta-genes to a risk."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.class_weight import compute_class_weight

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.design import design_matrix, learn_coding, term_names
from skfrna.cohort.follow_up import Survival, check_survival, is_survival
from skfrna.cohort.names import first_few, gene_names
from skfrna.cohort.outcomes import Label, Labels, class_codes, events, per_sample
from skfrna.cohort.patients import patient_codes
from skfrna.cohort.validation import CohortEstimator, check_cohort, check_number
from skfrna.exceptions import InputError, LostModuleError, Option
from skfrna.metrics.estimates import concordant_share, ratio_table
from skfrna.metrics.groups import ColumnTests, anova, by_group, patient_means, patient_units, welch_test
from skfrna.metrics.roc import case_control_pairs
from skfrna.numerics.moments import gene_moments
from skfrna.prognosis.censoring import check_within_follow_up, status_at
from skfrna.prognosis.logistic import class_probabilities, fit_logistic
from skfrna.schema import Schema
from skfrna.typing import Cohort, FloatArray, IntArray, NameArray, Outcome, PerSample


class MetaGeneClassifier(ClassifierMixin, CohortEstimator):
    """Pick the meta-genes that differ between outcomes, and fit a logistic regression on them.

    This is the method of Zador et al. (2020). On a panel without modules, give it the genes in their place. The
    test is Welch's t-test, or an ANOVA for more than two classes. The fit is maximum likelihood; where that
    has no answer, as under perfect separation, a weak Gaussian prior keeps it finite.

    Parameters
    ----------
    alpha : float, default=0.05
        The p-value under which a module is a candidate. If none passes, the best one is kept.
    max_modules : int or None, default=3
        The most modules to keep, by p-value. A few dozen relapses support few coefficients.
    covariates : str or list of str, optional
        Annotations to add as predictors. Text, booleans and categoricals are compared with their first level.
    class_weight : dict or "balanced", optional
        Weights of the classes in the regression. They move the probabilities away from the cohort's rates.
    horizon : float, optional
        With a survival outcome as ``y``, predict the event by this time, as the classes 0 and 1. With inverse
        probability of censoring weights the mean risk is Kaplan-Meier's or, with competing events, Aalen-Johansen's.
    event : label, optional
        The class whose odds `odds_ratios_` gives, where two labels leave a doubt. `fit` takes any labels.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted outcomes, which are the columns of `predict_proba`.
    selected_ : ndarray of str
        The modules in the model, best first.
    passed_alpha_ : bool
        False if no module passed `alpha`, so that the best one was kept regardless.
    module_tests_ : DataFrame
        Per module: ``statistic`` (t, positive if higher in the second class, or F), ``pvalue``, ``qvalue``
        and ``selected``.
    odds_ratios_ : DataFrame
        Per term: the event's ``odds_ratio`` per standard deviation or for a level, its 95% confidence interval
        ``low`` to ``high``, and ``pvalue``; with more than two classes, that of each against the first. Selection has
        seen the same samples, so the evidence is in :func:`skfrna.prognosis.validate`, not here.
    coef_, intercept_ : ndarray of shape (n_classes - 1, n_terms) and (n_classes - 1,)
        Log odds against the first class, of the standardised terms: the selected modules, then the covariates.
    penalized_ : bool
        Whether the prior was needed.
    left_out_ : ndarray of str
        Training samples that lack a selected module, and so took no part in the regression.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"stroma": [1, 3, 2, 2, 3, 1], "cycle": [1, 2, 3, 6, 7, 9]})
    >>> model = MetaGeneClassifier().fit(X, [0, 0, 0, 1, 1, 1])
    >>> model.selected_.tolist(), model.predict(X[-1:]).tolist()
    (['cycle'], [1])
    """

    _proof_of_fit = "penalized_"
    _schema = Schema(
        classes="classes_",
        statistics="statistics_",
        pvalues="pvalues_",
        passed_alpha="passed_alpha_",
        columns="columns_",
        left_out="left_out_",
        mean="mean_",
        std="std_",
        coding="coding_",
        intercept="intercept_",
        coef="coef_",
        standard_errors="standard_errors_",
        penalized="penalized_",
    )

    def __init__(
        self,
        alpha: float = 0.05,
        max_modules: int | None = 3,
        covariates: str | Sequence[str] | None = None,
        class_weight: Mapping[Label, float] | Literal["balanced"] | None = None,
        *,
        horizon: float | None = None,
        event: Labels | None = None,
    ) -> None:
        self.alpha = alpha
        self.max_modules = max_modules
        self.covariates = covariates
        self.class_weight = class_weight
        self.horizon = horizon
        self.event = event

    def fit(self, X: Cohort, y: Outcome) -> Self:
        """Select modules and fit the regression."""
        check_number("alpha", self.alpha, 0, 1)
        if self.max_modules is not None:
            check_number("max_modules", self.max_modules, 1, whole=True)
        values = check_meta_genes(self, X, reset=True)
        samples = X if isinstance(X, pd.DataFrame) else values
        patients = patient_codes(samples)
        self.classes_, codes, weights = self._read_outcome(y, samples, patients)
        known = weights > 0
        self._select(*patient_means(values[known], codes[known], patients[known]))

        complete = ~np.isnan(values[:, self.columns_]).any(axis=1)
        self.left_out_ = np.array(list(sample_ids(samples)[~complete]), dtype=str)
        rows = complete & known
        if len(np.unique(codes[rows])) < len(self.classes_):
            raise ValueError(f"No sample of one class has all of the modules {first_few(self.selected_)}.")
        _, self.mean_, variance = gene_moments(values[:, self.columns_][complete])
        self.std_ = np.sqrt(np.where(variance > 0, variance, 1))
        self.coding_ = learn_coding(X, self.covariates)
        if self.class_weight is not None:
            labels = self.classes_[codes]
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=labels, sample_weight=weights)
            weights = by_class[codes] * weights
        terms = self._terms(X, values)
        is_plain = self.horizon is None and self.class_weight is None and len(set(patients)) == len(patients)
        fit = fit_logistic(terms[rows], codes[rows], None if is_plain else weights[rows], patients[rows])
        self.intercept_, self.coef_ = fit.coefficients[:, 0], fit.coefficients[:, 1:]
        self.standard_errors_, self.penalized_ = fit.errors[:, 1:], fit.penalized
        return self

    def decision_function(self, X: Cohort) -> FloatArray:
        """Log odds against the first class: of the second, or with more classes of each."""
        log_odds = self._log_odds(X)
        return log_odds[:, 0] if len(self.classes_) == 2 else np.pad(log_odds, ((0, 0), (1, 0)))

    def predict_proba(self, X: Cohort) -> FloatArray:
        """The probability of each class in `classes_`."""
        return class_probabilities(self._log_odds(X))

    def predict(self, X: Cohort) -> NameArray:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Cohort, y: Outcome, sample_weight: PerSample | None = None) -> float:
        """The accuracy for labels; for a survival outcome, the AUC at the horizon with weights for censoring."""
        if not is_survival(y):
            return float(super().score(X, per_sample(y, X, "y"), sample_weight))
        event, weights = status_at(*self._outcome_and_horizon(y, X))
        weights = weights if sample_weight is None else weights * per_sample(sample_weight, X, "sample_weight")
        return concordant_share(case_control_pairs(event, self.decision_function(X), weights), event.sum()).value

    @property
    def selected_(self) -> NameArray:
        return gene_names(self)[self.columns_]

    @property
    def module_tests_(self) -> pd.DataFrame:
        table = ColumnTests(self.statistics_, self.pvalues_).table(pd.Index(gene_names(self), name="module"))
        return table.assign(selected=table.index.isin(self.selected_))

    @property
    def odds_ratios_(self) -> pd.DataFrame:
        index = pd.Index([*self.selected_, *term_names(self.coding_)], name="term")
        if len(self.classes_) > 2:
            index = pd.MultiIndex.from_product([self.classes_[1:], index], names=["class", "term"])
        direction = 1 if len(self.classes_) > 2 or event_class(self) == 1 else -1
        return ratio_table("odds_ratio", direction * self.coef_.ravel(), self.standard_errors_.ravel(), index)

    def _forget_samples(self) -> None:
        self.left_out_ = np.array([], str)

    def _read_outcome(self, y: Outcome, X: Cohort, patients: IntArray) -> tuple[NameArray, IntArray, FloatArray]:
        """The classes, each sample's position among them, and its share of its patient's weight."""
        if self.horizon is None and not is_survival(y):
            classes, codes = class_codes(y, X)
            unit = patient_units(codes, patients)[1]
            return classes, codes, 1 / np.bincount(unit)[unit]
        outcome, horizon = self._outcome_and_horizon(y, X)
        check_within_follow_up(horizon, outcome.time.max(), "horizon")
        first, unit = patient_units(np.column_stack(outcome), patients)
        event, weights = status_at(outcome.take(first), horizon)
        n_events, n_free = event.sum(), np.sum(~event & (weights > 0))
        if min(n_events, n_free) < 2:
            raise InputError(
                f"By the time {horizon:g}, {n_events} of the patients have had the event and {n_free} are known "
                "to be free of it. Each needs two or more: choose another ",
                Option("horizon"),
                ".",
            )
        return np.arange(2), event[unit].astype(int), (weights / np.bincount(unit))[unit]

    def _outcome_and_horizon(self, y: Outcome, X: Cohort) -> tuple[Survival, float]:
        if self.horizon is None:
            raise InputError(
                "y is a survival outcome: say with ",
                Option("horizon"),
                " by what time to predict the event.",
                advice="MetaGeneSurvival needs none.",
            )
        check_number("horizon", self.horizon, 0)
        return check_survival(y, X), self.horizon

    def _select(self, values: FloatArray, codes: IntArray) -> None:
        tests = welch_test(values, codes == 1) if len(self.classes_) == 2 else anova(by_group(values, codes))
        self.statistics_, self.pvalues_ = tests
        # The statistic orders p-values that have underflowed.
        ranking = np.lexsort((-np.nan_to_num(np.abs(tests.statistic)), tests.pvalue))
        n_passed = int((tests.pvalue < self.alpha).sum())
        self.passed_alpha_ = n_passed > 0
        self.columns_ = ranking[: max(n_passed, 1)][: self.max_modules]

    def _terms(self, X: Cohort, values: FloatArray) -> FloatArray:
        modules = (values[:, self.columns_] - self.mean_) / self.std_
        return np.hstack([modules, design_matrix(X, self.coding_)]) if self.coding_ else modules

    def _log_odds(self, X: Cohort) -> FloatArray:
        values = check_meta_genes(self, X, reset=False)
        lost = np.isnan(values[:, self.columns_])
        if lost.any():
            raise LostModuleError(
                f"The model needs the genes or modules {first_few(self.selected_[lost.any(axis=0)])}, which are "
                f"missing for samples {first_few(sample_ids(X)[lost.any(axis=1)])}: they have no reads, or too few of "
                "those genes.",
                advice="For modules, WGCNATransformer's modules_ lists the genes, and coverage(X) the share present.",
            )
        return self._terms(X, values) @ self.coef_.T + self.intercept_


def event_class(classifier: ClassifierMixin, event: Labels | None = None) -> int:
    """The position of the event among the two classes of a fitted classifier, which may name it itself."""
    classes = classifier.classes_
    if len(classes) != 2:
        raise ValueError(f"A risk needs an outcome of two classes; the model has {first_few(classes)}.")
    if getattr(classifier, "horizon", None) is not None:
        return 1
    return int(events(classes, classes, getattr(classifier, "event", None) if event is None else event).argmax())


def check_meta_genes(estimator: BaseEstimator, X: Cohort, *, reset: bool) -> FloatArray:
    """The checked values. Named modules may be NaN, as they are where too few genes were measured."""
    min_samples = 2 if reset else 1
    if get_tags(estimator).input_tags.allow_nan or not isinstance(X, pd.DataFrame) or not X.isna().to_numpy().any():
        return check_cohort(estimator, X, reset=reset, min_samples=min_samples)
    return np.where(X.isna(), np.nan, check_cohort(estimator, X.fillna(0), reset=reset, min_samples=min_samples))
