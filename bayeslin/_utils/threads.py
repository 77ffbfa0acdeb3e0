"""Spreads blocks of work over the cores.

BLAS gains little from threads on cache-sized blocks, and its idle threads spin. So while bayeslin
computes, BLAS is held to one thread and the blocks run side by side on as many threads as BLAS
would have used. That is read at each call, so it respects ``OMP_NUM_THREADS`` and threadpoolctl.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from typing import Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from bayeslin._utils.arrays import slices

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_NAME = "bayeslin"
_TASKS = 16  # Fixed, so that sums are added in one order on any number of cores.
_LARGE_BLOCK = 30 << 20  # In bytes. glibc adapts to freed blocks of up to 32 MiB.


class _BlasLimit:
    """One limit shared by nested and concurrent calls, lifted when the last of them ends."""

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._threads: list[int] = []
        self.pool: ThreadPoolExecutor | None = None  # There is none on one core.
        self._cores = 1
        self._lock = threading.Lock()
        self._holders = 0
        # glibc keeps freed memory only up to twice the largest block that it has seen freed. Until
        # it has seen a large one, every temporary of every block is paged in afresh, which can
        # double a sampler's time. This block is never touched, so it costs nothing.
        np.empty(_LARGE_BLOCK, np.uint8)

    def __enter__(self) -> Self:
        with self._lock:
            if not self._holders:
                self._threads = [library.get_num_threads() for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
                self._resize(max(self._threads) if self._threads else _cores_without_blas())
            self._holders += 1
        return self

    def _resize(self, cores: int) -> None:
        if cores != self._cores:  # The old pool is idle, and its threads end when it is dropped.
            self._cores = cores
            self.pool = ThreadPoolExecutor(cores, _THREAD_NAME) if cores > 1 else None

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                for library, threads in zip(self._libraries, self._threads, strict=True):
                    library.set_num_threads(threads)


def _cores_without_blas() -> int:
    """Return the threads to use where BLAS cannot be asked, as with Apple's Accelerate."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return int(wanted) if wanted.isdecimal() else os.cpu_count() or 1


_shared = cache(_BlasLimit)
if hasattr(os, "register_at_fork"):  # A forked child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_shared.cache_clear)


@contextmanager
def computing() -> Iterator[None]:
    """Hold BLAS to one thread, and let overflow at trial points give infinities quietly."""
    with _shared(), np.errstate(all="ignore"):
        yield


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to the items, on threads unless the caller is one of them already."""
    if len(items) < 2 or threading.current_thread().name.startswith(_THREAD_NAME):
        with np.errstate(all="ignore"):
            return list(map(function, items))
    with _shared() as shared:
        quiet = np.errstate(all="ignore")(function)
        return list((shared.pool.map if shared.pool else map)(quiet, items))


def parallel_reduce(
    function: Callable[[Item], Result],
    combine: Callable[[Result, Result], Result],
    items: Sequence[Item],
) -> Result:
    """Apply `function` to the items and combine the results in order, holding few at a time."""
    tasks = [items[span] for span in slices(len(items), -(-len(items) // _TASKS))]
    return reduce(combine, parallel_map(lambda task: reduce(combine, map(function, task)), tasks))
