"""Giving decoded frames back some of what coding took, by a network that sees both ways in time."""

import numpy as np

from bss.speech.coding.mixture import BLOCK, step_size
from bss.speech.coding.network import Network
from bss.speech.vocoder.frames import WIDTH

_NEAR = np.arange(-4, BLOCK + 4)
_FAR = np.array([-18, -12, -7, -3, 0, 3, 6, 10, 15, 21])
BLOCK_INPUTS = len(_NEAR) * (WIDTH + 1) + 1
FACTOR_INPUTS = len(_FAR) * (WIDTH + 1) + 5


def _around(values: np.ndarray, pitch: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For every fourth frame: the values at offsets from it, its pitch, and the moves of that."""
    index = (np.arange(0, len(values), BLOCK)[:, None] + offsets).clip(0, len(values) - 1)
    track = pitch[index]
    moves = np.diff(track).clip(-4, 4)
    return np.hstack([values[index].reshape(len(index), -1), track[:, 4:5] / 8, moves])


def block_inputs(values: np.ndarray, pitch: np.ndarray, step: int) -> np.ndarray:
    """Return the inputs for (frames, WIDTH) values that the mixture decoded at a step."""
    around = _around(values, pitch, _NEAR)
    return np.hstack([around, np.full((len(around), 1), step / 4, np.float32)])


def block_scale(step: int) -> float:
    """Return the unit of the network's outputs, which follows the size of the errors."""
    return step_size(step) ** 0.5 / 2


def factor_inputs(values: np.ndarray, pitch: np.ndarray, block: int, factors: int) -> np.ndarray:
    """Return the inputs for values made of `factors` scores for every `block` frames."""
    angle = 2 * np.pi * (np.arange(0, len(values), BLOCK) + 2) / block
    waves = [4 * wave(turns * angle) for turns in (1, 2) for wave in (np.cos, np.sin)]
    density = np.full(len(angle), 4 * np.log2(np.clip(factors / block, 0.1, 3.2)))
    return np.column_stack([_around(values, pitch, _FAR), *waves, density]).astype(np.float32)


def factor_scale(block: int, factors: int) -> float:
    """Return the unit of the network's outputs, for `factors` scores in `block` frames."""
    return min(1.0, 0.4 * block / factors) ** 0.5


def refined(values: np.ndarray, network: Network, inputs: np.ndarray, scale: float) -> np.ndarray:
    """Return (frames, WIDTH) values + scale network(inputs), with a row of inputs for 4 frames."""
    return values + scale * network(inputs).reshape(-1, WIDTH)[: len(values)]
