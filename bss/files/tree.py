"""Finding the recordings in a folder tree."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from bss.errors import BssError
from bss.files.formats import is_audio


@dataclass(frozen=True)
class Tree:
    """What a folder holds, by paths relative to it."""

    recordings: list[Path] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)  # files that are not named like audio
    unreadable: dict[Path, str] = field(default_factory=dict)  # folders, each with a sentence


def find_recordings(
    folder: Path, output: Path, *, ignore: Callable[[Path], Collection[str]] = lambda _: ()
) -> Tree:
    """Walk a folder, following links, but not into `output`, hidden names or loops.

    `ignore` is given each folder, and returns the names to leave out there.
    """
    if not os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir raises where access is denied
        cause = "is not a folder" if os.path.lexists(folder) else "does not exist"
        raise BssError(f"{folder} {cause}; name a folder of recordings.")
    results = _real(output)
    if _real(folder) == results:
        raise BssError(f"{output} is the folder of recordings itself; write into another.")

    tree, waiting = Tree(), [(Path(), [_real(folder)])]
    while waiting:
        here, trail = waiting.pop()
        try:
            names = [path.name for path in (folder / here).iterdir()]
        except OSError as error:
            tree.unreadable[here] = (
                f"Cannot look into {folder / here} ({error.strerror}); check its permissions."
            )
            continue
        ours = ignore(folder / here)
        for name in (name for name in names if not name.startswith(".") and name not in ours):
            path = here / name
            if not os.path.isdir(folder / path):  # noqa: PTH112
                (tree.recordings if is_audio(path) else tree.ignored).append(path)
                continue
            real = _real(folder / path)
            if real != results and not any(step.is_relative_to(real) for step in trail):
                waiting.append((path, [*trail, real]))
    if not tree.recordings:
        problem = f"{folder} holds no audio files; name a folder of recordings."
        raise BssError(next(iter(tree.unreadable.values()), problem))
    tree.recordings.sort()
    tree.ignored.sort()
    return tree


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
