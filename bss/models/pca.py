"""Principal component analysis."""

from dataclasses import dataclass

import numpy as np

from bss.models.moments import Moments


@dataclass(frozen=True)
class Principal:
    """Orthonormal axes in order of falling variance. Variances divide by the number of rows."""

    mean: np.ndarray  # (variables,)
    axes: np.ndarray  # (components, variables)
    variances: np.ndarray  # (components,)
    total: float  # the variance of all variables together, kept or not

    @property
    def whitening(self) -> np.ndarray:
        """The (components, variables) matrix that gives centred rows unit covariance."""
        return self.axes / np.sqrt(self.variances)[:, None]

    @property
    def rank(self) -> int:
        """How many components stand clear of rounding error."""
        return int(np.sum(self.variances > 1e-12 * self.variances[0]))

    def leading(self, count: int) -> "Principal":
        return Principal(self.mean, self.axes[:count], self.variances[:count], self.total)


def pca_of_moments(stats: Moments) -> Principal:
    """Return every principal component, by eigendecomposition of the covariance."""
    variances, vectors = np.linalg.eigh(stats.covariance)
    total = float(np.trace(stats.covariance))
    return Principal(stats.mean, vectors.T[::-1], np.maximum(variances[::-1], 0), total)
