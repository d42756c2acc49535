"""The time-varying multichannel Wiener filter of the local Gaussian model, on tiled arrays.

x(f, t) ~ N(0, sum_k v_k(f, t) R_k(f, t))        (Duong, Vincent and Gribonval, 2010)
"""

from collections.abc import Sequence

import numpy as np

from bss.kernels import linalg, simd, tiles
from bss.kernels.jit import kernel
from bss.kernels.linalg import TINY, factorise, substitute
from bss.kernels.simd import LANES, complexes, conj, cplx, real, reals, release, sqrt
from bss.kernels.threads import spread
from bss.separation.room.variances import local_weights

Array = np.ndarray


@kernel
def _wiener(
    start: int, stop: int, x: Array, covariances: Array, views: Array, inverse: Array, out: Array
) -> None:
    classes, periods, channels = covariances.shape[1:4]
    frames = x.shape[2]
    space = np.empty((2 * channels + 1 + classes, channels, 2 * LANES), np.float32)
    levels = np.empty((2, classes, LANES), np.float32)
    x, covariances, views, out = (
        complexes(x),
        complexes(covariances),
        complexes(views),
        complexes(out),
    )
    inverse, rows, heard, variance = (
        reals(inverse),
        complexes(space),
        reals(levels)[0],
        reals(levels)[1],
    )
    total, factor = rows[:channels], rows[channels : 2 * channels]
    row, seen = rows[2 * channels], rows[2 * channels + 1 :]
    for i in range(start, stop):
        for p in range(periods):
            for k in range(classes):
                heard[k] = real(TINY)
                for c in range(channels):
                    seen[k, c] = cplx(0)
                    for r in range(channels):
                        seen[k, c] += views[i, k, r] * covariances[i, k, p, r, c]
                    heard[k] += real(seen[k, c] * conj(views[i, k, c]))
            for t in range(
                np.uint64(frames * p // periods), np.uint64(frames * (p + 1) // periods)
            ):
                for k in range(classes):
                    root = sqrt(inverse[i, k, t]) * sqrt(heard[k])
                    variance[k] = 1 / (root * sqrt(root))
                for r in range(channels):
                    row[r] = conj(x[i, r, t])
                    for c in range(r + 1):
                        entry = covariances[i, 0, p, r, c] * variance[0]
                        for k in range(1, classes):
                            entry += covariances[i, k, p, r, c] * variance[k]
                        total[r, c] = entry
                factorise(total, 1e-6, factor)
                substitute(factor, row)
                for k in range(out.shape[1]):
                    image = seen[k, 0] * conj(row[0])
                    for c in range(1, channels):
                        image += seen[k, c] * conj(row[c])
                    out[i, k, t] = image * variance[k]
    release(space)
    release(levels)


def wiener(white: Array, covariances: Array, views: Array, power: Array) -> Array:
    """Return each class's image at its microphone.

        image[k] = a[k] v[k] R[k] inverse(sum_j v[j] R[j]) x,   v[k] = (power[k] / a R a^H)^(3/4)

    The exponent allows for errors in the powers, which are also smoothed over three bins.

    white: the whitened channels x.
    covariances: R, as `cacgmm.m_step` gives them.
    views: a, (tiles, classes, channels, 16), which makes each class's microphone from x.
    power: a rough estimate of each class's power at that microphone.
    """
    out = simd.empty(len(white), covariances.shape[1], *white.shape[2:])
    spread(_wiener, len(white), white, covariances, views, local_weights(power, 3, 1e-12), out)
    return out


def views_of(x: Array, white: Array, microphones: Sequence[int]) -> Array:
    """Return the filters that make some channels of x from its whitened ones."""
    distinct, index = np.unique(microphones, return_inverse=True)
    return tiles.rows(linalg.regress(tiles.rows(x, distinct), white), index)
