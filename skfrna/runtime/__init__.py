"""Cores and memory: how work is spread, and when it is refused."""

from skfrna.runtime.memory import available_memory, require_memory
from skfrna.runtime.parallel import meanwhile, run_tasks, worker_count

__all__ = ["available_memory", "meanwhile", "require_memory", "run_tasks", "worker_count"]
