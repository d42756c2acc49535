"""Finding the sources that a file or a folder holds."""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from bss.errors import BssError
from bss.files.formats import is_audio
from bss.files.manifest import read_manifest
from bss.files.reader import open_audio
from bss.files.staging import numbered_files
from bss.signal.tracks import Track

BACKGROUND = "background"  # the stem of the file for what belongs to no source


def backgrounds(folder: Path) -> list[str]:
    """Return the names that a separation's background may have in a folder, if it holds one.

    Among the user's own recordings, a file of that name is a source like any other.
    """
    renamed = any(Path(name).stem == "source-1" for name in read_manifest(folder).written)
    return [f"{BACKGROUND}.wav", f"{BACKGROUND}.flac"] if renamed or numbered_files(folder) else []


def audio_files(folder: Path) -> list[Path]:
    """Return the recordings in a folder but a background, with source-10 after source-9."""
    try:
        paths = [path for path in folder.iterdir() if is_audio(path) and not path.is_dir()]
    except OSError as error:
        raise BssError(f"Cannot read the folder {folder} ({error.strerror}); check it.") from None
    left_out = backgrounds(folder)
    if not (paths := [path for path in paths if path.name not in left_out]):
        raise BssError(f"{folder} holds no audio files; name the folder that has them.")
    return sorted(paths, key=_natural)


def _natural(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def expand_folders(paths: Sequence[Path]) -> list[Path]:
    """Return the paths with each folder replaced by the recordings in it."""
    return [file for path in paths for file in (audio_files(path) if path.is_dir() else [path])]


def open_channels(path: Path, stack: ExitStack) -> list[Track]:
    """Open each channel of a file, until the stack closes. The file's notes are logged."""
    audio = stack.enter_context(open_audio(path))
    for note in audio.notes:
        logging.getLogger("bss").warning(note)
    if audio.shape[1] == 1:
        return [Track(str(path), audio, 0, audio.rate)]
    channels = range(audio.shape[1])
    return [Track(f"channel {c + 1} of {path}", audio, c, audio.rate) for c in channels]


def open_sources(path: Path, stack: ExitStack, mixture: Path | None = None) -> list[Track]:
    """Open a file's channels, or the first channel of each file in a folder but the mixture."""
    if not path.is_dir():
        return open_channels(path, stack)
    skipped = mixture and mixture.resolve()
    files = [file for file in audio_files(path) if file.resolve() != skipped]
    return [replace(open_channels(file, stack)[0], name=str(file)) for file in files]
