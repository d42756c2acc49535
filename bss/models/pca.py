"""Principal component analysis, and rules for how many components to keep."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from bss.errors import BssError
from bss.models import eigen
from bss.models.moments import Moments, moments, project, require_finite


@dataclass(frozen=True)
class Principal:
    """Orthonormal axes in order of falling variance. Variances divide by the number of rows."""

    mean: np.ndarray  # (variables,)
    axes: np.ndarray  # (components, variables), each with its largest entry positive
    variances: np.ndarray  # (components,)
    total: float  # the variance of all variables together, kept or not

    @property
    def shares(self) -> np.ndarray:
        """Each component's proportion of the total variance."""
        return self.variances / (self.total or 1)

    @property
    def rank(self) -> int:
        """How many components stand clear of rounding error."""
        return int(np.sum(self.variances > 1e-12 * self.variances.max(initial=0)))

    @property
    def whitening(self) -> np.ndarray:
        """The (components, variables) matrix that gives centred rows unit covariance."""
        return self.axes / np.sqrt(self.variances)[:, None]

    def leading(self, count: int) -> "Principal":
        return Principal(self.mean, self.axes[:count], self.variances[:count], self.total)

    def scores(self, data: np.ndarray) -> np.ndarray:
        """Return (rows, components) for float (rows, variables)."""
        return project(data, self.mean, self.axes)

    def whiten(self, data: np.ndarray) -> np.ndarray:
        """Return the scores at unit variance."""
        return project(data, self.mean, self.whitening)

    def reconstruct(self, scores: np.ndarray) -> np.ndarray:
        """Return the rows that have these scores and nothing outside the kept axes."""
        return scores @ self.axes + self.mean


def pca(data: np.ndarray, components: int | None = None, *, svd: bool = False) -> Principal:
    """Return the leading principal components of a (rows, variables) table; all by default.

    svd: decompose the table itself. That is slower than the eigendecomposition, but resolves
        components below 1e-12 of the largest variance.
    """
    rows, width = data.shape
    count = min(rows, width) if components is None else components
    if not 0 <= count <= min(rows, width):
        raise BssError(
            f"A table of {rows} rows and {width} variables has 0 to {min(rows, width)} "
            f"components, not {count}."
        )
    if not svd and rows >= 10 * width and width <= 1000:
        quick = data.dtype == np.float32 and width > 8
        return pca_of_moments(moments(data, dtype=np.float32 if quick else np.float64), count)
    with np.errstate(invalid="ignore"):
        mean = data.mean(axis=0, dtype=float)
        centred = data - mean.astype(np.result_type(data, np.float32))
    total = float(np.vecdot(centred, centred).sum(dtype=float))
    require_finite(total)
    if svd:
        _, singular, axes = scipy.linalg.svd(centred, full_matrices=False, check_finite=False)
        squares, axes = singular[:count] ** 2, axes[:count]
    else:
        squares, axes = eigen.of_root(centred, count)
    return Principal(mean, _signed(axes), squares / rows, total / rows)


def pca_of_moments(stats: Moments, components: int | None = None) -> Principal:
    """Return the leading principal components of a covariance; all by default."""
    count = len(stats.mean) if components is None else components
    variances, axes = eigen.of_covariance(stats.covariance, count)
    return Principal(stats.mean, _signed(axes), variances, float(stats.covariance.trace()))


def _signed(axes: np.ndarray) -> np.ndarray:
    return axes * np.where(axes.max(axis=1) >= -axes.min(axis=1), 1, -1)[:, None]


def count_by_share(variances: np.ndarray, share: float = 0.9) -> int:
    """Return the fewest components that hold a share of the variance, given all the variances."""
    held = np.cumsum(variances)
    return int(np.searchsorted(held, share * held[-1] * (1 - 1e-12))) + 1


def count_by_elbow(variances: np.ndarray) -> int:
    """Return how many components precede the scree's elbow, its point furthest below a chord."""
    chord = np.linspace(variances[0], variances[-1], len(variances))
    return max(1, int(np.argmax(chord - variances)))


def count_by_evidence(variances: np.ndarray, rows: int) -> int:
    """Return the count with the most Bayesian evidence (Minka, NIPS 2000, equation 30)."""
    from scipy.special import gammaln

    width = len(variances)
    values = np.maximum(variances, 1e-15 * variances[0] + 1e-300)
    halves = (width - np.arange(width)) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    evidence = []
    for k in range(1, width):
        noise = values[k:].mean()
        fitted = np.where(np.arange(width) < k, values, noise)
        i, j = np.triu_indices(k, 1, width)
        curvature = rows * (1 / fitted[j] - 1 / fitted[i]) * (values[i] - values[j])
        evidence.append(
            prior[k - 1]
            - rows / 2 * np.log(fitted).sum()
            + (len(i) + k) / 2 * np.log(2 * np.pi)
            - np.log(np.maximum(curvature, 1e-300)).sum() / 2
            - k / 2 * np.log(rows)
        )
    return int(np.argmax(evidence)) + 1 if evidence else 1
