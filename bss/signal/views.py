"""Signals made of other signals. None holds any audio: each reads its source as it is sliced."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bss.signal.base import Signal, as_float
from bss.signal.resample import fit_length, resample

_RESAMPLER_REACH = 1024  # samples at the lower rate beyond which soxr's filter has died away


def padded(signal: Signal, start: int, stop: int) -> np.ndarray:
    """Return float32 samples `start` to `stop`, with zeros before and after the signal."""
    length, channels = signal.shape
    if 0 <= start <= stop <= length:
        return as_float(signal[start:stop])
    audio = np.zeros((stop - start, channels), np.float32)
    first, last = max(start, 0), min(stop, length)
    if first < last:
        audio[first - start : last - start] = as_float(signal[first:last])
    return audio


class Channels:
    """Some channels of a signal, counted from 0, in the order given."""

    def __init__(self, signal: Signal, channels: Sequence[int]) -> None:
        self.shape = (signal.shape[0], len(channels))
        self._signal, self._channels = signal, list(channels)
        self._all = self._channels == list(range(signal.shape[1]))

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        audio = self._signal[samples]
        return audio if self._all else audio.take(self._channels, axis=1)


class SideBySide:
    """The channels of several signals of one length."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        self.shape = (signals[0].shape[0], sum(signal.shape[1] for signal in signals))
        self._signals = signals

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        return np.hstack([signal[samples] for signal in self._signals])


class Spans:
    """Stretches of a signal joined end to end, in float32, with zeros where they overhang it.

    spans: (start, stop) rows, in samples.
    offsets: (spans + 1,), where each span starts in the view, and where the last one stops.
    """

    def __init__(self, signal: Signal, spans: np.ndarray | Sequence[tuple[int, int]]) -> None:
        starts, stops = np.reshape(spans, (-1, 2)).astype(int).T
        self.offsets = np.concatenate([[0], np.cumsum(stops - starts)])
        self.shape = (int(self.offsets[-1]), signal.shape[1])
        self._signal, self._shifts = signal, starts - self.offsets[:-1]

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        cuts = self.offsets.clip(start, stop)
        bounds = np.column_stack([cuts[:-1], cuts[1:]]) + self._shifts[:, None]
        parts = [padded(self._signal, *span) for span in bounds[np.diff(cuts) > 0].tolist()]
        return np.concatenate(parts) if parts else np.empty((0, self.shape[1]), np.float32)


class Delayed:
    """A float32 signal with channel c delayed by `lags[c]` >= 0 samples, and longer to match."""

    def __init__(self, signal: Signal, lags: Sequence[int]) -> None:
        self.shape = (signal.shape[0] + max(lags), signal.shape[1])
        self._signal, self._lags = signal, lags

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        count, most = max(stop - start, 0), max(self._lags)
        audio = padded(self._signal, start - most, start + count)
        return np.column_stack([audio[most - lag :, c][:count] for c, lag in enumerate(self._lags)])


class Resampled:
    """A signal at another rate, with no delay. The last stretch that was read is kept."""

    def __init__(self, signal: Signal, rate: int, new_rate: int) -> None:
        self.shape = (round(signal.shape[0] * new_rate / rate), signal.shape[1])
        self._signal, self._rates = signal, (rate, new_rate)
        self._read = lru_cache(1)(self._convert)

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        return self._read(start, max(start, stop))

    def _convert(self, start: int, stop: int) -> np.ndarray:
        rate, new_rate = self._rates
        if rate == new_rate:
            return self._signal[start:stop]
        reach = _RESAMPLER_REACH * math.ceil(new_rate / rate)
        # Start on a sample that both rates have, so that stretches join exactly.
        period = new_rate // math.gcd(rate, new_rate)
        first = max(0, start - reach) // period * period
        own = self._signal[first * rate // new_rate : (stop + reach) * rate // new_rate]
        return fit_length(resample(as_float(own), rate, new_rate)[start - first :], stop - start)
