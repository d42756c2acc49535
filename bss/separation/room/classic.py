"""AuxIVA and ILRMA as published: one demixing matrix per frequency bin."""

from functools import partial

import numpy as np

from bss.kernels import linalg, tiles
from bss.separation.placement import Estimate, microphones_for
from bss.separation.room import counting, refit
from bss.separation.room.kernels import normalise, spherical_weights, steer
from bss.separation.room.low_rank import LowRank
from bss.signal.base import Progress
from bss.signal.grid import Grid

METHODS = ("auxiva", "ilrma")


def demix(x: np.ndarray, method: str, sweeps: int, progress: Progress) -> np.ndarray:
    """Return as many sources as the tiled spectra x have channels, each at an arbitrary scale."""
    y = linalg.whiten(x)
    power = normalise(y)
    # From a random start ILRMA often settles with its bins out of order, so AuxIVA leads it in.
    lead_in = sweeps if method == "auxiva" else 2 * sweeps // 5
    model = spherical_weights
    for sweep in range(sweeps):
        if sweep == lead_in:
            model = LowRank(power)
        steer(y, model(power), power)
        progress((sweep + 1) / sweeps)
    return y


def separate(
    audio: np.ndarray,
    size: int,
    method: str,
    sources: int | None,
    sweeps: int,
    rate: float,
    progress: Progress,
) -> Estimate:
    """Separate (samples, channels) audio of about unit power with a window of `size` samples."""
    grid = Grid(len(audio), size)
    x = grid.analyse(audio)
    y = demix(x, method, sweeps, progress)
    y = tiles.rows(y, counting.choose(x, y, sources, size / rate)[:sources])
    filters = refit.room_filters(x, y, 1)
    levels = refit.levels(filters, y)
    microphones = microphones_for(levels)
    images = refit.at_microphones(microphones, partial(refit.images, filters, y))
    return Estimate(grid.synthesise(images), levels, microphones)
