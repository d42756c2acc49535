"""How hot loops are compiled."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import event


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that releases the GIL, keeping the machine code on disk if possible."""
    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # a read-only install with no home folder has nowhere to keep it
        return numba.njit(function, **options)


@cache
def _announce() -> None:
    logging.getLogger("bss").info("Compiling for this processor; later runs start at once.")


class _Announcer(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("bss."):
            _announce()

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
