"""The mean and covariance of a table, which is all that the Gaussian models need of it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from bss.errors import BssError

BLOCK_VALUES = 1 << 16  # a block of this many values stays in the cache
NARROW = 10  # variables


@dataclass(frozen=True)
class Moments:
    """Sufficient statistics of `count` rows. The covariance divides by `count`."""

    mean: np.ndarray  # (variables,)
    covariance: np.ndarray  # (variables, variables)
    count: int

    @property
    def deviations(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @property
    def correlation(self) -> np.ndarray:
        """The correlation matrix, with zeros in the row and column of a constant variable."""
        scale = np.where(self.deviations > 0, self.deviations, 1)
        return self.covariance / np.outer(scale, scale)

    @property
    def standardised(self) -> "Moments":
        """The moments once every variable has zero mean and unit variance."""
        return Moments(np.zeros(len(self.mean)), self.correlation, self.count)


def moments(data: np.ndarray, *, dtype: DTypeLike = np.float64) -> Moments:
    """Return the moments of a (rows, variables) table, without copying it whole.

    dtype: the precision of each block's products, which are added up in float64.
    """
    count, width = data.shape
    rows = min(count, max(BLOCK_VALUES // width, 2048))
    # Measuring from a typical row keeps a large mean from cancelling the covariance's digits.
    few = np.sort(data[:: -(-count // 9)], axis=0)
    origin = few[len(few) // 2].astype(dtype)
    total, products, ones = np.zeros(width), np.zeros((width, width)), np.ones(rows, dtype)
    # numpy is slow along a short axis, so a narrow table is turned on its side.
    buffer = np.empty((rows, width), dtype, order="F" if width <= NARROW else "C")
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, count, rows):
            block = buffer[: min(rows, count - start)]
            np.subtract(data[start : start + rows].T, origin[:, None], out=block.T, dtype=dtype)
            total += ones[: len(block)] @ block
            products += cross_products(block.T, block.T)
    require_finite(products.trace())
    shift = total / count
    return Moments(origin + shift, products / count - np.outer(shift, shift), count)


def as_moments(data: np.ndarray | Moments) -> Moments:
    """Return the moments of a (rows, variables) table, or those that were given."""
    return data if isinstance(data, Moments) else moments(data)


def cross_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left @ right.T for long rows. BLAS does a few of them faster one pair at a time."""
    if len(left) * len(right) <= 36:
        return np.vecdot(left[:, None], right)
    return left @ right.T


def project(data: np.ndarray, mean: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return (data - mean) @ matrix.T in the data's precision, as (rows, outputs)."""
    matrix = matrix.astype(data.dtype)
    out = matrix @ data.T
    out -= (matrix @ mean).astype(data.dtype)[:, None]
    return out.T


def require_finite(total: float) -> None:
    """Refuse data whose sum of squares shows that it holds NaN or infinity."""
    if not np.isfinite(total):
        raise BssError("The data hold NaN or infinity; remove or replace those values.")
