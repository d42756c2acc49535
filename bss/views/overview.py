"""Recordings of any length, reduced to the columns of a picture in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType

import numpy as np

from bss.errors import BssError
from bss.signal.base import Progress
from bss.signal.stft import hann, transform, window_size
from bss.signal.tracks import Track

COLUMNS = 1000
BANDS = 128
WINDOW = 0.04  # seconds
RANGE_DB = 80.0  # that a spectrogram shows below the loudest point of all
_BLOCK = 1 << 17

Rows = Callable[[int, int], np.ndarray]
"""Gives (rows, stop - start) samples, with zeros outside the recording."""


@dataclass(frozen=True)
class Overview:
    """Column c stands for the `step` samples from c * step on."""

    step: int
    low: np.ndarray  # (rows, columns): the lowest sample, so that no peak is thinned away
    high: np.ndarray
    energy: np.ndarray
    power: np.ndarray  # (pictured rows, BANDS, columns): the mean of each band

    @property
    def edges(self) -> np.ndarray:
        """The first sample of each column, and the end of the last."""
        return np.arange(self.low.shape[1] + 1) * self.step

    @property
    def peaks(self) -> np.ndarray:
        return np.maximum(self.high, -self.low).max(axis=1)


def rows_of(tracks: Sequence[Track]) -> Rows:
    return partial(_stack, tracks)


def _stack(tracks: Sequence[Track], start: int, stop: int) -> np.ndarray:
    return np.stack([track.read(start, stop) for track in tracks])


def _scales() -> ModuleType:
    """Return librosa's unit conversions. Loading them declares functions that numba caches."""
    try:
        from librosa.core import convert
    except RuntimeError as error:
        raise BssError(
            "Drawing needs a folder to write in; name one in NUMBA_CACHE_DIR."
        ) from error
    return convert


def mel(frequency: np.ndarray | float) -> np.ndarray:
    """Return frequencies in Hz as mels, by HTK's formula."""
    return _scales().hz_to_mel(frequency, htk=True)


def hertz(mels: np.ndarray) -> np.ndarray:
    return _scales().mel_to_hz(mels, htk=True)


def frequency_ticks(rate: int) -> list[float]:
    """Return up to three round frequencies, spread over the mel scale below half the rate."""
    round_ones = np.outer(10 ** np.arange(6), [1, 1.5, 2, 3, 4, 6, 8]).ravel()
    places = mel(round_ones) / mel(rate / 2)
    nearest = {float(round_ones[np.abs(places - aim).argmin()]) for aim in (0.3, 0.58, 0.85)}
    return sorted(tick for tick in nearest if tick < rate / 2)


def band_edges(rate: int) -> np.ndarray:
    """Return BANDS + 1 frequencies in Hz, evenly spaced in mels up to half the rate."""
    return _scales().mel_frequencies(BANDS + 1, fmax=rate / 2, htk=True)


def overview(
    read: Rows, length: int, rate: int, *, pictured: int = 0, progress: Progress | None = None
) -> Overview:
    """Outline every row, and take the spectrogram of the first `pictured` rows."""
    size, step = window_size(WINDOW, rate), -(-length // COLUMNS)
    frames = -(-2 * step // size)  # in a column, so that they overlap by half or more
    hop = -(-step // frames)
    step, lead = frames * hop, -(-size // hop)
    end, stride, margin = -(-length // step) * step, max(1, _BLOCK // step) * step, lead * hop
    pieces = []
    for start in range(0, end, stride):
        if progress:
            progress(start / end)
        rows = read(start - margin, min(start + stride, end) + margin)
        columns = rows[:, margin:-margin].reshape(len(rows), -1, step)
        power = np.empty((pictured, BANDS, columns.shape[1]))
        for index in range(pictured):
            # Half a hop later, a column's frames lie evenly about its middle.
            wave = rows[index : index + 1, hop // 2 :].astype(np.float32)
            spectra = transform(wave, hann(size), hop, lead, lead + frames * columns.shape[1])
            power[index] = _band_power(spectra.reshape(-1, frames, size // 2 + 1), rate)
        energy = np.einsum("rcs,rcs->rc", columns, columns)
        pieces.append((columns.min(axis=2), columns.max(axis=2), energy, power))
    return Overview(step, *(np.concatenate(parts, axis=-1) for parts in zip(*pieces, strict=True)))


def _band_power(spectra: np.ndarray, rate: int) -> np.ndarray:
    """Return the mean power, (BANDS, columns), of (columns, frames, bins) spectra."""
    power = np.square(np.abs(spectra), dtype=float).mean(axis=1).T
    first = np.rint(band_edges(rate)[:-1] / (rate / 2) * (len(power) - 1)).astype(int)
    widths = np.maximum(1, np.diff(first, append=len(power)))
    return np.add.reduceat(power, first) / widths[:, None]


def levels(power: np.ndarray, loudest: float) -> np.ndarray:
    """Return power in dB relative to the loudest, from -RANGE_DB to 0."""
    # librosa's power_to_db lies in a module that compiles for seconds when first loaded.
    return 10 * np.log10(np.maximum(power / (loudest or 1), 10 ** (-RANGE_DB / 10)))
