"""A hidden list of the files that a run of bss wrote in a folder.

It tells an earlier run's results, which a new run may remove, from the user's own files. A result
that the user has changed is the user's.
"""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

MANIFEST = ".bss-manifest.json"
BATCH_MANIFEST = ".bss-batch.json"  # its name in 0.1.0, whose stamps have no inode or CRC

Stamp = dict[str, int]


def stamp(path: Path) -> Stamp:
    """Return what a file can later be recognised by."""
    status, checksum = path.stat(), 0
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    identity = {"modified": status.st_mtime_ns, "inode": status.st_ino}
    return {"bytes": status.st_size, "crc32": checksum, **identity}


def matches(path: Path, known: Stamp | None) -> bool:
    """Whether a file has the stamped content. It is read only if it was copied or touched."""
    try:
        status = path.stat()
        if not isinstance(known, dict) or status.st_size != known.get("bytes"):
            return False
        identity = known.get("modified"), known.get("inode", status.st_ino)
        untouched = identity == (status.st_mtime_ns, status.st_ino)
        return untouched or stamp(path)["crc32"] == known.get("crc32")
    except OSError:
        return False


@dataclass(frozen=True)
class Manifest:
    """Stamps by file name."""

    written: dict[str, Stamp] = field(default_factory=dict)
    replaced: dict[str, Stamp] = field(default_factory=dict)  # still there only after a kill
    recordings: dict[str, Stamp] = field(default_factory=dict)  # not results, but sound to separate
    details: dict[str, Any] = field(default_factory=dict)  # the command's own

    def results(self, folder: Path) -> dict[Path, Stamp]:
        """Return the results that are still in the folder as they were written."""
        return intact(folder, self.replaced) | intact(folder, self.written)


def intact(folder: Path, stamps: dict[str, Stamp]) -> dict[Path, Stamp]:
    """Return the files that match their stamps. No name leads out of the folder."""
    paths = sorted(folder.iterdir()) if stamps else []
    return {path: stamps[path.name] for path in paths if matches(path, stamps.get(path.name))}


def read_manifest(folder: Path) -> Manifest:
    """Return a folder's manifest. One that is missing or damaged lists nothing."""
    for name in MANIFEST, BATCH_MANIFEST:
        with suppress(OSError, ValueError, TypeError, RecursionError):
            stored = dict(json.loads((folder / name).read_bytes()))
            return Manifest(*(dict(stored.get(each.name, {})) for each in fields(Manifest)))
    return Manifest()
