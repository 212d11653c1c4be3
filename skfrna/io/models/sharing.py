"""A copy of a model that holds none of its training samples."""

from copy import copy, deepcopy

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.validation import CohortEstimator
from skfrna.exceptions import InputError
from skfrna.typing import Model


def for_sharing(model: Model) -> Model:
    """Return a copy of a fitted model that can be handed on: it holds no sample id and no row per sample.

    The copy gives new samples the same predictions, and can be saved and adapted. What describes the training
    samples, such as a clusterer's ``labels_``, is gone, and a denoiser no longer recognises them or their close
    technical replicates. Of a search, only the best estimator is kept.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search
        It is left unchanged. Besides skfrna's steps it may hold scikit-learn's scalers, gene selectors, PCA and
        linear models.

    Raises
    ------
    ValueError
        Naming a step that cannot predict without its training samples, or that may hold them.

    Examples
    --------
    >>> from skfrna import NBDistributionSelector
    >>> selector = NBDistributionSelector().fit([[3, 40], [5, 22], [0, 31]])
    >>> len(selector.library_sizes_), len(for_sharing(selector).library_sizes_)
    (3, 0)
    """
    check_is_fitted(model)
    return _shared(model)


def _shared(model: Model) -> Model:
    if hasattr(model, "best_estimator_"):
        return _shared(model.best_estimator_)
    if isinstance(model, Pipeline):
        steps = [(name, step if step in (None, "passthrough") else _shared(step)) for name, step in model.steps]
        # The cache's folder holds the training samples.
        return copy(model).set_params(steps=steps, memory=None)
    shared = deepcopy(model)
    if isinstance(shared, CohortEstimator):
        shared._forget_samples()
    elif not _keeps_only_summaries(shared):
        raise InputError(
            f"The step {type(model).__name__} may hold its training samples, so the model cannot be shared without "
            "them. skfrna.save keeps it whole."
        )
    return shared


def _keeps_only_summaries(step: Model) -> bool:
    """Whether `step` is one of scikit-learn's that learn a few numbers per gene and nothing else."""
    from sklearn import decomposition, feature_selection, linear_model, preprocessing

    return type(step) in {
        preprocessing.StandardScaler,
        preprocessing.MinMaxScaler,
        preprocessing.RobustScaler,
        decomposition.PCA,
        feature_selection.SelectKBest,
        feature_selection.SelectPercentile,
        feature_selection.VarianceThreshold,
        linear_model.LogisticRegression,
        linear_model.LogisticRegressionCV,
        linear_model.LinearRegression,
        linear_model.Ridge,
        linear_model.RidgeClassifier,
        linear_model.Lasso,
        linear_model.ElasticNet,
    }
