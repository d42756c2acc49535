"""Reading speech: coded files, and folders of recordings to learn from."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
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
    groups: dict[str, list[Path]] = {}
    for path in recordings_under(folder, output):
        label, *rest = path.relative_to(folder).parts
        if not rest:
            raise BssError(f"{path} has no label; move it into a subfolder named after its word.")
        groups.setdefault(label, []).append(path)
    return groups


def recordings_with_labels(
    path: Path, labels: Collection[str], output: Path
) -> list[tuple[Path, str | None]]:
    """Return the recordings at a path, each with the name of the folder that labels it, if any.

    A folder labels its recordings if it is named after a label, or lies beside one that is.
    """
    if not path.is_dir():
        return [(path, None)]
    files = recordings_under(path, output)
    folders = (file.parent.relative_to(path).parts for file in files)
    names = [parts[0] if parts else None for parts in folders]
    if not any(name in labels for name in names):
        own = path.resolve().name
        names = [own if own in labels else None] * len(files)
    return list(zip(files, names, strict=True))


def read_each(paths: Sequence[Path], take: Callable[[AudioFile], T], progress: Progress) -> list[T]:
    """Return what `take` makes of each recording."""
    results = []
    for path in paths:
        with open_speech(path) as audio, about(path):
            results.append(take(audio))
        progress(len(results) / len(paths))
    return results
