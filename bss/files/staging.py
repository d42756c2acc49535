"""Writing a set of files whole or not at all, one run at a time, harming none of the user's."""

import errno
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from bss.errors import BssError
from bss.files.manifest import (
    BATCH_MANIFEST,
    MANIFEST,
    Manifest,
    Stamp,
    intact,
    matches,
    read_manifest,
    stamp,
)
from bss.files.text import to_json


def numbered_files(folder: Path, stem: str = "source") -> list[Path]:
    """Return the audio files STEM-1, STEM-2... that are in a folder, in any output format."""
    pattern = re.compile(rf"{re.escape(stem)}-[1-9]\d*\.(wav|flac)")
    with explained(folder):
        paths = list(folder.iterdir()) if folder.is_dir() else []
    return sorted(path for path in paths if pattern.fullmatch(path.name.lower()))


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a sentence."""
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise BssError(
                f"Cannot write {path}: the disk is full or allows no more ({cause}); "
                "free space or write elsewhere."
            ) from error
        raise BssError(f"Cannot write {path} ({cause}); fix that or write elsewhere.") from error


class Stage:
    """Outputs that are being written under temporary names. Made by `staged`."""

    def __init__(self, force: bool, inputs: Iterable[Path], replaceable: Iterable[Path]) -> None:
        self.written: dict[Path, Path] = {}  # final name to temporary, in the order of renaming
        self.details: dict[str, Any] = {}  # goes into the manifests
        self._force, self._replaceable = force, set(replaceable)
        self._inputs = {_identity(path) for path in inputs} - {None}
        self._claimed: set[Path] = set()
        self._folders: dict[Path, Path | None] = {}  # each held folder, and this run's recording
        self._stale: dict[Path, Stamp] = {}
        self._lookalikes: list[Path] = []
        self._in_place: list[Path] = []
        self._locked: set[Path] = set()
        self._cleanup = ExitStack()
        self._scratches = 0

    def hold(self, folder: Path, *, recording: Path | None = None) -> None:
        """Make a folder this run's, and list in its manifest whatever the run writes there.

        An earlier run's results are refused without `force`, and with it removed at the end.
        `recording` names an output that is sound to separate, not a result. It never goes stale:
        only a later recording of the same stem removes it.
        """
        self._lock(folder / MANIFEST, folder)
        remove_leftovers(folder)
        manifest = read_manifest(folder)
        earlier = manifest.results(folder)
        if recording:
            kept = intact(folder, manifest.recordings)
            earlier |= {path: kept[path] for path in kept if path.stem == recording.stem}
        for path, known in earlier.items():
            if _identity(path) not in self._inputs:
                self._check(path)
                self._stale[path] = known
        self._folders[folder] = recording

    def claim(self, final: Path) -> None:
        """Refuse an output that may not or cannot be written, make its folder, and lock it."""
        self._lock(final, final)
        self._check(final)

    def supersede(self, lookalikes: Iterable[Path]) -> None:
        """Refuse, without `force`, files that would pass for this run's results.

        One that is neither written anew nor in a manifest may be the user's: it stays, with a note.
        """
        for path in lookalikes:
            self._check(path)
            self._lookalikes.append(path)

    def scratch(self, final: Path) -> Path:
        """Make an empty hidden file beside an output. It is removed unless given to `keep`."""
        self._lock(final, final)
        self._scratches += 1
        temporary = Path(f"{_hidden(final)}-{os.getpid()}-{self._scratches}.part")
        self._cleanup.callback(_discard, temporary)
        with explained(final):
            temporary.touch(exist_ok=False)
        return temporary

    def keep(self, temporary: Path, final: Path) -> None:
        """Have a scratch file become `final` once all outputs are complete."""
        self.claim(final)
        # Names that differ only in case are one file on Windows, on macOS and on memory cards.
        place = final.parent.resolve() / final.name.casefold()
        if place in self._claimed:
            raise BssError(f"Two outputs are both named {final}; give each its own name.")
        self._claimed.add(place)
        self.written[final] = temporary

    def path(self, final: Path) -> Path:
        """Return the temporary name under which to write `final`. It ends in `.part`."""
        temporary = self.scratch(final)
        self.keep(temporary, final)
        return temporary

    def write_bytes(self, final: Path, data: bytes) -> None:
        with explained(final), self.path(final).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def start_in_place(self, finals: Iterable[Path]) -> None:
        """Remove these outputs and stale results now: the caller writes under the final names.

        That is for a take, which must outlive a failure. Call `publish` however it ends.
        """
        for final in finals:
            self.claim(final)
            with explained(final):
                final.unlink(missing_ok=True)  # truncating would empty other links to it too
            self._in_place.append(final)
        self._remove_stale()

    def publish(self) -> None:
        """Give what is written its final names. `staged` does this if its block ends well."""
        if not self.written and not self._in_place:
            return
        for final in self.written:
            self._check(final)  # another program may have written it during the work
        # The manifests take their names first, so that no kill leaves a result unlisted.
        renames = {folder / MANIFEST: self._manifest(folder) for folder in self._folders}
        renames |= self.written
        try:
            self._rename(renames)
        except KeyboardInterrupt:
            self._rename(renames)  # stopping halfway would leave new results among old ones
            raise
        ours = {None, *map(_identity, [*self.written, *self._in_place])}
        if left := [str(path) for path in self._lookalikes if _identity(path) not in ours]:
            logging.getLogger("bss").warning(
                f"Not from this run, and kept since it may be your own: {', '.join(left)}."
            )
        self.written, self._in_place = {}, []

    def _manifest(self, folder: Path) -> Path:
        """Write a held folder's new manifest, and return its temporary name."""
        temporary, recording = self.scratch(folder / MANIFEST), self._folders[folder]
        files = {path: path for path in self._in_place if path.exists()} | self.written
        here = {path: files[path] for path in files if path.parent.samefile(folder)}
        with explained(folder):
            written = {final.name: stamp(now) for final, now in here.items()}
            recordings = read_manifest(folder).recordings
            if recording and recording in here:
                recordings[recording.name] = written.pop(recording.name)
            replaced = {p.name: known for p, known in self._stale.items() if p.parent == folder}
            manifest = Manifest(written, replaced, recordings, self.details)
            temporary.write_text(to_json(manifest), encoding="ascii")
        return temporary

    def _rename(self, renames: dict[Path, Path]) -> None:
        """Safe to call again after an interruption."""
        for final, temporary in renames.items():
            with explained(final):
                if temporary.exists():
                    temporary.replace(final)
        # On some file systems Source-1.wav is the source-1.wav that was just written.
        self._remove_stale(spared=renames)
        for folder in self._folders:
            _discard(folder / BATCH_MANIFEST)

    def _remove_stale(self, spared: Iterable[Path] = ()) -> None:
        new = set(map(_identity, spared))
        for path, known in self._stale.items():
            if _identity(path) not in new and matches(path, known):
                with explained(path):
                    path.unlink()
        self._stale = {}

    def _lock(self, final: Path, shown: Path) -> None:
        """Make the folder of an output, and keep other runs from that name until this one ends."""
        with explained(shown):
            for folder in reversed(final.parents):
                if not folder.exists():
                    folder.mkdir(parents=True, exist_ok=True)
                    self._cleanup.callback(_discard, folder)
                elif not folder.is_dir():
                    raise BssError(f"Cannot write into {folder}: it is a file, so name a folder.")
            hidden = _hidden(final.parent.resolve() / final.name)
            if hidden in self._locked:
                return
            if not self._cleanup.enter_context(_locked(hidden)):
                raise BssError(
                    f"Another run of bss is writing {shown}; wait for it, or write elsewhere."
                )
            self._locked.add(hidden)

    def _check(self, final: Path) -> None:
        with explained(final):
            try:
                final.lstat()  # unlike `exists`, it tells of a name that the system cannot take
            except FileNotFoundError:
                return
            if final.exists() and not final.is_file():
                kind = "a folder" if final.is_dir() else "a device or pipe"
                raise BssError(f"Cannot write {final}: it is {kind}, so choose another name.")
            if _identity(final) in self._inputs:
                raise BssError(f"{final} is an input and is never replaced; write elsewhere.")
            if not (self._force or final in self._replaceable or final in self._in_place):
                raise BssError(f"{final} exists; add --force to replace it, or write elsewhere.")
            # This changes nothing. Windows refuses it while a player has the file open, as it would
            # refuse to replace the file, after the work and with other outputs already replaced.
            final.rename(final)


