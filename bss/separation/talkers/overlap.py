"""Whether sources sound all at once or take turns, which decides how they are looked for.

One channel's sound says little of that when voices are alike. So a brief blind search is tried, and
a fitted score weighs what the listener heard against how its outputs rise and fall.
"""

import numpy as np

from bss.separation import blind
from bss.separation.cells import RATE
from bss.separation.network.inference import run
from bss.separation.options import Options
from bss.separation.room.novelty import distinctness
from bss.signal.stft import sine, stft

Array = np.ndarray
_RUNS, _RUN = 5, 8  # of cells, that are tried
_OUTPUTS, _SWEEPS = 3, 16
_SIZE = 2048


def signs(audio: Array, kinds: Array) -> Array:
    """Return what the score sees of (cells with sound, CELL, channels) and the cells' kinds."""
    starts = np.linspace(0, max(0, len(audio) - _RUN), _RUNS).astype(int)
    tried = np.unique(np.minimum(starts[:, None] + np.arange(_RUN), len(audio) - 1))
    if len(audio) <= _RUNS * _RUN:
        tried = np.arange(len(audio))
    channels = audio.shape[2]
    count = min(channels, _OUTPUTS)
    rough = blind.outputs(audio[tried].reshape(-1, channels), count, Options(iterations=_SWEEPS))
    power = np.abs(stft(rough, _SIZE, _SIZE // 2, sine)[: _SIZE // 4]) ** 2
    order, own = distinctness(power, _SIZE / RATE)

    level = power[:, order, :-1].sum(0).reshape(count, len(tried), -1).sum(2) + 1e-9
    level = np.log10(level / np.quantile(level, 0.8, axis=1, keepdims=True)).clip(-3, 1)
    lead = level[0] - level[1:]
    rivals = np.column_stack(
        [
            own[order[1:]] / [4, 1, 15],
            np.corrcoef(level + 1e-6 * np.arange(len(tried)))[0, 1:],
            np.mean(np.minimum(level[0], level[1:]) > -1, 1),
            np.quantile(level[1:], [0.25, 0.5], axis=1).T,
            np.quantile(np.abs(lead), [0.25, 0.5, 0.75], axis=1).T,
        ]
    ).clip(-3, 3)
    whole = np.log([min(channels, 4), len(tried) / 20])
    first = np.quantile(level[0], [0.25, 0.5])
    return np.r_[3 * kinds.mean(0), 3 * kinds[tried].mean(0), whole, first, rivals[0], rivals[-1]]


def at_once(audio: Array, kinds: Array) -> bool:
    """Say whether a blind search will find the sources better than their turns."""
    return bool(run("overlap", signs=signs(audio, kinds))[0] > 0)
