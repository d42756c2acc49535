"""Long linear filters, refitted from an estimate of the sources. They suit sources that sit still.

A convolutional beamformer gives each source dry, and a regression gives it its echoes back.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from bss.kernels import linalg, simd, tiles
from bss.separation.levels import usual_power
from bss.separation.room import crosstalk
from bss.separation.room.iss import steer_locally
from bss.separation.room.variances import local_weights, normalise, power_of, share_out
from bss.signal.grid import Grid

Array = np.ndarray
_LONGEST, _SHORT = 1.024, 0.064  # seconds in a window: of the filters, and of the leak's cost
_ECHOES = 0.6  # seconds; a shorter window needs another frame to hold them
_FRAMES_EACH = 9  # frames that a fit needs for each of its coefficients
_ROUNDS = 2
_SPARE = 3  # dimensions beyond the sources'; more would only fit chance
_REST = 0.02  # of a source's usual power, below which it rests
_HANGOVER = 1.0  # seconds


def beamform(white: Array, y: Array) -> Array:
    """Return dry sources at an arbitrary scale, from whitened channels and an estimate y.

    WPD (Nakatani and Kinoshita, 2019): over the stack s of all channels, now and a frame ago,
        w = inverse(sum_t s s^H / variance) steering,
    which passes the source and has the least power where the source is quiet.
    """
    lags, channels = [0, 1], white.shape[1]
    weights = local_weights(normalise(y), 11, 3e-4)
    steering = np.zeros((len(y), y.shape[1], len(lags) * channels, 2 * simd.LANES), np.float32)
    steering[:, :, :channels] = linalg.regress(white, y).swapaxes(1, 2)
    steering[..., simd.LANES :] *= -1
    filters = linalg.solve(steering, linalg.covariance(white, lags, weights), 1e-2)
    dry = linalg.apply(filters, white, lags)
    steer_locally(dry, normalise(dry), 4, 5)
    return dry


def project_back(x: Array, dry: Array, microphones: Sequence[int], taps: int) -> list[Array]:
    """Return, for each microphone, all the sources as it heard them.

    The microphone is regressed on `taps` delayed copies of the unit-power dry sources.
    """
    loading = 2e-2 if taps > 1 else 1e-6
    filters = linalg.regress(tiles.rows(x, microphones), dry, range(taps), loading=loading)
    own = (linalg.split(filters[:, [m]], dry.shape[1]) for m in range(len(microphones)))
    return [linalg.apply(each, dry, range(taps)) for each in own]


def _gate(y: Array, hop: float) -> Array:
    """Return gains for tiled spectra: 1, except in a source's long rests. The hop is in seconds."""
    power = power_of(y).sum(0).sum(-1, dtype=float) + 1e-30
    usual = usual_power(power.T)[:, None]
    heard = maximum_filter1d(np.minimum(power / (_REST * usual), 1), 1 + 2 * round(_HANGOVER / hop))
    return np.square(uniform_filter1d(heard, 3), dtype=np.float32)[:, :, None]


def _refit(
    x: Array, white: Array, y: Array, microphones: Sequence[int], hop: float, taps: int
) -> Array:
    """Return better tiled sources y, each at its microphone of x. The hop is in seconds."""
    # The noise in a brief talker's long rests would outweigh their words in both fits.
    gains = _gate(y, hop)
    y *= gains
    dry = beamform(white, y)
    del y
    dry *= gains
    normalise(dry)
    distinct, index = np.unique(microphones, return_inverse=True)
    heard = project_back(x, dry, distinct.tolist(), taps)
    heard = [share_out(each, tiles.rows(x, [m])) for each, m in zip(heard, distinct, strict=True)]
    return (
        heard[0] if len(heard) == 1 else np.stack([heard[m][:, k] for k, m in enumerate(index)], 1)
    )


def refine(audio: Array, rate: float, estimate: Array, microphones: Sequence[int]) -> Array:
    """Return a linear estimate of (samples, sources), each at its microphone, from any estimate."""
    sources, seconds = estimate.shape[1], len(audio) / rate
    rank = min(audio.shape[1], sources + _SPARE)
    # A filter has two frames of each dimension, and four frames start in a window.
    window = min(_LONGEST, 4 * seconds / (2 * rank * _FRAMES_EACH))
    long, short = (
        Grid.timed(len(audio), rate, window),
        Grid.timed(len(audio), rate, _SHORT, overlap=2),
    )
    x, taps = long.analyse(audio), 2 if window > _ECHOES else 3
    white, hop = linalg.whiten(x, rank), long.hop / rate
    for _ in range(_ROUNDS):
        estimate = long.synthesise(_refit(x, white, long.analyse(estimate), microphones, hop, taps))
    del x, white
    return crosstalk.cancel(estimate, replace(long, overlap=2), short, len(set(microphones)) == 1)
