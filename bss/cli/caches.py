"""Somewhere for numba and matplotlib to keep their work when there is no home folder."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path


def house_caches() -> None:
    """Name a private temporary folder in the environment, which `batch`'s workers inherit."""
    home = os.path.expanduser("~")  # noqa: PTH111 - Path.home raises for a user with no name
    if sys.platform != "win32" and not os.access(home, os.W_OK):
        import tempfile

        with suppress(OSError):
            folder = Path(tempfile.gettempdir()).resolve() / f"bss-{os.geteuid()}"
            folder.mkdir(0o700, exist_ok=True)
            if _is_private(folder, os.geteuid()):
                os.environ.setdefault("NUMBA_CACHE_DIR", str(folder / "numba"))
                os.environ.setdefault("MPLCONFIGDIR", str(folder / "matplotlib"))


def _is_private(folder: Path, user: int) -> bool:
    """Whether nobody else can enter or swap a folder. Loading compiled code from it runs that."""
    own, *above = (path.lstat() for path in (folder, *folder.parents))
    closed = stat.S_ISDIR(own.st_mode) and own.st_uid == user and not own.st_mode & 0o077
    return closed and all(
        each.st_uid in (0, user) and (not each.st_mode & 0o022 or each.st_mode & stat.S_ISVTX)
        for each in above
    )
