"""A mixture of complex angular central Gaussians (Ito, Araki and Nakatani, EUSIPCO 2016).

Each time-frequency point belongs to one class, and a class is a spatial covariance in each bin.
All arrays are tiled. Covariances are (tiles, classes, periods, channels, channels, 16): one for
each period, an equal share of the frames, so that they can follow a source that moves.
"""

import numpy as np

from bss.kernels import simd
from bss.kernels.jit import kernel
from bss.kernels.linalg import TINY, factorise
from bss.kernels.simd import LANES, abs2, complexes, conj, cplx, maximum, real, reals, release
from bss.kernels.threads import spread
from bss.separation.room.permutation import reordering
from bss.separation.room.variances import power_of

Array = np.ndarray
MOST_CHANNELS = 8  # beyond this the likelihood leaves the range of float32
STILL = np.ones((1, 1), np.float32)  # the smoothing that gives one covariance for all frames
_LOADING = 1e-4  # of a covariance's trace
_LEAST_PRIOR = 0.02
_ALIGNMENT = (2,) * 10 + (1 / 4,) * 3 + (1 / 16,) * 3  # widths for `reordering`


@kernel
def _m_step(start: int, stop: int, x: Array, weights: Array, smoothing: Array, out: Array) -> None:
    classes, periods, channels = out.shape[1:4]
    frames = x.shape[2]
    space = np.empty((frames + periods, 2 * LANES), np.float32)
    x, weights, out = complexes(x), reals(weights), complexes(out)
    product, sums = complexes(space)[:frames], complexes(space)[frames:]
    for i in range(start, stop):
        for r in range(channels):
            for c in range(r + 1):
                for t in range(frames):
                    product[t] = x[i, r, t] * conj(x[i, c, t])
                for k in range(classes):
                    weight = weights[i % len(weights), k]
                    for p in range(periods):
                        total = cplx(0)
                        for t in range(frames * p // periods, frames * (p + 1) // periods):
                            total += product[np.uint64(t)] * weight[np.uint64(t)]
                        sums[p] = total
                    for p in range(periods):
                        total = cplx(0)
                        for other in range(periods):
                            total += sums[other] * smoothing[p, other]
                        out[i, k, p, r, c], out[i, k, p, c, r] = total, conj(total)
        for k in range(classes):
            for p in range(periods):
                matrix, trace = out[i, k, p], real(TINY)
                for r in range(channels):
                    trace += real(matrix[r, r])
                scale = 1 / trace
                for r in range(channels):
                    for c in range(channels):
                        matrix[r, c] *= scale
                    matrix[r, r] += _LOADING
    release(space)


def m_step(x: Array, weights: Array, smoothing: Array = STILL) -> Array:
    """Return each class's spatial covariance in each period, scaled to a trace of about 1.

        R[k, p] is proportional to sum_t smoothing[p, period of t] weights[k, t] x[t] x[t]^H

    A single tile of weights serves all tiles.
    """
    channels = x.shape[1]
    out = simd.empty(len(x), weights.shape[1], len(smoothing), channels, channels, 2 * LANES)
    spread(_m_step, len(x), x, weights, smoothing, out)
    return out


@kernel
def _e_step(
    start: int, stop: int, x: Array, covariances: Array, prior: Array, mask: Array, weights: Array
) -> None:
    classes, periods, channels = covariances.shape[1:4]
    frames = x.shape[2]
    space = np.empty((classes, channels, channels, 2 * LANES), np.float32)
    rows = np.empty((channels, frames // periods + 1, 2 * LANES), np.float32)
    x, covariances, factors, white = (
        complexes(x),
        complexes(covariances),
        complexes(space),
        complexes(rows),
    )
    prior, mask, weights = reals(prior), reals(mask), reals(weights)
    for i in range(start, stop):
        for p in range(periods):
            first, end = frames * p // periods, frames * (p + 1) // periods
            for k in range(classes):
                factor, form = factors[k], weights[i, k, first:end]
                factorise(covariances[i, k, p], 1e-5, factor)
                for t in range(len(form)):
                    form[t] = real(TINY)
                for r in range(channels):
                    scale, row = real(factor[r, r]), x[i, r, first:end]
                    for t in range(len(form)):
                        white[r, t] = row[t] * scale
                    for c in range(r):
                        step = factor[r, c] * scale
                        for t in range(len(form)):
                            white[r, t] -= step * white[c, t]
                    for t in range(len(form)):
                        form[t] += abs2(white[r, t])
            for t in range(np.uint64(first), np.uint64(end)):
                nearest, everyone = real(0), real(1e-30)
                for k in range(classes):
                    weights[i, k, t] = channels / weights[i, k, t]
                    nearest = maximum(nearest, weights[i, k, t])
                scale = 1 / nearest
                for k in range(classes):
                    odds, ratio = prior[i % len(prior), k, t], weights[i, k, t] * scale
                    for r in range(channels):
                        odds *= abs2(factors[k, r, r]) * ratio
                    mask[i, k, t] = odds
                    everyone += odds
                scale = 1 / everyone
                for k in range(classes):
                    mask[i, k, t] *= scale
                    weights[i, k, t] *= mask[i, k, t]
    release(space)
    release(rows)


def e_step(x: Array, covariances: Array, prior: Array) -> tuple[Array, Array]:
    """Return each class's posterior at each point, and the weights for the next M-step.

    With q = x^H inverse(R) x,
        posterior is proportional to prior / (det(R) q^channels),   weights = channels posterior / q
    A single tile of the prior serves all tiles.
    """
    mask, weights = (simd.empty(*covariances.shape[:2], x.shape[2], LANES) for _ in range(2))
    spread(_e_step, len(x), x, covariances, prior, mask, weights)
    return mask, weights


def first_weights(x: Array, mask: Array) -> Array:
    """Return the weights for a first M-step, as if every covariance were the identity."""
    return mask / (power_of(x).sum(1, keepdims=True) + 1e-9)


def frame_prior(mask: Array) -> Array:
    """Return the mixture weights of each frame, which all the bins of a lane share: one tile.

    That sharing keeps a class on the same source in every bin.
    """
    mean = np.full(len(mask), 1 / len(mask), np.float32) @ mask.reshape(len(mask), -1)
    return mean.reshape(1, *mask.shape[1:]) + _LEAST_PRIOR


def em(x: Array, weights: Array, prior: Array, smoothings: list[Array]) -> tuple[Array, Array]:
    """Run an M-step and an E-step for each smoothing. Returns what `e_step` does."""
    mask = prior
    for step, smoothing in enumerate(smoothings):
        mask, weights = e_step(
            x, m_step(x, weights, smoothing), frame_prior(mask) if step else prior
        )
    return mask, weights


def blind_masks(white: Array, classes: int, iterations: int) -> Array:
    """Return posteriors from a random start: each bin fitted alone, then aligned with the rest."""
    frames = white.shape[2]
    mask = np.random.default_rng(0).random((len(white), classes, frames, LANES), np.float32) ** 4
    weights = first_weights(white, mask)
    even = np.ones((1, classes, frames, LANES), np.float32)
    for _ in range(2 * iterations // 3):
        mask, weights = e_step(white, m_step(white, weights), even)
    for share in (1 / 9, 2 / 9):
        order = reordering(mask, np.ones((len(white), classes, LANES), np.float32), _ALIGNMENT)
        mask, weights = (np.einsum("inkl,iktl->intl", order, each) for each in (mask, weights))
        mask, weights = em(
            white, weights, frame_prior(mask), [STILL] * max(1, round(share * iterations))
        )
    return mask
