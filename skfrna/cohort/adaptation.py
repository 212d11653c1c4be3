"""Carry a fitted model over to a new run or platform."""

from copy import deepcopy

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.aligner import COUNT_SCALES, GeneAligner
from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.profile import GeneProfile, without_components
from skfrna.cohort.scale import MEANINGS, Scale, StatedScale, decide_scale, fitting_scales
from skfrna.cohort.scale_guard import MIN_COHORT_SIZE
from skfrna.cohort.steps import insert_after, pipeline_steps
from skfrna.cohort.validation import check_values, numeric_part, refuse_anndata
from skfrna.exceptions import InputError, ScaleError
from skfrna.typing import Cohort, Model


def adapt(model: Model, cohort: Cohort, scale: StatedScale = "auto") -> Model:
    """Return a copy of a fitted model for the run or platform that `cohort` comes from.

    `GeneAligner` learns each gene's shift and scale, `ComBat` and `PreffectImputer` the new batches, and nothing
    else moves. A model of counts without batches gains an aligner behind its `CountNormalizer`. One that meets logs
    or linear values loses its steps up to there. No outcomes are used. The copy scores single patients, on the
    scale of `cohort`.

    On the training cohort's kind of platform, the copy keeps the cohort's mix of cases: a clinic of high-risk
    patients keeps its high risks. On another kind, or if the cohort arrives centred, the mix cannot be known and
    is taken to be the training cohort's. :func:`~skfrna.cohort.gives_relative_risks` tells which happened. Either
    way, a risk is that of a training patient with such a tumour: only outcomes show if the new patients fare alike.

    Counts and log(count + 1) go through a model of counts as they are, at any depth. For a model of logs or linear
    values, `GeneAligner` takes logs if need be, correcting counts for depth, and `ComBat` learns every batch afresh.
    Fractional values are taken for counts, unless the model was trained on linear values or would refuse them as
    counts.

    Parameters
    ----------
    model : fitted Pipeline, search such as GridSearchCV, or single step
        It is left unchanged. Of a search, the best estimator is adapted and returned.
    cohort : DataFrame of shape (n_samples, n_genes)
        At least 10 samples, 5 in each new batch, annotated as the model requires.
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        The scale of `cohort`, which need not be the model's.

    Examples
    --------
    >>> import pandas as pd
    >>> arrays = pd.DataFrame({"ESR1": [-1.0, 1.0] * 5})
    >>> sequenced = pd.DataFrame({"ESR1": [6.5, 12.5] * 5})
    >>> adapt(GeneAligner().fit(arrays), sequenced).transform(sequenced[:1])
       ESR1
    0  -1.0
    """
    check_is_fitted(model)
    refuse_anndata(cohort, "adapt")
    size = len(sample_ids(cohort))
    if size < MIN_COHORT_SIZE:
        raise InputError(f"The cohort to adapt to needs at least {MIN_COHORT_SIZE} samples; got {size}.")
    adapted = deepcopy(getattr(model, "best_estimator_", model))
    decided = _scale_of(cohort, scale, pipeline_steps(adapted)[0])
    adapted = _taking(decided, adapted)
    _align_unless_batched(adapted)
    steps = pipeline_steps(adapted)
    learners = [position for position, step in enumerate(steps) if hasattr(step, "_adapt")]
    if not learners:
        raise InputError("The model has no step that can adapt: fit it with GeneAligner, ComBat or PreffectImputer.")
    moved = False
    for position, step in enumerate(steps[: learners[-1] + 1]):
        # Batch effects learned on the training scale would be removed a second time from a rescaled cohort.
        if moved and hasattr(step, "_forget_batches"):
            step._forget_batches()
        if isinstance(step, GeneAligner):
            step._adapt(cohort, decided if position == 0 else _scale_of(cohort, "auto", step))
            moved = moved or step.adapted_
        elif position in learners:
            step._adapt(cohort)
        if position < learners[-1]:
            cohort = step.transform(cohort)
    return adapted


