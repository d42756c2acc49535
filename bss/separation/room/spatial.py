"""Kernels for sources that each have a full spatial covariance, on tiled arrays.

Shapes are spatial covariances, (tiles, sources, channels, channels, 16).
"""

import numpy as np

from bss.kernels import simd
from bss.kernels.jit import kernel
from bss.kernels.linalg import TINY, factorise, substitute
from bss.kernels.simd import LANES, abs2, complexes, conj, maximum, real, reals, release
from bss.kernels.threads import spread

Array = np.ndarray


@kernel
def _posterior(
    start: int, stop: int, x: Array, shapes: Array, prior: Array, mask: Array, weights: Array
) -> None:
    space = np.empty(shapes.shape[1:], np.float32)
    rows = np.empty(x.shape[1:], np.float32)
    x, shapes, factors, white = complexes(x), complexes(shapes), complexes(space), complexes(rows)
    prior, mask, weights = reals(prior), reals(mask), reals(weights)
    sources, channels, frames = shapes.shape[1], x.shape[1], x.shape[2]
    for i in range(start, stop):
        closeness = weights[i]
        for k in range(sources):
            factor = factors[k]
            factorise(shapes[i, k], 1e-5, factor)
            for t in range(frames):
                closeness[k, t] = real(TINY)
            for r in range(channels):
                scale = real(factor[r, r])
                for t in range(frames):
                    white[r, t] = x[i, r, t] * scale
                for c in range(r):
                    step = factor[r, c] * scale
                    for t in range(frames):
                        white[r, t] -= step * white[c, t]
                for t in range(frames):
                    closeness[k, t] += abs2(white[r, t])
        for t in range(frames):
            nearest, everyone = real(0), real(1e-30)
            for k in range(sources):
                closeness[k, t] = channels / closeness[k, t]
                nearest = maximum(nearest, closeness[k, t])
            for k in range(sources):
                odds = prior[i % len(prior), k, min(t, prior.shape[2] - 1)]
                ratio = closeness[k, t] / nearest
                for r in range(channels):
                    odds *= abs2(factors[k, r, r]) * ratio
                mask[i, k, t] = odds
                everyone += odds
            for k in range(sources):
                mask[i, k, t] /= everyone
                closeness[k, t] *= mask[i, k, t]
    release(space)
    release(rows)


def posterior(x: Array, shapes: Array, prior: Array) -> tuple[Array, Array]:
    """Return each source's probability at each point, and the weights that refit its shape B.

    Complex angular central Gaussians (Ito, Araki and Nakatani, 2016), with q = x^H inverse(B) x:
        mask is proportional to prior / (det(B) q^channels),   weights = channels * mask / q
    A prior with a single tile or frame serves all of them.
    """
    mask, weights = (simd.empty(*shapes.shape[:2], x.shape[2], LANES) for _ in range(2))
    spread(_posterior, len(x), x, shapes, prior, mask, weights)
    return mask, weights


@kernel
def _wiener(start: int, stop: int, x: Array, shapes: Array, power: Array, out: Array) -> None:
    space = np.empty((3, *shapes.shape[2:]), np.float32)
    x, shapes, power, out = complexes(x), complexes(shapes), reals(power), complexes(out)
    total, factor, row = complexes(space)[0], complexes(space)[1], complexes(space)[2, 0]
    sources, channels = shapes.shape[1:3]
    for i in range(start, stop):
        shape = shapes[i]
        for t in range(x.shape[2]):
            for r in range(channels):
                row[r] = conj(x[i, r, t])
                for c in range(r + 1):
                    entry = shape[0, r, c] * power[i, 0, t]
                    for k in range(1, sources):
                        entry += shape[k, r, c] * power[i, k, t]
                    total[r, c] = entry
            factorise(total, 1e-6, factor)
            substitute(factor, row)
            for k in range(sources):
                image = shape[k, 0, 0] * conj(row[0])
                for c in range(1, channels):
                    image += shape[k, 0, c] * conj(row[c])
                out[i, k, t] = image * power[i, k, t]
    release(space)


def wiener(x: Array, shapes: Array, power: Array) -> Array:
    """Return the sources at the first channel, by the multichannel Wiener filter.

    image[k] = power[k] B[k] inverse(sum_j power[j] B[j]) x
    """
    out = simd.empty(len(x), shapes.shape[1], *x.shape[2:])
    spread(_wiener, len(x), x, shapes, power, out)
    return out
