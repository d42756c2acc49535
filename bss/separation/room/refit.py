"""Stages 2 to 4 of the room recipe: from an estimate of the sources to a better one."""

from collections.abc import Callable, Sequence

import numpy as np

from bss.kernels import linalg, simd, tiles
from bss.separation.room.kernels import local_weights, normalise, power_of, share_out, steer_locally
from bss.separation.room.rests import LONG_REST, awake
from bss.signal.grid import Grid

Array = np.ndarray
_LOADING = 2e-2


def beamform(white: Array, y: Array, past: Sequence[int]) -> Array:
    """Return dry sources at an arbitrary scale, from whitened channels and an estimate y.

    Each is the output of a filter over all channels and some past frames that passes the source
    and has the least power where the source is quiet (WPD; Nakatani and Kinoshita, 2019).
    """
    lags, channels = [0, *past], white.shape[1]
    weights = local_weights(normalise(y), 11, 3e-4)
    steering = np.zeros((len(y), y.shape[1], len(lags) * channels, 2 * simd.LANES), np.float32)
    steering[:, :, :channels] = linalg.regress(white, y).swapaxes(1, 2)
    steering[..., simd.LANES :] *= -1
    filters = linalg.solve(steering, linalg.covariance(white, lags, weights), 2e-3)
    dry = linalg.apply(filters, white, lags)
    steer_locally(dry, normalise(dry), 4, 5)
    return dry


def most_taps(dry: Array, limit: int) -> int:
    """Return how many delayed copies of each source the frames can support."""
    return max(2, min(limit, dry.shape[2] // (6 * dry.shape[1])))


def room_filters(x: Array, dry: Array, taps: int) -> Array:
    """Return the filters that make each channel of x from delayed copies of unit-power sources."""
    return linalg.regress(x, dry, range(taps), loading=_LOADING if taps > 1 else 1e-6)


def images(filters: Array, dry: Array, microphone: int) -> Array:
    """Return the sources as one microphone heard them, each with its own reverberation."""
    sources = dry.shape[1]
    own = linalg.split(filters[:, microphone : microphone + 1], sources)
    return linalg.apply(own, dry, range(filters.shape[2] // sources))


def levels(filters: Array, dry: Array) -> Array:
    """Return each source's power at each microphone: (microphones, sources)."""
    powers = (power_of(images(filters, dry, m)) for m in range(filters.shape[1]))
    return np.array([power.sum(0).sum((1, 2), dtype=float) for power in powers])


def complete(estimate: Array, microphone: Array, size: int) -> Array:
    """Share out what the (samples, sources) estimate leaves of a (samples, 1) microphone."""
    grid = Grid(len(estimate), size)
    return grid.synthesise(share_out(grid.analyse(estimate), grid.analyse(microphone)))


def at_microphones(microphones: Sequence[int], all_at: Callable[[int], Array]) -> Array:
    """Pick each source at its microphone; all_at(m) has every source at m, along axis 1."""
    if len(set(microphones)) == 1:
        return all_at(microphones[0])
    return np.stack([all_at(m)[:, k] for k, m in enumerate(microphones)], 1)


def deliver(x: Array, grid: Grid, filters: Array, dry: Array, microphones: Sequence[int]) -> Array:
    """Stages 3 and 4 on one grid: return (samples, sources), each at its microphone."""
    return grid.synthesise(
        at_microphones(
            microphones, lambda m: share_out(images(filters, dry, m), tiles.rows(x, [m]))
        )
    )


def improve(
    audio: Array,
    rate: float,
    estimate: Array,
    microphones: Sequence[int],
    window: float,
    *,
    lowest: float = 0,
    share: int | None = None,
) -> Array:
    """Stages 2 to 4: return a better (samples, sources) estimate, from `lowest` Hz up.

    share: a shorter window for stage 4, in samples, which is worth its cost the last time round.
    """
    grid = Grid.timed(len(audio), rate, window, lowest=lowest)
    x, sources = grid.analyse(audio), estimate.shape[1]
    white = linalg.whiten(x, max(sources, min(sources + 3, grid.frames // 8)))
    if white.shape[1] > sources:
        past = [2]  # spare channels could cancel a source with the frame that overlaps it most
    else:
        past = [1, 2] if window < 0.6 and sources == 2 and grid.frames > 60 else [1]
    # The noise in a brief talker's long rests would outweigh their words in both fits.
    y = grid.analyse(estimate)
    gains = awake(y, grid.hop / rate, LONG_REST)
    y *= gains
    dry = beamform(white, y, past)
    dry *= gains
    normalise(dry)
    filters = room_filters(x, dry, 2 if window > 0.6 else 2 + len(past))
    if share is None:
        return deliver(x, grid, filters, dry, microphones)
    return at_microphones(
        microphones,
        lambda m: complete(grid.synthesise(images(filters, dry, m)), audio[:, [m]], share),
    )


def dereverberate(estimate: Array, audio: Array, size: int) -> Array:
    """Return the sources less what the microphones' past predicts of them.

    Prediction starts half a window back, so the direct sound and early echoes stay.
    """
    grid = Grid(len(audio), size)
    white, wet = (
        linalg.whiten(grid.analyse(audio), max(4, estimate.shape[1])),
        grid.analyse(estimate),
    )
    rows = min(max(16, 4 * white.shape[1]), grid.frames // 6)
    lags, dry = range(2, 2 + max(1, rows // white.shape[1])), wet.copy()
    for _ in range(2):
        weights = local_weights(normalise(dry), 3, 1e-3)
        dry = wet - linalg.apply(linalg.regress(wet, white, lags, weights, 1e-3), white, lags)
    return grid.synthesise(dry)
