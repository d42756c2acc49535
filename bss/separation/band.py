"""Between a recording at its own rate and the band below 8 kHz, in which sources are found.

Windows of about 64 ms have nearly the same bins at any rate, so the STFT does the resampling.
"""

from collections.abc import Sequence

import numpy as np

from bss.kernels import linalg, tiles
from bss.kernels.simd import LANES
from bss.separation.cells import CELL, RATE
from bss.separation.estimates import rank_for
from bss.separation.network.features import HOP, SIZE
from bss.separation.room import cacgmm
from bss.separation.room.variances import power_of
from bss.separation.room.wiener import views_of, wiener
from bss.signal.base import Signal
from bss.signal.grid import Grid
from bss.signal.stft import istft, sine, stft, window_size
from bss.signal.views import padded

Array = np.ndarray
_TREBLE, _GUIDE = 480, 128  # bins: where the treble starts, and the two octaves that lead it
_PIECE = 1 << 20  # values that are converted at once


def hop_at(rate: float) -> int:
    """Return the samples at a recording's own rate that stand for HOP in the band."""
    return window_size(SIZE / RATE, rate) // 2


def cell_at(rate: float) -> int:
    return hop_at(rate) * (CELL // HOP)


def _convert(audio: Array, hop: int, new_hop: int, bins: int, added: Array | None = None) -> Array:
    """Return the lowest bins of audio at another hop, with `added` spectra from there up."""
    spectra = stft(audio, 2 * hop, hop, sine).transpose(1, 2, 0)
    bins = min(bins, hop + 1, new_hop + 1)
    out = np.zeros((*spectra.shape[:2], new_hop + 1), np.complex64)
    np.multiply(spectra[..., :bins], np.float32(new_hop / hop), out[..., :bins])
    if added is not None:
        out[..., bins:] = added[: new_hop + 1 - bins].transpose(1, 2, 0)
    return istft(out.transpose(2, 0, 1), 2 * new_hop, len(audio) // hop * new_hop, new_hop, sine)


class Narrowband:
    """A signal at about 16 kHz, a whole number of cells long, with a gain on each channel.

    It is sliced at multiples of HOP.
    """

    def __init__(self, signal: Signal, rate: float, gains: Array) -> None:
        self._signal, self._hop, self._gains = signal, hop_at(rate), gains.astype(np.float32)
        self.shape = (-(-signal.shape[0] // cell_at(rate)) * CELL, signal.shape[1])

    def __getitem__(self, samples: slice, /) -> Array:
        start, stop, _ = samples.indices(self.shape[0])
        if self._hop == HOP:
            return padded(self._signal, start, stop) * self._gains
        out = np.empty((self.shape[1], stop - start), np.float32).T
        step = max(8, _PIECE // (self._hop * self.shape[1]))
        for first in range(start // HOP, stop // HOP, step):
            end = min(first + step, stop // HOP)
            audio = padded(self._signal, (first - 1) * self._hop, (end + 1) * self._hop)
            low = _convert(audio, self._hop, HOP, HOP)[HOP:-HOP]
            np.multiply(low, self._gains, out[first * HOP - start : end * HOP - start])
        return out


def _treble(low: Array, audio: Array, hop: int, microphones: Sequence[int]) -> Array:
    """Return the (bins, classes, frames) treble, led by each class's power just below it."""
    below = Grid(len(low), SIZE, 2, _GUIDE, _TREBLE).analyse(low)
    guide = power_of(below).sum(0).sum(-1) + 1e-12
    guide = np.repeat((guide / guide.sum(0))[None, :, :, None], LANES, 3)
    x = Grid(len(audio), 2 * hop, 2, _TREBLE).analyse(audio)
    heard = tiles.rows(x, microphones)
    if audio.shape[1] == 1:
        return tiles.by_bin(heard * np.tile(guide, 2))
    white = linalg.whiten(x, rank_for(len(microphones) - 1, audio.shape[1]))
    weights = cacgmm.first_weights(white, guide * guide)
    mask, weights = cacgmm.em(white, weights, guide, [cacgmm.STILL])
    covariances = cacgmm.m_step(white, weights)
    mask *= mask * power_of(heard)
    return tiles.by_bin(wiener(white, covariances, views_of(x, white, microphones), mask))


def widen(low: Array, audio: Array, rate: float, microphones: Sequence[int]) -> Array:
    """Return (samples, classes) in the band at the recording's rate, with their treble.

    audio: the same stretch of the recording, scaled as the band is.
    """
    hop = hop_at(rate)
    if hop <= HOP:
        return low if hop == HOP else _convert(low, HOP, hop, HOP)
    return _convert(low, HOP, hop, _TREBLE, _treble(low, audio, hop, microphones))
