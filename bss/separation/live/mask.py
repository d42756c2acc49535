"""Moving what live filters leak to the source it most likely came from, with little delay."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from bss.kernels.jit import kernel

Array = np.ndarray
WINDOW_HOPS = 8
_VOICE, _ECHO = 0.5, 0.9  # how much of each power is remembered from hop to hop


@kernel
def _mask(spectra: Array, leak: Array, own: Array, everyone: Array) -> None:
    hops, sources, bins = spectra.shape
    for t in range(hops):
        y = spectra[t]
        for f in range(bins):
            now = 1e-60
            for k in range(sources):
                power = 0.0
                for near in (max(f - 1, 0), f, min(f + 1, bins - 1)):
                    power += float(y[k, near].real) ** 2 + float(y[k, near].imag) ** 2
                own[k, f] = _VOICE * own[k, f] + (1 - _VOICE) * power + 1e-60
                now += power
            everyone[f] = _ECHO * everyone[f] + (1 - _ECHO) * now
        for f in range(bins):
            taken, total = 0j, 0.0
            for k in range(sources):
                error = leak[k, f] * everyone[f]
                doubt = y[k, f] * (error / (own[k, f] + error))
                y[k, f] -= doubt
                taken += doubt
                total += own[k, f]
            for k in range(sources):
                y[k, f] += taken * (own[k, f] / total)


class Mask:
    """A Wiener gain on each source, with what it removes shared out by power. The sum is kept.

    `leak` is (sources, bins): the power of each source's error as a share of all recent power.
    The analysis window is long and the synthesis window is its last two hops, so frequency is
    resolved finely at little delay (Mauler and Martin, 2007).
    """

    def __init__(self, sources: int, hop: int) -> None:
        self._hop, size = hop, WINDOW_HOPS * hop
        angles = np.concatenate([np.arange(size - hop) / (size - hop), 1 + np.arange(hop) / hop])
        self._analysis = np.sin(np.pi / 2 * angles).astype(np.float32)
        hann = np.sin(np.pi / 2 * np.arange(2 * hop) / hop).astype(np.float32) ** 2
        self._synthesis = hann / self._analysis[-2 * hop :]
        self.leak = np.zeros((sources, size // 2 + 1))
        self._own, self._everyone = np.zeros_like(self.leak), np.zeros(size // 2 + 1)
        self._past = np.zeros((size - hop, sources), np.float32)
        self._tail = np.zeros((1, sources, hop), np.float32)

    def process(self, audio: Array) -> Array:
        """Return a whole number of hops of (samples, sources) masked, and one hop late."""
        hop, size = self._hop, len(self._analysis)
        joined = np.concatenate([self._past, audio])
        self._past = joined[len(audio) :]
        frames = np.multiply(sliding_window_view(joined, size, 0)[::hop], self._analysis, order="C")
        spectra = fft.rfft(frames)
        _mask(spectra, self.leak, self._own, self._everyone)
        pieces = fft.irfft(spectra)[..., -2 * hop :] * self._synthesis
        tails = np.concatenate([self._tail, pieces[..., hop:]])
        self._tail = tails[-1:]
        return (tails[:-1] + pieces[..., :hop]).swapaxes(1, 2).reshape(audio.shape)