@contextmanager
def staged(
    outputs: Iterable[Path] = (),
    *,
    force: bool = False,
    inputs: Iterable[Path] = (),
    replaceable: Iterable[Path] = (),
) -> Iterator[Stage]:
    """Give all files written through the Stage their names when the block ends without error.

    Enter it before the work: `outputs` that exist (without `force`, unless `replaceable`), are
    among `inputs`, cannot be created or are being written by another run are refused at once.
    Outputs whose names are known only later can still be written. A command that fills a folder
    with results also calls `Stage.hold`.
    """
    stage = Stage(force, inputs, replaceable)
    with stage._cleanup:
        for final in outputs:
            stage.claim(final)
        yield stage
        stage.publish()


def remove_leftovers(folder: Path) -> None:
    """Remove the locks and temporary files of killed runs. A running one keeps its own."""
    for lock in folder.glob(".bss-????????.lock"):
        with suppress(OSError), _locked(lock.with_suffix("")):
            pass


@contextmanager
def _locked(hidden: Path) -> Iterator[bool]:
    """Yield whether the lock on an output was free; if so, hold it and remove a killed run's files.

    The system frees the lock of a process that dies.
    """
    import portalocker

    with ExitStack() as stack:
        try:
            stack.enter_context(portalocker.TemporaryFileLock(f"{hidden}.lock"))
        except portalocker.AlreadyLocked:
            free = False
        except portalocker.LockException:  # some network file systems have no locks
            free = True
            stack.callback(_discard, Path(f"{hidden}.lock"))
        else:
            free = True
            for temporary in hidden.parent.glob(f"{hidden.name}-*.part"):
                _discard(temporary)
        yield free


def _hidden(final: Path) -> Path:
    """Return the stem of an output's lock and temporary files, which is short whatever its name."""
    return final.parent / f".bss-{zlib.crc32(os.fsencode(final.name.casefold())):08x}"


def _discard(path: Path) -> None:
    """Remove a file or an empty folder, if it is there and may be removed."""
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()


def _identity(path: Path) -> tuple[int, int] | None:
    """Return what all names of one file share, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
