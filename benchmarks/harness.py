"""Time work beside its peer at several sizes, and print the table. Peak memory is read from Linux's /proc."""

import ctypes
import gc
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow

Work = Callable[[], object]
# Short work is repeated for this long.
_REPEAT_SECONDS = 0.5


@dataclass
class Estimate:
    """A peer that reports its own time, in seconds."""

    seconds: Callable[[], float]


class Case(NamedTuple):
    """One piece of work, done here and by its best peer."""

    work: str
    ours: Work
    peer_name: str
    peer: Work | Estimate


def seconds(work: Work) -> float:
    """The shortest wall time of as many calls as fit in half a second; of three if they are under a second each."""
    times, end = [], time.perf_counter() + _REPEAT_SECONDS
    while (start := time.perf_counter()) < end or (len(times) < 3 and min(times) < 1):
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_and_peak(work: Work) -> tuple[float, float]:
    """`seconds`, and the most resident memory that the work adds to the process, in MB."""
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _peak_megabytes()
    return seconds(work), max(_peak_megabytes() - before, 0)


def extrapolated(work: Work, factor: float) -> Estimate:
    """A slow peer, timed on one part in `factor` of its job."""
    return Estimate(lambda: factor * seconds(work))


def fastest(*works: Work) -> Estimate:
    """The best of several ways to do the job."""
    return Estimate(lambda: min(map(seconds, works)))


def in_r(setup: str, work: str, factor: float = 1, **matrices: np.ndarray) -> Estimate:
    """The R code `work`, timed as `seconds` does, after `setup` and with each matrix under its name."""

    def run() -> float:
        with tempfile.TemporaryDirectory() as folder:
            lines = []
            for name, matrix in matrices.items():
                np.asarray(matrix, dtype=float).T.tofile(Path(folder, name))
                lines.append(f'{name} <- matrix(readBin("{name}", "double", {np.size(matrix)}), {len(matrix)})')
            timed = f"""
                .now <- function() as.numeric(Sys.time()); .times <- c()
                while (sum(.times) < {_REPEAT_SECONDS} || (length(.times) < 3 && min(.times) < 1)) {{
                    .start <- .now(); {{{work}}}; .times <- c(.times, .now() - .start)
                }}
                writeLines(format(min(.times)), "seconds")
            """
            Path(folder, "job.R").write_text("\n".join([*lines, setup, timed]))
            subprocess.run(["Rscript", "job.R"], cwd=folder, check=True, capture_output=True)
            return factor * float(Path(folder, "seconds").read_text())

    return Estimate(run)


def duration(time: float) -> str:
    """Two digits, with a unit."""
    return f"{float(f'{time:.2g}'):g} s" if time >= 1 else f"{float(f'{1000 * time:.2g}'):g} ms"


def ratio(times: float) -> str:
    """Rounded down, and in bold under the target of 2."""
    text = f"{int(times):,}×" if times >= 10 else f"{np.floor(10 * times) / 10}×"
    return text if times >= 2 else f"**{text}**"


def report(
    cases: Callable[..., Iterator[Case]], sizes: Sequence[tuple[int, int]], *notes: Callable[[], Iterator[str]]
) -> None:
    """Print a row for each of the `cases` and then the `notes`; given an argument, only the rows that it matches."""
    pattern = sys.argv[1] if sys.argv[1:] else ""
    cells, peaks = defaultdict(dict), {}
    for size in sizes:
        for work, ours, peer_name, peer in cases(*size):
            if not re.search(pattern, work):
                continue
            if (row := (work, peer_name)) not in cells:
                for warm_up in filter(callable, (ours, peer)):
                    warm_up()
            own, peaks[row] = seconds_and_peak(ours)
            theirs = peer.seconds() if isinstance(peer, Estimate) else seconds(peer)
            cells[row][size] = f"{duration(own)}, {ratio(theirs / own)}"
    print("| Work | Peer |", *(f"{n:,} × {width:,} |" for n, width in sizes), "Peak, MB |")
    print("|---" * (len(sizes) + 3) + "|")
    for row, by_size in cells.items():
        print("|", " | ".join([*row, *(by_size.get(size, "") for size in sizes), f"{peaks[row]:,.0f}"]), "|")
    for note in () if pattern else notes:
        print("", *note(), sep="\n", flush=True)


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
