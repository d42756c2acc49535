"""Iterative source steering (ISS), on tiled arrays."""

import numpy as np

from bss.kernels import simd
from bss.kernels.jit import kernel
from bss.kernels.linalg import TINY
from bss.kernels.simd import LANES, abs2, complexes, conj, cplx, real, reals, sqrt, total
from bss.kernels.threads import spread
from bss.separation.room.variances import local_weights, normalise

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


def steer_locally(y: Array, power: Array, sweeps: int, bins: int) -> None:
    """Steer in place, each source's variance being its own power smoothed over some bins."""
    weights = simd.empty(*power.shape)
    for sweep in range(1, sweeps + 1):
        if not sweep % 10:  # each sweep raises a source that is mostly silent, without bound
            power[:] = normalise(y)
        steer(y, local_weights(power, bins, 1e-3, weights), power)
