"""Work on a symmetric gene-by-gene matrix, one tile of its upper triangle at a time."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import combinations_with_replacement, pairwise
from typing import Any, NamedTuple, TypeVar

from joblib import parallel_config
from threadpoolctl import ThreadpoolController

from skfrna.runtime import run_tasks

Result = TypeVar("Result")

# Large enough for BLAS to run at full speed, small enough to share out evenly and to stop on Ctrl-C.
_TILE = 768
# Starting threads takes longer than a small job does.
_WORTH_THREADS = 4


def gene_spans(n_genes: int) -> list[slice]:
    """Consecutive ranges of genes of about the same length."""
    n_spans = -(-n_genes // _TILE)
    step = -(-n_genes // (16 * n_spans)) * 16
    return [slice(start, stop) for start, stop in pairwise([*range(0, n_genes, step), n_genes])]


def upper_tiles(n_genes: int) -> list[tuple[slice, slice]]:
    """The rows and columns of each tile on or above the diagonal."""
    return list(combinations_with_replacement(gene_spans(n_genes), 2))


class Workers(NamedTuple):
    """Threads that share this process's memory, whatever joblib's backend: a network is too large to send."""

    n_jobs: int | None = None
    verbose: bool = False

    def run(self, function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], label: str) -> list[Result]:
        """Call `function(*task)` for each task. With no `n_jobs`, on as many threads as BLAS would take."""
        blas_threads = max((library["num_threads"] for library in _blas().info()), default=1)
        # One BLAS thread per task: the sums then run in the same order for any n_jobs.
        with _blas().limit(limits=1) if blas_threads > 1 else nullcontext():
            if not tasks or (len(tasks) < _WORTH_THREADS and not self.verbose):
                return [function(*task) for task in tasks]
            with parallel_config(backend="threading"):
                n_jobs = blas_threads if self.n_jobs is None else self.n_jobs
                return run_tasks(function, tasks, n_jobs=n_jobs, progress=label if self.verbose else None)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
