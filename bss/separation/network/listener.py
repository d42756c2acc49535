"""The listener: what kind of sound each cell holds, and whose voice."""

from enum import IntEnum

import numpy as np
from scipy.special import softmax

from bss.kernels.threads import each_of
from bss.separation.cells import CELL
from bss.separation.network.features import LISTENER_HOP, listener_bands
from bss.separation.network.inference import run, stretches

Array = np.ndarray
VOICE = 96  # dimensions of a voice
_FRAMES, _STEPS = CELL // LISTENER_HOP, 4  # in a cell: of the input, and of the output
_STRETCH, _MARGIN = 48, 3  # cells


class Kind(IntEnum):
    BACKGROUND = 0
    VOICE = 1
    OTHER = 2  # one source that is no voice, such as music
    TWO = 3
    MORE = 4


def listen(power: Array) -> tuple[Array, Array]:
    """Return each cell's probability of each Kind, and its voice as a unit vector.

    power: (frames, bins) on the listener's STFT, of audio at about unit power.
    """
    bands = listener_bands(power[: len(power) // _FRAMES * _FRAMES])
    cells = bands.reshape(-1, _FRAMES, bands.shape[1])

    def hear(stretch: tuple[slice, slice]) -> tuple[Array, Array]:
        part = cells[stretch[0]]
        logits, voices = run("listener", bands=part.reshape(1, -1, part.shape[2]))
        kinds = softmax(logits, 2).reshape(len(part), _STEPS, -1)[stretch[1]]
        voices = voices.reshape(len(part), _STEPS, -1)[stretch[1]]
        return kinds.mean(1), np.sum(voices * (1.01 - kinds[..., [Kind.BACKGROUND]]), 1)

    kinds, voices = map(
        np.concatenate, zip(*each_of(hear, stretches(len(cells), _STRETCH, _MARGIN)), strict=True)
    )
    return kinds, voices / np.linalg.norm(voices, axis=1, keepdims=True)
