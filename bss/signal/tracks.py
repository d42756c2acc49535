"""Single channels of recordings, read at one rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bss.signal.base import Signal
from bss.signal.views import Resampled


@dataclass(frozen=True)
class Track:
    """One channel of a recording, and what to call it in messages."""

    name: str
    signal: Signal
    channel: int = 0
    rate: int | None = None

    def __len__(self) -> int:
        return self.signal.shape[0]

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return these samples as float64, with zeros outside the recording."""
        samples = np.zeros(stop - start)
        first, last = max(start, 0), min(stop, len(self))
        if first < last:
            samples[first - start : last - start] = self.signal[first:last][:, self.channel]
        return samples


def at_rate(tracks: Sequence[Track], rate: int | None) -> list[Track]:
    """Return the tracks resampled down to `rate`, as they are read. None leaves them at theirs."""
    signals = {id(one.signal): Resampled(one.signal, one.rate or 1, rate or 1) for one in tracks}
    return [replace(one, signal=signals[id(one.signal)], rate=rate) for one in tracks]
