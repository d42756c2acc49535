"""Independent component analysis by FastICA (Hyvärinen, IEEE Trans. Neural Networks 1999)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bss.kernels.jit import kernel
from bss.models.moments import BLOCK_VALUES, cross_products

Contrast = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps outputs y, (components, samples), to g(y) and each row's mean g'(y). It may overwrite y."""

_FRACTION = (135135, 17325, 378, 62370, 3150, 28)


@dataclass(frozen=True)
class Unmixing:
    """The (components, signals) matrix that makes signals independent."""

    matrix: np.ndarray
    iterations: int
    converged: bool


def log_cosh(y: np.ndarray, alpha: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """G(y) = log cosh(alpha y) / alpha, a good choice for most sources."""
    if y.size < 4096:  # a small table is done before the kernel could be loaded
        y = np.tanh(alpha * y)
    else:
        y = np.ascontiguousarray(y)
        _tanh(y.reshape(-1), np.array([alpha / 2, 4.5, *_FRACTION], y.dtype))
    return y, alpha * (1 - np.vecdot(y, y) / y.shape[-1])


@kernel
def _tanh(values: np.ndarray, constants: np.ndarray) -> None:
    """Overwrite y by tanh(alpha y), to 1e-6, several times faster than the C library.

    Lambert's continued fraction gives tanh(x) = p / q for half the argument, which is then doubled.
    """
    half, limit, p0, p1, p2, q1, q2, q3 = constants
    for n in range(len(values)):
        x = min(max(half * values[n], -limit), limit)
        s = x * x
        p = x * (p0 + s * (p1 + s * (p2 + s)))
        q = p0 + s * (q1 + s * (q2 + s * q3))
        values[n] = (p + p) * q / (p * p + q * q)


def gaussian(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """G(y) = -exp(-y^2 / 2), which outliers disturb least."""
    bell = np.exp(-0.5 * y * y)
    g = y * bell
    return g, (bell.sum(axis=-1) - np.vecdot(y, g)) / y.shape[-1]


def cubic(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """G(y) = y^4 / 4, which makes the kurtosis extreme."""
    return y * y * y, 3 * np.vecdot(y, y) / y.shape[-1]


def fastica(
    white: np.ndarray,
    start: np.ndarray,
    *,
    contrast: Contrast = log_cosh,
    deflation: bool = False,
    iterations: int = 200,
    tolerance: float = 1e-4,
) -> Unmixing:
    """Find the rotation that makes white signals, (components, samples), least Gaussian.

    start: a square matrix of full rank to begin from.
    deflation: find the rows one after another, rather than all at once.
    tolerance: stop when 1 - |cos| of every row's last turn is below this.
    """
    solve = _deflate if deflation else _symmetric
    stride = white.shape[1] // (2000 * len(white) ** 0.5 + 2000)
    if stride >= 3:
        # A thinned copy gets close for a fraction of the work, once it is made white again.
        few = np.ascontiguousarray(white[:, :: int(stride) | 1])
        covariance = cross_products(few, few).astype(float) / few.shape[1]
        if np.linalg.eigvalsh(covariance)[0] > 0.1:
            again = inverse_root(covariance)
            few = again.astype(few.dtype) @ few
            start = solve(few, start, contrast, min(iterations, 40), tolerance / 10).matrix @ again
    return solve(white, start, contrast, iterations, tolerance)


def inverse_root(covariance: np.ndarray) -> np.ndarray:
    """Return the symmetric inverse square root of a positive definite matrix."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors / np.sqrt(np.maximum(values, 1e-16 * values[-1])) @ vectors.T


def _step(white: np.ndarray, rows: np.ndarray, contrast: Contrast) -> np.ndarray:
    """Return E[g(w z) z] - E[g'(w z)] w for each row w."""
    size = max(BLOCK_VALUES // len(white), 2048)
    narrow = rows.astype(white.dtype)
    pull, slope = np.zeros(rows.shape), np.zeros(len(rows))
    for begin in range(0, white.shape[1], size):
        block = white[:, begin : begin + size]
        g, derivative = contrast(narrow @ block)
        pull += cross_products(g, block)
        slope += derivative * block.shape[1]
    return (pull - slope[:, None] * rows) / white.shape[1]


def _iterate(
    rows: np.ndarray, update: Callable[[np.ndarray], np.ndarray], iterations: int, tolerance: float
) -> Unmixing:
    for done in range(1, iterations + 1):
        before, rows = rows, update(rows)
        if 1 - np.abs(np.vecdot(rows, before)).min() < tolerance:
            return Unmixing(rows, done, True)
    return Unmixing(rows, iterations, False)


def _symmetric(
    white: np.ndarray, start: np.ndarray, contrast: Contrast, iterations: int, tolerance: float
) -> Unmixing:
    def orthogonal(rows: np.ndarray) -> np.ndarray:
        return inverse_root(rows @ rows.T) @ rows

    return _iterate(
        orthogonal(start), lambda w: orthogonal(_step(white, w, contrast)), iterations, tolerance
    )


def _deflate(
    white: np.ndarray, start: np.ndarray, contrast: Contrast, iterations: int, tolerance: float
) -> Unmixing:
    settled = np.zeros(start.shape)

    def fresh(row: np.ndarray) -> np.ndarray:
        row = row - row @ settled.T @ settled
        return row / np.linalg.norm(row)

    fits = []
    for index, row in enumerate(start[:, None]):
        fit = _iterate(
            fresh(row), lambda w: fresh(_step(white, w, contrast)), iterations, tolerance
        )
        settled[index] = fit.matrix
        fits.append(fit)
    return Unmixing(settled, max(f.iterations for f in fits), all(f.converged for f in fits))
