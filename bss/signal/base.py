"""What the maths needs of a recording, whether it is in memory or on disk."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

Progress = Callable[[float], None]
"""Called now and then with the share of the work that is done, from 0 to 1."""


class Signal(Protocol):
    """Audio shaped (samples, channels) that is read a stretch at a time. An array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, samples: slice, /) -> np.ndarray: ...


def as_float(samples: np.ndarray) -> np.ndarray:
    """Return float32 samples, with integer types scaled so that their full range is -1 to 1."""
    if samples.dtype.kind not in "iu":
        with np.errstate(over="ignore"):
            return samples.astype(np.float32, copy=False)
    half = 2.0 ** (8 * samples.dtype.itemsize - 1)
    return (samples / half - (samples.dtype.kind == "u")).astype(np.float32)


def blocks(signal: Signal, size: int = 1 << 18) -> Iterator[np.ndarray]:
    """Yield the whole signal in order, at most `size` samples at a time."""
    for start in range(0, signal.shape[0], size):
        yield signal[start : start + size]


def part(progress: Progress | None, start: float, stop: float) -> Progress:
    """Return the callback for a step that takes the work from one share to another."""
    return lambda done: progress(start + (stop - start) * done) if progress else None