def gives_relative_risks(model: Model) -> bool:
    """Whether :func:`adapt` had to take the new cohort's mix of cases for the training cohort's.

    If so, the model ranks the cohort's patients, but their mean risk is the training cohort's whatever theirs is, and
    subtypes come out in about the training proportions.

    Examples
    --------
    >>> logs = np.random.default_rng(0).normal(np.linspace(4, 12, 300), size=(40, 300))
    >>> aligner = GeneAligner().fit(logs)
    >>> gives_relative_risks(adapt(aligner, logs + 1)), gives_relative_risks(adapt(aligner, logs - logs.mean(axis=0)))
    (False, True)
    """
    return not all(getattr(step, "case_mix_known_", True) for step in pipeline_steps(model))


def _scale_of(cohort: Cohort, stated: StatedScale, first_step: Model) -> Scale:
    """The stated scale; or, of those that the values fit, the one that the model takes as it is."""
    values = check_values(numeric_part(cohort), "adapt", allow_nan=True)
    fitting = fitting_scales(values)
    if stated != "auto" or len(fitting) == 1:
        return decide_scale(values, stated)
    if not isinstance(first_step, GeneAligner):
        return "counts" if _takes_counts(first_step) and "counts" in fitting else fitting[0]
    try:
        if _takes_counts(first_step):
            first_step.transform(cohort)
    except ScaleError:
        return next(scale for scale in fitting if scale not in COUNT_SCALES)
    return first_step.scale_ if first_step.scale_ in fitting else fitting[0]


def _taking(scale: Scale, model: Model) -> Model:
    """`model`, or as much of it as can take values on `scale`, behind an aligner if it needs one."""
    steps = pipeline_steps(model)
    normalizer = _last_normalizer(steps)
    if scale in COUNT_SCALES or (normalizer is None and not _takes_counts(steps[0])):
        return model
    if normalizer is None:
        raise ScaleError(
            f"The cohort holds {MEANINGS[scale]}, and the model works on counts throughout. "
            "Only a model with a CountNormalizer can be carried to another scale."
        )
    rest = steps[steps.index(normalizer) + 1 :]
    aligner = GeneAligner._of_profile(_training_logs(normalizer, rest), getattr(normalizer, "feature_names_in_", None))
    return make_pipeline(aligner, *rest)


def _align_unless_batched(model: Model) -> None:
    """Put an aligner behind the normaliser of a count model in which no other step would learn the new run."""
    steps = pipeline_steps(model)
    for step in steps:
        aligns_logs = isinstance(step, GeneAligner) and step.log_scale_
        if aligns_logs or getattr(step, "batch", None) or getattr(step, "cohort", None):
            return
    normalizer = _last_normalizer(steps)
    # One of saved format 1 has no profile by which to keep the case mix.
    if normalizer is None or getattr(normalizer, "profile_", None) is None:
        return
    aligner = GeneAligner._of_profile(normalizer.profile_, getattr(normalizer, "feature_names_in_", None))
    # These logs are the model's own, so their unit needs no guard.
    insert_after(model, normalizer, "newrun", aligner.set_params(check_scale=False))


def _last_normalizer(steps: list[Model]) -> Model | None:
    return next((step for step in reversed(steps) if hasattr(step, "prior_count")), None)


def _takes_counts(step: Model) -> bool:
    return not step.log_scale_ if isinstance(step, GeneAligner) else bool(get_tags(step).input_tags.positive_only)


def _training_logs(normalizer: Model, later_steps: list[Model]) -> GeneProfile:
    """The profile of the logs that `normalizer` gave in training."""
    if getattr(normalizer, "profile_", None) is not None:
        return normalizer.profile_
    # A normaliser of saved format 1 has none, but the next step may have standardised the same logs.
    shape = normalizer.reference_.shape
    for step in later_steps[:1]:
        if np.shape(getattr(step, "mean_", ())) == np.shape(getattr(step, "std_", ())) == shape:
            return without_components(step.mean_, step.std_)
    mean = np.log2((normalizer.reference_ + normalizer.prior_count) * 1e6 / normalizer.reference_.sum())
    return without_components(mean, np.full(shape, np.nan))
