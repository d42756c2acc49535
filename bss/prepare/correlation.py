"""Correlating single channels at a low rate, to find how much later one has the same sound."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from bss.prepare.survey import Channel, evenly
from bss.signal.base import Signal, as_float
from bss.signal.stft import istft, stft
from bss.signal.warp import Piece, Warped

ACOUSTIC = 0.04
"""Seconds by which sound may reach one microphone before another in the same room: 14 m."""

SIGNIFICANT = 8.0
"""A correlation, in standard deviations of chance, that no search over lags meets by accident."""

_WHITENING_SECONDS = 0.064  # resolves the harmonics of a voice
_FEWEST = 6  # stretches from which a lag can be followed
_FAINTEST = np.float32(1e-4)  # of the range; fainter spectra are rounding, and are not raised


@dataclass(frozen=True)
class Mono:
    """One channel of a signal as a Signal that is finite, centred and of unit range."""

    signal: Signal
    rate: float
    index: int
    surveyed: Channel
    frame: int  # samples in a frame of the survey

    @property
    def shape(self) -> tuple[int, int]:
        return self.signal.shape[0], 1

    @property
    def seconds(self) -> float:
        return self.signal.shape[0] / self.rate

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        row = as_float(self.signal[samples][:, self.index, None]) - np.float32(self.surveyed.mean)
        row /= np.float32(self.surveyed.span)
        row[~np.isfinite(row)] = 0
        return row

    def overlap(self, other: "Mono", lag: float) -> tuple[float, float]:
        """Return the times between which another channel, `lag` seconds later, runs too."""
        return max(0, -lag), min(self.seconds, other.seconds - lag)

    def stretches_with_sound(
        self, start: float, stop: float, seconds: float, most: int
    ) -> np.ndarray:
        """Return the starts of stretches between two times, evenly spread over those with sound.

        If hardly any has more than steady noise, that noise is the sound.
        """
        starts = np.linspace(start, stop - seconds, max(2, int((stop - start) / seconds)))
        counts = np.append(0, np.cumsum(self.surveyed.active))
        times = np.arange(len(counts)) * self.frame / self.rate
        active = np.interp(starts + seconds, times, counts) > np.interp(starts, times, counts)
        return evenly(starts[active] if active.sum() >= _FEWEST else starts, most)

    def read(self, start: float, count: int, rate: float, drift: float = 0.0) -> np.ndarray:
        """Return samples from `start` seconds on, at a rate, undoing a clock that is fast."""
        piece = Piece(0, count, start * self.rate, self.rate * (1 + drift) / rate)
        return Warped(self, count, [piece], taps=16)[:][:, 0]

    def whitened(self, start: float, count: int, rate: float, drift: float = 0.0) -> np.ndarray:
        """Like `read`, but with every time and frequency equally loud, at unit variance.

        This is the phase transform of GCC-PHAT (Knapp and Carter, 1976), frame by frame. Faint
        sound that two channels share then counts as much as loud sound that they do not, and
        their correlation has a known scatter. Digital silence stays silent.
        """
        size = 2 ** round(np.log2(_WHITENING_SECONDS * rate))
        wave = np.diff(self.read(start - 1 / rate, count + 1, rate, drift))
        spectra = stft(wave[:, None], size, size // 2)
        spectra *= np.float32(np.sqrt(size / 2)) / (np.abs(spectra) + _FAINTEST)
        return istft(spectra, size, count, size // 2)[:, 0]


def correlate(short: np.ndarray, long: np.ndarray) -> np.ndarray:
    """Return sum_n short[..., n] long[n + k] for each k at which all of `short` fits."""
    size = scipy.fft.next_fast_len(len(long), real=True)
    product = scipy.fft.rfft(short, size).conj() * scipy.fft.rfft(long, size)
    return scipy.fft.irfft(product, size)[..., : len(long) - short.shape[-1] + 1]


def refine_peak(values: np.ndarray, index: int) -> float:
    """Return the position, between samples, of a band-limited sequence's extreme near an index."""
    near = np.arange(max(index - 24, 0), min(index + 25, len(values)))
    places = index + np.linspace(-1, 1, 129)
    return float(places[np.abs(np.sinc(places[:, None] - near) @ values[near]).argmax()])
