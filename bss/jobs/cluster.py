"""Running independent tasks on Dask, whatever happens to its workers."""

import asyncio
import logging
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any, TypeVar
from uuid import uuid4

import dask
from distributed import (
    Client,
    Future,
    KilledWorker,
    LocalCluster,
    Security,
    as_completed,
    get_worker,
)
from distributed.comm import connect
from distributed.utils import silence_logging_cmgr

from bss.errors import BssError
from bss.signal.base import Progress

Key = TypeVar("Key")
Result = TypeVar("Result")

TELL_EVERY = 1.0  # seconds between a task's reports of progress

_LOCAL = {
    # Dask starts web servers even with no dashboard; these leave them nothing to serve.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.allowed-failures": 0,  # `run_all` does the retrying
    "distributed.scheduler.worker-ttl": None,  # a laptop may sleep in the middle of a batch
    "distributed.worker.profile.enabled": False,
    # Dask's default has every large array fetched anew from the system, which slows separating.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@contextmanager
def local_cluster(workers: int) -> Iterator[Client]:
    """Start worker processes that take one task at a time and listen on loopback only."""
    with ExitStack() as stack:
        # Dask's own files go where no other user can read or plant them.
        private = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        stack.enter_context(dask.config.set({**_LOCAL, "temporary-directory": private}))
        with _interrupts_held():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                security=True,  # a key made for this run, or any user here could run code as us
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
            stack.callback(cluster.sync, _stop_workers, cluster)
            cluster.sync(_close_web_server, cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield client


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C and its like until the block ends: a half-started cluster cannot be closed.

    Threads and processes started in the block stay deaf to Ctrl-C, so that it reaches only us.
    """
    stops = [s for s in signal.valid_signals() if signal.getsignal(s) is signal.default_int_handler]
    caught = []
    with ExitStack() as undo:
        for stop in stops:
            signal.signal(stop, lambda number, _: caught.append(number))
            undo.callback(signal.signal, stop, signal.default_int_handler)
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # starting it later would lift the mask
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if caught:
        raise KeyboardInterrupt


async def _close_web_server(cluster: LocalCluster) -> None:
    cluster.scheduler.http_server.stop()


async def _stop_workers(cluster: LocalCluster) -> None:
    """Dask would wait several seconds for a task whose result is no longer wanted."""
    closing = [nanny.close(timeout=1) for nanny in cluster.workers.values()]
    await asyncio.gather(*closing, return_exceptions=True)


@contextmanager
def remote_cluster(address: str) -> Iterator[Client]:
    """Connect to a running scheduler. Certificates for `tls://` come from Dask's configuration."""
    try:
        # A Client that fails to connect holds up the end of the program, so try without one.
        asyncio.run(_knock(address))
    except (OSError, ValueError, TypeError) as error:
        raise BssError(
            f"Cannot reach a Dask scheduler at {address}; "
            "check the address, that it is running and, for TLS, the certificates."
        ) from error
    with silence_logging_cmgr(logging.CRITICAL), Client(address, set_as_default=False) as client:
        if not client.nthreads():
            logging.getLogger("bss").info(f"Waiting for a worker to join {address}.")
        yield client


async def _knock(address: str) -> None:
    link = await connect(address, **Security().get_connection_args("client"))
    await link.close()


def run_all(
    client: Client,
    tasks: Mapping[Key, Callable[[Progress], Result]],
    progress: Callable[[Key, float], None],
) -> dict[Key, Result | Exception]:
    """Return each task's result, or the error that ended it. Earlier tasks start first.

    A task is called with a function that takes the share of it done, and `progress` hears of that.
    """
    keys, topic = list(tasks), f"bss-{uuid4()}"
    client.subscribe_topic(topic, lambda event: progress(keys[event[1][0]], event[1][1]))

    def submit(place: int) -> Future:
        return client.submit(_call, tasks[keys[place]], topic, place, pure=False, priority=-place)

    places = {submit(place): place for place in range(len(keys))}
    results, suspects = {}, []
    for future in as_completed(places, loop=client.loop):
        key = keys[places[future]]
        results[key] = _outcome(client, future)
        future.release()
        if isinstance(results[key], KilledWorker):
            suspects.append(places[future])
        else:
            progress(key, 1)
    # Dask blames every task that a dead worker held. Run alone, only the guilty one fails again.
    for place in suspects:
        results[keys[place]] = _outcome(client, submit(place))
        progress(keys[place], 1)
    return results


def _call(task: Callable[[Progress], Result], topic: str, place: int) -> Result:
    worker, told = get_worker(), time.monotonic()

    def tell(share: float) -> None:
        nonlocal told
        if time.monotonic() - told >= TELL_EVERY:
            told = time.monotonic()
            worker.log_event(topic, [place, float(share)])

    return task(tell)


def _outcome(client: Client, future: Future) -> Any:
    try:
        return future.result()
    except Exception as error:
        if future.cancelled() or client.status != "running":
            raise BssError(
                "The Dask scheduler went away; start it and run the same command to carry on."
            ) from error
        return error
