"""BLAS's own threads, which slow small products down, and spin on after each on the cores that ``n_jobs`` wants."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (so that its BLAS is found too)
from joblib import parallel_config
from threadpoolctl import ThreadpoolController

# The setting is the whole process's, so the first to enter sets it and the last to leave puts it back.
_LOCK, _LIMIT, _entered = threading.Lock(), ExitStack(), 0


def blas_threads() -> int:
    """The number of threads that BLAS is set to use."""
    return max((library["num_threads"] for library in _libraries().info()), default=1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread meanwhile. Its sums then run in the same order on any number of cores."""
    global _entered
    with _LOCK:
        if not _entered:
            _LIMIT.enter_context(_libraries().limit(limits=1))
        _entered += 1
    try:
        yield
    finally:
        with _LOCK:
            _entered -= 1
            if not _entered:
                _LIMIT.close()


@contextmanager
def cores_for_threads() -> Iterator[None]:
    """Meanwhile tasks run in threads, whatever joblib's backend, and BLAS leaves the cores to them."""
    with one_blas_thread(), parallel_config(backend="threading"):
        yield


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
