"""An open recording, and what its decoders share."""

import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files.staging import explained
from bss.limits import MAX_CHANNELS, MAX_RATE
from bss.signal.base import Signal

DECODE_BLOCK = 1 << 15  # samples
SPOOL_IN_MEMORY = 1 << 24  # bytes of decoded audio that are not worth a file


@dataclass(frozen=True)
class AudioFile:
    """A Signal of float32 (samples, channels) that is safe to read from any thread."""

    path: Path
    rate: int
    _samples: Signal
    track_names: tuple[str, ...]  # one for each channel; empty where the file gives none
    start: float | None = None  # the time of the first sample, in seconds since midnight
    cut: bool = False  # whether the file ends before it should
    _notes: tuple[str, ...] = ()
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._samples.shape

    @property
    def channel_names(self) -> list[str]:
        """What messages call each channel: `a.wav`, or `Boom in channel 2 of a.wav`."""
        mono, names = self.shape[1] == 1, []
        for channel, track in enumerate(self.track_names, 1):
            place = str(self.path) if mono else f"channel {channel} of {self.path}"
            names.append(f"{track} in {place}" if track else place)
        return names

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on anything amiss with the file."""
        seconds = self.shape[0] / self.rate
        cut = f"{self.path} seems to be cut short; the {seconds:.1f} s that it holds were used."
        return (*self._notes, cut) if self.cut else self._notes

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        if stop <= start:
            return np.empty((0, self.shape[1]), np.float32)
        with self._lock:
            return self._samples[start:stop]


class Spool:
    """Decoded audio, kept in a nameless file in the folder `scratch` until the stack closes."""

    def __init__(self, path: Path, scratch: Path | None, stack: ExitStack) -> None:
        folder = str(scratch or tempfile.gettempdir())
        self.shape = (0, 0)
        self._name = Path(folder, f"a decoded copy of {path.name}")
        self._store = stack.enter_context(
            tempfile.SpooledTemporaryFile(SPOOL_IN_MEMORY, dir=folder)  # noqa: SIM115
        )

    def append(self, block: np.ndarray) -> None:
        """Add float32 (samples, channels). All blocks come before the first read."""
        with explained(self._name):
            self._store.write(block.data)
        self.shape = (self.shape[0] + len(block), block.shape[1])

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        block = np.empty((stop - start, self.shape[1]), np.float32)
        self._store.seek(start * block.strides[0])
        self._store.readinto(block.data)
        return block


def check_limits(path: Path, rate: int, channels: int) -> None:
    if channels > MAX_CHANNELS:
        raise BssError(
            f"{path} has {channels} channels and the limit is {MAX_CHANNELS}; export fewer."
        )
    if rate > MAX_RATE:
        raise BssError(
            f"{path} is sampled at {rate / 1000:g} kHz and the limit is {MAX_RATE // 1000} kHz; "
            "resample it."
        )


def not_audio(path: Path) -> BssError:
    cause = "is not" if path.stat().st_size else "is empty, so not"
    return BssError(f"{path} {cause} readable as audio; copy it again or convert it.")
