"""Least squares in every frequency bin at once, on tiled arrays.

`lags` turns spectra x into the stack of x delayed by each number of frames, lag by lag, so a
stack has len(lags) * channels rows. Filters are (tiles, outputs, rows, 16).
"""

from collections.abc import Sequence

import numpy as np

from bss.kernels import simd, tiles
from bss.kernels.jit import kernel
from bss.kernels.simd import LANES, complexes, conj, cplx, maximum, real, reals, release, sqrt
from bss.kernels.threads import spread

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
def factorise(matrix: Array, loading: float, factor: Array) -> None:
    """Write a loaded matrix's lower Cholesky factor, with its diagonal inverted. For kernels."""
    rows, trace = len(matrix), real(0)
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


@kernel
def substitute(factor: Array, row: Array) -> None:
    """Turn `row` into row @ inverse(matrix), given the matrix's factor. For kernels."""
    for r in range(len(row)):
        rest = row[r]
        for j in range(r):
            rest -= row[j] * conj(factor[r, j])
        row[r] = rest * real(factor[r, r])
    for r in range(len(row) - 1, -1, -1):
        rest = row[r]
        for j in range(r + 1, len(row)):
            rest -= row[j] * factor[j, r]
        row[r] = rest * real(factor[r, r])


@kernel
def _solve(start: int, stop: int, gram: Array, loading: float, out: Array) -> None:
    space = np.empty(gram.shape[2:], np.float32)
    gram, out, factor = complexes(gram), complexes(out), complexes(space)
    for i in range(start, stop):
        for k in range(out.shape[1]):
            if k < gram.shape[1]:
                factorise(gram[i, k], loading, factor)
            substitute(factor, out[i, k])
    release(space)


def solve(cross: Array, gram: Array, loading: float = 1e-6) -> Array:
    """Return the filters cross[k] @ inverse(gram[k]); a single gram serves every k.

    `loading` is the share of the mean diagonal that is added to the diagonal.
    """
    out = cross.copy()
    spread(_solve, len(cross), gram, loading, out)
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


def split(filters: Array, channels: int) -> Array:
    """Turn the filter of one output into one per channel, which uses that channel alone."""
    own = np.tile(np.eye(channels, dtype=np.float32), filters.shape[2] // channels)
    return filters * own[:, :, None]


def whitener(x: Array, channels: int | None = None) -> Array:
    """Return the filters that give each bin's largest principal components, at unit power.

    The channels are first brought to one level, so their gains do not matter.
    """
    gram = tiles.by_bin(covariance(x))[:, 0].astype(np.complex128)
    balance = (np.einsum("fcc->c", gram).real / len(gram) + TINY) ** -0.5
    filters = np.empty_like(gram)

    def work(start: int, stop: int) -> None:
        values, vectors = np.linalg.eigh(gram[start:stop] * np.outer(balance, balance))
        values = np.maximum(values, 0) + 1e-7 * values[:, -1:] + TINY
        filters[start:stop] = (vectors.conj() / np.sqrt(values)[:, None]).mT * balance

    spread(work, len(gram))
    return tiles.by_tile(filters[:, ::-1][:, :channels])


def whiten(x: Array, channels: int | None = None) -> Array:
    """Return each bin's largest principal components, at unit power."""
    return apply(whitener(x, channels), x)
