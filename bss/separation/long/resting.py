"""Keeping an output quiet while its source rests and it holds only what others leak into it."""

from dataclasses import dataclass

import numpy as np

from bss.kernels import tiles
from bss.kernels.simd import LANES
from bss.separation.room.kernels import power_of
from bss.signal.grid import Grid

Array = np.ndarray
_BAND = 0.875  # of the bins at the search's rate, below where resampling dulls them
# An output is turned down only if it is below both of these, so a quiet talker is safe.
_OF_USUAL, _OF_ALL = 0.1, 0.03


def _strength(y: Array, size: int, bins: int) -> Array:
    """Return (sources, frames) on the scale of power, from the magnitudes of the lowest bins.

    A leak sits in the few bins where seats sound alike, so it adds little to a sum of magnitudes.
    """
    band = tiles.by_tile((np.arange(LANES * len(y)) < bins).astype(np.float32))
    magnitudes = power_of(y)
    np.sqrt(magnitudes, out=magnitudes)
    sums = magnitudes.reshape(len(y), -1, LANES) @ band[:, :, None]
    return np.square(sums.sum(0, dtype=float).reshape(y.shape[1:3]) / size)


@dataclass(frozen=True)
class Gate:
    bins: int
    usual: Array  # (sources, 1): each one's strength while it sounds

    @classmethod
    def of(cls, sources: Array, size: int, level: float) -> "Gate":
        """Learn from (samples, sources) that have been divided by `level`."""
        bins = round(_BAND * size / 2)
        strength = _strength(Grid(len(sources), size, 2).analyse(sources), size, bins)
        usual = np.sum(strength**2, 1) / (strength.sum(1) + 1e-300)
        return cls(bins, usual[:, None] * level**2)

    def close(self, y: Array, size: int, level: float) -> None:
        """Turn down resting frames, in place, of tiled spectra that were divided by `level`."""
        strength = _strength(y, size, self.bins) * level**2
        least = np.minimum(_OF_USUAL * self.usual, _OF_ALL * strength.sum(0))
        gains = 1 - 1 / (1 + np.square(strength / (least + 1e-12 * self.usual.max())))
        y *= np.repeat(gains[:, :, None], y.shape[3], 2).astype(np.float32)
