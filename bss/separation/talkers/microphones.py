"""Which microphone each source is delivered at."""

import numpy as np

Array = np.ndarray
_APART_DB = 7.0  # a head or a compact array seldom makes this much of a contrast in the bass


def nearest(levels: Array) -> Array:
    """Return the microphone at which each source stands out, given (sources, microphones) power.

    Each microphone is measured against what it hears of all sources, so its gain does not matter.
    """
    decibels = 10 * np.log10(levels + 1e-30)
    return np.argmax(decibels - decibels.mean(0) * (len(levels) > 1), 1)


def contrast(levels: Array) -> float:
    """Return by how many dB the sources' nearest microphones set them apart, whatever the gains.

    For two sources it is the sum of each one's lead at its own microphone over the other's.
    """
    own = nearest(levels)
    decibels = 10 * np.log10(levels + 1e-30)[:, own]
    leads = np.diag(decibels)[:, None] - decibels
    return float(np.median((leads + leads.T)[own[:, None] != own])) if np.ptp(own) else 0.0


def deliver_at(levels: Array) -> tuple[int, ...]:
    """Return each source's own microphone if those are near different sources, else the first."""
    return tuple((nearest(levels) * (contrast(levels) > _APART_DB)).tolist())
