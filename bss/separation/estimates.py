"""Three estimates of each source, from the microphones and a guide to who sounds when.

The mask is safe, the Wiener filter cancels a little, and the linear filters cancel a lot if the
sources sit still. The network weighs them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bss.kernels import linalg, tiles
from bss.kernels.simd import LANES
from bss.separation.cells import CELL, RATE
from bss.separation.room import cacgmm, wpd
from bss.separation.room.variances import noise_floor, power_of
from bss.separation.room.wiener import views_of, wiener
from bss.signal.grid import Grid

Array = np.ndarray
MASK_SIZE, WIENER_SIZE = 2048, 4096  # samples in a window; both overlap by half
GUIDE_FRAMES = 2 * CELL // MASK_SIZE  # in a cell
GUIDE_BANDS = 128  # of 62.5 Hz
_PERIOD = 2.0  # seconds in which a covariance is constant, and over which it forgets
_LASTING = 0.015  # the weight of far periods in a covariance
_SPARE = 3  # dimensions beyond the sources' own
_STILL_DB = 7.5  # people who sway are cancelled by less, and long filters gain them nothing
_ITERATIONS = 3
_SOURCE_PRIOR, _BACKGROUND_PRIOR = 0.2, 0.5  # in a frame where the guide does not have them
_NEAR_FLOOR = 5  # times the noise floor, under which a point starts as the background's


@dataclass(frozen=True)
class Estimates:
    """What is known of each source before the network. All are (samples, sources)."""

    microphone: Array  # the one that the source is delivered at
    background: Array  # at that microphone
    masked: Array
    wiener: Array
    linear: Array


def smoothing(samples: int, lasting: float = _LASTING) -> Array:
    """Return how much each period of some audio counts in the covariance of each."""
    periods = np.arange(max(1, round(samples / RATE / _PERIOD)))
    return (np.exp(-np.abs(periods[:, None] - periods)) + lasting).astype(np.float32)


def rank_for(sources: int, channels: int) -> int:
    """Return the dimensions that are kept in each bin."""
    return min(channels, sources + _SPARE, cacgmm.MOST_CHANNELS - 2 * (sources < 6))


def _masks(x: Array, guide: Array, samples: int) -> Array:
    """Return the posteriors of a cACGMM that starts from the guide, and follows heads."""
    white = linalg.whiten(x, rank_for(guide.shape[1] - 1, x.shape[1]))
    guide = np.pad(guide, ((0, 0), (0, 0), (0, x.shape[2] - guide.shape[2])), "edge")
    start = np.repeat(tiles.by_tile(guide + np.float32(1e-4)), len(x) * LANES // len(guide), 0)
    prior = start.mean(0, keepdims=True) + _SOURCE_PRIOR
    prior[:, -1] += _BACKGROUND_PRIOR - _SOURCE_PRIOR
    # There may be no pause to learn the background from, but speech has gaps in every bin.
    power = power_of(x).mean(1, keepdims=True)
    faint = (1 + power / (_NEAR_FLOOR * noise_floor(power) + 1e-12)) ** -2
    start[:, :-1] *= 1 - faint
    start[:, -1:] = np.maximum(start[:, -1:], faint)
    smoothings = [smoothing(samples)] * _ITERATIONS
    return cacgmm.em(white, cacgmm.first_weights(white, start), prior, smoothings)[0]


def _wiener(audio: Array, rough: Array, microphones: Sequence[int]) -> Array:
    """Return the Wiener estimates from rough (samples, classes) ones at those microphones."""
    grid = Grid(len(audio), WIENER_SIZE, 2)
    x, power = grid.analyse(audio), power_of(grid.analyse(rough))
    white = linalg.whiten(x, rank_for(rough.shape[1] - 1, audio.shape[1]))
    share = power / (power.sum(1, keepdims=True) + 1e-12)
    covariances = cacgmm.m_step(white, share * share * share, smoothing(len(audio), 0.2))
    images = wiener(white, covariances, views_of(x, white, microphones), power)
    return grid.synthesise(tiles.rows(images, range(rough.shape[1] - 1)))


def _cancellation(audio: Array, estimate: Array, microphones: Sequence[int]) -> float:
    """Return how deeply, in dB, short fixed filters cancel the other sources from 1 to 3 kHz.

    The filters imitate the estimate. Their gain where it has its source is set against their gain
    where it has only others.
    """
    grid = Grid(len(audio), WIENER_SIZE, 2, WIENER_SIZE // 16, 3 * WIENER_SIZE // 16)
    x, y = grid.analyse(audio), grid.analyse(estimate)
    passed = power_of(linalg.apply(linalg.regress(y, x, loading=1e-4), x))
    heard, own = power_of(tiles.rows(x, microphones)), power_of(y)
    kept, leaked = (
        np.median(np.sum(passed * where, 2) / (np.sum(heard * where, 2) + 1e-9)) + 1e-9
        for where in (own > 0.5 * heard, own < 0.02 * heard)
    )
    return float(10 * np.log10(kept / leaked))


def estimate(audio: Array, guide: Array, microphones: Sequence[int]) -> Estimates:
    """Estimate each source at its microphone.

    audio: (a whole number of cells, channels), each channel of about unit power.
    guide: (GUIDE_BANDS, sources + 1, GUIDE_FRAMES for each cell), the share of each point that
        is known to be each source's, and last the background's. It is 0 for all where unknown.
    """
    sources, channels = len(microphones), audio.shape[1]
    distinct, index = np.unique(microphones, return_inverse=True)
    grid = Grid(len(audio), MASK_SIZE, 2, highest=MASK_SIZE // 2)
    x = grid.analyse(audio)
    classes = [*range(sources), *[sources] * len(distinct)]
    y = tiles.rows(x, [*microphones, *distinct])
    y.reshape(*y.shape[:3], 2, LANES)[:] *= _masks(x, guide, len(audio))[:, classes, :, None]
    masked = grid.synthesise(y)
    del x, y

    filtered = linear = masked[:, :sources]
    if channels > 1:
        filtered = linear = _wiener(audio, masked[:, : sources + 1], [*microphones, distinct[0]])
    # Bleed is mostly echoes, which only long filters reach, so short ones say nothing of it.
    if 1 < sources <= channels and (
        len(distinct) > 1 or _cancellation(audio, filtered, microphones) > _STILL_DB
    ):
        linear = wpd.refine(audio, RATE, filtered, microphones)
    heard = audio.T[list(microphones)].T
    return Estimates(heard, masked.T[sources + index].T, masked[:, :sources], filtered, linear)


def hints(guide: Array) -> Array:
    """Return the guide as the network sees it: (its frames, sources, 3).

    Those are the shares of the source, of the other sources and of the background.
    """
    shares = np.repeat(guide[: GUIDE_BANDS // 4].mean(0).T, 2, 0)
    own, background = shares[:, :-1], shares[:, -1:]
    others = own.sum(1, keepdims=True) - own
    return np.stack([own, others, np.broadcast_to(background, own.shape)], -1)
