"""The power of tiled spectra, and the weights that are made of it."""

import numpy as np

from bss.kernels import simd
from bss.kernels.jit import kernel
from bss.kernels.linalg import TINY
from bss.kernels.simd import LANES, abs2, complexes, real, reals, sqrt
from bss.kernels.threads import spread

Array = np.ndarray


@kernel
def _power(start: int, stop: int, y: Array, out: Array) -> None:
    y, out = complexes(y), reals(out)
    for i in range(start, stop):
        for n in range(y.shape[1]):
            for t in range(y.shape[2]):
                out[i, n, t] = abs2(y[i, n, t])


def power_of(y: Array) -> Array:
    """Return |y|^2."""
    out = simd.empty(*y.shape[:-1], LANES)
    spread(_power, len(y), y, out)
    return out


def noise_floor(power: Array) -> Array:
    """Return each bin's lower quartile over the frames, with one frame in place of them."""
    return np.quantile(power[:, :, :: 1 + power.shape[2] // 128], 0.25, axis=2, keepdims=True)


@kernel
def _local(start: int, stop: int, power: Array, reach: int, floor: float, out: Array) -> None:
    power, out = reals(power), reals(out)
    for i in range(start, stop):
        low, high = max(0, i - reach), min(len(power), i + reach + 1)
        for n in range(power.shape[1]):
            sums = out[i, n]
            for t in range(len(sums)):
                sums[t] = real(floor * (high - low))
            for j in range(low, high):
                row = power[j, n]
                for t in range(len(sums)):
                    sums[t] += row[t]
            for t in range(len(sums)):
                sums[t] = (high - low) / sums[t]


def local_weights(power: Array, bins: int, floor: float, out: Array | None = None) -> Array:
    """Return 1 / (floor + the power averaged over an odd number of neighbouring bins)."""
    out = simd.empty(*power.shape) if out is None else out
    spread(_local, len(power), power, bins // 2, floor, out)
    return out


@kernel
def _normalise(start: int, stop: int, y: Array, power: Array) -> None:
    y, power = complexes(y), reals(power)
    frames = y.shape[2]
    for i in range(start, stop):
        for n in range(y.shape[1]):
            row, energy = y[i, n], real(TINY)
            for t in range(frames):
                energy += abs2(row[t])
            scale = sqrt(frames / energy)
            for t in range(frames):
                row[t] *= scale
                power[i, n, t] = abs2(row[t])


def normalise(y: Array) -> Array:
    """Scale each source in each bin to a mean power of 1, in place, and return the new |y|^2."""
    power = simd.empty(*y.shape[:-1], LANES)
    spread(_normalise, len(y), y, power)
    return power


@kernel
def _share(start: int, stop: int, y: Array, whole: Array) -> None:
    y, whole = complexes(y), complexes(whole)
    for i in range(start, stop):
        for t in range(y.shape[2]):
            rest, everyone = whole[i, 0, t], real(0)
            for n in range(y.shape[1]):
                rest -= y[i, n, t]
                everyone += abs2(y[i, n, t]) + TINY
            for n in range(y.shape[1]):
                y[i, n, t] += rest * ((abs2(y[i, n, t]) + TINY) / everyone)


def share_out(y: Array, whole: Array) -> Array:
    """Add to the sources y, in place and in proportion to power, what they leave of `whole`."""
    spread(_share, len(y), y, whole)
    return y
