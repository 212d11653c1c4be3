import subprocess
import sys

import pytest
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from skfrna.runtime import require_memory, run_tasks, worker_count
from skfrna.runtime.blas import blas_threads, one_blas_thread
from skfrna.runtime.kernels import compiled


def test_results_keep_their_order_and_only_progress_prints(capsys):
    assert run_tasks(pow, [(n, 2) for n in range(9)], n_jobs=2) == [n * n for n in range(9)]
    assert capsys.readouterr() == ("", "")
    run_tasks(pow, [(1, 2)], n_jobs=None, progress="Squares")
    assert "Squares" in capsys.readouterr().err


def test_nested_work_keeps_to_its_share_of_cores():
    assert sum(Parallel(2)(delayed(worker_count)(-1) for _ in range(2))) <= max(cpu_count(), 2)


def test_refusal_gives_the_estimate_and_the_way_out():
    with pytest.raises(MemoryError, match=r"The job needs about 1000000\.0 GB.*Do less"):
        require_memory(1e15, "The job", "Do less.")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_a_memory_cap_counts():
    code = """
import resource, psutil
from skfrna.runtime import available_memory
from skfrna.runtime.kernels import compiled
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**8, -1))
print(available_memory())
"""
    assert 0 < int(subprocess.check_output([sys.executable, "-c", code])) <= 10**8


def test_a_kernel_works_where_it_cannot_be_cached():
    names = {}
    exec("def double(x): return 2 * x", names)  # no source file, so no folder for a cache
    assert compiled()(names["double"])(4) == 8


def test_blas_is_restored_by_the_last_to_leave():
    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == 1
        second.__exit__(None, None, None)
        assert blas_threads() == before
