"""Subtypes: found by consensus UMAP, or called from centroids."""

from skfrna.cluster.consensus_umap import ConsensusUMAPClusterer

__all__ = ["ConsensusUMAPClusterer"]
