"""The time base of the fitted model: a band of 8 kHz, in cells of a quarter second."""

import numpy as np

from bss.signal.base import Signal
from bss.signal.views import Spans

RATE = 16000  # Hz, to within a few per cent: see `band.Narrowband`
CELL = 4096  # samples at that rate


def read_cells(signal: Signal, cells: np.ndarray, size: int = CELL) -> np.ndarray:
    """Return some cells of a signal, of `size` samples each, joined in the order given."""
    runs = np.split(cells, np.flatnonzero(np.diff(cells) != 1) + 1)
    return Spans(signal, [(run[0] * size, (run[-1] + 1) * size) for run in runs])[:]


def evenly(cells: np.ndarray, most: int) -> list[np.ndarray]:
    """Split cells into the fewest nearly equal parts that have at most so many each."""
    return np.array_split(cells, -(-len(cells) // most))
