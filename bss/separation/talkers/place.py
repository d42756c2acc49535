"""Where each cell's sound comes from, as vectors whose cosine is high for one place.

A cell's signature in a bin is the covariance of the microphones' whitened, unit-length spectra,
less its trace. Short frames, weighted towards onsets, favour the direct path, which changes least
when a head moves. Long frames in the bass hold the room's echoes, which a nod hardly changes there.
"""

from dataclasses import dataclass

import numpy as np

from bss.kernels import linalg, simd, tiles
from bss.kernels.jit import kernel
from bss.kernels.linalg import TINY
from bss.kernels.simd import LANES, abs2, complexes, conj, cplx, real, reals, release
from bss.kernels.threads import spread
from bss.separation.cells import CELL, RATE
from bss.separation.network.features import LISTENER_SIZE
from bss.separation.room.variances import noise_floor, power_of
from bss.signal.grid import Grid

Array = np.ndarray
MOST_RANK = 3
_ECHO_SECONDS = 0.05  # over which a sound's echoes are taken to last
_ABOVE_FLOOR, _ABOVE_ECHO = 8, 3  # times that a point must exceed each, to have half its weight
_WHITENING = 0.002  # of the largest eigenvalue, which is added to all


@dataclass(frozen=True)
class View:
    """An STFT that overlaps by half, and which of its lanes make each band."""

    size: int
    bins: int
    bands: tuple[slice, ...]

    def grid(self, samples: int) -> Grid:
        return Grid(samples, self.size, 2, highest=self.bins)


ONSETS = View(LISTENER_SIZE, 256, (slice(0, 1), slice(1, 2), slice(2, 4), slice(4, 7)))  # to 7 kHz
BASS = View(2048, 192, (slice(0, 2), slice(2, 4), slice(4, 8)))  # to 1.5 kHz


@kernel
def _onsets(start: int, stop: int, power: Array, floor: Array, keep: float, out: Array) -> None:
    power, floor, out = reals(power), reals(floor), reals(out)
    for i in range(start, stop):
        echo = real(0)
        for t in range(power.shape[2]):
            weight = power[i, 0, t] / (power[i, 0, t] + floor[i] + _ABOVE_ECHO * echo + TINY)
            out[i, 0, t] = weight * weight
            echo = echo * keep + power[i, 0, t] * (1 - keep)


def onset_weights(power: Array, view: View) -> Array:
    """Return (p / (p + 8 floor + 3 echo))^2 for tiled power p: 1 at a loud onset."""
    floor = _ABOVE_FLOOR * (noise_floor(power)[:, 0, 0] + 1e-4 * power[:, 0].mean(1))
    out, keep = simd.empty(*power.shape), np.exp(-view.size / 2 / RATE / _ECHO_SECONDS)
    spread(_onsets, len(power), power, floor.astype(np.float32), keep, out)
    return out


def whitener(x: Array, view: View) -> Array:
    """Return the filters that spread the places in tiled spectra x as far apart as they can."""
    power = power_of(x).mean(1, keepdims=True)
    gram = tiles.by_bin(linalg.covariance(x, weights=onset_weights(power, view) / (power + TINY)))
    values, vectors = np.linalg.eigh(gram[:, 0].astype(complex))
    values = np.maximum(values, 0) + _WHITENING * values[:, -1:] + TINY
    return tiles.by_tile((vectors.conj() / np.sqrt(values)[:, None]).mT[:, ::-1][:, :MOST_RANK])


@kernel
def _signatures(start: int, stop: int, z: Array, weights: Array, each: int, out: Array) -> None:
    rank = z.shape[1]
    space = np.empty((each, LANES), np.float32)
    z, weights, scale = complexes(z), reals(weights), reals(space)
    out = reals(out)
    for i in range(start, stop):
        for cell in range(len(out)):
            first, trace = cell * each, real(0)
            for t in range(each):
                length = real(TINY)
                for r in range(rank):
                    length += abs2(z[i, r, first + t])
                scale[t] = weights[i, 0, first + t] / length
                trace += scale[t] * length
            for r in range(rank):
                for c in range(r + 1):
                    total = cplx(0)
                    for t in range(each):
                        total += z[i, r, first + t] * conj(z[i, c, first + t]) * scale[t]
                    if c == r:
                        out[cell, i, r * r + 2 * r] = real(total) - trace * (1 / rank)
                    else:
                        out[cell, i, r * r + 2 * c] = real(total) * 1.4142135
                        out[cell, i, r * r + 2 * c + 1] = simd.imag(total) * 1.4142135
    release(space)


def signatures(white: Array, weights: Array, view: View, rank: int) -> list[Array]:
    """Return unit vectors for each band, (cells, values), from tiled whitened spectra.

    rank: the dimensions that the vectors have room for, which may be more than `white` has.
    """
    each = 2 * CELL // view.size
    out = np.zeros((white.shape[2] // each, len(white), rank * rank, LANES), np.float32)
    if white.shape[1] > 1:
        spread(_signatures, len(white), white, weights, each, out)
    by_lane = np.ascontiguousarray(np.moveaxis(out, 3, 1))
    vectors = [by_lane[:, lanes].reshape(len(out), -1) for lanes in view.bands]
    return [v / np.sqrt(np.vecdot(v, v) + TINY)[:, None] for v in vectors]
