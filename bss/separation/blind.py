"""Sources that are never alone, as at a party or in a band, found by a blind search."""

import numpy as np

from bss.kernels import linalg, tiles
from bss.separation.cells import RATE
from bss.separation.estimates import GUIDE_BANDS, MASK_SIZE
from bss.separation.options import Options
from bss.separation.room import cacgmm, search, wpd
from bss.separation.room.variances import normalise, power_of
from bss.signal.grid import Grid
from bss.signal.stft import window_size

Array = np.ndarray
BANDS = GUIDE_BANDS // 2  # the search is of the lower half of the band, and the rest follows it
_BACKGROUND = 0.01  # of a bin's mean power; fainter points are taken for the background
_EM_ITERATIONS = 45
_ROOM_TAPS = 4


def outputs(audio: Array, count: int, options: Options) -> Array:
    """Return (samples, count) rough outputs below 4 kHz. Spare ones hold echoes and noise.

    ISS finds up to one for each channel, and a cACGMM any number.
    audio: (samples, channels), each channel of about unit power.
    """
    size = window_size(options.window or search.window_for(len(audio) / RATE), RATE)
    grid = Grid(len(audio), size, 2 if len(audio) > 30 * size else 4, highest=size // 4)
    x = grid.analyse(audio)
    if count > audio.shape[1] or options.method == "cluster":
        white = linalg.whiten(x, cacgmm.MOST_CHANNELS)
        mask = cacgmm.blind_masks(white, count, options.iterations or _EM_ITERATIONS)
        return grid.synthesise(np.tile(mask, 2) * tiles.rows(x, [0]))
    dry = search.demix(x, count, options.iterations or search.SWEEPS)
    normalise(dry)
    # Each output at the microphone that hears most of it, or one far from the first is lost.
    heard = wpd.project_back(
        x, dry, range(x.shape[1]), np.clip(grid.frames // (6 * count), 1, _ROOM_TAPS)
    )
    best = np.argmax([np.einsum("iktl,iktl->k", each, each) for each in heard], 0)
    return grid.synthesise(np.stack([heard[m][:, k] for k, m in enumerate(best)], 1))


def dominance(rough: Array, size: int) -> Array:
    """Return how far each of (samples, outputs) dominates each point below 4 kHz, from 0 to 1.

    The shape is (bins, outputs, frames), of an STFT that overlaps by half.
    """
    power = tiles.by_bin(power_of(Grid(len(rough), size, 2, highest=size // 4).analyse(rough)))
    floor = _BACKGROUND * power.sum(1, keepdims=True).mean(2, keepdims=True) + 1e-12
    squares = np.square(power / floor)
    return squares / (squares.sum(1, keepdims=True) + 1)


def to_bins(shares: Array, bins: int) -> Array:
    """Cut `dominance` to so many bins, or continue it by the mean of its top octave."""
    above = shares[len(shares) // 2 :].mean(0, keepdims=True)
    return np.concatenate([shares[:bins], np.repeat(above, max(0, bins - len(shares)), 0)])


def shares(rough: Array) -> Array:
    """Return the sources' shares of the guide's lower half, in 255ths: (BANDS, sources, frames)."""
    fine = dominance(rough, MASK_SIZE)[..., :-1]
    return (255 * fine.reshape(BANDS, -1, *fine.shape[1:]).mean(1)).astype(np.uint8)


def guide_from(shares: Array) -> Array:
    """Return the guide that `shares` make, with what they leave as the background's."""
    whole = to_bins(shares / np.float32(255), GUIDE_BANDS)
    return np.concatenate([whole, np.maximum(1 - whole.sum(1, keepdims=True), 0)], 1)
