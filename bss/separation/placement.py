"""Which microphone each source is delivered at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MOST_SOURCES = 16
_CLOSE_DB = 10.0


@dataclass(frozen=True)
class Estimate:
    """Separated sources, in no particular order. Microphones are counted from 0."""

    sources: np.ndarray  # float32, (samples, sources)
    levels: np.ndarray  # (microphones, sources): power, comparable along the microphones
    microphones: tuple[int, ...]  # each source is as this microphone heard it


def own_microphones(levels: np.ndarray) -> tuple[int, ...] | None:
    """Return each source's microphone if every one has a close microphone to itself."""
    nearest, (second, first) = levels.argmax(0).tolist(), np.sort(levels, 0)[-2:]
    close = np.all(first >= second * 10 ** (_CLOSE_DB / 10)) and len(set(nearest)) == len(nearest)
    return tuple(nearest) if close else None


def nearest_microphones(levels: np.ndarray, recorders: Sequence[int]) -> np.ndarray:
    """Return where each source is loudest, given the recorder that each microphone belongs to.

    Recorders have gains of their own, so with several sources each is set by its mean level.
    """
    decibels, owner = np.log10(levels + 1e-300), np.array(recorders)
    if levels.shape[1] > 1:
        for recorder in set(recorders):
            decibels[owner == recorder] -= decibels[owner == recorder].mean()
    return decibels.argmax(0)


def microphones_for(levels: np.ndarray) -> tuple[int, ...]:
    """Return the sources' own microphones where they have them, or else the first for all."""
    return own_microphones(levels) or (0,) * levels.shape[1]
