"""Score new samples with a study's model."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import skfrna
from skfrna.cohort import (
    adapt,
    annotate,
    annotation_table,
    gives_relative_risks,
    sample_ids,
    unusable_samples,
)
from skfrna.cohort.aligner import on_model_scale
from skfrna.cohort.design import categories
from skfrna.cohort.names import as_names
from skfrna.cohort.scale import StatedScale
from skfrna.cohort.steps import input_of, pipeline_steps
from skfrna.decisions import record
from skfrna.exceptions import InputError, LostModuleError, Option
from skfrna.preprocessing import failed_libraries
from skfrna.typing import Model

_NEW_BATCH = "(new batch)"
_LOG = logging.getLogger("skfrna")


def predict_samples(
    model: Model,
    X: pd.DataFrame,
    reference: pd.DataFrame | None = None,
    *,
    scale: StatedScale = "auto",
    times: Sequence[float] | None = None,
) -> pd.DataFrame:
    """The table that ``skfrna predict`` writes. Each sample is scored on its own.

    Parameters
    ----------
    model : fitted Pipeline
        Such as a :class:`Study`'s ``risk_model_`` or ``subtype_model_``.
    X : DataFrame of shape (n_samples, n_genes)
        A sample in no batch that the model knows is taken as the average batch.
    reference : DataFrame, optional
        Ten or more samples from the run or platform of `X`, to which the model is first adapted.
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        The scale of `X` and `reference`.
    times : list of float, optional
        When to give a survival model's risks.

    Returns
    -------
    DataFrame
        By sample: the ``predicted`` class or cluster with each one's probability, or a survival model's
        ``risk_score``, ``risk_group`` and risk at each time. With a `reference`, each risk has its 95% CI, and
        ``ranking_only`` says whether adapting had to take the training cohort's case mix. A sample that cannot be
        scored, such as a failed library, has only its ``reason``.

    Examples
    --------
    >>> X = pd.DataFrame({"M1": [1, 2, 4, 3, 5, 6]})
    >>> predict_samples(skfrna.MetaGeneClassifier().fit(X, [0, 0, 0, 1, 1, 1]), X[-1:]).round(2)
       predicted  probability[0]  probability[1] reason
    5          1            0.05            0.95    NaN
    """
    if not hasattr(model, "predict"):
        raise InputError("The model predicts nothing: it must end in a classifier, a survival model or a clusterer.")
    infinite = np.isinf(X.select_dtypes("number").to_numpy(float, na_value=np.nan)).any(axis=1)
    if infinite.any() and not infinite.all():
        table, why = predict_samples(model, X[~infinite], reference, scale=scale, times=times), "a value is infinite"
        record("left out", "samples", sample_ids(X)[infinite], why)
        return with_unscored(table, table["reason"].reindex(sample_ids(X)).mask(infinite, why))
    batches = annotations_for(model, "batch", "cohort")
    if reference is None:
        X = on_model_scale(model, X, scale)
        X = _in_batches(X, annotation_table(X).reindex(columns=batches).astype(object).where(pd.notna, _NEW_BATCH))
        table = _score_usable(model, X, partial(_predictions, model, times=times))
        _record_unknown_batches(model, X[table["reason"].isna().to_numpy()])
        return table

    X, reference = (_in_batches(each, pd.DataFrame(_NEW_BATCH, sample_ids(each), batches)) for each in (X, reference))
    adapted = adapt(model, reference, scale)
    failed = failed_libraries(reference, adapted)["failed"].to_numpy()
    if failed.any():
        record("left out", "samples to adapt to", sample_ids(reference)[failed], "failed libraries")
        reference = reference[~failed]
        adapted = adapt(model, reference, scale)
    if gives_relative_risks(adapted):
        _LOG.warning(
            "The new samples' case mix cannot be told from their platform, so it is taken to be the training "
            "cohort's: the results rank these patients, and are not calibrated."
        )
    return _score_usable(adapted, X, partial(_with_intervals, model, adapted, reference, scale=scale, times=times))


def with_unscored(table: pd.DataFrame, reasons: pd.Series) -> pd.DataFrame:
    """`table` with a row for each of the `reasons`, in their order. Those that it lacks hold only their reason."""
    if len(table) < len(reasons):
        # Classes and flags must not turn into decimals.
        table = table.astype({name: object for name, dtype in table.dtypes.items() if dtype.kind in "biu"})
        table = table.reindex(reasons.index)
    return table.assign(reason=reasons.to_numpy())


def _score_usable(model: Model, X: pd.DataFrame, score: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """`score` the samples that `model` can, and give each other one its reason."""
    reasons = ("failed library: " + failed_libraries(X, model).query("failed")["reason"]).reindex(sample_ids(X))
    reasons = reasons.astype(object)
    usable = reasons.isna().to_numpy()
    if usable.any():
        reasons[usable] = unusable_samples(model, X[usable]).where(lambda found: found != "").to_numpy()
        usable = reasons.isna().to_numpy()
    if not usable.any():
        raise InputError(f"No sample can be scored; {reasons.index[0]!r} is not, for this reason: {reasons.iloc[0]}.")
    try:
        table = score(X[usable])
    except LostModuleError:
        # Samples that lack the same genes share their fate.
        patterns = pd.util.hash_pandas_object(X[usable].isna(), index=False).to_numpy()
        parts = []
        for _, alike in X[usable].groupby(patterns):
            with suppress(LostModuleError):
                parts.append(score(alike))
        if not parts:
            raise
        table = pd.concat(parts)
        reasons[usable & ~reasons.index.isin(table.index)] = "too many of the model's genes are missing"
    for reason, unscored in reasons.groupby(reasons):
        record("left out", "samples", unscored.index, str(reason))
    return with_unscored(table, reasons)


def _with_intervals(
    model: Model,
    adapted: Model,
    reference: pd.DataFrame,
    X: pd.DataFrame,
    *,
    scale: StatedScale,
    times: Sequence[float] | None,
) -> pd.DataFrame:
    """The `adapted` model's predictions, with how far each risk depends on the `reference` samples."""
    final = pipeline_steps(model)[-1]
    if _is_survival_model(final):
        table = skfrna.prognosis.risk_interval(model, reference, X, times=times, scale=scale)
        return table.assign(ranking_only=gives_relative_risks(adapted))
    table = _predictions(adapted, X, times)
    if not is_classifier(final) or len(final.classes_) != 2:
        return table
    last = final.classes_[1]
    interval = skfrna.prognosis.risk_interval(model, reference, X, event=last, scale=scale)
    table[f"probability[{last}]_low"] = interval["risk_low"]
    table[f"probability[{last}]_high"] = interval["risk_high"]
    return table.assign(ranking_only=gives_relative_risks(adapted))


