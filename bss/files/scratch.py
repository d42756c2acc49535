"""Room on disk for audio that is too long to hold in memory."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bss.files.staging import explained

_SAMPLE_BYTES = 4


@dataclass(frozen=True)
class DiskArray:
    """Float32 (samples, channels) in a part of a file, read and written a stretch at a time."""

    shape: tuple[int, int]
    _file: BinaryIO
    _offset: int

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        audio = np.empty((self._seek(samples), self.shape[1]), np.float32)
        self._file.readinto(audio.data)  # type: ignore[attr-defined]
        return audio

    def __setitem__(self, samples: slice, audio: np.ndarray, /) -> None:
        self._seek(samples)
        self._file.write(np.ascontiguousarray(audio, np.float32).data)

    def _seek(self, samples: slice) -> int:
        """Go to the first of these samples, and return how many they are."""
        start, stop, _ = samples.indices(self.shape[0])
        self._file.seek(self._offset + start * self.shape[1] * _SAMPLE_BYTES)
        return max(stop - start, 0)


@contextmanager
def scratch_space(output: Path) -> Iterator[Callable[[int, int], DiskArray]]:
    """Yield a function of (samples, channels) that gives an unfilled array, for one thread.

    All share one nameless file beside `output`, since the system's temporary folder may be memory.
    """
    size = 0

    def allocate(samples: int, channels: int) -> DiskArray:
        nonlocal size
        offset, size = size, size + samples * channels * _SAMPLE_BYTES
        return DiskArray((samples, channels), file, offset)

    with explained(output), tempfile.TemporaryFile(dir=output.parent) as file:
        yield allocate
