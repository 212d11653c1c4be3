"""A table of new patients' risks, from any fitted risk model."""

import logging
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing, check_random_state, get_tags, resample

from skfrna.cohort.adaptation import adapt
from skfrna.cohort.aligner import GeneAligner
from skfrna.cohort.annotations import annotation_table, sample_ids
from skfrna.cohort.design import categories
from skfrna.cohort.outcomes import Labels
from skfrna.cohort.patients import patient_codes
from skfrna.cohort.scale import StatedScale
from skfrna.cohort.steps import input_of, pipeline_steps
from skfrna.cohort.validation import check_number
from skfrna.decisions import recording
from skfrna.exceptions import InputError, Option
from skfrna.prognosis.censoring import check_within_follow_up
from skfrna.prognosis.classifier import event_class
from skfrna.prognosis.survival import MetaGeneSurvival
from skfrna.runtime import run_tasks
from skfrna.runtime.blas import blas_threads, cores_for_threads
from skfrna.typing import Cohort, FloatArray, IntArray, Model, PerSample, Seed

# A probability this close to 0 or 1 still has finite log odds.
_NEARLY_CERTAIN = 1e-15
# From this size on, a reference set's error falls as the root of its size, so larger resamples tell no more.
_LARGEST_RESAMPLE = 100
# Each holds a copy of the model, and of the samples to score at every step.
_MOST_THREADS = 4

_LOG = logging.getLogger("skfrna")


def predict_risk(
    model: Model, X: Cohort, *, times: PerSample | float | None = None, event: Labels | None = None
) -> pd.DataFrame:
    """Each sample's risk of the event.

    Parameters
    ----------
    model : fitted Pipeline, search or estimator
        Ending in `MetaGeneSurvival` or in a classifier of two classes.
    X : DataFrame of shape (n_samples, n_genes)
    times : float or list of float, optional
        For a survival model; by default its ``times_``.
    event : label, optional
        For a classifier whose labels leave a doubt.

    Returns
    -------
    DataFrame
        By sample, a classifier's ``risk``; or a survival model's ``risk_score``, ``risk_group``, and risk by each
        time, as in ``risk[5]``. If the model was fitted with competing events, a risk is a cumulative incidence.

    Examples
    --------
    >>> from skfrna import MetaGeneClassifier
    >>> X, y = pd.DataFrame({"M1": [1, 2, 4, 3, 5, 6]}), ["stable"] * 3 + ["relapse"] * 3
    >>> predict_risk(MetaGeneClassifier().fit(X, y), X[-1:]).round(2)
       risk
    5  0.95
    """
    final = pipeline_steps(model)[-1]
    return _predicted(model, X, _checked_times(final, times), event).set_axis(sample_ids(X))


