"""k-means on a few coordinates, from eight starts at once.

A fit of the clusterer makes thousands of small k-means fits, for which scikit-learn's takes seconds in all.
"""

from typing import NamedTuple

import numpy as np

from skfrna.cluster.embedding.lanes import WIDTH, if_less, load, spread, store
from skfrna.runtime.kernels import compiled
from skfrna.typing import FloatArray, IntArray


class KMeansFit(NamedTuple):
    """Each point's cluster, and the sum of squares about the centres."""

    labels: IntArray
    inertia: float


def k_means(points: FloatArray, k: int, rng: np.random.Generator, n_steps: int, n_starts: int = WIDTH) -> KMeansFit:
    """The best fit from `n_starts` k-means++ starts, each with `n_steps` of Lloyd's algorithm."""
    draws = draw_starts(-(-n_starts // WIDTH), k, rng)
    fits = [_best_lane(points, each, 0, n_steps, np.zeros(len(points), np.intp)) for each in draws]
    return min(fits, key=lambda fit: fit.inertia)


def k_means_from(points: FloatArray, labels: IntArray, n_steps: int) -> KMeansFit:
    """Lloyd's algorithm from the centres of `labels`, in which -1 is no cluster."""
    k = labels.max() + 1
    return _best_lane(points, np.zeros((k, WIDTH), np.float32), k, n_steps, labels)


def draw_starts(n_fits: int, k: int, rng: np.random.Generator) -> FloatArray:
    """The random numbers behind the k-means++ starts of `n_fits` fits, each of which uses its own up."""
    return rng.random((n_fits, k, WIDTH), dtype=np.float32)


def least_inertias(cohorts: FloatArray, starts: FloatArray, n_steps: int) -> FloatArray:
    """The inertia of `k_means` for each of cohorts × points × coordinates."""
    return _least_inertias(np.ascontiguousarray(cohorts, dtype=np.float32), starts, n_steps)


def _best_lane(points: FloatArray, draws: FloatArray, n_placed: int, n_steps: int, start: IntArray) -> KMeansFit:
    labels = np.repeat(start.astype(np.float32)[:, None], WIDTH, axis=1)
    inertias = _fit(np.ascontiguousarray(points, dtype=np.float32), draws, int(n_placed), n_steps, labels)
    best = inertias.argmin()
    return KMeansFit(labels[:, best].astype(np.intp), float(inertias[best]))


@compiled()
def _least_inertias(cohorts: FloatArray, draws: FloatArray, n_steps: int) -> FloatArray:
    least, labels = np.empty(len(cohorts)), np.zeros((cohorts.shape[1], WIDTH), np.float32)
    for i in range(len(cohorts)):
        least[i] = _fit(cohorts[i], draws[i], np.intp(0), n_steps, labels).min()
    return least


@compiled(error_model="numpy")
def _fit(points: FloatArray, draws: FloatArray, n_placed: int, n_steps: int, labels: FloatArray) -> FloatArray:
    """Each lane's inertia. `labels`, points × lanes, is the start if `n_placed` is k, and becomes the result."""
    (n_points, n_coordinates), k = points.shape, len(draws)
    centres, nearest = np.zeros((k, n_coordinates, WIDTH), np.float32), np.ones((n_points, WIDTH), np.float32)
    changes = np.empty(WIDTH, np.float32)
    # The first k rounds each place one more centre; the rest move them all.
    for step in range(n_placed, k + n_steps):
        if step < k:
            total, running = spread(0), spread(0)
            for i in range(n_points):
                total = total + load(nearest, i)
            target, chosen = total * load(draws, step), spread(0)
            for i in range(n_points):
                chosen = if_less(running, target, i, chosen)
                running = running + load(nearest, i)
            store(draws, step, chosen)
            for lane in range(WIDTH):
                for j in range(n_coordinates):
                    centres[step, j, lane] = points[int(draws[step, lane]), j]
        else:
            for c in range(k):
                size = spread(1e-20)
                for j in range(n_coordinates):
                    store(centres, c * n_coordinates + j, spread(0))
                for i in range(n_points):
                    offset = load(labels, i) - c
                    member = if_less(offset * offset, 0.5, 1, 0)
                    size = size + member
                    for j in range(n_coordinates):
                        row = c * n_coordinates + j
                        store(centres, row, load(centres, row) + member * points[i, j])
                for row in range(c * n_coordinates, (c + 1) * n_coordinates):
                    store(centres, row, load(centres, row) / size)
        moved = spread(0)
        for i in range(n_points):
            best, label = spread(np.inf), spread(0)
            if 0 < step < k:
                best, label = load(nearest, i), load(labels, i)
            for c in range(step if step < k else 0, min(step + 1, k)):
                squared = spread(0)
                for j in range(n_coordinates):
                    gap = load(centres, c * n_coordinates + j) - points[i, j]
                    squared = squared + gap * gap
                label, best = if_less(squared, best, c, label), if_less(squared, best, squared, best)
            change = label - load(labels, i)
            moved = moved + change * change
            store(labels, i, label)
            store(nearest, i, best)
        store(changes, 0, moved)
        if step >= k and not changes.any():
            break
    inertias = np.zeros(WIDTH)
    for i in range(n_points):
        for lane in range(WIDTH):
            inertias[lane] += nearest[i, lane]
    return inertias
