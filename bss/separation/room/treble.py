"""Separating the band above 7 kHz, guided by the sources already found below it.

Up there voices are faint and often absent, so a blind search would be both slower and less sure
than following each source's envelope in the octave below.
"""

from collections.abc import Sequence

import numpy as np

from bss.kernels import linalg, tiles
from bss.kernels.linalg import TINY
from bss.kernels.simd import LANES
from bss.separation.room import cluster, recipe, refit
from bss.separation.room.demix import remove_echoes
from bss.separation.room.kernels import (
    normalise,
    power_of,
    spherical_weights,
    steer,
    steer_locally,
)
from bss.signal.grid import Grid

Array = np.ndarray
_LOWEST, _GUIDE = 7000, 3500  # Hz
_FAINT = 1e-3  # below this share of the power, refitting the treble is not worth its time


def _guide(below: Array, rate: float, window: float, frames: int) -> Array:
    """Return each source's power in the top octave of `below`, as a single tile of `frames`."""
    grid = Grid.timed(len(below), rate, window, lowest=_GUIDE)
    power = power_of(grid.analyse(below))
    envelopes = (power.mean((0, 2, 3))[:, None] + TINY) / spherical_weights(power)[0, :, :, 0]
    times = np.arange(frames) * window * rate / grid.size
    moved = np.array([np.interp(times, np.arange(grid.frames), row) for row in envelopes])
    return np.repeat(moved[None, :, :, None], LANES, 3).astype(np.float32)


def _dry(x: Array, guide: Array) -> Array:
    sources = guide.shape[1]
    white = linalg.whiten(x, sources + 2)
    y = white.copy()
    power = power_of(y)
    weights = np.ones((1, *power.shape[1:]), np.float32)  # spare outputs take what is steady
    weights[:, :sources] = guide.mean(2, keepdims=True) / guide
    for _ in range(2 + 2 * white.shape[1]):
        steer(y, weights, power)
    steer_locally(y, power, 2, 31)
    steer_locally(y, remove_echoes(y, white, power), 3, 15)
    dry = tiles.rows(y, range(sources))
    normalise(dry)
    return dry


def separate(
    audio: Array, rate: float, below: Array, below_rate: float, microphones: Sequence[int]
) -> Array:
    """Return the sources in high-passed audio, in the order of those in `below`."""
    seconds, sources = len(audio) / rate, below.shape[1]
    grid = Grid.timed(len(audio), rate, recipe.first_window(seconds), lowest=_LOWEST)
    x = grid.analyse(audio)
    guide = _guide(below, below_rate, grid.size / rate, grid.frames)
    if sources > audio.shape[1]:
        white = linalg.whiten(x, cluster.MOST_CHANNELS)
        share = guide / guide.sum(1, keepdims=True)
        weights = share * share / (power_of(white).sum(1, keepdims=True) + 1e-9)
        mask = cluster.follow(white, share, weights, 6)[0]
        return grid.synthesise(cluster.extract(x, mask * power_of(tiles.rows(x, [0]))))
    dry = _dry(x, guide)
    filters = refit.room_filters(x, dry, refit.most_taps(dry, 6))
    out = refit.deliver(x, grid, filters, dry, microphones)
    if sources == 1 or np.mean(audio**2) < _FAINT * np.mean(below**2):
        return out
    longest = recipe.refit_windows(seconds, audio.shape[1], sources)[-1]
    return recipe.finish(audio, rate, out, microphones, longest, lowest=_LOWEST, steps=2)
