"""Single channels of recordings, read at one rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bss.signal.base import Signal
from bss.signal.resample import fit_length, resample

RESAMPLER_REACH = 1024  # samples at the lower rate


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


class _AtRate:
    """A signal at a rate no higher than its own. Its channels share the last stretch read."""

    def __init__(self, signal: Signal, rate: int, new_rate: int) -> None:
        self._signal, self._rates = signal, (rate, new_rate)
        self.shape = (round(signal.shape[0] * new_rate / rate), signal.shape[1])
        self._read = lru_cache(1)(self._convert)

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        return self._read(samples.start, samples.stop)

    def _convert(self, start: int, stop: int) -> np.ndarray:
        rate, new_rate = self._rates
        if rate == new_rate:
            return self._signal[start:stop]
        # Start on a sample that both rates have, so that stretches join exactly.
        period = new_rate // math.gcd(rate, new_rate)
        first = max(0, start - RESAMPLER_REACH) // period * period
        own = self._signal[first * rate // new_rate : (stop + RESAMPLER_REACH) * rate // new_rate]
        converted = resample(np.asarray(own, np.float32), rate, new_rate)
        return fit_length(converted[start - first :], stop - start)


def at_rate(tracks: Sequence[Track], rate: int | None) -> list[Track]:
    """Return the tracks resampled down to `rate`, as they are read. None leaves them at theirs."""
    signals = {id(one.signal): _AtRate(one.signal, one.rate or 1, rate or 1) for one in tracks}
    return [replace(one, signal=signals[id(one.signal)], rate=rate) for one in tracks]
