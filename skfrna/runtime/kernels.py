"""Compile a kernel. It is kept out of the package's namespace, so that only its users import numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` without the GIL, and cached on disk wherever a folder can be written."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # The install and the home folder are both read-only, as in many containers.
            return njit(nogil=True, **options)(function)

    return decorate
