"""WPE (weighted prediction error; Nakatani and others, 2010): the past predicts late echoes."""

from collections.abc import Sequence

import numpy as np

from bss.kernels import linalg
from bss.separation.room.variances import local_weights, normalise
from bss.signal.grid import Grid

Array = np.ndarray
_FLOOR = 1e-3  # of a source's mean power, under its variance
_WINDOW = 0.128  # seconds
_LEAST_CHANNELS = 4


def wpe(y: Array, x: Array, lags: Sequence[int], power: Array, bins: int, loading: float) -> Array:
    """Return tiled spectra y less what the frames of x, so many lags back, predict of them.

    The prediction minimises sum_t |error|^2 / variance, the variance being `power`, of unit mean,
    smoothed over some bins.
    """
    weights = local_weights(power, bins, _FLOOR)
    return y - linalg.apply(linalg.regress(y, x, lags, weights, loading), x, lags)


def dereverberate(sources: Array, audio: Array, rate: float) -> Array:
    """Return (samples, sources) less what the past of (samples, microphones) predicts of them.

    Prediction starts half a window back, so the direct sound and early echoes stay.
    """
    grid = Grid.timed(len(audio), rate, min(_WINDOW, len(audio) / rate / 16))
    white = linalg.whiten(grid.analyse(audio), max(_LEAST_CHANNELS, sources.shape[1]))
    rows = min(4 * max(_LEAST_CHANNELS, white.shape[1]), grid.frames // 6)
    lags = range(2, 2 + max(1, rows // white.shape[1]))
    dry = wet = grid.analyse(sources)
    for _ in range(2):
        dry = wpe(wet, white, lags, normalise(dry.copy()), 3, 1e-3)
    return grid.synthesise(dry)
