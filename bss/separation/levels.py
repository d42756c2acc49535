"""How loud each channel is in each cell, and the gains that bring all channels to one level."""

import numpy as np

from bss.kernels.jit import kernel
from bss.separation.cells import CELL
from bss.signal.base import Progress, Signal, part
from bss.signal.views import padded

Array = np.ndarray
_RUNS = 64  # in a cell, each less its own mean, which keeps rumble out of the level
_BANG = 8  # cells; a louder sound that is no longer than this says nothing of the usual level


@kernel
def _powers(audio: Array, size: int, out: Array) -> None:
    for cell in range(len(out)):
        for channel in range(audio.shape[1]):
            energy = 0.0
            for run in range(_RUNS):
                first, end = (
                    (cell * _RUNS + run) * size // _RUNS,
                    (cell * _RUNS + run + 1) * size // _RUNS,
                )
                total = squares = 0.0
                for n in range(first, end):
                    sample = np.float64(audio[n, channel])
                    total += sample
                    squares += sample * sample
                energy += squares - total * total / max(end - first, 1)
            out[cell, channel] = max(energy, 0) / size


def cell_powers(signal: Signal, size: int = CELL, progress: Progress | None = None) -> Array:
    """Return the power above about 100 Hz in each cell of `size` samples: (cells, channels)."""
    out = np.empty((-(-signal.shape[0] // size), signal.shape[1]))
    step = max(1, (1 << 20) // (size * signal.shape[1]))
    for first in range(0, len(out), step):
        rows = out[first : first + step]
        _powers(padded(signal, first * size, (first + len(rows)) * size), size, rows)
        part(progress, 0, 1)((first + len(rows)) / len(out))
    return out


def usual_power(power: Array) -> Array:
    """Return the power while it sounds, sum(p^2) / sum(p), of each column of (cells, columns).

    Silence does not change it, however long.
    """
    rank = np.minimum(_BANG, np.count_nonzero(power, axis=0) // 4)
    ceiling = np.take_along_axis(np.sort(power, 0), len(power) - 1 - rank[None], 0)
    power = np.minimum(power, ceiling) / (ceiling + 1e-300)
    return ceiling[0] * np.sum(power**2, 0) / (power.sum(0) + 1e-300) + 1e-70
