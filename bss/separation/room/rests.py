"""Telling when a source rests, so that its output then holds only noise and what others leak."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from bss.kernels.simd import LANES
from bss.separation.room.kernels import power_of, share_out
from bss.signal.grid import Grid

Array = np.ndarray


@dataclass(frozen=True)
class Rest:
    """A source rests where it stays below both limits for `seconds` on either side."""

    of_usual: float  # share of its own strength while it sounds
    of_all: float  # share of all sources' strength at that moment, plus
    of_floor: float  # so many times the noise
    seconds: float


LONG_REST = Rest(of_usual=0.15, of_all=0.3, of_floor=30, seconds=1)
_PAUSE = Rest(of_usual=0.1, of_all=0.03, of_floor=3, seconds=0.1)


def awake(y: Array, hop: float, rest: Rest) -> Array:
    """Return gains for tiled spectra: exactly 1, except in rests. The hop is in seconds."""
    # A leak sits in the few, loud bins where seats sound alike, so every bin gets an equal say.
    power = power_of(y)
    level = np.einsum("ikfl->il", power)
    weights = (level + 1e-3 * level.mean() + 1e-30) ** -0.5
    magnitudes = np.sqrt(power, out=power).reshape(len(y), -1, LANES) @ weights[:, :, None]
    magnitudes = magnitudes.sum(0, dtype=float).reshape(y.shape[1:3])
    strength = np.maximum(uniform_filter1d(magnitudes**2, 3), 1e-100)
    usual = np.sum(strength**2, 1, keepdims=True) / strength.sum(1, keepdims=True)
    beside = rest.of_all * strength.sum(0) + rest.of_floor * np.quantile(strength, 0.1, 1).min()
    heard = np.minimum(strength / np.minimum(rest.of_usual * usual, beside), 1)
    heard = maximum_filter1d(heard, 1 + 2 * round(rest.seconds / hop))
    return np.square(uniform_filter1d(heard, 3), dtype=np.float32)[:, :, None]


def hush(estimate: Array, grid: Grid, rate: float) -> Array:
    """Hand what (samples, sources) hold in their pauses to the others, which keeps their sum."""
    y = grid.analyse(estimate)
    whole = y.sum(1, keepdims=True)
    y *= awake(y, grid.hop / rate, _PAUSE)
    return grid.synthesise(share_out(y, whole))
