"""Put several studies on one scale, so that a model can learn from them all."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from skfrna.cohort.adaptation import MIN_COHORT_SIZE
from skfrna.cohort.design import categories
from skfrna.cohort.names import as_output, first_few
from skfrna.cohort.validation import CohortEstimator, check_cohort
from skfrna.exceptions import InputError
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Schema
from skfrna.typing import Cohort, FloatArray, IntArray, Outcome


class CohortScaler(OneToOneFeatureMixin, TransformerMixin, CohortEstimator):
    """Standardise each gene within each study, whatever its platform.

    Unlike `ComBat` it shares nothing between genes, since each probe has its own level and range. A new study needs
    :func:`skfrna.adapt`. Its case mix goes with its platform, so the score then ranks its patients, and no more.

    Parameters
    ----------
    cohort : str or None, default="cohort"
        The annotation that names each sample's study, of ten samples or more. With None, all are one study.

    Attributes
    ----------
    cohorts_ : ndarray of str
        The studies seen in training.
    mean_, std_ : ndarray of shape (n_cohorts, n_genes)
        Each gene's in each study; one row once adapted. The gene is NaN in a study where it does not vary.
    case_mix_known_ : bool
        False once the scaler has been adapted to a new study.

    Examples
    --------
    >>> from skfrna import annotate
    >>> X = pd.DataFrame({"ESR1": [-1, 1] * 5 + [6, 12] * 5})
    >>> X = annotate(X, pd.Series(["arrays"] * 10 + ["RNA-seq"] * 10, name="cohort"))
    >>> CohortScaler().fit_transform(X)["ESR1"].round(2).unique().tolist()
    [-0.95, 0.95]
    """

    _takes_logs = True
    _takes_missing = True
    _proof_of_fit = "case_mix_known_"
    _schema = Schema(cohorts="cohorts_", mean="mean_", std="std_", case_mix_known="case_mix_known_")

    def __init__(self, cohort: str | None = "cohort") -> None:
        self.cohort = cohort

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Learn each gene's mean and standard deviation in each study."""
        values = check_cohort(self, X, reset=True, min_samples=2)
        labels = np.full(len(values), "") if self.cohort is None else categories(X, self.cohort)
        self.cohorts_, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if self.cohort is not None and sizes.min() < MIN_COHORT_SIZE:
            raise InputError(
                f"The cohorts {first_few(self.cohorts_[sizes < MIN_COHORT_SIZE])} of {self.cohort!r} have under "
                f"{MIN_COHORT_SIZE} samples each, too few to learn their scale from. Leave them out."
            )
        self._learn([values[codes == code] for code in range(len(sizes))])
        self.case_mix_known_ = True
        return self

    def transform(self, X: Cohort) -> pd.DataFrame | FloatArray:
        """`X` in standard deviations from the mean of each sample's study."""
        values = check_cohort(self, X, reset=False)
        rows = self._cohort_codes(X, len(values))
        return as_output(self, X, (values - self.mean_[rows]) / self.std_[rows])

    def _adapt(self, X: Cohort) -> None:
        self._learn([check_cohort(self, X, reset=False)])
        self.case_mix_known_ = False

    def _learn(self, cohorts: list[FloatArray]) -> None:
        moments = [gene_moments(values) for values in cohorts]
        self.mean_ = np.array([each.mean for each in moments])
        self.std_ = np.sqrt([np.where(each.variance > 0, each.variance, np.nan) for each in moments])

    def _cohort_codes(self, X: Cohort, n_samples: int) -> IntArray:
        if self.cohort is None or not self.case_mix_known_:
            return np.zeros(n_samples, int)
        annotated = isinstance(X, pd.DataFrame) and self.cohort in X.index.names[1:]
        codes = pd.Index(self.cohorts_).get_indexer(categories(X, self.cohort)) if annotated else np.array([-1])
        if (codes < 0).any():
            raise InputError(
                f"The model knows the scales of {first_few(self.cohorts_, 10)}, and the annotation {self.cohort!r} "
                "does not put every sample in one of them. Adapt the model to a new cohort first.",
                advice="Call skfrna.adapt(model, cohort).",
            )
        return codes
