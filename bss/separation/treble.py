"""Separating the band above 7 kHz, guided by the sources already found below it.

Up there voices are faint and rooms die away quickly, so a blind search would be both slow and
less sure than following each source's envelope in the octave below.
"""

from collections.abc import Sequence

import numpy as np

from bss.dsp import linalg, tiles
from bss.dsp.simd import LANES
from bss.dsp.stft import window_size
from bss.dsp.tiles import Grid
from bss.separation import cluster, refit
from bss.separation.demix import remove_echoes
from bss.separation.kernels import (
    normalise,
    power_of,
    share_out,
    spherical_weights,
    steer,
    steer_locally,
)

Array = np.ndarray
_LOWEST, _GUIDE = 7000, 3500  # Hz
_WINDOW = 0.192  # seconds


def _guide(below: Array, rate: float, window: float, frames: int) -> Array:
    """Return each source's power in the top octave of `below`, as a single tile of `frames`."""
    size = window_size(window, rate)
    grid = Grid(len(below), size, lowest=round(_GUIDE * size / rate))
    envelopes = 1 / spherical_weights(power_of(grid.analyse(below)))[0, :, :, 0]
    times = np.arange(frames) * window * rate / size
    moved = np.array([np.interp(times, np.arange(grid.frames), row) for row in envelopes])
    return np.repeat(moved[None, :, :, None], LANES, 3).astype(np.float32)


def _dry(x: Array, guide: Array) -> Array:
    sources = guide.shape[1]
    white = linalg.whiten(x, sources + 2)
    y = white.copy()
    power = power_of(y)
    weights = np.ones((1, *power.shape[1:]), np.float32)  # spare outputs take what is steady
    weights[:, :sources] = guide.mean(2, keepdims=True) / guide
    for _ in range(4 + 2 * white.shape[1]):
        steer(y, weights, power)
    steer_locally(y, power, 3, 31)
    steer_locally(y, remove_echoes(y, white, power), 4, 15)
    dry = tiles.rows(y, range(sources))
    normalise(dry)
    return dry


def separate(
    audio: Array, rate: float, below: Array, below_rate: float, microphones: Sequence[int]
) -> Array:
    """Return the sources in high-passed audio, in the order of those in `below`."""
    size = window_size(min(_WINDOW, len(audio) / rate / 16), rate)
    grid = Grid(len(audio), size, lowest=int(_LOWEST * size / rate))
    x = grid.analyse(audio)
    guide = _guide(below, below_rate, size / rate, grid.frames)
    if below.shape[1] > audio.shape[1]:
        white = linalg.whiten(x, cluster.MOST_CHANNELS)
        share = guide / guide.sum(1, keepdims=True)
        weights = share * share / (power_of(white).sum(1, keepdims=True) + 1e-9)
        mask = cluster.follow(white, share, weights, 6)[0]
        return grid.synthesise(cluster.extract(x, mask * power_of(tiles.rows(x, [0]))))
    dry = _dry(x, guide)
    filters = refit.room_filters(x, dry, max(1, min(4, grid.frames // (6 * dry.shape[1]))))
    return grid.synthesise(
        refit.at_microphones(
            microphones, lambda m: share_out(refit.images(filters, dry, m), tiles.rows(x, [m]))
        )
    )
