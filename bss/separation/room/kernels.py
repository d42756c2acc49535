"""Iterative source steering, and the weights that drive it, on tiled arrays."""

import numpy as np

from bss.kernels import simd
from bss.kernels.jit import kernel
from bss.kernels.linalg import TINY
from bss.kernels.simd import LANES, abs2, complexes, conj, cplx, real, reals, sqrt, total
from bss.kernels.threads import spread

Array = np.ndarray


@kernel
def _steer(start: int, stop: int, y: Array, weights: Array, power: Array) -> None:
    y, weights, power = complexes(y), reals(weights), reals(power)
    sources, frames = y.shape[1:]
    for i in range(start, stop):
        weight = weights[i % len(weights)]
        for k in range(sources):
            pivot = y[i, k]
            for n in range(sources):
                if n != k:
                    row, w, cross, energy = y[i, n], weight[n], cplx(0), real(TINY)
                    for t in range(frames):
                        cross += row[t] * conj(pivot[t]) * w[t]
                        energy += abs2(pivot[t]) * w[t]
                    step = cross / energy
                    for t in range(frames):
                        row[t] -= step * pivot[t]
        for n in range(sources):
            row, w, energy = y[i, n], weight[n], real(TINY)
            for t in range(frames):
                energy += abs2(row[t]) * w[t]
            scale = sqrt(frames / energy)
            for t in range(frames):
                row[t] *= scale
                power[i, n, t] = abs2(row[t])


def steer(y: Array, weights: Array, power: Array) -> None:
    """Make one sweep over the sources y in place, and write their new |y|^2 into `power`.

    Scheibler and Ono (ICASSP 2020). For each source k in turn, every other source n becomes
        y[n] - y[k] * sum_t(w[n] y[n] conj(y[k])) / sum_t(w[n] |y[k]|^2),
    and in the end each is scaled so that mean_t(w[n] |y[n]|^2) = 1.
    The weights w are inverse variances; a single tile of them serves all tiles.
    """
    spread(_steer, len(y), y, weights, power)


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
def _spherical(start: int, stop: int, power: Array, out: Array) -> None:
    power, out = reals(power), reals(out)
    frames = power.shape[2]
    for n in range(start, stop):
        sums, mean = out[0, n], real(TINY)
        for i in range(len(power)):
            for t in range(frames):
                sums[t] += power[i, n, t]
        for t in range(frames):
            sums[t] = total(sums[t]) / (len(power) * LANES)
            mean += sums[t] / frames
        for t in range(frames):
            sums[t] = mean / (sums[t] + 1e-4 * mean)


def spherical_weights(power: Array) -> Array:
    """Return 1 / (the power averaged over all bins), as a single tile: AuxIVA's Gaussian model.

    It is relative to each source's mean, or sweeps would let their scales drift out of range.
    """
    out = np.zeros((1, *power.shape[1:]), np.float32)
    spread(_spherical, power.shape[1], power, out)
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


def steer_locally(y: Array, power: Array, sweeps: int, bins: int) -> None:
    """Steer in place, each source's variance being its own power smoothed over some bins."""
    weights = simd.empty(*power.shape)
    for sweep in range(1, sweeps + 1):
        if not sweep % 10:  # each sweep raises a source that is mostly silent, without bound
            power[:] = normalise(y)
        steer(y, local_weights(power, bins, 1e-3, weights), power)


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
