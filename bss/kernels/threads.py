"""Spreading independent work over the cores.

Plain threads around kernels that release the GIL are safe to use from several threads and
after a fork, which none of numba's built-in threading layers is everywhere.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

T = TypeVar("T")
_limit = ContextVar("threads", default=CORES)


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Use at most `count` threads for work that the calling thread starts in this block."""
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


@lru_cache(1)
def _libraries(modules: int) -> ThreadpoolController:
    """Look for BLAS again only when imports may have loaded another."""
    return ThreadpoolController()


class _SerialBlas(ContextDecorator):
    """A context in which BLAS uses one thread, in the whole process, until the last user leaves.

    Our matrices are small. BLAS's threads would gain nothing on them, and spin on the cores that
    `spread` needs.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
                self._let_go()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()
                self._let_go()

    @staticmethod
    def _let_go() -> None:
        """threadpoolctl heeds only the last thread to set a limit, until that leaves a `with`."""
        with _libraries(len(sys.modules)).limit():
            pass


serial_blas = _SerialBlas()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process id, since a forked child inherits no threads."""
    return ThreadPoolExecutor(CORES, "bss", initializer=_limit.set, initargs=(1,))


def spread(work: Callable[..., object], count: int, *arguments: object) -> None:
    """Call `work(start, stop, *arguments)` on ranges that cover 0 to `count`, one per thread."""
    parts = max(1, min(_limit.get(), count))
    edges = [count * part // parts for part in range(parts + 1)]
    first, *rest = pairwise(edges)
    own, others = [first], []
    for part in rest:
        try:
            others.append(_pool(os.getpid()).submit(work, *part, *arguments))
        except RuntimeError:
            # Pools close as the main thread ends, though the program's other threads work on.
            if threading.current_thread() is not threading.main_thread():
                threading.main_thread().join(1)
            if threading.main_thread().is_alive():
                raise
            own.append(part)
    with limit_threads(1):
        for start, stop in own:
            work(start, stop, *arguments)
    for other in others:
        other.result()


def each_of(work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Return `work(item)` for every item, in order, made on all threads."""
    results: dict[int, T] = {}

    def some(start: int, stop: int) -> None:
        results.update((index, work(items[index])) for index in range(start, stop))

    spread(some, len(items))
    return [results[index] for index in range(len(items))]
