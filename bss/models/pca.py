"""Principal component analysis, and rules for how many components to keep."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from bss.errors import BssError
from bss.models import eigen
from bss.models.moments import Moments, moments, project, require_finite

_RESOLVED = 1e-9  # of the largest variance: down to here a covariance gives six digits


@dataclass(frozen=True)
class Principal:
    """Orthonormal axes in order of falling variance. Variances divide by the number of rows."""

    mean: np.ndarray  # (variables,)
    axes: np.ndarray  # (components, variables), each with its largest entry positive
    variances: np.ndarray  # (components,)
    total: float  # the variance of all variables together, kept or not
    rank: int  # how many of the components stand clear of rounding error

    @property
    def shares(self) -> np.ndarray:
        """Each component's proportion of the total variance."""
        return self.variances / (self.total or 1)

    @property
    def whitening(self) -> np.ndarray:
        """The (components, variables) matrix that gives centred rows unit covariance."""
        return self.axes / np.sqrt(self.variances)[:, None]

    def leading(self, count: int) -> "Principal":
        """Return the first `count` components."""
        axes, variances = self.axes[:count], self.variances[:count]
        return Principal(self.mean, axes, variances, self.total, min(self.rank, count))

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

    They are exact for any shape and any units. The eigendecomposition of the covariance is the
    quickest way, but it squares the condition number, so the table's own SVD is taken wherever a
    wanted variance is too small for it.

    svd: take the SVD in any case.
    """
    rows, width = data.shape
    count = min(rows, width) if components is None else components
    if not 0 <= count <= min(rows, width):
        raise BssError(
            f"A table of {rows} rows and {width} variables has 0 to {min(rows, width)} "
            f"components, not {count}."
        )
    if not svd:
        principal = _by_covariance(data, count)
        variances = principal.variances[: principal.rank]
        if np.all(variances > _RESOLVED * variances.max(initial=0)):
            return principal
    return _by_svd(data, count)


def pca_of_moments(stats: Moments, components: int | None = None) -> Principal:
    """Return the leading principal components of a covariance; all by default.

    The rank counts variances down to 1e-12 of the largest, so give the variables like units.
    """
    count = len(stats.mean) if components is None else components
    variances, axes = eigen.of_covariance(stats.covariance, count)
    rank = int(np.sum(variances > 1e-12 * variances.max(initial=0)))
    return Principal(stats.mean, _signed(axes), variances, float(stats.covariance.trace()), rank)


def is_tall(data: np.ndarray) -> bool:
    """Say whether a table's covariance is cheap to form and to decompose beside the table."""
    return len(data) >= 10 * data.shape[1] and data.shape[1] <= 1000


def _by_covariance(data: np.ndarray, count: int) -> Principal:
    """Decompose the covariance. The rank is the most that the table's shape allows."""
    if is_tall(data):
        stats = moments(data)
        mean, spread = stats.mean, np.diag(stats.covariance)
        variances, axes = eigen.of_covariance(stats.covariance, count)
    else:
        mean, centred, spread = _centre(data)
        if 0 < count < min(data.shape) / 40 and min(data.shape) > 250 and spread.any():
            from scipy.sparse.linalg import svds

            # Lanczos iteration, run until it has converged, is quicker for so few axes.
            start = np.random.default_rng(0).standard_normal(min(data.shape))
            _, singular, axes = svds(centred, count, v0=start, return_singular_vectors="vh")
            order = np.argsort(-singular)
            squares, axes = singular[order] ** 2, axes[order]
        else:
            squares, axes = eigen.of_gram(centred, count)
        variances = squares / len(data)
    rank = min(count, len(data) - 1, int(np.count_nonzero(spread)))
    return Principal(mean, _signed(axes), variances, float(spread.sum()), rank)


def _by_svd(data: np.ndarray, count: int) -> Principal:
    mean, centred, spread = _centre(data)
    if len(data) > data.shape[1]:  # R has the table's singular values and axes
        centred = np.asarray(np.linalg.qr(centred, mode="r"))
    _, singular, axes = scipy.linalg.svd(centred, full_matrices=False, check_finite=False)
    variances, axes = singular[:count] ** 2 / len(data), axes[:count]
    # Each variable was rounded in its own units, and the SVD rounds in those of the largest.
    rounding = np.finfo(np.result_type(data, np.float32)).eps ** 2 * (axes**2 @ (spread + mean**2))
    real = variances > np.maximum(rounding, 1e-26 * spread.sum())
    rank = int(np.flatnonzero(real).max(initial=-1)) + 1
    return Principal(mean, _signed(axes), variances, float(spread.sum()), rank)


def _centre(data: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the centred table in float64, and each variable's variance."""
    with np.errstate(invalid="ignore", over="ignore"):
        # Measuring from the first row leaves a constant variable at exactly zero.
        centred = np.subtract(data, data[0], dtype=float)
        shift = centred.mean(axis=0)
        centred -= shift
        spread = np.einsum("rv,rv->v", centred, centred) / len(data)
    require_finite(spread.sum())
    return data[0] + shift, centred, spread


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
    """Return the count with the most Bayesian evidence (Minka, NIPS 2000, equation 30).

    variances: all of a table's, falling. Where the last are zero, the evidence for the rank is
        infinite, as those components leave no noise.
    """
    from scipy.special import gammaln

    width = len(variances)
    if (rank := int(np.sum(variances > 1e-15 * variances[0]))) < width:
        return max(rank, 1)
    halves = (width - np.arange(width)) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    evidence = []
    for k in range(1, width):
        noise = variances[k:].mean()
        fitted = np.where(np.arange(width) < k, variances, noise)
        i, j = np.triu_indices(k, 1, width)
        curvature = rows * (1 / fitted[j] - 1 / fitted[i]) * (variances[i] - variances[j])
        evidence.append(
            prior[k - 1]
            - rows / 2 * np.log(fitted).sum()
            + (len(i) + k) / 2 * np.log(2 * np.pi)
            - np.log(np.maximum(curvature, 1e-300)).sum() / 2
            - k / 2 * np.log(rows)
        )
    return int(np.argmax(evidence)) + 1 if evidence else 1
