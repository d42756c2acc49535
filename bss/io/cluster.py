"""Running independent tasks on Dask, whatever happens to its workers."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed

from bss.errors import BssError

Key = TypeVar("Key")
Result = TypeVar("Result")

_LOCAL = {
    # Dask starts web servers even with no dashboard; these leave them nothing to serve.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.allowed-failures": 0,  # `run_all` does the retrying
    "distributed.scheduler.worker-ttl": None,  # a laptop may sleep in the middle of a batch
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def local_cluster(workers: int) -> Iterator[Client]:
    """Start worker processes that take one task at a time and listen on loopback only."""
    with ExitStack() as stack:
        # Dask's own files go where no other user can read or plant them.
        private = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        stack.enter_context(dask.config.set({**_LOCAL, "temporary-directory": private}))
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        cluster.sync(_close_web_server, cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


async def _close_web_server(cluster: LocalCluster) -> None:
    cluster.scheduler.http_server.stop()


@contextmanager
def remote_cluster(address: str) -> Iterator[Client]:
    """Connect to a running scheduler. Certificates for `tls://` come from Dask's configuration."""
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise BssError(
            f"Cannot reach a Dask scheduler at {address}; "
            "check the address, that it is running and, for TLS, the certificates."
        ) from error
    with client:
        if not client.nthreads():
            logging.getLogger("bss").info(f"Waiting for a worker to join {address}.")
        yield client


def run_all(
    client: Client, tasks: Mapping[Key, Callable[[], Result]]
) -> Iterator[tuple[Key, Result | Exception]]:
    """Yield each task's result, or the error that ended it, as it comes. Earlier tasks go first."""
    futures = {
        client.submit(_call, task, pure=False, priority=-place): key
        for place, (key, task) in enumerate(tasks.items())
    }
    suspects = []
    for future in as_completed(futures, loop=client.loop):
        result = _outcome(client, future)
        if isinstance(result, KilledWorker):
            suspects.append(futures[future])
        else:
            yield futures[future], result
        future.release()
    # Dask blames every task that a dead worker held. Run alone, only the guilty one fails again.
    for key in suspects:
        yield key, _outcome(client, client.submit(_call, tasks[key], pure=False))


def _call(task: Callable[[], Result]) -> Result:
    return task()


def _outcome(client: Client, future: Future) -> Any:
    try:
        return future.result()
    except Exception as error:
        if future.cancelled() or client.status != "running":
            raise BssError(
                "The Dask scheduler went away; start it and run the same command to carry on."
            ) from error
        return error
