"""Which microphone each source is delivered at."""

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


def microphones_for(levels: np.ndarray) -> tuple[int, ...]:
    """Return the sources' own microphones where they have them, or else the first for all."""
    return own_microphones(levels) or (0,) * levels.shape[1]
