"""How hot loops are compiled, and how their machine code is kept."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# numba renews a kernel when the kernel's own file changes, but not when one that it inlines does.
# This changes with each installation, and with each edit of the file that most kernels inline.
_INSTALLED = int(Path(__file__).with_name("simd.py").stat().st_mtime)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that releases the GIL, keeping the machine code on disk if possible."""
    compiled: Any = numba.njit(function, nogil=True, fastmath=True, error_model="numpy")
    # No folder can be written, compiling is switched off, or numba keeps its files another way.
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
        compiled._cache._cache_file = _Labelled(compiled._cache._cache_file)
    return compiled


class _Labelled:
    """numba's files for one kernel, each holding what it was compiled for.

    numba numbers them without a lock. Processes that compile at once for different types or
    processors, as a cluster's workers do, can leave one's code under the other's number.
    """

    def __init__(self, files: Any) -> None:
        self._files = files

    def save(self, key: object, code: object) -> None:
        label = key, _INSTALLED
        with suppress(OSError):  # a full disk only costs the next run some time
            self._files.save(label, (label, code))

    def load(self, key: object) -> object:
        label, code = self._files.load((key, _INSTALLED)) or (None, None)
        return code if label == (key, _INSTALLED) else None


@cache
def _announce(kept: bool) -> None:
    later = "later runs start at once" if kept else "set NUMBA_CACHE_DIR to keep the result"
    logging.getLogger("bss").info(f"Compiling for this processor; {later}.")


class _Announcer(event.Listener):
    def on_start(self, started: event.Event) -> None:
        compiled = started.data["dispatcher"]
        if compiled.py_func.__module__.startswith("bss."):
            _announce(compiled.stats.cache_path is not None)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
