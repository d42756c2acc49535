"""Stage 1 of the room recipe: find dry sources blindly, as many as there are channels."""

import numpy as np

from bss.kernels import linalg
from bss.separation.room.kernels import (
    local_weights,
    normalise,
    power_of,
    spherical_weights,
    steer,
    steer_locally,
)
from bss.separation.room.permutation import reordering
from bss.signal.base import Progress

Array = np.ndarray
SWEEPS = 40
_PASSES = (2, 2, 2, 1 / 4, 1 / 4, 1 / 4, 1 / 16, 1 / 16, 1 / 16)


def past_frames(x: Array, first: int = 1) -> range:
    """Return the lags from which echoes are predicted: as many as the frames can support."""
    channels, frames = x.shape[1:3]
    return range(first, first + min(4, max(1, 12 // channels), frames // (5 * channels)))


def remove_echoes(y: Array, x: Array, power: Array) -> Array:
    """Take from y, in place, what x's past predicts (weighted prediction error); return |y|^2."""
    if lags := past_frames(x):
        y -= linalg.apply(linalg.regress(y, x, lags, local_weights(power, 5, 1e-3), 1e-4), x, lags)
    return normalise(y)


def _reorder(y: Array, x: Array, power: Array) -> tuple[Array, Array]:
    order = reordering(power, power_of(linalg.regress(x, y)).sum(1), _PASSES)
    y = linalg.apply(np.concatenate([order, 0 * order], -1), y)
    return y, power_of(y)


def demix(x: Array, channels: int, sweeps: int, progress: Progress) -> Array:
    """Return `channels` dry sources from tiled spectra x, each bin at an arbitrary scale.

    Steering and echo removal lower the same cost, so they alternate. The source model narrows
    from one variance for all bins, which keeps the bins in order, to one for a few, which is
    nearer the truth.
    """
    white = linalg.whiten(x, channels)
    y = white.copy()
    remove_echoes(y, white, power_of(y).mean(1, keepdims=True))
    y = linalg.whiten(linalg.apply(linalg.regress(x, y), y), channels)
    power, each = power_of(y), max(1, sweeps // 8)
    for _ in range(max(1, sweeps - 6 * each)):
        steer(y, spherical_weights(power), power)
    for step, bins in enumerate((31, 15, 9, 5, 9, 5)):
        if step in (2, 4):
            y, power = _reorder(y, x, power)
        elif step:
            power = remove_echoes(y, white, power)
        steer_locally(y, power, each, bins)
        progress((step + 2) / 7)
    return y