def annotations_for(model: Model, *roles: str) -> list[str]:
    """The annotations that the steps of `model` read in these `roles`, such as ``"batch"``."""
    given = [getattr(step, role, None) for step in pipeline_steps(model) for role in roles]
    names = [name for each in given for name in as_names([*each.values()] if isinstance(each, dict) else each)]
    return list(dict.fromkeys(names))


def _predictions(model: Model, X: pd.DataFrame, times: Sequence[float] | None) -> pd.DataFrame:
    final = pipeline_steps(model)[-1]
    if _is_survival_model(final):
        return skfrna.prognosis.predict_risk(model, X, times=times)
    if times is not None:
        raise InputError(Option("times"), f" is for a survival model, and this one is a {type(final).__name__}.")
    features = input_of(final, model, X)
    if hasattr(final, "classes_") and hasattr(final, "predict_proba"):
        table = pd.DataFrame(final.predict_proba(features), columns=[f"probability[{each}]" for each in final.classes_])
    elif hasattr(final, "transform"):
        table = pd.DataFrame(np.asarray(final.transform(features)), columns=final.get_feature_names_out())
    else:
        table = pd.DataFrame(index=range(len(X)))
    table.insert(0, "predicted", final.predict(features))
    return table.set_axis(sample_ids(X))


def _is_survival_model(step: Model) -> bool:
    return hasattr(step, "predict_survival")


def _in_batches(X: pd.DataFrame, batches: pd.DataFrame) -> pd.DataFrame:
    return annotate(X, batches) if len(batches.columns) else X


def _record_unknown_batches(model: Model, X: pd.DataFrame) -> None:
    for step in pipeline_steps(model):
        if isinstance(getattr(step, "batch", None), str):
            unknown = sample_ids(X)[~np.isin(categories(X, step.batch), step.batches_)]
            why = "the model knows no batch of theirs. Name it in the annotations, or adapt the model to a new one"
            record("assumed", "the average batch for samples", unknown, why)
