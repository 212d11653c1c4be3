"""What a model keeps of its training cohort's log expression: per-gene summaries, and no row per sample."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from skfrna.cohort.scale import MIN_GENES_TO_JUDGE_SCALE
from skfrna.numerics.blocks import gene_blocks, spread_evenly, take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Schema
from skfrna.typing import FloatArray

# Subtypes, proliferation, stroma and immune cells lie within the first ten.
_COMPONENTS = 10
# A component of fewer samples describes them, not their population.
_SAMPLES_PER_COMPONENT = 4
# Enough genes to find the leading components, whose loadings on the rest then take one pass.
_GENES_TO_FIND_COMPONENTS = 2000


class GeneProfile(NamedTuple):
    """Each gene's mean and standard deviation, and how it moves with one of each leading component."""

    mean: FloatArray
    std: FloatArray
    components: FloatArray


PROFILE_SCHEMA = Schema(mean="mean", std="std", components="components")


def describe_genes(logs: FloatArray) -> GeneProfile:
    """The profile of samples × genes log expression, which may have missing values."""
    _, mean, variance = gene_moments(logs)
    std = np.sqrt(variance)
    varying = np.flatnonzero(std > 0)
    n_components = min(_COMPONENTS, len(logs) // _SAMPLES_PER_COMPONENT)
    if len(varying) < MIN_GENES_TO_JUDGE_SCALE or not n_components:
        return without_components(mean, std)
    genes = spread_evenly(varying, _GENES_TO_FIND_COMPONENTS)
    weighted = np.nan_to_num(take_genes(logs, genes) - mean[genes], copy=False) * gene_weights(std)[genes]
    scores = randomized_svd(weighted.astype(np.float32), n_components, n_iter=3, random_state=0)[0]
    to_loadings = scores.T / np.sqrt(len(logs) - 1)
    loadings = [to_loadings @ _missing_as_zero(logs[:, block] - mean[block]) for block in gene_blocks(logs, 256)]
    return GeneProfile(mean, std, np.hstack(loadings, dtype=np.float32))


def without_components(mean: FloatArray, std: FloatArray) -> GeneProfile:
    """A profile from which no case mix can be told."""
    return GeneProfile(mean, std, np.empty((0, len(mean)), np.float32))


def gene_weights(std: FloatArray) -> FloatArray:
    """Halfway to standardising, so that neither the most variable genes nor the nearly constant ones dominate."""
    return 1 / (std + np.median(std[std > 0]))


def _missing_as_zero(deviations: FloatArray) -> FloatArray:
    deviations[np.isnan(deviations)] = 0
    return deviations
