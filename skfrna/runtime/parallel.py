"""Run independent tasks through joblib."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import starmap
from multiprocessing.pool import ThreadPool
from typing import Any, Literal, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_info
from tqdm.auto import tqdm

Result = TypeVar("Result")


def worker_count(n_jobs: int | None) -> int:
    """The workers that `n_jobs` asks for; inside another joblib worker, no more than its share of cores."""
    backend, _ = get_active_backend()
    wanted = int(effective_n_jobs(n_jobs))
    if wanted == 1 or not backend.nesting_level:
        return wanted
    if multiprocessing.parent_process() is None:
        return 1
    # joblib hands each worker process its share as the limit of its thread pools.
    shares = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
    return min(wanted, min(shares, default=1))


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    progress: str | None = None,
    prefer: Literal["threads", "processes"] = "threads",
) -> list[Result]:
    """Call `function(*task)` for each task and return the results in order.

    Threads are the default, since the kernels release the GIL. Under ``joblib.parallel_config`` the
    tasks may run on other machines, so they return their results and write to no shared array.
    `progress` labels a progress bar; there is none without it.
    """
    n_workers = worker_count(n_jobs)
    if n_workers == 1:
        results: Iterable[Result] = starmap(function, tasks)
    else:
        backend, _ = get_active_backend(prefer=prefer)
        # The multiprocessing backend gives its results only when all are done.
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = Parallel(n_workers, prefer=prefer, return_as=return_as)
        results = parallel(delayed(function)(*task) for task in tasks)
    return list(tqdm(results, progress, len(tasks)) if progress else results)


@contextmanager
def meanwhile(work: Callable[[], Result], *, in_parallel: bool) -> Iterator[Callable[[], Result]]:
    """Yield a function that gives the result of `work`, which starts now on a thread of its own if `in_parallel`."""
    if not in_parallel:
        yield work
        return
    # Its thread is a daemon, so that an error or Ctrl-C in the caller does not wait for it.
    with ThreadPool(1) as pool:
        yield pool.apply_async(work).get
