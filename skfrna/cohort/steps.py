"""Look inside a fitted model."""

from typing import Any

from sklearn.pipeline import Pipeline


def pipeline_steps(model: Any) -> list[Any]:
    """The estimators that `model` applies, in order, through nested Pipelines and fitted searches."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return [model]
    return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in pipeline_steps(step)]


def module_step(model: Any) -> Any:
    """The step of `model` that found gene modules."""
    for step in pipeline_steps(model):
        if hasattr(step, "modules_"):
            return step
    raise ValueError("The model has no fitted WGCNATransformer.")


def input_of(step: Any, model: Any, X: Any) -> Any:
    """`X` as it reaches `step` inside `model`."""
    for earlier in pipeline_steps(model):
        if earlier is step:
            break
        X = earlier.transform(X)
    return X
