"""How hot loops are compiled, and how their machine code is kept.

numba's own cache writes into the installation, misses an edit to a kernel that another file
inlines, numbers its files without a lock and raises on a damaged one. `_Cache` takes its place.
That uses private parts of numba, so pyproject.toml bounds the version, and tests/test_portable.py
fails if they change.
"""

import hashlib
import logging
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import event, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from platformdirs import user_cache_path

_PACKAGES = Path(__file__).parents[2]
_TOOLS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_IMPORT = re.compile(rb"^(?:from|import) (bss[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)
_CHECKSUM_BYTES = 32


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that releases the GIL, keeping the machine code on disk if possible."""
    compiled: Any = numba.njit(function, nogil=True, fastmath=True, error_model="numpy")
    compiled._cache = _Cache(function)
    return compiled


@cache
def _folder() -> Path | None:
    """Return the folder for machine code, or None if it cannot be made."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(chosen, "bss") if chosen else user_cache_path("bss", appauthor=False) / "kernels"
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)  # loading from it runs code
        return folder.absolute()
    return None


@cache
def _scan(file: Path) -> tuple[bytes, set[Path]]:
    """Return the digest of a source file, and the files of bss that it imports at its top."""
    source, modules = file.read_bytes(), []
    for package, names in _IMPORT.findall(source):
        modules += [package, *(package + b"." + name for name in re.findall(rb"\w+", names))]
    stems = [_PACKAGES.joinpath(*module.decode().split(".")) for module in modules]
    files = (path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py"))
    return hashlib.sha256(source).digest(), {path for path in files if path.is_file()}


@cache
def _source_digest(file: Path) -> str:
    """Return a digest of a file and all that it imports: the kernels and constants it can use."""
    files, waiting = {file}, [file]
    while waiting:
        imported = _scan(waiting.pop())[1] - files
        files |= imported
        waiting += imported
    return hashlib.sha256(b"".join(sorted(_scan(each)[0] for each in files))).hexdigest()


class _Cache(NullCache):
    """One file for each kernel, argument types, source and processor, led by its checksum."""

    def __init__(self, function: Any) -> None:
        self._function, self._source = function, None
        # Read now: by the first call, the file may have been edited. Typed-in code has no file.
        with suppress(OSError):
            self._source = _source_digest(Path(function.__code__.co_filename))

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        folder, function = _folder(), self._function
        if not folder or not self._source or function.__closure__:
            return None
        place = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        key = place, self._source, str(signature), codegen.magic_tuple(), _TOOLS
        return folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if path := self._path(signature, context.codegen()):
            with suppress(OSError):
                data = path.read_bytes()
                checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(code).digest():
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        # Code that holds an address, as of a large global array, is good for this process only.
        if path and not compiled.library.has_dynamic_globals:
            code = serialize.dumps(compiled._reduce())
            # A reader that meets a half-written file takes it for a miss, as it does after a crash.
            with suppress(OSError):
                path.write_bytes(hashlib.sha256(code).digest() + code)


@cache
def _announce() -> None:
    kept = (folder := _folder()) and os.access(folder, os.W_OK)
    later = "later runs start at once" if kept else "set NUMBA_CACHE_DIR to keep the result"
    logging.getLogger("bss").info(f"Compiling for this processor; {later}.")


class _Announcer(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("bss."):
            _announce()

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
