"""Timing, memory and R, for every benchmark."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil


@dataclass
class Comparison:
    """One piece of work, timed here and in its peer."""

    work: str
    size: str
    ours: float
    peer_name: str
    peer: float

    def __str__(self) -> str:
        times = f"{self.ours:.3g} s | {self.peer_name} | {self.peer:.3g} s | {self.peer / self.ours:.1f}×"
        return f"| {self.work} | {self.size} | {times} |"


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest wall time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_and_peak(work: Callable[[], object]) -> tuple[float, float]:
    """The wall time of one call, and the process's largest resident memory during it, in GB."""
    process, done, peak = psutil.Process(), threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, process.memory_info().rss)
            if done.wait(0.01):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return seconds(work), peak / 1e9
    finally:
        done.set()
        watcher.join()


def r_seconds(setup: str, work: str, **matrices: np.ndarray) -> float:
    """The wall time of the R code `work`, after `setup`, with each matrix under its name."""
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, matrix in matrices.items():
            np.asarray(matrix, dtype=float).T.tofile(Path(folder, name))
            lines.append(f'{name} <- matrix(readBin("{name}", "double", {np.size(matrix)}), {len(matrix)})')
        timed = f'writeLines(format(system.time({{{work}}})[["elapsed"]]), "seconds")'
        Path(folder, "job.R").write_text("\n".join([*lines, setup, timed]))
        subprocess.run(["Rscript", "job.R"], cwd=folder, check=True, capture_output=True)
        return float(Path(folder, "seconds").read_text())
