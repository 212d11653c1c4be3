"""Many layouts, each clustered: the runs that a consensus is made of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skfrna.cluster.consensus.clusterers import RunSettings, cluster_layout
from skfrna.cluster.embedding.geometry import GEOMETRIES
from skfrna.cluster.embedding.lanes import WIDTH
from skfrna.cluster.embedding.layout import lay_out
from skfrna.runtime import require_memory, run_tasks
from skfrna.typing import FloatArray, IntArray


class Runs(NamedTuple):
    """Layouts (runs × samples × coordinates) and their labels (runs × clusterers × samples)."""

    embeddings: FloatArray
    labels: IntArray


def run_ensemble(
    graphs: Sequence[sparse.csr_array],
    settings: RunSettings,
    n_runs: int,
    seed: int,
    n_jobs: int | None,
    progress: str | None = None,
) -> Runs:
    """Deal blocks of runs out to the graphs in turn. A run is the same however many follow it."""
    require_memory(120.0 * n_runs * graphs[0].shape[0], f"{n_runs} embeddings", "Lower n_embeddings.")
    tasks = [
        (graphs[block % len(graphs)], settings, min(WIDTH, n_runs - first), (seed, block))
        for block, first in enumerate(range(0, n_runs, WIDTH))
    ]
    blocks = run_tasks(_run_block, tasks, n_jobs=n_jobs, progress=progress)
    return Runs(*map(np.concatenate, zip(*blocks, strict=True)))


def _run_block(graph: sparse.csr_array, settings: RunSettings, n_runs: int, seed: tuple[int, int]) -> Runs:
    rng = np.random.default_rng(seed)
    embeddings = lay_out(graph, GEOMETRIES[settings.geometry], rng)[:n_runs]
    labels = [cluster_layout(points, settings, int(rng.integers(2**31))) for points in embeddings]
    return Runs(embeddings, np.array(labels, dtype=np.int32))
