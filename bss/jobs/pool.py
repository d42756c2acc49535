"""Running independent tasks in processes of this machine, even if one of them crashes."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")
Task = Callable[[Callable[[float], None]], Result]  # called with a function that takes its progress

POLL = 0.2  # seconds between looks at the tasks' progress

_shares: Any = None  # in a worker: the share done of each task, in memory that the parent sees


class WorkerCrashed(Exception):
    """The process that ran a task died."""


def run_in_processes(
    workers: int, tasks: Mapping[Key, Task[Result]], progress: Callable[[Key, float], None]
) -> dict[Key, Result | BaseException]:
    """Return each task's result, or the error that ended it. Earlier tasks start first."""
    results: dict[Key, Result | BaseException] = {}
    while waiting := {key: task for key, task in tasks.items() if key not in results}:
        results |= _run_until_crash(workers, waiting, progress)
        # A crash ends every running task. Run alone, only the one that caused it fails again.
        for key in [key for key in waiting if key not in results][:workers]:
            results |= _run_until_crash(1, {key: tasks[key]}, progress) or {key: WorkerCrashed()}
            progress(key, 1)
    return results


def _run_until_crash(
    workers: int, tasks: Mapping[Key, Task[Result]], progress: Callable[[Key, float], None]
) -> dict[Key, Result | BaseException]:
    context = multiprocessing.get_context("spawn")  # a fork would copy locks that threads hold
    keys, shares = list(tasks), context.RawArray("d", len(tasks))
    results: dict[Key, Result | BaseException] = {}
    places, others = {}, set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, context, _start_worker, (shares,)) as pool:
        try:
            with _ctrl_c_blocked(), suppress(BrokenProcessPool):
                for place, key in enumerate(keys):
                    places[pool.submit(_call, tasks[key], place)] = place
            while places:
                running = list(places)[:workers]
                for future in wait(running, POLL, "FIRST_COMPLETED").done:
                    place, error = places.pop(future), future.exception()
                    if not isinstance(error, BrokenProcessPool):
                        results[keys[place]] = error or future.result()
                        progress(keys[place], 1)
                for future in places.keys() & running:
                    progress(keys[places[future]], shares[places[future]])
        finally:
            # Otherwise Ctrl-C would wait for the tasks, and any end for the workers' slow exit.
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
    return results


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Workers that start in this block inherit the mask, so that Ctrl-C reaches only the parent."""
    if sys.platform == "win32":
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _start_worker(shares: Any) -> None:
    global _shares
    _shares = shares
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(task: Task[Result], place: int) -> Result:
    def tell(share: float) -> None:
        _shares[place] = share

    return task(tell)
