"""Recordings of any length, reduced to the columns of a picture in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from bss.signal.base import Progress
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


def mel(frequency: np.ndarray | float) -> np.ndarray:
    """Return the mel scale, but for a constant factor."""
    return np.log1p(np.divide(frequency, 700))


def hertz(mels: np.ndarray) -> np.ndarray:
    return 700 * np.expm1(mels)


def frequency_ticks(rate: int) -> list[float]:
    """Return up to three round frequencies, spread over the mel scale below half the rate."""
    round_ones = np.outer(10 ** np.arange(6), [1, 1.5, 2, 3, 4, 6, 8]).ravel()
    places = mel(round_ones) / mel(rate / 2)
    nearest = {float(round_ones[np.abs(places - aim).argmin()]) for aim in (0.3, 0.58, 0.85)}
    return sorted(tick for tick in nearest if tick < rate / 2)


def band_edges(rate: int) -> np.ndarray:
    """Return BANDS + 1 frequencies in Hz, evenly spaced in mels up to half the rate."""
    return hertz(np.linspace(0, mel(rate / 2), BANDS + 1))


def overview(
    read: Rows,
    length: int,
    rate: int,
    *,
    pictured: int = 0,
    step: int | None = None,
    progress: Progress | None = None,
) -> Overview:
    """Outline every row, and take the spectrogram of the first `pictured` rows."""
    step = step or -(-length // COLUMNS)
    size = int(fft.next_fast_len(max(16, round(WINDOW * rate)), real=True))
    end, stride = -(-length // step) * step, max(1, _BLOCK // step) * step
    pieces = []
    for start in range(0, end, stride):
        if progress:
            progress(start / end)
        rows = read(start - size, min(start + stride, end) + size)
        columns = rows[:, size:-size].reshape(len(rows), -1, step)
        power = np.empty((pictured, BANDS, columns.shape[1]))
        for index in range(pictured):
            power[index] = _band_power(rows[index], size, step, rate)
        energy = np.einsum("rcs,rcs->rc", columns, columns)
        pieces.append((columns.min(axis=2), columns.max(axis=2), energy, power))
    return Overview(step, *(np.concatenate(parts, axis=-1) for parts in zip(*pieces, strict=True)))


def _band_power(samples: np.ndarray, size: int, step: int, rate: int) -> np.ndarray:
    """Return (BANDS, columns) for samples that have a margin of `size` at both ends."""
    columns, each = (len(samples) - 2 * size) // step, -(-2 * step // size)
    starts = ((np.arange(columns * each) + 0.5) * step / each + size / 2).astype(int)
    spectra = fft.rfft(sliding_window_view(samples, size)[starts] * np.hanning(size))
    parts = spectra.view(float).reshape(columns, each, -1)
    squares = np.einsum("cfb,cfb->bc", parts, parts) / each
    power = squares[0::2] + squares[1::2]
    first = np.minimum(np.rint(band_edges(rate)[:-1] * size / rate).astype(int), len(power) - 1)
    widths = np.maximum(1, np.diff(first, append=len(power)))
    return np.add.reduceat(power, first) / widths[:, None]


def levels(power: np.ndarray, loudest: float) -> np.ndarray:
    """Return power in dB relative to the loudest, from -RANGE_DB to 0."""
    return 10 * np.log10(np.maximum(power / (loudest or 1), 10 ** (-RANGE_DB / 10)))


def telling_stretches(energy: np.ndarray, width: int, count: int) -> list[int]:
    """Return the first columns of `count` stretches, `width` long, in which every row is heard.

    energy: (rows, columns). A row counts for less the more of it has been chosen already, which
    gives a rare talker a turn, and a stretch counts for less beside a chosen one.
    """
    slots = energy.shape[1] // width
    shares = energy[:, : slots * width].reshape(len(energy), slots, width).sum(axis=2)
    totals = shares.sum(axis=1, keepdims=True)
    shares = shares / np.where(totals, totals, 1)
    heard, distance = np.zeros((len(energy), 1)), np.full(slots, np.inf)
    for _ in range(min(count, slots)):
        gain = (np.sqrt(heard + shares) - np.sqrt(heard)).sum(axis=0) + 1e-9
        apart = np.clip(distance * count / slots, 0.25, 1)
        best = int(np.where(distance > 0, gain * apart, -1).argmax())
        heard += shares[:, [best]]
        distance = np.minimum(distance, np.abs(np.arange(slots) - best))
    return (np.flatnonzero(distance == 0) * width).tolist()
