"""Running independent tasks on a Dask cluster, whatever happens to its workers."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker, Security, as_completed, get_worker
from distributed.comm import connect
from distributed.utils import silence_logging_cmgr

from bss.errors import BssError
from bss.jobs.pool import Key, Result, Task, WorkerCrashed

TELL_EVERY = 1.0  # seconds between a task's reports of progress


def run_on_cluster(
    address: str, tasks: Mapping[Key, Task[Result]], progress: Callable[[Key, float], None]
) -> dict[Key, Result | BaseException]:
    """Return each task's result, or the error that ended it. Earlier tasks start first."""
    with _connected(address) as client:
        return _run_all(client, tasks, progress)


@contextmanager
def _connected(address: str) -> Iterator[Client]:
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


def _run_all(
    client: Client, tasks: Mapping[Key, Task[Result]], progress: Callable[[Key, float], None]
) -> dict[Key, Result | BaseException]:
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
        if isinstance(results[key], WorkerCrashed):
            suspects.append(places[future])
        else:
            progress(key, 1)
    # Dask blames every task that a dead worker held. Run alone, only the guilty one fails again.
    for place in suspects:
        results[keys[place]] = _outcome(client, submit(place))
        progress(keys[place], 1)
    return results


def _call(task: Task[Result], topic: str, place: int) -> Result:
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
        return WorkerCrashed() if isinstance(error, KilledWorker) else error
