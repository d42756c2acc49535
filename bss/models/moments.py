"""The mean and covariance of a table, which is all that the Gaussian models need of it."""

from dataclasses import dataclass

import numpy as np

from bss.errors import BssError

BLOCK_VALUES = 1 << 16  # a block of this many values stays in the cache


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


def moments(data: np.ndarray) -> Moments:
    """Return the float64 moments of a (rows, variables) table, without copying it whole."""
    count, width = data.shape
    rows = max(BLOCK_VALUES // width, 2048)
    # Measuring from a typical row keeps a large mean from cancelling the covariance's digits.
    origin = np.sort(data[:: -(-count // 5)], axis=0)[min(count, 5) // 3].astype(float)
    total, products = np.zeros(width), np.zeros((width, width))
    for start in range(0, count, rows):
        block = np.subtract(data[start : start + rows].T, origin[:, None], order="C")
        total += block.sum(axis=1)
        products += block @ block.T
    if not np.isfinite(products).all():
        raise BssError("The data hold NaN or infinity; remove or replace those values.")
    shift = total / count
    return Moments(origin + shift, products / count - np.outer(shift, shift), count)
