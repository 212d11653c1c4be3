"""Apply a saved model to new samples, across counts and log expression if need be."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from skfrna.cohort import GeneAligner, adapt, sample_ids
from skfrna.cohort.design import as_names, categories
from skfrna.cohort.steps import pipeline_steps
from skfrna.cohort.validation import holds_logs
from skfrna.preprocessing import CountNormalizer


def carry_over(model: Any, cohort: pd.DataFrame) -> Any:
    """`adapt` a model, first adding or dropping its count steps if `cohort` is on the other scale."""
    steps = pipeline_steps(model)
    normalizers = [position for position, step in enumerate(steps) if isinstance(step, CountNormalizer)]
    if holds_logs(cohort.to_numpy()) != bool(normalizers):
        return adapt(model, cohort)
    if not normalizers:
        to_logs = make_pipeline(GeneAligner(), CountNormalizer()).fit(cohort)
        return make_pipeline(to_logs, adapt(model, to_logs.transform(cohort)))
    rest = steps[normalizers[-1] + 1 :]
    if not rest or not hasattr(rest[0], "modules_"):
        raise ValueError("Of the models trained on counts, only one with modules can be adapted to log expression.")
    # Two rows with each gene's training mean and spread, which are all that the aligner keeps of a cohort.
    training = rest[0].mean_ + np.outer([-1, 1], rest[0].std_) / np.sqrt(2)
    aligner = GeneAligner().fit(pd.DataFrame(training, columns=rest[0].feature_names_in_))
    return adapt(make_pipeline(aligner, *rest), cohort)


def annotations_for(model: Any, *roles: str) -> list[str]:
    """The annotations that the steps of `model` read in these `roles`, such as ``"batch"``."""
    given = [getattr(step, role, None) for step in pipeline_steps(model) for role in roles]
    return [name for names in given for name in as_names([*names.values()] if isinstance(names, dict) else names)]


def count_in_unknown_batches(model: Any, X: pd.DataFrame) -> int:
    """How many samples of `X` are in a batch that `model` has not learned."""
    steps = [step for step in pipeline_steps(model) if isinstance(getattr(step, "batch", None), str)]
    return max((int(np.sum(~np.isin(categories(X, step.batch), step.batches_))) for step in steps), default=0)


def predictions(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """By sample: the predicted class or cluster, and its probability of, or affinity to, each."""
    if not hasattr(model, "predict"):
        raise ValueError("The saved model predicts nothing: it must end in a classifier or a clusterer.")
    if hasattr(model, "predict_proba"):
        table = pd.DataFrame(model.predict_proba(X), columns=[f"probability[{label}]" for label in model.classes_])
    else:
        table = pd.DataFrame(np.asarray(model.transform(X)), columns=pipeline_steps(model)[-1].get_feature_names_out())
    table.insert(0, "predicted", model.predict(X))
    return table.set_axis(sample_ids(X))
