"""Match a new cohort to the training one, by gene name and by scale."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort import scale_guard
from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.case_mix import learn_platform
from skfrna.cohort.depth import depth_reference, logs_at_reference_depth
from skfrna.cohort.gene_lengths import stated_lengths, with_lengths
from skfrna.cohort.names import as_output, first_few, refuse_duplicates, wrap_like
from skfrna.cohort.profile import GeneProfile, describe_genes, without_components
from skfrna.cohort.scale import (
    LARGEST_LOG_VALUE,
    MEANINGS,
    Scale,
    StatedScale,
    decide_scale,
    fitting_scales,
    linear_floor,
    log_base,
    to_counts_or_logs,
)
from skfrna.cohort.scale_guard import RANGE_SCHEMA, Measures, Range
from skfrna.cohort.steps import pipeline_steps
from skfrna.cohort.validation import CohortEstimator, check_cohort, check_values, numeric_part, with_text_gene_names
from skfrna.decisions import record
from skfrna.exceptions import FewGenesError, InputError, ScaleError
from skfrna.genome import match_genes
from skfrna.numerics.blocks import take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Part, Schema
from skfrna.typing import BoolArray, Cohort, FloatArray, Model, NameArray, Outcome

# Below this share, the genes in common are more likely an accident of naming than a panel.
MIN_OVERLAP = 0.05
COUNT_SCALES = ("counts", "log_counts")


class GeneAligner(OneToOneFeatureMixin, TransformerMixin, CohortEstimator):
    """Give every cohort the training cohort's genes, in its order, as counts or as logs.

    Genes are matched by :func:`skfrna.genome.match_genes`, so also under earlier symbols and Ensembl ids. Extra ones
    are dropped and absent ones become NaN, which the later steps handle. A cohort with under 5% of the genes is
    refused. The scale is decided in ``fit``. Samples on another scale or in another unit are refused, until
    :func:`skfrna.adapt` has learned their platform; depth is no difference of scale.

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
    log_base_ : float or None
        The base of ``log_counts``. In a model saved before 0.5.0 it is None, and each call's values show it.
    gene_lengths_ : Series or None
        The lengths to which the training counts of salmon or kallisto were scaled. New samples are put on them.
    exact_names_ : bool
        Whether only identical names match, as in a model saved before 0.5.0.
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
    floor_: float | None
    log_base_: float | None
    depth_reference_: pd.Series | None
    gene_lengths_: pd.Series | None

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
        log_base="log_base_",
        gene_lengths="gene_lengths_",
        exact_names="exact_names_",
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
        self.scale_ = source_scale = decide_scale(values, self.scale)
        if self.scale_ == "log_counts" and self.scale == "auto":
            # The steps after an aligner that is given logs take logs, which must then be free of the depth.
            self.scale_ = "log"
        self.exact_names_ = False
        self.gene_lengths_ = stated_lengths(X) if self.scale_ == "counts" else None
        self._learn_conversion(X, values, source_scale)
        values = self._convert(X, values)
        self._expect(describe_genes(values) if self.log_scale_ else _describe_counts(values))
        self.ranges_ = self._measure(X, values, training=True).ranges()
        self.adapted_ = False
        return self

    def transform(self, X: Cohort) -> Cohort:
        """`X` with the training cohort's genes, as counts or as logs."""
        given = self._match_genes(X)
        values = self._convert(X, given)
        if self.check_scale:
            self._refuse(self._other_scale(X, given, values))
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
        aligner.scale_, aligner.gene_lengths_ = "log", None
        aligner.exact_names_ = aligner.adapted_ = False
        aligner._expect(profile)
        return aligner

    def _expect(self, profile: GeneProfile) -> None:
        self.mean_, self.std_, self.components_ = profile
        self.source_mean_, self.source_std_ = self.mean_, self.std_
        self.case_mix_known_ = True

    def _adapt(self, X: Cohort, scale: Scale) -> None:
        given = self._match_genes(X)
        self._learn_conversion(X, _all_genes(X).to_numpy(), scale)
        values = self._convert(X, given)
        if not self.log_scale_:
            # The new samples are stated to be counts, and so is whatever resembles them.
            self.ranges_ = scale_guard.widened(self.ranges_, self._measure(X, values, training=True).ranges())
            self.source_mean_, self.source_std_, _ = _describe_counts(values)
            return
        platform = learn_platform(GeneProfile(self.mean_, self.std_, self.components_), values)
        self.source_mean_, self.source_std_, self.case_mix_known_ = platform
        if np.isnan(self.source_mean_).all():
            raise InputError("No gene of the model varies in the cohort to adapt to.")
        if np.isnan(self.std_).all():
            # The training spread is not known, so the genes are only shifted.
            self.std_ = self.source_std_
        self.ranges_ = self._measure(X, values, training=True).ranges()
        self.adapted_ = True

    def _learn_conversion(self, X: Cohort, values: FloatArray, scale: Scale) -> None:
        self.source_scale_ = scale
        self.floor_ = linear_floor(values) if scale == "linear" else None
        self.log_base_ = log_base(values) if scale == "log_counts" else None
        corrects_depth = self.log_scale_ and scale in COUNT_SCALES
        self.depth_reference_ = depth_reference(self._all_counts(X)) if corrects_depth else None

    def _convert(self, X: Cohort, given: FloatArray) -> FloatArray:
        values = to_counts_or_logs(given, self.source_scale_, self.floor_, self.log_base_)
        if self.depth_reference_ is None:
            return values
        with np.errstate(invalid="ignore"):
            return logs_at_reference_depth(values, self._all_counts(X), self.depth_reference_, exact=self.exact_names_)

    def _all_counts(self, X: Cohort) -> pd.DataFrame:
        given = _all_genes(X)
        return wrap_like(given, to_counts_or_logs(given.to_numpy(), self.source_scale_, base=self.log_base_))

    def _measure(self, X: Cohort, values: FloatArray, *, training: bool = False) -> Measures:
        if self.log_scale_:
            total = scale_guard.are_per_million(values) if training else "total" in self.ranges_
            return scale_guard.measure_logs(values, self.source_mean_, self.source_std_, total=total)
        same_genes = not isinstance(X, pd.DataFrame) or np.array_equal(X.columns, self.get_feature_names_out())
        every_count = values if same_genes else self._all_counts(X).to_numpy()
        totals = every_count.sum(axis=1, where=~np.isnan(every_count))
        measures = scale_guard.measure_counts(values, self.mean_, self.std_, totals, training=training)
        if self.source_scale_ == "counts" and not training:
            # Counts may be estimated or denoised. Any logs turn into fractions, so those must show whole counts.
            measures.values["divided"] = np.nan
        return measures

    def _other_scale(self, X: Cohort, given: FloatArray, values: FloatArray) -> pd.Series:
        """By sample id: why `given`, which converts to `values`, is on another scale; empty if it is not."""
        findings = self._measure(X, values).findings(self.ranges_)
        if self.source_scale_ in COUNT_SCALES:
            findings[np.fmin.reduce(given, axis=1) < 0] = "there are negative values, and the model takes counts"
        if self.source_scale_ == "log_counts":
            findings[np.fmax.reduce(given, axis=1) > LARGEST_LOG_VALUE] = "the values are too large for logs of counts"
        return findings.set_axis(sample_ids(X))

    def _refuse(self, findings: pd.Series) -> None:
        unlike = findings[findings != ""]
        if not len(unlike):
            return
        advice = "For another platform or unit, call skfrna.adapt(model, cohort) on ten or more of its samples first."
        if self.source_scale_ in COUNT_SCALES:
            advice += " predict_samples converts between counts and log(count + 1)."
        raise ScaleError(
            f"The values are on another scale than the model expects: in samples {first_few(unlike.index)} "
            f"{unlike.mode()[0]}. Leave out any that have failed.",
            advice=advice,
        )

    def _match_genes(self, X: Cohort) -> FloatArray:
        check_is_fitted(self)
        X = with_text_gene_names(with_lengths(X, self.gene_lengths_))
        if not (isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")):
            return check_cohort(self, X, reset=False)
        genes = pd.Index(self.feature_names_in_)
        matched = X if X.columns.equals(genes) else _reindexed(X, genes, exact=self.exact_names_)
        return check_values(matched, "GeneAligner", allow_nan=True)


def unusable_samples(model: Model, X: Cohort) -> pd.Series:
    """Why `model` cannot score each sample of `X`, by sample id; empty for those that it can.

    A sample is unusable if it has under 5% of the genes of the `GeneAligner` that the model starts with, or is on
    another scale. If most are on another scale, a `ScaleError` names :func:`skfrna.adapt`.

    A sample of logs is judged by its level, its spread, its typical gene's distance from the mean and, for TPM, its
    total. Whole counts pass at any depth; fractions are judged by their total and their profile. A sample is refused if
    a measure lies beyond the training samples' range by more than a margin, whatever is scored beside it. The whole
    call, even of one sample, is refused if its median does so by a narrower margin. A margin is what another run may
    add (0.5 log2 in level, a tenth in spread) plus a prediction interval, which widens with fewer training samples and
    fewer genes.

    Examples
    --------
    >>> logs = np.random.default_rng(0).normal(8, size=(40, 100))
    >>> unusable_samples(GeneAligner().fit(logs), logs[:3] + [[0], [0], [2]]).tolist()
    ['', '', 'another scale: the values are shifted']
    """
    reasons, aligner = pd.Series("", sample_ids(X), dtype=object, name="reason"), pipeline_steps(model)[0]
    if not isinstance(aligner, GeneAligner):
        return reasons
    given = aligner._match_genes(X)
    few_genes: BoolArray = np.mean(~np.isnan(given), axis=1) < MIN_OVERLAP
    reasons[few_genes] = "too few of the model's genes"
    if aligner.check_scale and not few_genes.all():
        rest, given = _safe_indexing(X, ~few_genes), given[~few_genes]
        findings = aligner._other_scale(rest, given, aligner._convert(rest, given))
        if (findings != "").mean() > 0.5:
            aligner._refuse(findings)
        reasons[~few_genes] = ("another scale: " + findings).where(findings != "", "").to_numpy()
    return reasons


def on_model_scale(model: Model, X: pd.DataFrame, scale: StatedScale) -> pd.DataFrame:
    """`X`, a new cohort on `scale`, as `model` takes it. Only counts and their logs convert to each other."""
    aligner = pipeline_steps(model)[0]
    if not isinstance(aligner, GeneAligner):
        return X
    expected = aligner.source_scale_
    if scale == "auto" and expected in COUNT_SCALES:
        # Whole counts and their logs leave no doubt. Anything else is for the aligner to judge.
        fitting = fitting_scales(_all_genes(X))
        scale = fitting[0] if len(fitting) == 1 and fitting[0] in COUNT_SCALES else "auto"
    if scale == "auto" or scale == expected:
        return X
    if scale not in COUNT_SCALES or expected not in COUNT_SCALES:
        raise ScaleError(
            f"The model takes {MEANINGS[expected]}, and the samples are {MEANINGS[scale]}.",
            advice="Pass ten or more of them as the reference to adapt to.",
        )
    values = _all_genes(X).to_numpy()
    counts = to_counts_or_logs(values, decide_scale(values, scale))
    record("converted", "scale", [scale], f"the model takes {MEANINGS[expected]}", "scale")
    converted = counts if expected == "counts" else np.log1p(counts) / np.log(aligner.log_base_ or 2)
    return wrap_like(numeric_part(X), converted)


def _describe_counts(counts: FloatArray) -> GeneProfile:
    _, mean, variance = gene_moments(counts)
    return without_components(mean, np.sqrt(variance))


def _all_genes(X: Cohort) -> pd.DataFrame:
    """The numbers of `X`, also for genes that the model lacks."""
    numbers = numeric_part(with_text_gene_names(X))
    values = check_values(numbers, "GeneAligner", allow_nan=True)
    return pd.DataFrame(values, columns=getattr(numbers, "columns", None), copy=False)


def _reindexed(X: pd.DataFrame, genes: pd.Index, *, exact: bool) -> pd.DataFrame:
    positions, cells = match_genes(genes, X.columns, of="the model", exact=exact), X.to_numpy()
    found = positions >= 0
    if not X.columns.is_unique:
        used = X.columns[X.columns.isin(X.columns[positions[found]])]
        refuse_duplicates(used, "gene names", "Merge them, for example with skfrna.GeneMapper.")
    if found.mean() < MIN_OVERLAP:
        raise FewGenesError(
            f"The samples have only {found.sum()} of the {len(genes)} genes of the model. It has {first_few(genes)}; "
            f"they have {first_few(X.columns)}. For a small panel, fit the model on the shared genes.",
            advice="Rows must be samples. skfrna.GeneMapper converts between kinds of gene identifier.",
        )
    if cells.dtype.kind not in "fiu":
        return X.iloc[:, positions[found]].set_axis(genes[found], axis=1).reindex(columns=genes)
    values = take_genes(cells, positions)
    values[:, ~found] = np.nan
    return wrap_like(X, values, genes)
