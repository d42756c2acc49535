"""Whether sources sound all at once or take turns, which decides how they are looked for.

One channel's sound says little of that when voices are alike. So a brief blind search is tried, and
a fitted score weighs what the listener heard against how its outputs rise and fall.
"""

import numpy as np

from bss.separation import blind
from bss.separation.cells import RATE
from bss.separation.network.inference import run
from bss.separation.network.listener import Kind
from bss.separation.options import Options
from bss.separation.room.novelty import distinctness
from bss.signal.stft import sine, stft

Array = np.ndarray
_RUNS, _RUN = 5, 8  # of cells, that are tried
_WHOLE = 64  # cells; so few are searched in earnest at once
_OUTPUTS, _SWEEPS = 3, 16
_SIZE = 2048


def trial(cells: int) -> Array:
    """Return which of so many cells a trial search takes: all of a few, or some runs of many."""
    if cells <= _WHOLE:
        return np.arange(cells)
    return (np.linspace(0, cells - _RUN, _RUNS).astype(int)[:, None] + np.arange(_RUN)).ravel()


def brief_search(audio: Array) -> Array:
    return blind.outputs(audio, min(audio.shape[1], _OUTPUTS), Options(iterations=_SWEEPS))


def signs(rough: Array, kinds: Array, tried: Array) -> Array:
    """Return what the score sees of (samples, outputs), from some of the cells with these kinds."""
    power = np.abs(stft(rough, _SIZE, _SIZE // 2, sine)[: _SIZE // 4]) ** 2
    order, own = distinctness(power, _SIZE / RATE)
    order, sounding = order[:_OUTPUTS], 1.001 - kinds[:, Kind.BACKGROUND]
    level = power[:, order, :-1].sum(0).reshape(len(order), len(tried), -1).sum(2) + 1e-9
    level = level[:, sounding[tried] >= min(0.5, np.sort(sounding[tried])[-2])]
    level = np.log10(level / np.quantile(level, 0.8, axis=1, keepdims=True)).clip(-3, 1)
    rivals = np.column_stack(
        [
            own[order[1:]] / [4, 1, 15],
            np.corrcoef(level + 1e-6 * np.arange(level.shape[1]))[0, 1:],
            np.mean(np.minimum(level[0], level[1:]) > -1, 1),
            np.quantile(level[1:], [0.25, 0.5], axis=1).T,
            np.quantile(np.abs(level[0] - level[1:]), [0.25, 0.5, 0.75], axis=1).T,
        ]
    ).clip(-3, 3)
    heard = [3 * kinds[cells].sum(0)[1:] / sounding[cells].sum() for cells in (slice(None), tried)]
    sizes = np.log([min(rough.shape[1], 4), level.shape[1] / 20])
    return np.concatenate(
        [*heard, sizes, np.quantile(level[0], [0.25, 0.5]), rivals[0], rivals[-1]]
    )


def at_once(signs: Array) -> bool:
    """Say whether a blind search will find the sources better than their turns."""
    return bool(run("overlap", signs=signs)[0] > 0)
