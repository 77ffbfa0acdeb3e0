"""Compiles a function with Numba. Importing this loads Numba."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit` with these options, caching the machine code wherever it can be kept."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # A read-only install with no home folder has nowhere to cache.
            return numba.njit(nogil=True, **options)(function)

    return decorate
