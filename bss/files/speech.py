"""Reading speech: coded files, and folders of recordings to learn from."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from bss.errors import BssError
from bss.files.reader import AudioFile, check_readable, open_audio
from bss.files.sources import backgrounds
from bss.files.tree import find_recordings
from bss.signal.base import Progress
from bss.speech.coding.stream import MAGIC, MOST_BYTES

T = TypeVar("T")


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Put a file's name before a refusal that does not hold it."""
    try:
        yield
    except BssError as error:
        raise error if str(path) in str(error) else BssError(f"{path}: {error}") from None


@contextmanager
def open_speech(path: Path, scratch: Path | None = None) -> Iterator[AudioFile]:
    """Open a recording and log its notes."""
    with open_audio(path, scratch) as audio:
        for note in audio.notes:
            logging.getLogger("bss").warning(note)
        yield audio


def read_coded(path: Path) -> bytes:
    """Return a coded file's bytes, or enough of any other file to refuse it."""
    size = check_readable(path)
    with path.open("rb") as file:
        start = file.read(len(MAGIC))
        return start + file.read(min(size, MOST_BYTES)) if start == MAGIC else start


def recordings_under(folder: Path, output: Path) -> list[Path]:
    """Return the recordings in a folder, at any depth, leaving out the folder `output`."""
    tree = find_recordings(folder, output, ignore=backgrounds)
    for problem in tree.unreadable.values():
        raise BssError(problem)
    return [folder / path for path in tree.recordings]


def recordings_among(paths: Sequence[Path], output: Path) -> list[Path]:
    """Return the paths with each folder replaced by the recordings under it."""
    return [
        file
        for path in paths
        for file in (recordings_under(path, output) if path.is_dir() else [path])
    ]


def labelled_recordings(folder: Path, output: Path) -> dict[str, list[Path]]:
    """Return the recordings under each subfolder, by its name."""
    found: dict[str, list[Path]] = {}
    for path in recordings_under(folder, output):
        label, *rest = path.relative_to(folder).parts
        if not rest:
            raise BssError(f"{path} has no label; move it into a subfolder named after its word.")
        found.setdefault(label, []).append(path)
    return found


def read_each(paths: Sequence[Path], take: Callable[[AudioFile], T], progress: Progress) -> list[T]:
    """Return what `take` makes of each recording."""
    results = []
    for path in paths:
        with open_speech(path) as audio, about(path):
            results.append(take(audio))
        progress(len(results) / len(paths))
    return results
