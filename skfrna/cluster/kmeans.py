"""k-means on a few coordinates, from eight starts at once."""

from typing import NamedTuple

import numpy as np

from skfrna.cluster.lanes import WIDTH, if_less, load, spread, store
from skfrna.runtime.kernels import compiled


class KMeansFits(NamedTuple):
    """Each start's labels (starts × samples) and sum of squares about the centres."""

    labels: np.ndarray
    inertia: np.ndarray


def k_means(points: np.ndarray, k: int, rng: np.random.Generator, n_steps: int) -> KMeansFits:
    """`WIDTH` fits, each from its own k-means++ start, with `n_steps` of Lloyd's algorithm."""
    points = np.ascontiguousarray(points, dtype=np.float32)
    centres = np.zeros((k, points.shape[1], WIDTH), np.float32)
    labels, nearest = np.ones((2, len(points), WIDTH), np.float32)
    _fit(points, rng.random((k, WIDTH), dtype=np.float32), n_steps, centres, labels, nearest)
    return KMeansFits(labels.T.astype(np.intp), nearest.sum(axis=0, dtype=float))


@compiled(error_model="numpy")
def _fit(
    points: np.ndarray, draws: np.ndarray, n_steps: int, centres: np.ndarray, labels: np.ndarray, nearest: np.ndarray
) -> None:
    (n_points, n_coordinates), k = points.shape, len(centres)
    # The first k rounds each place one more centre; the rest move them all.
    for step in range(k + n_steps):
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
            store(labels, i, label)
            store(nearest, i, best)
