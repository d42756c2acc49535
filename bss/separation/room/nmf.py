"""ILRMA's source model: each source's variance is a sum of a few spectra that come and go."""

import numpy as np

from bss.kernels import simd
from bss.kernels.jit import kernel
from bss.kernels.simd import LANES, real, reals, release, sqrt
from bss.kernels.threads import spread

Array = np.ndarray
_PARTS = 8  # sums over tiles are made in fixed parts, so the number of cores cannot change them
_FLOOR = 1e-5


@kernel
def _invert(basis: Array, gain: Array, out: Array) -> None:
    for t in range(len(out)):
        out[t] = real(_FLOOR)
    for r in range(len(basis)):
        level, row = basis[r], gain[r]
        for t in range(len(out)):
            out[t] += level * row[t]
    for t in range(len(out)):
        out[t] = 1 / out[t]


@kernel
def _update(start: int, stop: int, power: Array, basis: Array, gain: Array, sums: Array) -> None:
    space = np.empty((2, power.shape[2], LANES), np.float32)
    power, basis, sums = reals(power), reals(basis), reals(sums)
    weight, excess = reals(space)[0], reals(space)[1]
    sources, rank, frames = gain.shape
    for part in range(start, stop):
        for n in range(sources):
            for i in range(len(power) * part // _PARTS, len(power) * (part + 1) // _PARTS):
                for of_basis in (True, False):
                    _invert(basis[i, n], gain[n], weight)
                    for t in range(frames):
                        excess[t] = power[i, n, t] * weight[t] * weight[t]
                    for r in range(rank):
                        if of_basis:
                            up, down, row = real(1e-12), real(1e-12), gain[n, r]
                            for t in range(frames):
                                up += excess[t] * row[t]
                                down += weight[t] * row[t]
                            basis[i, n, r] *= sqrt(up / down)
                        else:
                            ups, downs, level = (
                                sums[part, 0, n, r],
                                sums[part, 1, n, r],
                                basis[i, n, r],
                            )
                            for t in range(frames):
                                ups[t] += excess[t] * level
                                downs[t] += weight[t] * level
    release(space)


@kernel
def _weights(start: int, stop: int, basis: Array, gain: Array, out: Array) -> None:
    basis, out = reals(basis), reals(out)
    for i in range(start, stop):
        for n in range(len(gain)):
            _invert(basis[i, n], gain[n], out[i, n])


class LowRank:
    """Itakura-Saito NMF of each source's power (Kitamura et al., 2016), refined on every call."""

    def __init__(self, power: Array, rank: int = 4, seed: int = 0) -> None:
        tiles, sources, frames, _ = power.shape
        random = np.random.default_rng(seed)
        envelope = power.mean(0).mean(-1)[:, None]
        self._basis = random.random((tiles, sources, rank, LANES), np.float32) + 0.5
        self._gain = (random.random((sources, rank, frames), np.float32) + 0.5) * envelope / rank
        self._gain += 1e-6
        self._weights = simd.empty(*power.shape)

    def __call__(self, power: Array) -> Array:
        """Make one multiplicative update towards `power`, and return the inverse variances."""
        sums = np.zeros((_PARTS, 2, *self._gain.shape, LANES), np.float32)
        spread(_update, _PARTS, power, self._basis, self._gain, sums)
        up, down = sums.sum(0) @ np.ones(LANES, np.float32) + 1e-12
        self._gain *= np.sqrt(up / down)
        spread(_weights, len(power), self._basis, self._gain, self._weights)
        return self._weights
