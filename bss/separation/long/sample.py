"""Pieces of a scene, joined into one clip at the search's rate."""

from dataclasses import dataclass

import numpy as np

from bss.separation.long import sampling
from bss.separation.long.scan import Scan
from bss.signal.base import Signal
from bss.signal.resample import resample

Array = np.ndarray


@dataclass(frozen=True)
class Sample:
    audio: Array
    rate: float
    joins: Array  # where its runs start and end
    cells: Array  # of the scan, that it holds whole
    starts: Array  # of those cells, in its own samples
    cell: int  # and their length

    @classmethod
    def of(
        cls, signal: Signal, rate: int, found: Scan, runs: list[range], scene: range, ratio: float
    ) -> "Sample":
        """Read runs of a scene's cells, each grown to a pause, at `ratio` times their rate."""
        parts: list[Array] = []
        starts: list[int] = []
        for run in runs:  # one at a time, so that the full rate is never held at once
            start, stop = sampling.between_pauses(signal, found, run, scene)
            offset = sum(map(len, parts)) - start * ratio
            starts += [round(offset + index * found.size * ratio) for index in run]
            parts.append(resample(sampling.excerpt(signal, start, stop, rate), rate, rate * ratio))
        audio, joins = np.concatenate(parts), np.cumsum([0, *map(len, parts)])
        cell = int(found.size * ratio)
        return cls(audio, rate * ratio, joins, np.concatenate(runs), np.array(starts), cell)

    def frames(self, flags: Array, count: int) -> Array:
        """Turn (cells, seats) flags into (seats, frames) ones, for frames that span the sample."""
        times = np.linspace(0, len(self.audio), count)
        cell = np.maximum(np.searchsorted(self.starts, times) - 1, 0)
        return flags[cell].T & (abs(times - self.starts[cell] - self.cell / 2) <= self.cell / 2)

    def power(self, sources: Array) -> Array:
        """Return the (cells, sources) energy of what was separated from this sample."""
        cells = (sources[at : at + self.cell] for at in self.starts)
        return np.array([np.square(cell, dtype=float).sum(0) for cell in cells])
