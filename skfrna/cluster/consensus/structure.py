"""Whether a cohort has clusters at all, or is one population or one gradient.

Given their covariance, the principal components of Gaussian samples are a uniformly random orthonormal frame. The
choice and the weights of the genes depend on the covariance alone, so random frames are a fair null for them too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import betainccinv, ndtr, ndtri

from skfrna.cluster.consensus.kmeans import draw_starts, least_inertias
from skfrna.typing import FloatArray, IntArray

# The score that a cohort without clusters exceeds in two or three draws of a hundred.
MIN_STRUCTURE = 2.0
# Fewer samples than this are outliers, and no subtype. Nor can they make a graph, or five folds.
SMALLEST_GROUP = 5
# Enough to see a subtype of one patient in a hundred.
_MOST_PATIENTS = 500
# Beyond these, and beyond one for each smallest group, components are noise that dilutes the test.
MOST_COMPONENTS = 10
# So many draws give the null's spread to 16%, which settles a score that is five times `MIN_STRUCTURE`.
_FIRST_NULLS, _PLAIN = 20, 10.0
# Lloyd's steps. The data and the nulls get the same number, so none need converge.
_STEPS = 5
# The first component's variance over the second's. Real cohorts with subtypes reach 5, mixtures of two tissues 7 to 40.
_DOMINANCE = 6.0
# Mixing is linear in counts, so in logs the gradient is a curve, which a polynomial of this degree follows.
_CURVE_DEGREE = 4
# An outlier lies as far out as one Gaussian sample in a thousand does, and a companion at least half as far.
_OUTLIER_CHANCE, _COMPANION = 1e-3, 0.5
# Lowe's (2004) ratio test: a true match is at most this far away, as a share of the next nearest. Among many
# components unrelated samples lie at much the same distance, so it can be laxer than his 0.8.
_PAIR_RATIO = 0.85


class StructureTest(NamedTuple):
    """The evidence for clusters as a normal deviate, and whether one gradient dominates the cohort."""

    score: float
    has_gradient: bool


def judge_structure(scores: FloatArray, patients: IntArray, n_nulls: int = 100) -> StructureTest:
    """Test principal component `scores` for clusters. A patient's samples count once if they are alike.

    k-means must fit the samples better than it fits Gaussians of the same covariance. Where one component dominates,
    a flat or skewed gradient would pass that too. The samples must then also be more clumped along it than a uniform
    is, or have clusters once it is taken out. The draws are fixed, so the verdict never depends on a seed, and a
    hundred give the null's spread to 7%.
    """
    rng = np.random.default_rng(0)
    points = _without_loose_copies(scores[_independent_rows(scores[:, :MOST_COMPONENTS], patients, rng)].astype(float))
    if len(points) < SMALLEST_GROUP or not np.ptp(points, axis=0).any():
        return StructureTest(0.0, False)
    points, frame, spread = _without_outliers(points)
    score = _against_gaussian(frame, spread, n_nulls, rng)
    if len(spread) > 1 and spread[0] ** 2 < _DOMINANCE * spread[1] ** 2:
        return StructureTest(score, False)
    along = _against_uniform(frame[:, 0], n_nulls, rng)
    across = _against_gaussian(*_without_outliers(_off_curve(points, frame[:, 0]))[1:], n_nulls, rng)
    # Either may show clusters, so each gets half of the error rate.
    best = max(along, across)
    either = float(np.nan_to_num(-ndtri(min(2 * ndtr(-best), 0.5)), posinf=best))
    return StructureTest(min(score, either), True)


def _independent_rows(points: FloatArray, patients: IntArray, rng: np.random.Generator) -> list[int]:
    """One sample of each patient, and any more that differ as unrelated samples do, such as the matched normal."""
    order = rng.permutation(len(points))
    firsts = np.sort(np.unique(patients[order], return_index=True)[1])
    rows = order[firsts[:_MOST_PATIENTS]].tolist()
    if len(rows) < SMALLEST_GROUP:
        return rows
    unrelated = np.median(pdist(points[rows]))
    counted = {patients[row]: [row] for row in rows}
    for row in np.delete(order, firsts):
        if len(rows) == _MOST_PATIENTS:
            break
        own = counted[patients[row]]
        if np.linalg.norm(points[own] - points[row], axis=1).min() > unrelated:
            own.append(row)
            rows.append(row)
    return rows


def _without_loose_copies(points: FloatArray) -> FloatArray:
    """One of each two to four mutual nearest neighbours that pass the ratio test.

    They may be one tumour measured again, with too much noise for near copies. If not, the test loses a sample or two.
    """
    if len(points) < 2 * SMALLEST_GROUP:
        return points
    # Along a few dominant components unrelated samples would pair by chance, so none weighs more than the fifth.
    spreads = points.std(axis=0)
    apart = squareform(pdist(points / np.maximum(spreads, spreads[:5].min() or 1)))
    np.fill_diagonal(apart, np.inf)
    nearest = np.sort(apart)[:, : SMALLEST_GROUP - 1]
    reach = np.where(nearest[:, :-1] < _PAIR_RATIO * nearest[:, 1:], nearest[:, :-1], -1).max(axis=1)
    stands_out = apart <= reach[:, None]
    return points[~np.tril(stands_out & stands_out.T).any(axis=1)]


def _without_outliers(points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The points that are no outliers, their first components at length 1, and those components' singular values."""
    # One outlier can mask the next.
    while True:
        n_points = len(points)
        n_components = min(MOST_COMPONENTS, max(n_points // SMALLEST_GROUP, 2), points.shape[1])
        frame, spread, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        rank = max(int(np.sum(spread[:n_components] > 1e-5 * spread[0])), 1)
        frame, spread = frame[:, :rank], spread[:rank]
        # A Gaussian sample's share of a component is Beta-distributed.
        usual = betainccinv(1 / 2, (n_points - 2) / 2, _OUTLIER_CHANCE / rank)
        outlying = np.zeros(n_points, bool)
        for point, component in np.argwhere(frame**2 > usual):
            along = frame[:, component]
            outlying[point] |= np.sum(along / along[point] > _COMPANION) < SMALLEST_GROUP
        if not outlying.any() or n_points - outlying.sum() < SMALLEST_GROUP:
            return points, frame, spread
        points = points[~outlying]


def _off_curve(points: FloatArray, position: FloatArray) -> FloatArray:
    """What a smooth function of `position` leaves of `points`."""
    degree = min(_CURVE_DEGREE, len(points) // SMALLEST_GROUP)
    basis = np.linalg.qr(np.vander(position / np.abs(position).max(), degree + 1))[0]
    return points - basis @ (basis.T @ points)


def _against_gaussian(frame: FloatArray, spread: FloatArray, n_nulls: int, rng: np.random.Generator) -> float:
    if spread[0] < 1e-9:
        return 0.0
    noise = rng.standard_normal((n_nulls, *frame.shape))
    nulls = np.linalg.qr(noise - noise.mean(axis=1, keepdims=True))[0]
    frames = np.concatenate([frame[None], nulls])
    # The whitened trials show groups that a stronger gradient hides.
    trials = [(frames * spread / spread[0], (2, 3, 5)), (frames[..., :4], (2, 3, 5)), (frames, (2, 4, 8))]
    return _excess_compactness(trials, rng)


def _against_uniform(position: FloatArray, n_nulls: int, rng: np.random.Generator) -> float:
    """No gradient with one peak is more clumped than a uniform, so that is the hardest null."""
    draws = np.vstack([position, rng.random((n_nulls, len(position)))])
    draws /= draws.std(axis=1, keepdims=True)
    return _excess_compactness([(draws[..., None], (2, 3, 4))], rng)


def _excess_compactness(trials: Sequence[tuple[FloatArray, Sequence[int]]], rng: np.random.Generator) -> float:
    """By how many of the nulls' deviations k-means fits the first cohort better than the rest, over all trials."""
    # A cluster needs more than a smallest group's worth of samples to say anything.
    most = max(trials[0][0].shape[1] // (SMALLEST_GROUP + 1), 2)
    fits = [(cohorts, draw_starts(len(cohorts), k, rng)) for cohorts, ks in trials for k in ks if k <= most]
    inertias = np.empty((len(fits), 0))
    for part in slice(1 + _FIRST_NULLS), slice(1 + _FIRST_NULLS, None):
        inertias = np.hstack(
            [inertias, [least_inertias(cohorts[part], starts[part], _STEPS) for cohorts, starts in fits]]
        )
        score = float(_standardised(_standardised(-np.log(inertias + 1e-9)).mean(axis=0))[0])
        if score > _PLAIN:
            break
    return score


def _standardised(figures: FloatArray) -> FloatArray:
    nulls = figures[..., 1:]
    return (figures - nulls.mean(axis=-1, keepdims=True)) / (nulls.std(axis=-1, ddof=1, keepdims=True) + 1e-6)
