"""Least squares in every frequency bin at once, on tiled arrays.

`lags` turns spectra x into the stack of x delayed by each number of frames, lag by lag, so a
stack has len(lags) * channels rows. Filters are (tiles, outputs, rows, 16).
"""

from collections.abc import Sequence

import numpy as np

from bss.dsp import simd, tiles
from bss.dsp.jit import kernel
from bss.dsp.simd import LANES, complexes, conj, cplx, maximum, real, reals, release, sqrt
from bss.dsp.threads import spread

Array = np.ndarray
TINY = 1e-18  # keeps digital silence from dividing by zero; spectra are scaled to about 1


@kernel
def _correlate(
    start: int, stop: int, y: Array, x: Array, lags: Array, weights: Array, out: Array
) -> None:
    y, x, weights, out = complexes(y), complexes(x), reals(weights), complexes(out)
    channels, frames = x.shape[1:]
    for i in range(start, stop):
        for k in range(y.shape[1]):
            weight = weights[i % len(weights), k % weights.shape[1]]
            for row in range(out.shape[2]):
                lag = lags[row // channels]
                low, high = max(0, lag), frames + min(0, lag)
                a, b, w = y[i, k, low:], x[i, row % channels, low - lag :], weight[low:]
                total = cplx(0)
                for t in range(high - low):
                    total += a[t] * conj(b[t]) * w[t]
                out[i, k, row] = total / frames


def _or_ones(weights: Array | None, frames: int) -> Array:
    return np.ones((1, 1, frames, LANES), np.float32) if weights is None else weights


def correlate(
    y: Array, x: Array, lags: Sequence[int] = (0,), weights: Array | None = None
) -> Array:
    """Return the mean over frames of weights[k] y[k] conj(stack[row]), shaped like filters."""
    out = simd.empty(len(x), y.shape[1], len(lags) * x.shape[1], 2 * LANES)
    spread(_correlate, len(x), y, x, np.array(lags), _or_ones(weights, x.shape[2]), out)
    return out


@kernel
def _covariance(start: int, stop: int, x: Array, lags: Array, weights: Array, out: Array) -> None:
    channels, frames, rows = x.shape[1], x.shape[2], out.shape[2]
    space = np.zeros((rows + 2, frames, 2 * LANES), np.float32)
    x, weights, out, stack = complexes(x), reals(weights), complexes(out), complexes(space)
    upper, lower = stack[rows], stack[rows + 1]
    for i in range(start, stop):
        for row in range(rows):
            lag = lags[row // channels]
            source, target = x[i, row % channels, max(0, -lag) :], stack[row, max(0, lag) :]
            for t in range(frames - abs(lag)):
                target[t] = source[t]
        for k in range(weights.shape[1]):
            weight = weights[i % len(weights), k]
            for row in range(0, rows, 2):  # two rows at a time halve the loads
                below = min(row + 1, rows - 1)
                for t in range(frames):
                    upper[t], lower[t] = stack[row, t] * weight[t], stack[below, t] * weight[t]
                for column in range(below + 1):
                    other, first, second = stack[column], cplx(0), cplx(0)
                    for t in range(frames):
                        first += upper[t] * conj(other[t])
                        second += lower[t] * conj(other[t])
                    first, second = first / frames, second / frames
                    out[i, k, row, column], out[i, k, column, row] = first, conj(first)
                    out[i, k, below, column], out[i, k, column, below] = second, conj(second)
    release(space)


def covariance(x: Array, lags: Sequence[int] = (0,), weights: Array | None = None) -> Array:
    """Return the stack's covariance under each row of weights: (tiles, weights, rows, rows, 16)."""
    weights, rows = _or_ones(weights, x.shape[2]), len(lags) * x.shape[1]
    out = simd.empty(len(x), weights.shape[1], rows, rows, 2 * LANES)
    spread(_covariance, len(x), x, np.array(lags), weights, out)
    return out


@kernel
def _solve(start: int, stop: int, cross: Array, gram: Array, loading: float, out: Array) -> None:
    rows = gram.shape[2]
    space = np.empty((rows, rows, 2 * LANES), np.float32)
    cross, gram, out, factor = complexes(cross), complexes(gram), complexes(out), complexes(space)
    for i in range(start, stop):
        for k in range(cross.shape[1]):
            if k < gram.shape[1]:  # Cholesky, with the diagonal stored inverted
                matrix, trace = gram[i, k], real(0)
                for r in range(rows):
                    trace += real(matrix[r, r])
                load = trace * (loading / rows) + TINY
                for r in range(rows):
                    for c in range(r + 1):
                        rest = matrix[r, c]
                        for j in range(c):
                            rest -= factor[r, j] * conj(factor[c, j])
                        if c < r:
                            factor[r, c] = rest * real(factor[c, c])
                        else:
                            factor[r, r] = cplx(1 / sqrt(maximum(real(rest), 0) + load))
            answer = out[i, k]
            for r in range(rows):
                rest = cross[i, k, r]
                for j in range(r):
                    rest -= answer[j] * conj(factor[r, j])
                answer[r] = rest * real(factor[r, r])
            for r in range(rows - 1, -1, -1):
                rest = answer[r]
                for j in range(r + 1, rows):
                    rest -= answer[j] * factor[j, r]
                answer[r] = rest * real(factor[r, r])
    release(space)


def solve(cross: Array, gram: Array, loading: float = 1e-6) -> Array:
    """Return the filters cross[k] @ inverse(gram[k]); a single gram serves every k.

    `loading` is the share of the mean diagonal that is added to the diagonal.
    """
    out = simd.empty(*cross.shape)
    spread(_solve, len(cross), cross, gram, loading, out)
    return out


def regress(
    y: Array,
    x: Array,
    lags: Sequence[int] = (0,),
    weights: Array | None = None,
    loading: float = 1e-6,
) -> Array:
    """Return the filters whose output on x is nearest to y."""
    return solve(correlate(y, x, lags, weights), covariance(x, lags, weights), loading)


@kernel
def _apply(start: int, stop: int, filters: Array, x: Array, lags: Array, out: Array) -> None:
    filters, x, out = complexes(filters), complexes(x), complexes(out)
    channels, frames = x.shape[1:]
    for i in range(start, stop):
        for k in range(out.shape[1]):
            for t in range(frames):
                out[i, k, t] = cplx(0)
            for row in range(filters.shape[2]):
                lag, tap = lags[row // channels], filters[i, k, row]
                source, target = x[i, row % channels, max(0, -lag) :], out[i, k, max(0, lag) :]
                for t in range(frames - abs(lag)):
                    target[t] += tap * source[t]


def apply(filters: Array, x: Array, lags: Sequence[int] = (0,)) -> Array:
    """Return filters @ stack, as tiled spectra."""
    out = simd.empty(len(x), filters.shape[1], x.shape[2], 2 * LANES)
    spread(_apply, len(x), filters, x, np.array(lags), out)
    return out


def whitener(x: Array) -> Array:
    """Return the filters that turn x into its principal components at unit power, largest first."""
    values, vectors = np.linalg.eigh(tiles.by_bin(covariance(x))[:, 0].astype(np.complex128))
    values = np.maximum(values, 0) + 1e-7 * values[:, -1:] + TINY
    return tiles.by_tile((vectors.conj() / np.sqrt(values)[:, None]).swapaxes(1, 2)[:, ::-1])
