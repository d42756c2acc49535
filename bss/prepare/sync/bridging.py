"""Standing in for a recorder where it dropped samples.

A channel of exact zeros beside one that sounds looks like a perfectly cancelled source, and
draws every filter of a separator towards it. What the other channels predict, scattered as
widely as the real channel is, draws them nowhere.
"""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from bss.signal.base import Signal
from bss.signal.stft import hann, istft, stft, window_size
from bss.signal.views import padded

_WINDOW_SECONDS = 0.128
_FRAMES = 96  # from which the filters are learnt
_BLOCK = 64  # hops


class Bridged:
    """A view of a signal whose `channels` are predicted from `donors` within the `gaps`.

    The prediction is learnt from the samples in `whole`, where there is no gap.
    """

    def __init__(
        self,
        signal: Signal,
        rate: int,
        channels: Sequence[int],
        donors: Sequence[int],
        gaps: Sequence[tuple[int, int]],
        whole: range,
    ) -> None:
        self.shape = signal.shape
        self._signal, self._gaps = signal, gaps
        self._channels, self._donors = list(channels), list(donors)
        self._size = size = window_size(_WINDOW_SECONDS, rate)
        last = max(whole.start, whole.stop - size)
        starts = np.unique(np.linspace(whole.start, last, _FRAMES).astype(int))
        both = self._donors + self._channels
        frames = np.array([_finite(padded(signal, at, at + size)[:, both]) for at in starts])
        spectra = scipy.fft.rfft(frames.astype(float) * hann(size)[:, None], axis=1).swapaxes(0, 1)
        self._filters, self._scatter = _predictor(*np.split(spectra, [len(donors)], axis=2))

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        audio = self._signal[start:stop]
        block = _BLOCK * self._size // 4
        for since, until in self._gaps:
            since, until = max(since, start), min(until, stop)
            if since >= until:
                continue
            indices = range(since // block, -(-until // block))
            filling = np.concatenate([self._predict(index, block) for index in indices])
            audio = audio.copy()
            audio[since - start : until - start, self._channels] = filling[since % block :][
                : until - since
            ]
        return audio

    def _predict(self, index: int, block: int) -> np.ndarray:
        """Return one block of a fixed grid, so that slicing does not change a sample."""
        size = self._size
        heard = padded(self._signal, index * block - size, (index + 1) * block + size)
        spectra = stft(_finite(heard[:, self._donors]), size)
        shape = len(spectra), len(self._channels), spectra.shape[2]
        turns = np.exp(2j * np.pi * np.random.default_rng(index).random(shape, np.float32))
        predicted = self._filters @ spectra + self._scatter * turns * spectra[:, :1]
        return istft(predicted, size, len(heard))[size:-size]


def _finite(audio: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(audio), audio, 0)


def _predictor(donors: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return filters, (bins, wanted, donors), and their error relative to the first donor.

    Both arguments are spectra shaped (bins, frames, channels).
    """
    adjoint = donors.conj().swapaxes(1, 2)
    filters = np.linalg.pinv(adjoint @ donors, 1e-6, hermitian=True) @ (adjoint @ wanted)
    power = np.abs(donors[:, :, :1]) ** 2 + 1e-200
    error = np.abs(wanted - donors @ filters) ** 2 + 1e-200
    # A mean of logarithms, so that a talker whom only the missing recorder hears well adds little.
    ratio = np.sum(power * np.log(error / power), axis=1) / power.sum(axis=1)
    scatter = 1.5 * np.exp(ratio / 2)
    filters[:2], scatter[:2] = 0, 0  # DC offsets are not shared
    return filters.swapaxes(1, 2).astype(np.complex64), scatter[..., None].astype(np.float32)
