"""A table of new patients' risks, from any fitted risk model."""

import logging

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_random_state, get_tags, resample

from skfrna.cohort.adaptation import adapt
from skfrna.cohort.aligner import GeneAligner
from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.design import categories
from skfrna.cohort.outcomes import Labels
from skfrna.cohort.patients import patient_codes
from skfrna.cohort.scale import StatedScale
from skfrna.cohort.steps import input_of, pipeline_steps
from skfrna.cohort.validation import check_number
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
        time, as in ``risk[5]``.

    Examples
    --------
    >>> from skfrna import MetaGeneClassifier
    >>> X, y = pd.DataFrame({"M1": [1, 2, 4, 3, 5, 6]}), ["stable"] * 3 + ["relapse"] * 3
    >>> predict_risk(MetaGeneClassifier().fit(X, y), X[-1:]).round(2)
       risk
    5  0.95
    """
    final = pipeline_steps(model)[-1]
    return risk_table(final, _score(model, X, event), _checked_times(final, times)).set_axis(sample_ids(X))


def risk_interval(
    model: Model,
    reference: pd.DataFrame,
    X: pd.DataFrame,
    *,
    times: PerSample | float | None = None,
    event: Labels | None = None,
    scale: StatedScale = "auto",
    confidence: float = 0.95,
    n_resamples: int = 40,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Adapt a model to a `reference` set, and give each sample's risk with the interval that so few samples leave.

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
    score = _score(adapted, X, event)
    learner, known, scored, scale = _from_first_learner(model, adapted, reference, X, scale)
    if learner is None:
        _LOG.warning(
            "No step of this model learns from a reference set of counts, so "
            "any effect of the new run stays in the risks, and their intervals have no width."
        )
        spread = np.zeros(len(score))
    else:

        def score_under(rows: IntArray) -> FloatArray:
            return _score(adapt(learner, _under_new_ids(known, rows), scale), scored, event)

        draws = _resamples(known, model, n_resamples, rng)
        n_threads = min(blas_threads(), _MOST_THREADS)
        with cores_for_threads():
            scores = run_tasks(score_under, [(rows,) for rows in draws], n_jobs=n_threads)
        spread = np.std(scores, axis=0, ddof=1) * np.sqrt(len(draws[0]) / len(reference))
    # Resampling treats samples as independent and its set as the population; both understate the spread.
    n_patients = max(len(np.unique(patient_codes(reference))), 2)
    margin = stats.t.ppf((1 + confidence) / 2, n_patients - 1) * spread * np.sqrt(len(reference) / (n_patients - 1))
    middle, low, high = (risk_table(final, score + shift, checked_times) for shift in (0, -margin, margin))
    columns = {}
    for name, column in middle.items():
        columns[name] = column
        if name != "risk_group":
            columns[f"{name}_low"], columns[f"{name}_high"] = low[name], high[name]
    return pd.DataFrame(columns).set_axis(sample_ids(X))


def risk_score(final: Model, features: Cohort, event: Labels | None = None) -> FloatArray:
    """What a model's `final` step makes of its input: a classifier's log odds of the event, or else its prediction."""
    if not is_classifier(final):
        return np.asarray(final.predict(features), dtype=float)
    return finite_log_odds(final.predict_proba(features)[:, event_class(final, event)])


def finite_log_odds(risk: FloatArray) -> FloatArray:
    """The log odds of each risk, even of 0 and 1."""
    return logit(risk.astype(float).clip(_NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN))


def risk_table(final: Model, score: FloatArray, times: FloatArray) -> pd.DataFrame:
    """The columns of `predict_risk`, from the scores of a model's `final` step."""
    if is_classifier(final):
        return pd.DataFrame({"risk": expit(score)})
    if not isinstance(final, MetaGeneSurvival):
        return pd.DataFrame({"risk_score": score})
    risks = dict(zip(map(risk_column, times), 1 - final.survival_of(score, times).T, strict=True))
    return pd.DataFrame({"risk_score": score, "risk_group": final.group_of(score), **risks})


def risk_column(time: float) -> str:
    """The name of the column that holds the risk by `time`."""
    return f"risk[{time:g}]"


def _score(model: Model, X: Cohort, event: Labels | None) -> FloatArray:
    final = pipeline_steps(model)[-1]
    return risk_score(final, input_of(final, model, X), event)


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


def _resamples(reference: pd.DataFrame, model: Model, n_resamples: int, rng: np.random.RandomState) -> list[IntArray]:
    """The rows of draws with replacement. Each batch that the model learns keeps its share."""
    batch = next(filter(None, (getattr(step, "batch", None) for step in pipeline_steps(model))), None)
    stratify = categories(reference, batch) if batch and batch in reference.index.names[1:] else None
    smallest = len(reference) if stratify is None else np.unique(stratify, return_counts=True)[1].min()
    size = min(len(reference), len(reference) * _LARGEST_RESAMPLE // smallest)
    rows = np.arange(len(reference))
    return [resample(rows, n_samples=size, stratify=stratify, random_state=rng) for _ in range(n_resamples)]


def _under_new_ids(reference: pd.DataFrame, rows: IntArray) -> pd.DataFrame:
    drawn = reference.iloc[rows]
    annotations = [drawn.index.get_level_values(level) for level in range(1, drawn.index.nlevels)]
    return drawn.set_axis(pd.MultiIndex.from_arrays([np.arange(len(drawn)), *annotations]))
