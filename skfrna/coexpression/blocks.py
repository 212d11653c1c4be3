"""Split more genes than one network can hold into blocks that keep correlated genes together."""

import numpy as np

from skfrna.coexpression.correlation import Profiles
from skfrna.coexpression.settings import NetworkType

# More centres than a block usually has modules, so that few centres straddle two.
_CENTRES_PER_BLOCK = 40
# The clusters are only joined into blocks, so they need not settle.
_N_ROUNDS = 15
# The room above an even share that lets whole clusters be packed.
_SLACK = 1.25


def split_into_blocks(profiles: Profiles, network: NetworkType, max_size: int) -> list[np.ndarray]:
    """The gene positions of each block: projective k-means, then the closest clusters are joined while they fit."""
    n_blocks = -(-len(profiles) // max_size)
    # Time is cubic in a block's size, so even blocks are quickest.
    max_size = min(max_size, int(_SLACK * len(profiles) / n_blocks))
    n_centres = min(_CENTRES_PER_BLOCK * n_blocks, len(profiles))
    centres = profiles.unit[np.linspace(0, len(profiles) - 1, n_centres).astype(int)]
    genes = np.arange(len(profiles))
    for _ in range(_N_ROUNDS):
        fit = profiles.unit @ centres.T
        nearest = _closeness(fit, network).argmax(axis=1)
        loadings = np.zeros_like(fit)
        loadings[genes, nearest] = fit[genes, nearest]
        # One step of the power method towards each cluster's first principal component.
        centres = loadings.T @ profiles.unit
        centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-12)

    clusters, centre_of = [], []
    for centre in np.unique(nearest):
        members = np.flatnonzero(nearest == centre)
        pieces = np.array_split(members, -(-len(members) // max_size))
        clusters += pieces
        centre_of += [centre] * len(pieces)
    closeness = _closeness(centres[centre_of] @ centres[centre_of].T, network)
    block, size = np.arange(len(clusters)), [len(members) for members in clusters]
    first, second = np.triu_indices(len(clusters), 1)
    for pair in np.argsort(-closeness[first, second], kind="stable"):
        one, other = block[first[pair]], block[second[pair]]
        if one != other and size[one] + size[other] <= max_size:
            block[block == other] = one
            size[one] += size[other]
    return [np.sort(np.concatenate([clusters[i] for i in np.flatnonzero(block == b)])) for b in np.unique(block)]


def _closeness(correlations: np.ndarray, network: NetworkType) -> np.ndarray:
    return np.abs(correlations) if network == "unsigned" else correlations
