"""Long filters on a stream with little delay: uniformly partitioned overlap-save convolution."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from bss.kernels.jit import kernel

Array = np.ndarray
FADE_HOPS = 8


def partition(taps: Array, hop: int) -> Array:
    """Return (outputs, channels, taps) filters as (outputs, parts, channels, 2, bins) spectra."""
    padded = np.pad(taps, ((0, 0), (0, 0), (0, -taps.shape[2] % hop)))
    pieces = padded.reshape(*taps.shape[:2], -1, hop).swapaxes(1, 2)
    return _planes(fft.rfft(pieces, 2 * hop))


def _planes(spectra: Array) -> Array:
    """Set real and imaginary parts apart, which lets the compiler use vector instructions."""
    return np.ascontiguousarray(np.stack([spectra.real, spectra.imag], -2), np.float32)


@kernel
def _convolve(fresh: Array, ring: Array, first: int, filters: Array, out: Array) -> None:
    for t in range(len(fresh)):
        slot = ring[(first + t) % len(ring)].reshape(-1)
        for n, value in enumerate(fresh[t].reshape(-1)):
            slot[n] = value
        for k in range(len(filters)):
            for part in range(filters.shape[1]):
                past = (first + t - part + len(ring)) % len(ring)
                for c in range(ring.shape[1]):
                    for f in range(ring.shape[3]):
                        a, b = ring[past, c, 0, f], ring[past, c, 1, f]
                        p, q = filters[k, part, c, 0, f], filters[k, part, c, 1, f]
                        out[t, k, 0, f] += a * p - b * q
                        out[t, k, 1, f] += a * q + b * p


class Convolver:
    """Runs a bank of filters from `partition` over a stream, and fades from bank to bank."""

    def __init__(self, filters: Array) -> None:
        self._filters, self._outputs = filters, len(filters)
        self._hop = filters.shape[-1] - 1
        self._ring = np.zeros(filters.shape[1:], np.float32)
        self._last = np.zeros((self._hop, filters.shape[2]), np.float32)
        self._hops = self._changed = 0

    def change(self, filters: Array) -> None:
        """Fade to other filters of the same shape."""
        self._filters = np.concatenate([filters, self._filters[: self._outputs]])
        self._changed = self._hops

    def process(self, audio: Array) -> Array:
        """Return (samples, outputs) for a whole number of hops of (samples, channels)."""
        hop, count = self._hop, self._outputs
        joined = np.concatenate([self._last, audio])
        self._last = joined[-hop:]
        fresh = _planes(fft.rfft(sliding_window_view(joined, 2 * hop, 0)[::hop]))
        sums = np.zeros((len(fresh), len(self._filters), 2, hop + 1), np.float32)
        _convolve(fresh, self._ring, self._hops, self._filters, sums)
        waves = fft.irfft(sums[:, :, 0] + 1j * sums[:, :, 1])[..., hop:]
        out = waves.swapaxes(1, 2).reshape(len(audio), -1)
        since = self._hops - self._changed
        self._hops += len(fresh)
        if len(self._filters) == count:
            return out
        old = np.maximum(0, 1 - (since * hop + np.arange(len(out))) / (FADE_HOPS * hop))
        if self._hops - self._changed >= FADE_HOPS:
            self._filters = self._filters[:count]
        new = out[:, :count]
        return new + old.astype(np.float32)[:, None] * (out[:, count:] - new)
