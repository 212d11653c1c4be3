"""Carry a fitted model over to a new run or platform."""

from copy import deepcopy
from typing import Any

from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.steps import pipeline_steps

MIN_COHORT_SIZE = 10


def adapt(model: Any, cohort: Any) -> Any:
    """Return a copy of a fitted model for the run or platform that `cohort` comes from.

    `GeneAligner` learns each gene's shift and scale (log expression only), `ComBat` and `PreffectImputer`
    the new batches, and nothing else moves. Behind a `GeneAligner` every batch is new to `ComBat`, whatever
    its name. No outcomes are used. The copy scores single patients.

    The cohort is taken to have the training cohort's mix of cases. If it has not, the ranking of its
    patients survives and their absolute risk does not.

    Parameters
    ----------
    model : fitted Pipeline, search such as GridSearchCV, or single step
        It is left unchanged. Of a search, the best estimator is adapted and returned.
    cohort : DataFrame of shape (n_samples, n_genes)
        At least 10 samples, 5 in each new batch, annotated as the model requires.

    Examples
    --------
    >>> import pandas as pd
    >>> from skfrna import GeneAligner
    >>> arrays = pd.DataFrame({"ESR1": [-1.0, 1.0] * 5})
    >>> sequenced = pd.DataFrame({"ESR1": [6.0, 12.0] * 5})
    >>> adapt(GeneAligner().fit(arrays), sequenced).transform(sequenced[:1])
       ESR1
    0  -1.0
    """
    check_is_fitted(model)
    if (size := len(sample_ids(cohort))) < MIN_COHORT_SIZE:
        raise ValueError(f"adapt needs a cohort of at least {MIN_COHORT_SIZE} samples to learn from; got {size}.")
    adapted = deepcopy(getattr(model, "best_estimator_", model))
    steps = pipeline_steps(adapted)
    learners = [position for position, step in enumerate(steps) if hasattr(step, "_adapt")]
    if not learners:
        raise ValueError("The model has no step that can adapt: fit it with GeneAligner, ComBat or PreffectImputer.")
    for position, step in enumerate(steps[: learners[-1] + 1]):
        # Batch effects learned on the training scale would be removed a second time from a rescaled cohort.
        if hasattr(step, "_forget_batches") and any(getattr(s, "adapted_", False) for s in steps[:position]):
            step._forget_batches()
        if position in learners:
            step._adapt(cohort)
        if position < learners[-1]:
            cohort = step.transform(cohort)
    return adapted
