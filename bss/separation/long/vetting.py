"""Striking out the seats that the scan imagines.

The scan magnifies whatever differs in a recording. With a lone talker that is only what they say,
or the noise in their pauses, and either can pass for a second seat.
"""

import numpy as np

from bss.separation.long.sample import Sample
from bss.signal.stft import stft, window_size

Array = np.ndarray
_WINDOW = 0.128  # seconds
_BAND = (200, 4000)  # Hz
_AUDIBLE = 0.15  # the share of the bins in which a talker is above the noise
_APART = 0.1  # squared sine between directions: under 0.05 for one seat, mostly over 0.25 for two


def _apart(one: Array, other: Array) -> Array:
    """Return the squared sine between (bins, channels) directions, whatever the channels' gains."""
    weights = 1 / (abs(one) ** 2 + abs(other) ** 2 + 0.01)
    own = np.vecdot(one, weights * one).real * np.vecdot(other, weights * other).real
    return 1 - abs(np.vecdot(one, weights * other)) ** 2 / own


def real_seats(sample: Sample, alone: Array) -> list[int]:
    """Return the columns of (cells, seats) flags that rise above the noise, each in a new place."""
    lasting = np.flatnonzero(alone.sum(0) > 1).tolist()
    if len(lasting) < 2:
        return lasting
    size = window_size(_WINDOW, sample.rate)
    low, high = (round(edge * size / sample.rate) for edge in _BAND)
    x = stft(sample.audio / (np.abs(sample.audio).max(0) + 1e-30), size, size // 2)[low:high]
    loudness = np.log(np.sum(x.real**2 + x.imag**2, 1) + 1e-12).mean(0)

    def covariance(frames: Array, share: float) -> Array:
        quietest = x[..., frames & (loudness <= np.quantile(loudness[frames], share))]
        return quietest @ quietest.conj().mT / quietest.shape[2]

    noise = covariance(np.ones(len(loudness), bool), 0.1)
    kept: dict[int, tuple[Array, Array]] = {}
    for k, frames in zip(lasting, sample.frames(alone[:, lasting], len(loudness)), strict=True):
        # A quiet talker's loudest frames are someone else's.
        powers, vectors = np.linalg.eigh(covariance(frames, 0.75) - noise)
        direction = vectors[..., -1]
        audible = powers[:, -1] > np.vecdot(direction, (noise @ direction[..., None])[..., 0]).real
        if audible.mean() > _AUDIBLE and all(
            np.median(_apart(direction, other)[audible & also]) > _APART
            for other, also in kept.values()
            if np.any(audible & also)
        ):
            kept[k] = direction, audible
    return list(kept)
