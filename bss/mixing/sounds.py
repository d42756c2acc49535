"""The recordings that go into a mix, checked and brought to mono at one rate."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import soxr
from numpy.typing import ArrayLike, DTypeLike

from bss.errors import BssError
from bss.signal.base import Signal, blocks

_BLOCK = 1 << 18  # samples of all channels together, few enough to stay in the processor's cache


class Store(Signal, Protocol):
    """Float32 (samples, channels) that is also written a stretch at a time. An array is one."""

    def __setitem__(self, samples: slice, audio: np.ndarray, /) -> None: ...


Allocate = Callable[[int, int], Store]
"""Gives an unfilled store of (samples, channels), in memory or on disk."""


@dataclass(frozen=True)
class Sound:
    """A float32 (samples, channels) recording, and what to call it in messages."""

    name: str
    audio: Signal
    rate: int

    def read(self, samples: slice = slice(None)) -> np.ndarray:
        """Return these samples, or refuse them if any is NaN or infinite."""
        audio = self.audio[samples]
        if not np.isfinite(audio).all():
            raise BssError(
                f"{self.name} has samples that are not finite numbers; repair or replace it."
            )
        return audio


def as_numbers(value: ArrayLike, name: str, dtype: DTypeLike = float) -> np.ndarray:
    """Return an array of real numbers, or refuse, calling the value `name`."""
    with suppress(TypeError, ValueError, OverflowError):
        if not np.iscomplexobj(value):
            return np.asarray(value, dtype)
    raise BssError(f"{name} must hold only real numbers, with as many in every row.")


def stretches(signal: Signal) -> Iterator[slice]:
    """Yield slices that cover a signal in order, each of a bounded number of bytes."""
    length, channels = signal.shape
    size = max(_BLOCK // channels, 4096)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def mono(sound: Sound, allocate: Allocate) -> Store:
    """Return the mean of a sound's channels, (samples, 1)."""
    store = allocate(sound.audio.shape[0], 1)
    for samples in stretches(sound.audio):
        audio = sound.read(samples)
        store[samples] = audio.mean(axis=1, keepdims=True) if audio.shape[1] > 1 else audio
    return store


def at_rate(wave: Signal, rate: int, new_rate: int, allocate: Allocate) -> Signal:
    """Return (samples, 1) audio at another rate, with the very samples of resampling it whole."""
    if rate == new_rate:
        return wave
    length = max(1, int(wave.shape[0] * new_rate / rate + 0.5))
    store, stream, done = allocate(length, 1), soxr.ResampleStream(rate, new_rate, 1), 0
    pieces = blocks(wave, max(1, _BLOCK * rate // max(rate, new_rate)))
    while done < length:
        # The silence that follows the audio brings its end out of the filter.
        audio = stream.resample_chunk(next(pieces, np.zeros((1024, 1), np.float32)))
        audio = audio[: length - done]
        store[done : done + len(audio)] = audio
        done += len(audio)
    return store
