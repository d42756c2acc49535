"""Iterative source steering, and the weights that drive it, on tiled arrays."""

import numpy as np

from bss.dsp import simd
from bss.dsp.jit import kernel
from bss.dsp.linalg import TINY
from bss.dsp.simd import LANES, abs2, complexes, conj, cplx, maximum, real, reals, sqrt
from bss.dsp.threads import spread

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
            total = out[i, n]
            for t in range(len(total)):
                total[t] = real(floor * (high - low))
            for j in range(low, high):
                row = power[j, n]
                for t in range(len(total)):
                    total[t] += row[t]
            for t in range(len(total)):
                total[t] = (high - low) / total[t]


def local_weights(power: Array, bins: int, floor: float, out: Array | None = None) -> Array:
    """Return 1 / (floor + the power averaged over an odd number of neighbouring bins)."""
    out = simd.empty(*power.shape) if out is None else out
    spread(_local, len(power), power, bins // 2, floor, out)
    return out
