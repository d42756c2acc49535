"""Which microphone each source is delivered at."""

import numpy as np

Array = np.ndarray
_APART_DB = 7.0  # a head or a compact array seldom makes this much of a contrast in the bass


def nearest(levels: Array) -> Array:
    """Return the microphone at which each source stands out, given (sources, microphones) power.

    Each microphone is measured against what it hears of all sources, so its gain does not matter.
    A power of 0 is unknown.
    """
    decibels = 10 * np.ma.log10(levels)
    decibels -= decibels.mean(1, keepdims=True)
    return np.asarray((decibels - decibels.mean(0) * (len(levels) > 1)).argmax(1))


def contrast(levels: Array) -> float:
    """Return by how many dB the sources' nearest microphones set them apart, whatever the gains.

    For two sources it is the sum of each one's lead at its own microphone over the other's.
    """
    own = nearest(levels)
    decibels = 10 * np.ma.log10(levels)[:, own]
    leads = decibels.diagonal()[:, None] - decibels
    pairs = (leads + leads.T)[own[:, None] != own].compressed()
    return float(np.median(pairs)) if len(pairs) else 0.0


def deliver_at(levels: Array) -> tuple[int, ...]:
    """Return each source's own microphone if those are near different sources, else the first."""
    return tuple((nearest(levels) * (contrast(levels) > _APART_DB)).tolist())
