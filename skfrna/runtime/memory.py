"""Refuse work that cannot fit in memory before it starts."""

from pathlib import Path

import psutil

_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def available_memory() -> int:
    """Bytes that this process may still take, within the machine's, the container's and ``ulimit -v``."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for path in _CGROUP_LIMITS:
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            room.append(int(limit) - used.rss)
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - used.vms)
    return max(min(room), 0)


def require_memory(n_bytes: float, work: str, way_out: str) -> None:
    """Raise a `MemoryError` with the estimate and `way_out` if `work` needs more than is available."""
    if n_bytes > 1e7 and n_bytes > (available := available_memory()):
        raise MemoryError(
            f"{work} needs about {_size(n_bytes)} of memory and {_size(available)} is available. {way_out}"
        )


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
