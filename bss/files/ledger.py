"""A hidden record of the files that `batch` wrote in a folder, and of what it made them from.

It tells finished work from unfinished, and our own files, which may be replaced, from the user's.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bss.errors import BssError
from bss.files.staging import Stage, explained, staged
from bss.files.text import to_json

LEDGER = ".bss-batch.json"

Stamp = dict[str, Any]


def stamp(path: Path) -> Stamp:
    """Return what a file can later be recognised by."""
    status = path.stat()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"bytes": status.st_size, "modified": status.st_mtime_ns, "sha256": digest}


def matches(path: Path, known: Stamp | None) -> bool:
    """Whether a file is the one stamped. It is read only if its date has changed, as in a copy."""
    try:
        status = path.stat()
        if known is None or status.st_size != known["bytes"]:
            return False
        return status.st_mtime_ns == known["modified"] or stamp(path)["sha256"] == known["sha256"]
    except OSError:
        return False


@dataclass(frozen=True)
class Ledger:
    written: dict[str, Stamp] = field(default_factory=dict)
    replaced: dict[str, Stamp] = field(default_factory=dict)  # still there after an untimely kill
    details: dict[str, Any] = field(default_factory=dict)

    def owns(self, path: Path) -> bool:
        return any(matches(path, known.get(path.name)) for known in (self.written, self.replaced))


def read_ledger(folder: Path) -> Ledger:
    """Return a folder's ledger; one that is missing or spoilt vouches for nothing."""
    try:
        return Ledger(**json.loads((folder / LEDGER).read_bytes()))
    except (OSError, ValueError, TypeError):
        return Ledger()


def refuse_foreign(paths: Iterable[Path]) -> None:
    for path in paths:
        raise BssError(
            f"{path} was written or changed by something other than batch; "
            "move it away, or add --force to replace it."
        )


@contextmanager
def recorded(
    folder: Path, older: Iterable[Path], details: dict[str, Any], inputs: Iterable[Path] = ()
) -> Iterator[Stage]:
    """Like `staged` with force, and the ledger gets what was written and, as it then is, `details`.

    The ledger takes its name before the outputs do, so no kill leaves an output that it lacks.
    """
    with staged(force=True, inputs=inputs) as stage:
        record = stage.path(folder / LEDGER)
        yield stage
        with explained(folder):
            written = {
                final.name: stamp(temporary)
                for final, temporary in stage.written.items()
                if temporary != record
            }
            replaced = {path.name: stamp(path) for path in older if path.is_file()}
            record.write_text(to_json(Ledger(written, replaced, details)), encoding="ascii")
