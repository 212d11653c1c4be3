"""The default route from log expression to a risk score."""

from collections.abc import Sequence

from sklearn.pipeline import Pipeline, make_pipeline

from skfrna.cohort import GeneAligner
from skfrna.prognosis.cohort_scaler import CohortScaler
from skfrna.prognosis.survival import MetaGeneSurvival


def make_survival_pipeline(cohort: str | None = None, covariates: str | Sequence[str] | None = None) -> Pipeline:
    """The default Pipeline from log expression to a risk score, which :func:`skfrna.adapt` carries to a new cohort.

    Its steps are `GeneAligner`, `CohortScaler` if there are several studies, and `MetaGeneSurvival` on the genes, with
    a `WGCNATransformer` whose modules explain the risk.

    Parameters
    ----------
    cohort : str, optional
        The annotation that names each training sample's study. The studies may be on different platforms.
    covariates : str or list of str, optional
        Annotations to add as predictors.

    Examples
    --------
    >>> import skfrna
    >>> cohort = skfrna.datasets.make_ffpe_cohort(200, 300, random_state=0)
    >>> X = skfrna.CountNormalizer().fit_transform(cohort.counts)
    >>> y = skfrna.prognosis.survival_outcome(cohort.clinical["relapsed"], cohort.clinical["time"])
    >>> make_survival_pipeline().fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.65
    True
    """
    # Here, so that scoring with a classifier does not load the network's kernels.
    from skfrna.coexpression import WGCNATransformer

    scaler = [] if cohort is None else [CohortScaler(cohort)]
    return make_pipeline(
        GeneAligner(), *scaler, MetaGeneSurvival(covariates, network=WGCNATransformer(), cohort=cohort)
    )
