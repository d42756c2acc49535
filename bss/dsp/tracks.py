"""Single channels of recordings, read at one rate, and the delays between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import fft

from bss.dsp.resample import fit_length, resample
from bss.dsp.signal import Signal
from bss.errors import BssError

EXCERPT = 1 << 17  # samples of a track by which its delay is found
MAX_DELAY = 1 << 20
RESAMPLER_REACH = 1024  # samples at the lower rate
# Unrelated speech and music seldom reach this many standard deviations of the correlation.
CLEAR_PEAK = 12.0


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


def loudest_excerpts(tracks: Sequence[Track]) -> list[int | None]:
    """Return where each track's loudest excerpt starts, or None if all its samples are the same."""
    starts: list[int | None] = [None] * len(tracks)
    loudest = [0.0] * len(tracks)
    for start in range(0, max(map(len, tracks)), EXCERPT):
        for index, track in enumerate(tracks):
            if start >= len(track):
                continue
            samples = track.read(start, min(start + EXCERPT, len(track)))
            if not np.isfinite(samples).all():
                raise BssError(f"There are NaN or infinite samples in {track.name}; repair them.")
            loudness = np.abs(np.diff(samples)).sum()
            if loudness > loudest[index]:
                loudest[index], starts[index] = loudness, max(0, min(start, len(track) - EXCERPT))
    return starts


def find_delays(
    references: Sequence[Track], tracks: Sequence[Track], excerpts: Sequence[int]
) -> list[int]:
    """Return how many samples each track lags the reference it is most like; 0 if like none."""
    length = max(map(len, references))

    @lru_cache(len(references) if length <= MAX_DELAY else 0)
    def heard(index: int, first: int, last: int, size: int) -> np.ndarray:
        return _whitened(references[index].read(first, last), size).conj()

    delays = []
    for track, start in zip(tracks, excerpts, strict=True):
        first = max(0, min(start, length) - MAX_DELAY)
        last = min(length, start + EXCERPT + MAX_DELAY)
        excerpt = track.read(start, min(start + EXCERPT, len(track)))
        size = fft.next_fast_len(last - first + len(excerpt), real=True)
        spectrum = _whitened(excerpt, size)
        peaks = [(CLEAR_PEAK, 0)]
        for index in range(len(references)):
            match = np.abs(fft.irfft(heard(index, first, last, size) * spectrum, size))
            lag = int(match.argmax())
            height = match[lag] / max(np.sqrt(np.mean(match**2)), 1e-30)
            peaks.append((height, (lag if lag < len(excerpt) else lag - size) + start - first))
        delays.append(max(peaks)[1])
    return delays


def _whitened(samples: np.ndarray, size: int) -> np.ndarray:
    """Return a spectrum flat enough that a pitch period does not pass for a delay."""
    samples = samples - samples.mean()
    spectrum = fft.rfft((samples / (np.abs(samples).max() or 1)).astype(np.float32), size)
    level = np.abs(spectrum)
    # Bands that hold nothing stay quiet, or their rounding noise would outvote the rest.
    return spectrum * (1 / (level + 0.1 * level.mean() + 1e-30))
