"""The largest eigenvalues of a covariance, and their axes, by the cheapest route for its shape.

Every function returns falling variances (count,) and orthonormal axes (count, variables).
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, lapack

Eigen = tuple[np.ndarray, np.ndarray]

_SPARE = 10  # directions that an iteration carries beyond those wanted


def of_covariance(covariance: np.ndarray, count: int, near: np.ndarray | None = None) -> Eigen:
    """Decompose a symmetric matrix. `near` holds axes from a like matrix, to save work."""
    size = len(covariance)
    if near is not None and size > 100 and 5 * count < size:
        return _krylov(lambda rows: rows @ covariance, count, size, near)
    if size > 32 and 8 * count < size and count:
        wanted = (size - count, size - 1)
        values, vectors = eigh(covariance, subset_by_index=wanted, check_finite=False)
    else:
        values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values[::-1][:count], 0), vectors.T[::-1][:count]


def of_root(root: np.ndarray, count: int, near: np.ndarray | None = None) -> Eigen:
    """Decompose root.T @ root; only approximately, if a few axes of a large one are wanted."""
    if _worth_iterating(min(root.shape), count):
        return _krylov(lambda q: q.astype(root.dtype) @ root.T @ root, count, root.shape[1], near)
    return of_gram(root, count)


def of_gram(root: np.ndarray, count: int) -> Eigen:
    """Decompose root.T @ root exactly, by way of root @ root.T if that is the smaller."""
    rows, width = root.shape
    root = root.astype(float, copy=False)
    if rows >= width:
        return of_covariance(root.T @ root, count)
    values, mixes = of_covariance(root @ root.T, count)
    rank = int(np.sum(values > 1e-11 * values.max(initial=0)))
    axes = np.empty((len(values), width))
    np.matmul(mixes[:rank] / np.sqrt(values[:rank, None]), root, out=axes[:rank])
    # The data say nothing of the other axes, so any that are at right angles will do.
    spare = np.random.default_rng(0).standard_normal((len(values) - rank, width))
    axes[rank:] = _orthonormal(spare, axes[:rank])
    return values, axes


def _worth_iterating(size: int, count: int) -> bool:
    return size > 250 and 7 * (count + _SPARE) < size


def _orthonormal(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span what `rows` add to an orthonormal basis."""
    if not len(rows):
        return rows
    for _ in range(4):
        before = np.vecdot(rows, rows)
        rows = rows - rows @ basis.T @ basis
        lower, failed = lapack.dpotrf(rows @ rows.T, lower=True)
        if failed or np.any(lower.diagonal() ** 2 < 1e-12 * np.vecdot(lower, lower)):
            return np.linalg.qr(np.vstack([basis, rows]).T)[0].T[len(basis) :]
        rows = lapack.dtrtri(lower, lower=True)[0] @ rows
        if np.all(lower.diagonal() ** 2 > 0.01 * before):  # or else rounding error was magnified
            break
    return rows


def _krylov(
    times: Callable[[np.ndarray], np.ndarray], count: int, width: int, near: np.ndarray | None
) -> Eigen:
    """Block Lanczos iteration (Musco and Musco, NIPS 2015); `times(q)` is q @ covariance."""
    if near is None:
        block, depth = np.random.default_rng(0).standard_normal((count + _SPARE, width)), 6
    else:
        block, depth = near, 3
    basis, images = np.empty((2, depth * len(block), width))
    for start in range(0, len(basis), max(len(block), 1)):
        part = slice(start, start + len(block))
        basis[part] = _orthonormal(block, basis[:start])
        images[part] = times(basis[part])
        block = images[part]
    values, mixes = of_covariance(images @ basis.T, count)
    return values, mixes @ basis
