"""More sources than microphones: give each time-frequency point to the source it points at."""

import numpy as np

from bss.kernels import linalg
from bss.kernels.simd import LANES
from bss.separation.placement import Estimate
from bss.separation.room.kernels import local_weights, power_of
from bss.separation.room.permutation import reordering
from bss.separation.room.spatial import posterior, wiener
from bss.signal.base import Progress
from bss.signal.grid import Grid

Array = np.ndarray
SWEEPS = 45
MOST_CHANNELS = 8  # beyond this the likelihood leaves the range of float32
_PASSES = (2,) * 10 + (1 / 4,) * 3 + (1 / 16,) * 3


def shapes_under(x: Array, weights: Array) -> Array:
    """Return x's covariance under each source's weights, scaled to a trace of 1."""
    shapes = linalg.covariance(x, weights=weights)
    trace = np.einsum("ikrrl->ikl", shapes)[..., :LANES] + linalg.TINY
    shapes /= np.tile(trace, 2)[:, :, None, None]
    shapes[..., :LANES] += 1e-4 * np.eye(x.shape[1], dtype=np.float32)[:, :, None]
    return shapes


def presence(mask: Array) -> Array:
    """Return, as a single tile, each source's mean mask over the eighth of the band in a lane."""
    return mask.mean(0, keepdims=True) + 0.03


def follow(white: Array, mask: Array, weights: Array, sweeps: int) -> tuple[Array, Array]:
    """Refit masks with a prior that neighbouring bins share, which keeps the bins in order."""
    for _ in range(sweeps):
        mask, weights = posterior(white, shapes_under(white, weights), presence(mask))
    return mask, weights


def masks(x: Array, sources: int, sweeps: int, progress: Progress) -> Array:
    """Return each source's share of each point of the tiled spectra x."""
    white = linalg.whiten(x, MOST_CHANNELS)
    mask = np.random.default_rng(0).random((len(x), sources, x.shape[2], LANES), np.float32) ** 4
    weights = mask / (power_of(white).sum(1, keepdims=True) + 1e-9)
    average = np.full((1, x.shape[2]), 1 / x.shape[2], np.float32)  # far quicker than mean()
    for sweep in range(2 * sweeps // 3):
        mask, weights = posterior(white, shapes_under(white, weights), average @ mask)
        progress(sweep / sweeps)
    for share in (1 / 9, 2 / 9):
        order = reordering(mask, np.ones((len(x), sources, LANES), np.float32), _PASSES)
        mask, weights = (np.einsum("inkl,iktl->intl", order, each) for each in (mask, weights))
        mask, weights = follow(white, mask, weights, round(share * sweeps))
    return mask


def shapes_of(x: Array, power: Array) -> Array:
    """Return the sources' spatial covariances, given rough tiled estimates of their power."""
    share = power + 1e-12
    share /= share.sum(1, keepdims=True)
    return shapes_under(x, share * share * share)


def extract(x: Array, power: Array, shapes: Array | None = None) -> Array:
    """Return the sources at the first channel, given rough tiled estimates of their power there."""
    shapes = shapes_of(x, power) if shapes is None else shapes
    power = power + 1e-12
    variance = local_weights(power, 3, 0.0) * shapes[:, :, 0, 0, None, :LANES]
    return wiener(x, shapes, np.sqrt(np.sqrt(variance)) / variance)


def separate(audio: Array, size: int, sources: int, sweeps: int, progress: Progress) -> Estimate:
    """Separate (samples, channels) audio of about unit power with a window of `size` samples."""
    gains = audio.std(0) / audio[:, 0].std()
    audio = audio / gains
    grid = Grid(len(audio), size)
    x = grid.analyse(audio)
    mask, power = masks(x, sources, sweeps, progress), power_of(x)
    levels = np.einsum("imtl,iktl->mk", power, mask, optimize=True) * gains[:, None] ** 2
    estimate = grid.synthesise(extract(x, mask * power[:, :1]))
    # Short windows part the voices in time, and long ones hold more of each room response.
    for other in (size // 2, 2 * size, size // 4, 2 * size, 3 * size // 4):
        grid = Grid(len(audio), other // 4 * 4)
        estimate = grid.synthesise(extract(grid.analyse(audio), power_of(grid.analyse(estimate))))
    return Estimate(estimate, levels, (0,) * sources)
