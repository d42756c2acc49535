"""The offline estimates, made frame by frame from covariances and filters that were fitted earlier.

The analysis window is long and the synthesis window is its last two hops, so frequency is resolved
finely at little delay (Mauler and Martin, 2007). Bins are 15.6 Hz apart at any rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from bss.kernels import linalg, tiles
from bss.kernels.simd import LANES
from bss.separation.estimates import rank_for
from bss.separation.network.features import EDGES, SIGNALS, SIZE
from bss.separation.room import cacgmm
from bss.separation.room.variances import power_of
from bss.separation.room.wiener import views_of, wiener

Array = np.ndarray
HOP = 0.008  # seconds
WINDOW_HOPS = 8
LOOKAHEAD = 2  # hops by which the filters and the network see past the frame that they finish
AHEAD = 3  # of the signals, whose powers the network sees that far ahead
_BINS = int(EDGES[-1])
_MEMORY = 4.0  # seconds of a source's own sound over which its covariance forgets


@cache
def windows(hop: int) -> tuple[Array, Array]:
    """Return the analysis window, and the synthesis window for its last two hops."""
    rise = (WINDOW_HOPS - 1) * hop
    analysis = np.sin(np.pi / 2 * np.r_[np.arange(rise) / rise, 1 + np.arange(hop) / hop])
    analysis *= SIZE / len(analysis)
    synthesis = np.sin(np.pi / 2 * np.arange(2 * hop) / hop) ** 2 / analysis[-2 * hop :]
    return analysis.astype(np.float32), synthesis.astype(np.float32)


def analyse(audio: Array, hop: int, step: int = 1) -> Array:
    """Return (channels, frames, bins) of every `step`th whole window in (samples, channels)."""
    frames = sliding_window_view(audio.T, WINDOW_HOPS * hop, 1)[:, :: step * hop]
    spectra = fft.rfft(np.multiply(frames, windows(hop)[0], order="C"))
    missing = _BINS - spectra.shape[2]
    return np.pad(spectra, ((0, 0), (0, 0), (0, missing))) if missing > 0 else spectra


def _tiled(spectra: Array) -> Array:
    return tiles.by_tile(spectra[..., :_BINS].transpose(2, 0, 1))


@dataclass(frozen=True)
class Places:
    """Where the sources and, last, the background are. The arrays are tiled."""

    microphones: tuple[int, ...]
    whitener: Array
    covariances: Array
    views: Array

    @classmethod
    def fit(cls, audio: Array, classes: Array, microphones: Sequence[int], hop: int) -> "Places":
        """Fit to (samples, channels) of unit power and its (samples, sources + 1) separation."""
        step = WINDOW_HOPS // 2
        x, power = _tiled(analyse(audio, hop, step)), power_of(_tiled(analyse(classes, hop, step)))
        whitener = linalg.whitener(x, rank_for(len(microphones), audio.shape[1]))
        white, share = linalg.apply(whitener, x), power / (power.sum(1, keepdims=True) + 1e-12)
        share *= share * share
        # A source's clock stops while it rests, so a listener's place is not forgotten.
        heard = share[:, :, :, : LANES // 2].mean((0, 3))
        age = np.cumsum(heard[:, ::-1] / (heard.max(1, keepdims=True) + 1e-9), 1)[:, ::-1]
        share *= np.exp(-age * (step * HOP / _MEMORY))[:, :, None]
        covariances = cacgmm.m_step(white, cacgmm.first_weights(white, share))
        weights = cacgmm.e_step(white, covariances, share + 1e-6)[1]
        covariances = cacgmm.m_step(white, weights * share.sum(1, keepdims=True))
        views = views_of(x, white, [*microphones, microphones[0]])
        return cls(tuple(microphones), whitener, covariances, views)

    def signals(self, spectra: Array) -> Array:
        """Return (sources, SIGNALS, frames, bins) from (channels, frames, bins) spectra.

        The linear estimate is left equal to the Wiener one. Above 8 kHz the masks go on level.
        """
        x, sources = _tiled(spectra), len(self.microphones)
        white = linalg.apply(self.whitener, x)
        even = np.ones((1, sources + 1, x.shape[2], LANES), np.float32)
        mask = cacgmm.e_step(white, self.covariances, even)[0]
        mask = cacgmm.e_step(white, self.covariances, cacgmm.frame_prior(mask))[0]
        heard = power_of(tiles.rows(x, [*self.microphones, self.microphones[0]]))
        filtered = wiener(white, self.covariances, self.views, mask * mask * heard)

        masks = np.empty((sources + 1, *spectra.shape[1:]), np.float32)
        masks[..., :_BINS] = tiles.by_bin(mask).transpose(1, 2, 0)
        masks[..., _BINS:] = masks[..., _BINS // 2 : _BINS].mean(2, keepdims=True)
        out = np.empty((sources, len(SIGNALS), *spectra.shape[1:]), np.complex64)
        out[:, 0] = spectra[list(self.microphones)]
        out[:, 1:4], out[:, 4] = (out[:, 0] * masks[:-1])[:, None], out[:, 0] * masks[-1]
        out[:, 2:4, :, :_BINS] = tiles.by_bin(filtered).transpose(1, 2, 0)[:-1, None]
        return out
