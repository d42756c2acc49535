"""Telling sources from the echoes and noise that fill a separator's spare outputs.

An echo rises and falls with what it echoes, and noise does not move at all. A source has an
envelope of its own, however quiet it is and however rarely it sounds.
"""

from itertools import pairwise

import numpy as np

from bss.kernels import linalg, tiles
from bss.separation.room.kernels import power_of

Array = np.ndarray
OWN_DB = 3.0  # echoes and noise seldom reach this novelty; talkers are mostly above 5 dB
_EDGES = np.geomspace(400, 6300, 25) - 300  # Hz


def envelopes(power: Array, window: float) -> Array:
    """Sum (bins, sources, frames) power in bands from 100 Hz to 6 kHz. The window is in seconds."""
    edges = np.unique(np.minimum(_EDGES * window, len(power)).astype(int))
    bands = np.array([power[a:b].sum(0) for a, b in pairwise(edges)], float)
    return bands + 1e-6 * bands.mean((1, 2), keepdims=True) + 1e-12 * bands.mean() + 1e-200


def novelty(candidates: Array, known: Array) -> tuple[Array, Array]:
    """Return how much of each candidate's envelope is its own, in dB, and its steady share.

    Each band is fitted, under the Itakura-Saito divergence, by a sum of the known envelopes,
    their recent past and a constant. Novelty is the ratio of the arithmetic to the geometric
    mean of what that leaves.
    """
    frames = known.shape[2]
    padded = np.pad(known, ((0, 0), (0, 0), (4, 0)), "edge")
    past = sum(padded[..., lag : lag + frames] for lag in range(4))
    basis = np.concatenate([known, past, np.ones((len(known), 1, frames))], 1)
    basis /= basis.mean(2, keepdims=True)
    target = candidates / candidates.mean(2, keepdims=True)
    parts = np.full((*target.shape[:2], basis.shape[1]), 1 / basis.shape[1])
    for _ in range(12):
        inverse = 1 / (parts @ basis)
        parts *= (target * inverse**2) @ basis.mT / (inverse @ basis.mT)
    rest = target / (parts @ basis)
    own = 10 * (np.log10(rest.mean(2)) - np.log10(rest).mean(2))
    weight = candidates.sum(2) ** 0.3
    return np.average(own, 0, weight), np.average(parts[..., -1] / parts.sum(2), 0, weight)


def relative_levels(bands: Array) -> Array:
    """Return each envelope's level in dB, relative to the loudest."""
    energy = bands.sum((0, 2))
    return 10 * np.log10(energy / energy.max())


def is_loud_noise(steady: Array, level: Array) -> Array:
    """Say which outputs are a fan or a tap: a source with no envelope, but too loud for hiss."""
    return (steady > 0.6) & (level > -10)


def choose(x: Array, y: Array, least: int | None, window: float) -> list[int]:
    """Return which of the outputs y, found in the tiled spectra x, are sources: surest first.

    The likeliest of the others are added until there are `least`. The window is in seconds.
    """
    if least == y.shape[1]:
        return list(range(y.shape[1]))
    gain = power_of(linalg.regress(x, y)).mean(1)[:, :, None]
    # The cut at either end of a clip is not a sound.
    bands = envelopes(tiles.by_bin(power_of(y) * gain), window)[..., 2:-2]
    level = relative_levels(bands)
    others = np.argsort(-level).tolist()
    chosen = [others.pop(0)]
    while others:
        own, steady = novelty(bands[:, others], bands[:, chosen])
        is_source = (own > OWN_DB) | is_loud_noise(steady, level[others])
        if not is_source.any() and len(chosen) >= (least or 1):
            break
        chosen.append(others.pop(np.argmax(100 * is_source + own + 0.2 * level[others])))
    return chosen
