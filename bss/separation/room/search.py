"""The blind search: dry sources from nothing but their independence, one for each channel."""

import numpy as np

from bss.kernels import linalg
from bss.separation.room.iss import spherical_weights, steer, steer_locally
from bss.separation.room.permutation import reordering
from bss.separation.room.variances import normalise, power_of
from bss.separation.room.wpe import wpe

Array = np.ndarray
SWEEPS = 40
_ALIGNMENT = (2, 2, 2, 1 / 4, 1 / 4, 1 / 4, 1 / 16, 1 / 16, 1 / 16)  # widths for `reordering`
_SMOOTHING = (31, 15, 9, 5, 9, 5)  # bins that share a variance, round by round


def window_for(seconds: float) -> float:
    """Return the search's window in seconds: long enough for a room, if the clip allows."""
    return min(0.256, 0.09 * seconds**0.5, seconds / 10)


def _without_echoes(y: Array, white: Array, power: Array) -> tuple[Array, Array]:
    """Make a step of WPE, with as many lags as the frames can support. Returns y and |y|^2."""
    channels, frames = white.shape[1:3]
    if lags := range(1, 1 + min(4, max(1, 12 // channels), frames // (5 * channels))):
        y = wpe(y, white, lags, power, 5, 1e-4)
    return y, normalise(y)


def _aligned(y: Array, x: Array, power: Array) -> tuple[Array, Array]:
    order = reordering(power, power_of(linalg.regress(x, y)).sum(1), _ALIGNMENT)
    y = linalg.apply(np.concatenate([order, 0 * order], -1), y)
    return y, power_of(y)


def demix(x: Array, channels: int, sweeps: int) -> Array:
    """Return `channels` dry outputs from tiled spectra x, each bin at an arbitrary scale.

    ISS and WPE lower the same cost, so they alternate. The source model narrows from one variance
    for all bins, which keeps the bins in order, to one for a few, which is nearer the truth.
    """
    white = linalg.whiten(x, channels)
    y, _ = _without_echoes(white.copy(), white, power_of(white).mean(1, keepdims=True))
    y = linalg.whiten(linalg.apply(linalg.regress(x, y), y), channels)
    power, each = power_of(y), max(1, sweeps // 8)
    for _ in range(max(1, sweeps - len(_SMOOTHING) * each)):
        steer(y, spherical_weights(power), power)
    for step, bins in enumerate(_SMOOTHING):
        if step:
            y, power = _without_echoes(y, white, power) if step % 2 else _aligned(y, x, power)
        steer_locally(y, power, each, bins)
    return y
