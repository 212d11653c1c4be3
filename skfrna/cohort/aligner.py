"""Match a new cohort to the training one, by gene name and by scale."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort import scale_guard
from skfrna.cohort.case_mix import learn_platform
from skfrna.cohort.depth import depth_reference, logs_at_reference_depth
from skfrna.cohort.names import as_output, first_few, refuse_duplicates, wrap_like
from skfrna.cohort.profile import GeneProfile, describe_genes, without_components
from skfrna.cohort.scale import LARGEST_LOG_VALUE, Scale, StatedScale, decide_scale, linear_floor, to_counts_or_logs
from skfrna.cohort.scale_guard import RANGE_SCHEMA, Range
from skfrna.cohort.validation import CohortEstimator, check_cohort, check_values, numeric_part, with_text_gene_names
from skfrna.exceptions import FewGenesError, InputError
from skfrna.numerics.blocks import take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Part, Schema
from skfrna.typing import Cohort, FloatArray, NameArray, Outcome

# Below this share, the genes in common are more likely an accident of naming than a panel.
MIN_OVERLAP = 0.05
COUNT_SCALES = ("counts", "log_counts")


class GeneAligner(OneToOneFeatureMixin, TransformerMixin, CohortEstimator):
    """Give every cohort the training cohort's genes, in its order, as counts or as logs.

    Genes are matched by name: extra ones are dropped and absent ones become NaN, which the later steps
    handle. A cohort with under 5% of the genes is refused. So is one on another scale or in another unit, until
    :func:`skfrna.adapt` has learned its platform; depth is no difference of scale.

    Parameters
    ----------
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        The scale of the training cohort. ``counts`` and ``log_counts``, which is log2(count + 1), are handed on as
        counts. ``log`` is handed on as it is, and ``linear`` (TPM, FPKM, intensities) as log2 above `floor_`.
        ``"auto"`` takes values that could be either counts or ``linear`` for counts, and keeps logs as logs: it hands
        log2(count + 1) on corrected for depth.
    check_scale : bool, default=True
        Whether to refuse samples on another scale. Turn it off to cross-validate series that lie far apart.

    Attributes
    ----------
    scale_, source_scale_ : str
        The scale of the training cohort, and the one that the aligner expects: the same until it is adapted.
    floor_ : float or None
        The value to which lower ``linear`` ones are raised.
    log_scale_ : bool
        Whether it hands on logs rather than counts.
    mean_, std_ : ndarray of shape (n_genes,)
        Each gene's mean and standard deviation in the training cohort, as handed on.
    components_ : ndarray of shape (n_components, n_genes)
        The leading components of the training logs, along which cohorts differ by their case mix.
    source_mean_, source_std_ : ndarray of shape (n_genes,)
        `mean_` and `std_` on the platform that the aligner expects. NaN for a gene that it does not measure.
    case_mix_known_ : bool
        False if :func:`skfrna.adapt` had to take the new cohort's mix of cases for the training cohort's.

    Examples
    --------
    >>> import pandas as pd
    >>> aligner = GeneAligner().fit(pd.DataFrame({"ESR1": [1, 2], "MKI67": [3, 4]}))
    >>> aligner.transform(pd.DataFrame({"ACTB": [9], "ESR1": [5]}))
       ESR1  MKI67
    0   5.0    NaN
    """

    scale_: Scale
    source_scale_: Scale
    depth_reference_: pd.Series | None

    _takes_missing = True
    _proof_of_fit = "adapted_"
    _schema = Schema(
        scale="scale_",
        mean="mean_",
        std="std_",
        components="components_",
        source_scale="source_scale_",
        source_mean="source_mean_",
        source_std="source_std_",
        floor="floor_",
        depth_reference="depth_reference_",
        ranges=Part("ranges_", Range, RANGE_SCHEMA, many=True),
        case_mix_known="case_mix_known_",
        adapted="adapted_",
    )

    def __init__(self, scale: StatedScale = "auto", check_scale: bool = True) -> None:
        self.scale = scale
        self.check_scale = check_scale

    @property
    def log_scale_(self) -> bool:
        return self.scale_ not in COUNT_SCALES

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Record the genes of `X` and their scale."""
        values = check_cohort(self, X, reset=True)
        scale = decide_scale(values, self.scale)
        floor = linear_floor(values) if scale == "linear" else None
        values = to_counts_or_logs(values, scale, floor)
        if scale == "log_counts" and self.scale == "auto":
            return self._fit_logs_of(pd.DataFrame(values, columns=getattr(self, "feature_names_in_", None)))
        if scale in COUNT_SCALES:
            _, mean, variance = gene_moments(values)
            profile = without_components(mean, np.sqrt(variance))
            ranges = scale_guard.learn_count_ranges(X, values, mean)
        else:
            profile = describe_genes(values)
            ranges = scale_guard.learn_log_ranges(values, profile.mean, profile.std)
        return self._expect(scale, floor, profile, ranges)

    def transform(self, X: Cohort) -> Cohort:
        """`X` with the training cohort's genes, as counts or as logs."""
        given = self._match_genes(X)
        values = self._logs(X, given) if self.log_scale_ else self._counts(given)
        if self.check_scale and self.log_scale_:
            scale_guard.check_logs(X, values, self.source_mean_, self.source_std_, self.ranges_)
        elif self.check_scale:
            scale_guard.check_counts(X, given, values, self.mean_, self.ranges_)
        if self.adapted_:
            stretch = np.divide(self.std_, self.source_std_, out=np.zeros_like(self.std_), where=self.source_std_ > 0)
            values = values - self.source_mean_
            values *= stretch
            values += self.mean_
        elif np.may_share_memory(values, X):
            values = values.copy(order="K")
        return as_output(self, X, values)

    @classmethod
    def _of_profile(cls, profile: GeneProfile, genes: NameArray | None) -> Self:
        """The aligner that ``fit`` would give on log expression with this `profile`, for `adapt` to move."""
        aligner = cls("log")
        aligner.n_features_in_ = len(profile.mean)
        if genes is not None:
            aligner.feature_names_in_ = genes
        return aligner._expect("log", None, profile, {})

    def _fit_logs_of(self, counts: pd.DataFrame) -> Self:
        """The steps after an aligner that is given logs take logs, which must then be free of the depth."""
        reference = depth_reference(counts)
        logs = logs_at_reference_depth(counts.to_numpy(), counts, reference)
        profile = describe_genes(logs)
        self._expect("log", None, profile, scale_guard.learn_log_ranges(logs, profile.mean, profile.std))
        self.source_scale_, self.depth_reference_ = "log_counts", reference
        return self

    def _expect(self, scale: Scale, floor: float | None, profile: GeneProfile, ranges: scale_guard.Ranges) -> Self:
        self.scale_ = self.source_scale_ = scale
        self.floor_, self.ranges_ = floor, ranges
        self.depth_reference_ = None
        self.mean_, self.std_, self.components_ = profile
        self.source_mean_, self.source_std_ = self.mean_, self.std_
        self.case_mix_known_ = True
        self.adapted_ = False
        return self

    def _adapt(self, X: Cohort, scale: Scale) -> None:
        values = self._match_genes(X)
        self.source_scale_ = scale
        if not self.log_scale_:
            # The new samples are stated to be counts, and so is whatever resembles them.
            ranges = scale_guard.learn_count_ranges(X, self._counts(values), self.mean_)
            self.ranges_ = scale_guard.widened(self.ranges_, ranges)
            return
        self.floor_ = linear_floor(_all_genes(X).to_numpy()) if scale == "linear" else None
        self.depth_reference_ = depth_reference(_all_genes(X, scale)) if scale in COUNT_SCALES else None
        logs = self._logs(X, values)
        platform = learn_platform(GeneProfile(self.mean_, self.std_, self.components_), logs)
        self.source_mean_, self.source_std_, self.case_mix_known_ = platform
        if np.isnan(self.source_mean_).all():
            raise InputError("No gene of the model varies in the cohort to adapt to.")
        if np.isnan(self.std_).all():
            # The training spread is not known, so the genes are only shifted.
            self.std_ = self.source_std_
        self.ranges_ = scale_guard.learn_log_ranges(logs, self.source_mean_, self.source_std_)
        self.adapted_ = True

    def _counts(self, values: FloatArray) -> FloatArray:
        """Counts and their logs show which they are, so a model of either takes both."""
        if self.source_scale_ == "log_counts":
            # Logs of counts are never all whole, unless next to nothing was counted.
            top = np.fmax.reduce(values, axis=None)
            logged = top <= 2 or (top <= LARGEST_LOG_VALUE and (values % 1 > 0).any())
        else:
            logged = decide_scale(values) == "log_counts"
        return to_counts_or_logs(values, "log_counts") if logged else values

    def _logs(self, X: Cohort, values: FloatArray) -> FloatArray:
        if self.source_scale_ == "log":
            return values
        if self.check_scale:
            scale_guard.check_logged_or_not(values, self.source_scale_)
        values = to_counts_or_logs(values, self.source_scale_, self.floor_)
        if self.depth_reference_ is None:
            return values
        return logs_at_reference_depth(values, _all_genes(X, self.source_scale_), self.depth_reference_)

    def _match_genes(self, X: Cohort) -> FloatArray:
        check_is_fitted(self)
        X = with_text_gene_names(X)
        if not (isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")):
            return check_cohort(self, X, reset=False)
        genes = pd.Index(self.feature_names_in_)
        return check_values(X if X.columns.equals(genes) else _reindexed(X, genes), "GeneAligner", allow_nan=True)


def _all_genes(X: Cohort, scale: Scale = "counts") -> pd.DataFrame:
    """The numbers of `X`, also for genes that the model lacks; as counts if they are logs of counts."""
    numbers = numeric_part(with_text_gene_names(X))
    values = to_counts_or_logs(check_values(numbers, "GeneAligner", allow_nan=True), scale)
    return pd.DataFrame(values, columns=getattr(numbers, "columns", None), copy=False)


def _reindexed(X: pd.DataFrame, genes: pd.Index) -> pd.DataFrame:
    if not X.columns.is_unique:
        X = X.loc[:, X.columns.isin(genes)]
        refuse_duplicates(X.columns, "gene names", "Merge them, for example with skfrna.GeneMapper.")
    positions, cells = X.columns.get_indexer(genes), X.to_numpy()
    found = positions >= 0
    if found.mean() < MIN_OVERLAP:
        raise FewGenesError(
            f"The samples have only {found.sum()} of the {len(genes)} genes of the model. It has {first_few(genes)}; "
            f"they have {first_few(X.columns)}. For a small panel, fit the model on the shared genes.",
            advice="Rows must be samples. skfrna.GeneMapper converts between kinds of gene identifier.",
        )
    if cells.dtype.kind not in "fiu":
        return X.reindex(columns=genes)
    values = take_genes(cells, positions)
    values[:, ~found] = np.nan
    return wrap_like(X, values, genes)