def risk_interval(
    model: Model,
    reference: Cohort,
    X: Cohort,
    *,
    times: PerSample | float | None = None,
    event: Labels | None = None,
    scale: StatedScale = "auto",
    confidence: float = 0.95,
    n_resamples: int = 40,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Adapt a model to a `reference` set, and give each sample's risk with a confidence interval for its adapting.

    The interval covers the risk that a very large reference set of the same kind would give. It comes from adapting
    to resamples of the set, and leaves out the uncertainty of the model itself.

    Parameters
    ----------
    model : fitted Pipeline or search
        Not yet adapted.
    reference : DataFrame of shape (n_reference_samples, n_genes)
        What :func:`skfrna.adapt` takes.
    X, times, event
        As in :func:`predict_risk`.
    scale : str, default="auto"
        The scale of `reference` and `X`, as in :func:`skfrna.adapt`.
    confidence : float, default=0.95
    n_resamples : int, default=40
        Forty give the interval's width to about a tenth.
    random_state : int, default=0

    Returns
    -------
    DataFrame
        That of :func:`predict_risk`, and after each number its bounds: ``risk_low`` and ``risk_high``,
        ``risk_score_low``, ``risk[5]_low`` and so on.

    Examples
    --------
    >>> import skfrna
    >>> cohort = skfrna.datasets.make_ffpe_cohort(110, 300, random_state=0)
    >>> X = skfrna.CountNormalizer().fit_transform(cohort.counts)
    >>> y = skfrna.prognosis.survival_outcome(cohort.clinical["relapsed"], cohort.clinical["time"])
    >>> model = skfrna.make_survival_pipeline().fit(X[:100], y[:100])
    >>> list(risk_interval(model, X[100:], X[-1:], times=5))[-4:]
    ['risk_group', 'risk[5]', 'risk[5]_low', 'risk[5]_high']
    """
    check_number("confidence", confidence, 0, 1)
    check_number("n_resamples", n_resamples, 2, whole=True)
    final = pipeline_steps(model)[-1]
    checked_times, rng = _checked_times(final, times), check_random_state(random_state)

    adapted = adapt(model, reference, scale)
    table = _predicted(adapted, X, checked_times, event)
    middle = _unbounded(table)
    learner, known, scored, scale = _from_first_learner(model, adapted, reference, X, scale)
    n_samples = len(sample_ids(reference))
    if learner is None:
        _LOG.warning(
            "No step of this model learns from a reference set of counts, so "
            "any effect of the new run stays in the risks, and their confidence intervals have no width."
        )
        spread = np.zeros(middle.shape)
    else:

        def predicted_under(rows: IntArray) -> pd.DataFrame:
            # The whole reference set has put its decisions on the record.
            with recording():
                carried = adapt(learner, _under_new_ids(known, rows), scale)
                return _unbounded(_predicted(carried, scored, checked_times, event))

        draws = _resamples(known, model, n_resamples, rng)
        n_threads = min(blas_threads(), _MOST_THREADS)
        with cores_for_threads():
            tables = run_tasks(predicted_under, [(rows,) for rows in draws], n_jobs=n_threads)
        spread = np.std(tables, axis=0, ddof=1) * np.sqrt(len(draws[0]) / n_samples)
    # Resampling treats samples as independent and its set as the population; both understate the spread.
    n_patients = max(len(np.unique(patient_codes(reference))), 2)
    margin = stdtrit(n_patients - 1, (1 + confidence) / 2) * spread * np.sqrt(n_samples / (n_patients - 1))
    low, high = middle - margin, middle + margin
    columns = {}
    for name, column in table.items():
        columns[name] = column
        if name in middle:
            inverse = _link(name)[1]
            columns[f"{name}_low"] = np.minimum(inverse(low[name]), column)
            columns[f"{name}_high"] = np.maximum(inverse(high[name]), column)
    return pd.DataFrame(columns).set_axis(sample_ids(X))


def score_and_table(
    final: Model, features: Cohort, times: FloatArray, event: Labels | None
) -> tuple[FloatArray, pd.DataFrame]:
    """What a model's `final` step makes of its input: the log odds or the risk score, and `predict_risk`'s columns."""
    if is_classifier(final):
        score = finite_log_odds(final.predict_proba(features)[:, event_class(final, event)])
        return score, pd.DataFrame({"risk": expit(score)})
    if not isinstance(final, MetaGeneSurvival):
        score = np.asarray(final.predict(features), dtype=float)
        return score, pd.DataFrame({"risk_score": score})
    score, risks = final.score_and_risks(features, times)
    by_time = dict(zip(map(risk_column, times), risks.T, strict=True))
    return score, pd.DataFrame({"risk_score": score, "risk_group": final.group_of(score), **by_time})


def finite_log_odds(risk: FloatArray) -> FloatArray:
    """The log odds of each risk, even of 0 and 1."""
    return logit(risk.astype(float).clip(_NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN))


def risk_column(time: float) -> str:
    """The name of the column that holds the risk by `time`."""
    return f"risk[{time:g}]"


def _predicted(model: Model, X: Cohort, times: FloatArray, event: Labels | None) -> pd.DataFrame:
    final = pipeline_steps(model)[-1]
    return score_and_table(final, input_of(final, model, X), times, event)[1]


def _link(column: str) -> tuple[Callable[[FloatArray], FloatArray], Callable[[FloatArray], FloatArray]]:
    """To the scale on which a column of `predict_risk` follows the model's score, and back."""
    if column == "risk":
        return finite_log_odds, expit
    if column == "risk_score":
        return np.asarray, np.asarray
    return (
        lambda risk: np.log(-np.log1p(-risk.clip(_NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN))),
        lambda log_hazard: -np.expm1(-np.exp(log_hazard)),
    )


def _unbounded(table: pd.DataFrame) -> pd.DataFrame:
    numbers = table.select_dtypes("number")
    return pd.DataFrame({name: _link(name)[0](column.to_numpy()) for name, column in numbers.items()})


def _from_first_learner(
    model: Model, adapted: Model, reference: Cohort, X: Cohort, scale: StatedScale
) -> tuple[Model | None, Cohort, Cohort, StatedScale]:
    """`model` from the first step that a reference set moves, both cohorts as they reach it, and their scale there.

    Counts are aligned and filtered alike whatever the set, and on all genes that is most of the work.
    """
    steps = pipeline_steps(adapted)
    if not isinstance(steps[0], GeneAligner) or steps[0].log_scale_:
        return model, reference, X, scale
    for position, step in enumerate(steps[1:], start=1):
        if isinstance(step, GeneAligner) or getattr(step, "batch", None):
            # An aligner may be new in the copy, and learns each cohort afresh. A learned batch would be kept.
            rest = make_pipeline(*pipeline_steps(adapted if isinstance(step, GeneAligner) else model)[position:])
            there: StatedScale = "counts" if get_tags(step).input_tags.positive_only else "auto"
            return rest, input_of(step, adapted, reference), input_of(step, adapted, X), there
    return None, reference, X, scale


def _checked_times(final: Model, times: PerSample | float | None) -> FloatArray:
    if isinstance(final, MetaGeneSurvival):
        return final.times_ if times is None else check_within_follow_up(times, final.baseline_times_[-1], "times")
    if times is not None:
        raise InputError(Option("times"), f" is for a survival model, and this one is a {type(final).__name__}.")
    return np.empty(0)


def _resamples(reference: Cohort, model: Model, n_resamples: int, rng: np.random.RandomState) -> list[IntArray]:
    """The rows of draws with replacement. Each batch that the model learns keeps its share."""
    batch = next(filter(None, (getattr(step, "batch", None) for step in pipeline_steps(model))), None)
    stratify = categories(reference, batch) if batch and batch in annotation_table(reference) else None
    smallest = len(reference) if stratify is None else np.unique(stratify, return_counts=True)[1].min()
    size = min(len(reference), len(reference) * _LARGEST_RESAMPLE // smallest)
    rows = np.arange(len(reference))
    return [resample(rows, n_samples=size, stratify=stratify, random_state=rng) for _ in range(n_resamples)]


def _under_new_ids(reference: Cohort, rows: IntArray) -> Cohort:
    drawn = _safe_indexing(reference, rows)
    if not isinstance(drawn, pd.DataFrame):
        return drawn
    annotations = [drawn.index.get_level_values(level) for level in range(1, drawn.index.nlevels)]
    return drawn.set_axis(pd.MultiIndex.from_arrays([np.arange(len(drawn)), *annotations]))
