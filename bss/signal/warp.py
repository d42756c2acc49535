"""Reading a signal on another clock, a stretch at a time."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bss.kernels.jit import kernel
from bss.kernels.threads import spread
from bss.signal.base import Signal
from bss.signal.views import padded

_PHASES = 256
_BLOCK = 1 << 18
_WORTH_THREADS = 1 << 21  # multiplications


@dataclass(frozen=True)
class Piece:
    """Samples `start` to `stop` of a view, read from `position` onwards, `step` apart."""

    start: int
    stop: int
    position: float
    step: float

    @property
    def is_whole(self) -> bool:
        """Whether it only moves samples by a whole number of places."""
        return self.step == 1 and self.position % 1 == 0

    def inverse(self) -> "Piece":
        """Return the piece that reads the view back onto the samples that this one spans."""
        end = self.position + (self.stop - self.start) * self.step
        # Rounded outwards, so that no sample falls between two pieces that meet.
        start, stop = math.floor(self.position), math.ceil(end)
        return Piece(start, stop, self.start + (start - self.position) / self.step, 1 / self.step)


class Warped:
    """A float32 view of a signal, resampled piece by piece, with zeros outside the pieces.

    A sample does not depend on how the view is sliced, which a streaming resampler cannot offer.
    Pieces that move by whole samples are copied. `taps` is the length of the windowed sinc, in
    samples of the lower rate.
    """

    def __init__(self, signal: Signal, length: int, pieces: list[Piece], taps: int = 128) -> None:
        self.shape = (length, signal.shape[1])
        self._signal, self._pieces, self._taps = signal, pieces, taps

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        audio = np.zeros((max(stop - start, 0), self.shape[1]), np.float32)
        for piece in self._pieces:
            end = min(stop, piece.stop)
            size = int(_BLOCK / max(piece.step, 1))
            for first in range(max(start, piece.start), end, size):
                target = audio[first - start : min(first + size, end) - start]
                self._read(piece, first - piece.start, target)
        return audio

    def _read(self, piece: Piece, skip: int, target: np.ndarray) -> None:
        first = int(np.floor(piece.position + skip * piece.step))
        if piece.is_whole:
            target[:] = padded(self._signal, first, first + len(target))
            return
        table = sinc_table(self._taps, round(max(piece.step, 1), 2))
        half = table.shape[1] // 2
        last = first + int(len(target) * piece.step) + half + 3
        rows = np.ascontiguousarray(padded(self._signal, first - half, last).T)
        arguments = target, rows, table, float(piece.position), float(piece.step), skip, first - 1
        if target.size * table.shape[1] < _WORTH_THREADS:
            _interpolate(0, len(target), *arguments)
        else:
            spread(_interpolate, len(target), *arguments)


class Unwarped:
    """A signal on the clock of `original`, which `pieces` had warped to the signal's own.

    Samples of the original that no piece read stay as they were, and those not finite become 0.
    """

    def __init__(self, signal: Signal, original: Signal, pieces: list[Piece]) -> None:
        self.shape, self._original = original.shape, original
        inverse = [piece.inverse() for piece in pieces]
        self._warped = Warped(signal, original.shape[0], inverse)
        starts = [piece.start for piece in inverse]
        stops = np.maximum.accumulate([0, *(piece.stop for piece in inverse)])
        spans = np.column_stack([stops, [*starts, self.shape[0]]]).clip(0, self.shape[0])
        self.untouched = spans[spans[:, 0] < spans[:, 1]]  # (start, stop) rows

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        audio = self._warped[samples]
        for first, last in self.untouched.clip(start, stop).tolist():
            own = self._original[first:last]
            audio[first - start : last - start] = np.where(np.isfinite(own), own, 0)
        return audio


@lru_cache(maxsize=16)
def sinc_table(taps: int, stretch: float) -> np.ndarray:
    """Return a Kaiser-windowed sinc at fractional delays from 0 to 1, (phases + 1, taps)."""
    half = 4 * int(np.ceil(taps * stretch / 8))
    time = np.arange(1 - half, half + 1) - np.linspace(0, 1, _PHASES + 1)[:, None]
    window = np.i0(min(10, taps / 2) * np.sqrt(1 - (time / half) ** 2))
    table = np.sinc(time / stretch) * window
    return (table / table.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _interpolate(
    start: int,
    stop: int,
    target: np.ndarray,
    rows: np.ndarray,
    table: np.ndarray,
    position: float,
    step: float,
    skip: int,
    origin: int,
) -> None:
    """Set target[n] to the signal at position + (skip + n) step, blending two table rows."""
    taps = table.shape[1]
    for n in range(start, stop):
        place = position + (skip + n) * step
        whole = np.floor(place)
        fraction = (place - whole) * _PHASES
        phase = min(int(fraction), _PHASES - 1)
        blend = np.float32(fraction - phase)
        first = np.uint64(int(whole) - origin)
        for channel in range(rows.shape[0]):
            early = late = np.float32(0)
            for tap in range(taps):
                sample = rows[channel, first + np.uint64(tap)]
                early += sample * table[phase, tap]
                late += sample * table[phase + 1, tap]
            target[n, channel] = early + blend * (late - early)
