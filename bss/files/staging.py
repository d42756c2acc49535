"""Writing a set of files whole or not at all."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bss.errors import BssError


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
        raise BssError(f"Cannot write {path} ({cause}); fix that or write elsewhere.") from error


def remove_leftovers(folder: Path) -> None:
    """Remove the temporary files of a killed process, and the folder if that was all it held."""
    with suppress(OSError):
        for path in folder.glob(".bss-*.part"):
            path.unlink()
        folder.rmdir()


class Stage:
    """Outputs that are being written under temporary names. Made by `staged`."""

    def __init__(self, force: bool, inputs: Iterable[Path]) -> None:
        self._force = force
        self._inputs = list(inputs)
        self._token = os.urandom(4).hex()
        self.written: dict[Path, Path] = {}  # final name to temporary, in the order of renaming
        self._prefixes: set[Path] = set()
        self._temporaries: list[Path] = []
        self._obsolete: list[Path] = []
        self._new_folders: list[Path] = []

    def claim(self, final: Path) -> None:
        """Refuse an output that may not or cannot be written, and make its folder."""
        with explained(final):
            for folder in reversed(final.parents):
                if not folder.exists():
                    folder.mkdir(parents=True, exist_ok=True)
                    self._new_folders.append(folder)
                elif not folder.is_dir():
                    raise BssError(f"Cannot write into {folder}: it is a file, so name a folder.")
            self._check(final)
            self.scratch(final).unlink()

    def supersede(self, older: Iterable[Path]) -> None:
        """Claim the results of an earlier run; those not written anew are removed at the end."""
        for path in older:
            self._check(path)
            self._obsolete.append(path)

    def scratch(self, final: Path) -> Path:
        """Make an empty hidden file beside an output. It is removed unless given to `keep`."""
        name = f"{_prefix(final)}{self._token}-{len(self._temporaries)}.part"
        self._temporaries.append(final.parent / name)
        self._prefixes.add(final.parent / _prefix(final))
        with explained(final):
            self._temporaries[-1].touch(exist_ok=False)
        return self._temporaries[-1]

    def keep(self, temporary: Path, final: Path) -> None:
        """Have a scratch file become `final` once all outputs are complete."""
        self.claim(final)
        if any(_place(final) == _place(other) for other in self.written):
            raise BssError(f"Two outputs are both named {final}; give each its own name.")
        self.written[final] = temporary

    def path(self, final: Path) -> Path:
        """Return the temporary name under which to write `final`. It ends in `.part`."""
        self.claim(final)
        temporary = self.scratch(final)
        self.keep(temporary, final)
        return temporary

    def write_bytes(self, final: Path, data: bytes) -> None:
        with explained(final), self.path(final).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def _check(self, final: Path) -> None:
        with explained(final):
            try:
                final.lstat()  # unlike `exists`, it tells of a name that the system cannot take
            except FileNotFoundError:
                return
            if final.exists() and not final.is_file():
                kind = "a folder" if final.is_dir() else "a device or pipe"
                raise BssError(f"Cannot write {final}: it is {kind}, so choose another name.")
            if any(_same_file(final, path) for path in self._inputs):
                raise BssError(f"{final} is an input and is never replaced; write elsewhere.")
        if not self._force:
            raise BssError(f"{final} exists; add --force to replace it, or write elsewhere.")
        with explained(final):
            # This changes nothing. Windows refuses it while a player has the file open, as it would
            # refuse to replace the file, after the work and with other outputs already replaced.
            final.rename(final)

    def _publish(self) -> None:
        """Safe to call again after an interruption."""
        for final, temporary in self.written.items():
            with explained(final):
                if temporary.exists():
                    temporary.replace(final)
        for path in self._obsolete:
            with explained(path):
                # On some file systems Source-1.wav is the source-1.wav that was just written.
                if not any(_same_file(path, final) for final in self.written):
                    path.unlink(missing_ok=True)

    def _finish(self) -> None:
        for final in self.written:
            self._check(final)  # another program may have written it during the work
        try:
            self._publish()
        except KeyboardInterrupt:
            self._publish()  # stopping halfway would leave new results among old ones
            raise
        for prefix in self._prefixes:  # what a killed run left
            self._temporaries.extend(prefix.parent.glob(f"{prefix.name}*.part"))

    def _tidy(self) -> None:
        for temporary in self._temporaries:
            with suppress(OSError):
                temporary.unlink()
        for folder in reversed(self._new_folders):
            with suppress(OSError):  # it holds outputs
                folder.rmdir()


def _prefix(final: Path) -> str:
    """Marks the temporary files of one output, and is short however long its name is."""
    return f".bss-{zlib.crc32(os.fsencode(final.name)):08x}-"


def _same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _place(path: Path) -> Path:
    """Names that differ only in case are one file on Windows, on macOS and on memory cards."""
    return path.parent.resolve() / path.name.casefold()


@contextmanager
def staged(
    outputs: Iterable[Path] = (), *, force: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[Stage]:
    """Give all files written through the Stage their names when the block ends without error.

    Enter it before the work: `outputs` that exist (without `force`), are among `inputs` or cannot
    be created are refused at once. Outputs whose names are known only later can still be written.
    """
    stage = Stage(force, inputs)
    try:
        for final in outputs:
            stage.claim(final)
        yield stage
        stage._finish()
    finally:
        stage._tidy()
