"""Putting separate recorders on one timeline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bss.dsp.signal import Signal
from bss.dsp.warp import Piece, Warped


@dataclass(frozen=True)
class Recorder:
    """How one file relates to the first."""

    name: str
    rate: int
    offset: float = 0.0  # seconds by which it started later
    drift_ppm: float = 0.0  # how much faster its clock runs


@dataclass(frozen=True)
class Synchronised:
    """Several files as one recording."""

    signal: Signal  # every channel, on the first file's rate and timeline
    recorders: tuple[Recorder, ...]
    notes: tuple[str, ...]


class _Joined:
    """Signals of one length, side by side."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        self.shape = (signals[0].shape[0], sum(signal.shape[1] for signal in signals))
        self._signals = signals

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        return np.hstack([signal[samples] for signal in self._signals])


def synchronise(
    signals: Sequence[Signal], rates: Sequence[int], names: Sequence[str]
) -> Synchronised:
    """Join files on the first one's rate and timeline."""
    recorders = tuple(map(Recorder, names, rates))
    if len(signals) == 1:
        return Synchronised(signals[0], recorders, ())
    length = signals[0].shape[0]
    views = [
        Warped(signal, length, [Piece(0, length, 0, rate / rates[0])])
        for signal, rate in zip(signals, rates, strict=True)
    ]
    return Synchronised(_Joined(views), recorders, ())
