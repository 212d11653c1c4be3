"""Tumour transcriptomics as scikit-learn estimators.

Each name loads on first use, so that nobody pays for another estimator's imports.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skfrna.cluster import CentroidSubtyper, ConsensusUMAPClusterer, ConsensusUMAPSearch
    from skfrna.coexpression import WGCNATransformer
    from skfrna.cohort import AnnotationKFold, GeneAligner, adapt, annotate
    from skfrna.differential import differential_expression
    from skfrna.distributions import NBDistributionSelector
    from skfrna.enrichment import GeneSetScorer, MicroenvironmentScorer, gene_set_test
    from skfrna.io import for_sharing, from_anndata, load, save, to_anndata
    from skfrna.preffect import PreffectImputer
    from skfrna.preprocessing import ComBat, CountNormalizer, GeneFilter, GeneMapper, QuantileNormalizer
    from skfrna.prognosis import MetaGeneClassifier, MetaGeneSurvival, make_survival_pipeline
    from skfrna.study import Study

__version__ = "0.5.0"

_PACKAGES = {
    "cluster": ["CentroidSubtyper", "ConsensusUMAPClusterer", "ConsensusUMAPSearch"],
    "coexpression": ["WGCNATransformer"],
    "cohort": ["AnnotationKFold", "GeneAligner", "adapt", "annotate"],
    "datasets": [],
    "differential": ["differential_expression"],
    "distributions": ["NBDistributionSelector"],
    "enrichment": ["GeneSetScorer", "MicroenvironmentScorer", "gene_set_test"],
    "exceptions": [],
    "genome": [],
    "io": ["for_sharing", "from_anndata", "load", "save", "to_anndata"],
    "metrics": [],
    "plot": [],
    "preffect": ["PreffectImputer"],
    "preprocessing": ["ComBat", "CountNormalizer", "GeneFilter", "GeneMapper", "QuantileNormalizer"],
    "prognosis": ["MetaGeneClassifier", "MetaGeneSurvival", "make_survival_pipeline"],
    "study": ["Study"],
}
_PACKAGE_OF = {name: package for package, names in _PACKAGES.items() for name in names}

__all__ = sorted(_PACKAGE_OF)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"skfrna.{name}")
    if name in _PACKAGE_OF:
        return getattr(import_module(f"skfrna.{_PACKAGE_OF[name]}"), name)
    raise AttributeError(f"module 'skfrna' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
