"""Work on a symmetric gene-by-gene matrix, one tile of its upper triangle at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations_with_replacement, pairwise
from typing import Any, TypeVar

from joblib import parallel_config
from tqdm.auto import tqdm

from skfrna.runtime import worker_count
from skfrna.runtime.blas import blas_threads, one_blas_thread

Result = TypeVar("Result")

# Large enough for BLAS to run at full speed, small enough to share out evenly and to stop on Ctrl-C.
_TILE = 768


def gene_spans(n_genes: int) -> list[slice]:
    """Consecutive ranges of genes of about the same length."""
    n_spans = -(-n_genes // _TILE)
    step = -(-n_genes // (16 * n_spans)) * 16
    return [slice(start, stop) for start, stop in pairwise([*range(0, n_genes, step), n_genes])]


def upper_tiles(n_genes: int) -> list[tuple[slice, slice]]:
    """The rows and columns of each tile on or above the diagonal."""
    return list(combinations_with_replacement(gene_spans(n_genes), 2))


class Workers:
    """Threads that share this process's memory, whatever joblib's backend: a network is too large to send.

    With no `n_jobs` they are as many as BLAS would take.
    """

    def __init__(self, n_jobs: int | None = None, verbose: bool = False) -> None:
        with parallel_config(backend="threading"):
            self.count, self.verbose = worker_count(blas_threads() if n_jobs is None else n_jobs), verbose

    def run(self, function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], label: str) -> list[Result]:
        """Call `function(*task)` for each task. joblib would add 10 ms to each of a fit's many short stages."""
        with one_blas_thread(), ThreadPoolExecutor(self.count) as threads:
            each = threads.map if self.count > 1 and len(tasks) > 1 else map
            results = each(lambda task: function(*task), tasks)
            return list(tqdm(results, label, len(tasks)) if self.verbose and tasks else results)
