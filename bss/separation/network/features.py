"""What the networks see, and what their weights mean. Neither depends on the channels.

Spectra here are complex64 (signals, frames, bins), as the FFT leaves them.
"""

import numpy as np

from bss.kernels.jit import kernel

Array = np.ndarray
SIZE, HOP = 1024, 512  # samples in the finisher's window, and between two

EDGES = np.r_[0:96, 96:192:2, 192:256:4, 256:513:8]
"""The bins at which the finisher's bands start. They are narrowest where speech is loudest."""

SIGNALS = ("microphone", "masked", "wiener", "linear", "background")
WEIGHED = 4  # the finished source is a weighted sum of the first so many signals

BLENDS = np.array(
    [
        *np.eye(len(SIGNALS)),
        [1, -1, 0, 0, -1],  # the other sources
        [1, 0, -1, 0, 0],
        [1, 0, 0, -1, 0],
        [0, 0, -1, 1, 0],
    ],
    np.float32,
)
"""Sums of the signals whose powers the finisher sees. The differences show their phases."""

LISTENER_SIZE, LISTENER_HOP = 512, 256
LISTENER_EDGES = np.r_[2:30, np.geomspace(30, 240, 37).round()].astype(int)
"""The bins at which the listener's bands start. Up to 1 kHz they resolve a voice's harmonics."""


@kernel
def _band_powers(signals: Array, blends: Array, edges: Array, out: Array) -> None:
    blend = np.empty(2 * edges[-1], np.float32)
    for t in range(len(out)):
        for b in range(len(blends)):
            blend[:] = 0
            for s in range(len(signals)):
                gain, row = blends[b, s], signals[s, t]
                if gain != 0:
                    for n in range(len(blend)):
                        blend[n] += gain * row[n]
            for band in range(len(edges) - 1):
                total = np.float32(0)
                for f in range(np.uint64(edges[band]), np.uint64(edges[band + 1])):
                    total += blend[2 * f] * blend[2 * f] + blend[2 * f + 1] * blend[2 * f + 1]
                out[t, band, b] = total


def band_powers(signals: Array) -> Array:
    """Return the power of each blend of one source's SIGNALS: (frames, bands, blends)."""
    out = np.empty((signals.shape[1], len(EDGES) - 1, len(BLENDS)), np.float32)
    _band_powers(signals.view(np.float32), BLENDS, EDGES, out)
    return out


@kernel
def weigh(signals: Array, weights: Array, edges: Array) -> Array:
    """Return a source and the background at its microphone, as (2, frames, bins) spectra.

        source = sum_s weights[s] signals[s],   background = weights[WEIGHED] microphone

    weights: (frames, bands, WEIGHED + 1). Bins above the last band are 0.
    """
    out = np.zeros((2, *signals.shape[1:]), np.complex64)
    for t in range(len(weights)):
        for band in range(len(edges) - 1):
            for f in range(np.uint64(edges[band]), np.uint64(edges[band + 1])):
                real = imaginary = np.float32(0)
                for s in range(WEIGHED):
                    real += weights[t, band, s] * signals[s, t, f].real
                    imaginary += weights[t, band, s] * signals[s, t, f].imag
                out[0, t, f] = complex(real, imaginary)
                out[1, t, f] = weights[t, band, WEIGHED] * signals[0, t, f]
    return out


def listener_bands(power: Array) -> Array:
    """Return what the listener sees of (frames, bins) power: log10 in bands, (frames, bands)."""
    sums = np.add.reduceat(power[:, : LISTENER_EDGES[-1]], LISTENER_EDGES[:-1], axis=1)
    return np.log10(sums + np.float32(1e-5))
