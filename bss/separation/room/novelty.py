"""Signs that tell a source from the echoes and noise in a search's spare outputs.

An echo rises and falls with what it echoes, and noise does not move at all. A source has an
envelope of its own, however quiet it is and however rarely it sounds.
"""

from itertools import pairwise

import numpy as np

Array = np.ndarray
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


def distinctness(power: Array, window: float) -> tuple[Array, Array]:
    """Rank the outputs of a search, each time taking the one that those before explain least.

    power: (bins, outputs, frames), on an STFT whose window lasts so many seconds.
    Returns their order and, for each output, (outputs, 3): its novelty in dB over those before
    it, its steady share, and its level in dB under the loudest.
    """
    bands = envelopes(power, window)[..., 1:-1]  # the cut at either end of a clip is not a sound
    energy = bands.sum((0, 2))
    signs = np.zeros((len(energy), 3))
    signs[:, 2] = 10 * np.log10(energy / energy.max())
    rest = list(range(len(energy)))
    order: list[int] = []
    while rest:
        own, steady = novelty(bands[:, rest], bands[:, order])
        best = np.argmax(own + 0.2 * signs[rest, 2] if order else energy)
        signs[rest[best], :2] = own[best], steady[best]
        order.append(rest.pop(best))
    return np.array(order), signs
