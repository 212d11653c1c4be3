"""Cores and memory: how work is spread, and when it is refused."""

from skfrna.runtime.memory import available_memory, require_memory
from skfrna.runtime.parallel import run_tasks, worker_count

__all__ = ["available_memory", "require_memory", "run_tasks", "worker_count"]
