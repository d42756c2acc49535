"""Telling which stretches of digital silence are gaps."""

from collections.abc import Sequence

import numpy as np

from bss.prepare.coverage import SHORTEST_GAP, Coverage

_SHORTEST_END = 0.02  # seconds of zeros that are a gap at either end


def find_gaps(silences: Sequence[np.ndarray], length: int, rate: int) -> list[np.ndarray]:
    """Return each channel's gaps, given its (start, stop) rows of digital silence."""
    runs, ends, every = Coverage.from_gaps(silences, length), [], []
    for spans, present in zip(silences, runs.present.T, strict=True):
        missed = np.concatenate([[0], np.cumsum(np.diff(runs.edges) * ~present)])
        seconds = np.diff(np.interp(spans, runs.edges, missed))[:, 0] / rate
        outer = (spans[:, 0] == 0) | (spans[:, 1] == length)
        ends.append(spans[outer & (seconds > _SHORTEST_END)])
        every.append(spans[seconds > np.where(outer, _SHORTEST_END, SHORTEST_GAP)])
    shared = [np.diff(Coverage.from_gaps(each, length).complete()).sum() for each in (ends, every)]
    return every if 2 * shared[1] >= shared[0] else ends
