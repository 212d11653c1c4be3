"""Work on a symmetric gene-by-gene matrix, one tile of its upper triangle at a time."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement, pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from skfrna.runtime import run_tasks
from skfrna.runtime.blas import blas_threads, cores_for_threads

if TYPE_CHECKING:
    import torch

Result = TypeVar("Result")

# Large enough for BLAS to run at full speed, small enough to share out evenly and to stop on Ctrl-C.
_TILE = 768
# The float32 values in a cache line.
_ALIGNMENT = 16


def gene_spans(n_genes: int) -> list[slice]:
    """Consecutive ranges of genes of about the same length."""
    n_spans = -(-n_genes // _TILE)
    step = -(-n_genes // (_ALIGNMENT * n_spans)) * _ALIGNMENT
    return [slice(start, stop) for start, stop in pairwise([*range(0, n_genes, step), n_genes])]


def upper_tiles(n_genes: int) -> list[tuple[slice, slice]]:
    """The rows and columns of each tile on or above the diagonal."""
    return list(combinations_with_replacement(gene_spans(n_genes), 2))


class Workers(NamedTuple):
    """What does the work: `n_jobs` threads and, for the large products, a torch `device` in NumPy's place."""

    n_jobs: int = 1
    verbose: bool = False
    device: "torch.device | None" = None

    def run(self, function: Callable[..., Result], tasks: Sequence[tuple[object, ...]], label: str) -> list[Result]:
        """Call `function(*task)` for each task, in threads whatever joblib's backend: they share one matrix."""
        n_jobs = self.n_jobs if len(tasks) > 1 else 1
        with cores_for_threads():
            return run_tasks(function, tasks, n_jobs=n_jobs, progress=label if self.verbose and tasks else None)


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs`, or by default as many threads as BLAS would take."""
    return blas_threads() if n_jobs is None else n_jobs
