"""Cancelling what is left of each source in the others, with long filters and short frames.

A room needs filters of about a second, but speech has its gaps, in which a leak shows, only in
frames of tens of milliseconds. So the filters live on a long grid and the cost on a short one,
and conjugate gradients go back and forth through the waveform.
"""

import numpy as np

from bss.kernels import linalg
from bss.separation.room.variances import local_weights, normalise
from bss.signal.grid import Grid

Array = np.ndarray
_STEPS = 2  # of conjugate gradients


def _weights(spectra: Array, bins: int) -> Array:
    weights = local_weights(normalise(spectra), bins, 1e-3)
    return np.sqrt(weights * np.sqrt(weights))


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum((0, 2, 3), dtype=float)[:, None, None].astype(np.float32) + 1e-30


def cancel(estimate: Array, long: Grid, short: Grid, give_back: bool) -> Array:
    """Return the (samples, sources) estimate with less of each source in the others.

    Finds the filters h[k, j] that minimise the power of estimate[k] + sum_j h[k, j] estimate[j]
    over j other than k, weighted by the inverse of estimate[k]'s own power on the short grid.
    Sources at one microphone can be given back what they leaked, which keeps their sum.
    """
    y, own = long.analyse(estimate), np.eye(estimate.shape[1], dtype=np.float32)[:, :, None]
    weights = np.tile(_weights(short.analyse(estimate), 3), 2)

    def gradient(audio: Array) -> Array:
        spectra = short.analyse(audio)
        spectra *= weights
        return linalg.correlate(long.analyse(short.synthesise(spectra)), y)

    # The same problem on the long grid alone is solved bin by bin, and preconditions this one.
    gram = linalg.covariance(y, weights=_weights(y.copy(), 15))
    scale = np.tile((np.einsum("ikjjl->ikjl", gram)[..., :8] + 1e-12) ** -0.5, 2) * (1 - own)
    gram *= scale[:, :, :, None] * scale[:, :, None]

    residual = -gradient(estimate)
    filters, direction, agreement = 0 * residual, 0 * residual, np.ones((1, 1, 1), np.float32)
    for _ in range(_STEPS):
        descent = scale * linalg.solve(scale * residual, gram, 1e-2)
        before, agreement = agreement, _dot(residual, descent)
        direction = descent + agreement / before * direction
        curvature = gradient(long.synthesise(linalg.apply(direction, y)))
        length = agreement / _dot(direction, curvature)
        filters += length * direction
        residual -= length * curvature
    if give_back:
        filters -= filters.sum(1, keepdims=True) * own
    return estimate + long.synthesise(linalg.apply(filters, y))
