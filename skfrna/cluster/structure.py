"""Whether a cohort has clusters at all: its k-means compactness against that of a single Gaussian."""

import numpy as np
from scipy.special import betainccinv

from skfrna.cluster.kmeans import k_means

_MOST_SAMPLES = 800
_N_COMPONENTS = 10
_N_NULLS = 32
_STEPS = 6
_CLEAR_GAP = 2.0  # standard deviations
SMALLEST_GROUP = 5
# With fewer distinct samples, their copies are the clusters; with more, copies are no further evidence.
_MANY_DISTINCT = 20
# No real cohort is exactly Gaussian, so beyond this many samples the score measures size, not significance.
_SAMPLES_OF_FULL_WEIGHT = 80


def structure_score(scores: np.ndarray) -> float:
    """By how many standard deviations k-means fits centred `scores` better than Gaussians of equal covariance.

    The score is the best over several k and several subspaces. Its random draws are fixed, so that the
    verdict on a cohort never depends on a seed.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(_distinct_rows(scores))[:_MOST_SAMPLES]
    frame, spread = _components(scores[rows])
    if not frame.size:
        return 0.0
    # Given their covariance, Gaussian samples' components are a uniformly random orthonormal frame.
    noise = rng.standard_normal((_N_NULLS, *frame.shape))
    frames = np.linalg.qr(noise - noise.mean(axis=1, keepdims=True))[0]
    observed, *null = [_compactness(each, spread, seed) for seed, each in enumerate([frame, *frames])]
    z = (np.mean(null, axis=0) - observed) / (np.std(null, axis=0, ddof=1) + 1e-6)
    return float(z.max() / np.sqrt(max(len(frame) / _SAMPLES_OF_FULL_WEIGHT, 1)))


def splinter(scores: np.ndarray) -> np.ndarray:
    """Mark the group of under √n samples that the widest gap parts from all others, if a clear gap does."""
    rng, points = np.random.default_rng(0), scores[:, :_N_COMPONENTS].astype(float)
    fits = np.concatenate([k_means(points, k, rng, _STEPS).labels for k in (2, 4)])
    best, widest = np.zeros(len(points), bool), _CLEAR_GAP
    for group in (labels == label for labels in fits for label in np.unique(labels)):
        if 1 < group.sum() < min(np.sqrt(len(points)), len(points) / 5):
            along = points @ (points[group].mean(axis=0) - points[~group].mean(axis=0))
            gap = (along[group].min() - along[~group].max()) / (along[~group].std() + 1e-12)
            if gap > widest:
                best, widest = group, gap
    return best


def _distinct_rows(scores: np.ndarray) -> np.ndarray:
    order = np.argsort(np.abs(scores).sum(axis=1))
    distinct = np.r_[True, np.abs(np.diff(scores[order], axis=0)).max(axis=1) > 1e-5 * np.abs(scores).max()]
    return np.sort(order[distinct] if distinct.sum() >= _MANY_DISTINCT else order)


def _components(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first principal components, of length 1, and their singular values, without lone outliers.

    An outlier is a compact cluster of one, and no subtype.
    """
    for _ in range(4):
        n_samples = len(scores)
        n_components = min(_N_COMPONENTS, max(n_samples // 5, 2), scores.shape[1])
        centred = scores - scores.mean(axis=0, dtype=float)
        frame, spread, _ = np.linalg.svd(centred, full_matrices=False)
        rank = int((spread[:n_components] > 1e-5 * np.linalg.norm(scores)).sum())
        frame, spread = frame[:, :rank], spread[:rank]
        # A Gaussian sample's leverage is Beta-distributed. The members of a small group share theirs.
        usual = betainccinv(n_components / 2, (n_samples - 1 - n_components) / 2, 1e-3)
        leverage = (frame**2).sum(axis=1)
        outlying = leverage > max(usual, 1 / SMALLEST_GROUP)
        outlying[outlying] = (frame[outlying] @ frame.T > 0.3 * leverage[outlying, None]).sum(axis=1) < SMALLEST_GROUP
        if not outlying.any() or n_samples - outlying.sum() < 5:
            break
        scores = scores[~outlying]
    return frame, spread


def _compactness(frame: np.ndarray, spread: np.ndarray, seed: int) -> np.ndarray:
    """Log sums of squares of k-means. The whitened subspaces show groups that a stronger gradient hides."""
    trials = [(frame * spread / spread[0], (2, 3, 4, 5, 8)), (frame[:, :2], (2, 3)), (frame[:, :4], (2, 3, 5))]
    trials.append((frame, (2, 4, 8)))
    most, rng = max(len(frame) // 10, 3), np.random.default_rng(seed)
    inertias = [k_means(points, k, rng, _STEPS).inertia.min() for points, ks in trials for k in ks if k <= most]
    return np.log(np.add(inertias, 1e-9))
