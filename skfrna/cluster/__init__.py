"""Subtypes: found by consensus UMAP, or called from centroids; and the checks to make before believing them."""

from skfrna.cluster.centroid import CentroidSubtyper
from skfrna.cluster.consensus_umap import ConsensusUMAPClusterer
from skfrna.cluster.diagnostics import annotation_agreement
from skfrna.cluster.replication import replication
from skfrna.cluster.reproducibility import ResamplingStability, reproducibility_curve, resampling_stability
from skfrna.cluster.search import ConsensusUMAPSearch

__all__ = [
    "CentroidSubtyper",
    "ConsensusUMAPClusterer",
    "ConsensusUMAPSearch",
    "ResamplingStability",
    "annotation_agreement",
    "replication",
    "reproducibility_curve",
    "resampling_stability",
]
