"""Run independent tasks through joblib."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

Result = TypeVar("Result")


def worker_count(n_jobs: int | None) -> int:
    """The workers that `n_jobs` asks for; inside another joblib worker, no more than its share of cores."""
    backend, _ = get_active_backend()
    wanted = int(effective_n_jobs(n_jobs))
    if backend.nesting_level:
        # joblib gives each worker process its share in this variable.
        return min(wanted, int(os.environ.get("OMP_NUM_THREADS", "1")))
    return wanted


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    progress: str | None = None,
    prefer: str = "threads",
) -> list[Result]:
    """Call `function(*task)` for each task and return the results in order.

    Threads are the default, since the kernels release the GIL. Under ``joblib.parallel_config`` the
    tasks may run on other machines, so they return their results and write to no shared array.
    `progress` labels a progress bar; there is none without it.
    """
    if (n_workers := worker_count(n_jobs)) == 1:
        results: Iterator[Result] = starmap(function, tasks)
    else:
        results = Parallel(n_workers, prefer=prefer, return_as="generator")(delayed(function)(*task) for task in tasks)
    return list(tqdm(results, progress, len(tasks)) if progress else results)
