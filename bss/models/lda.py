"""Fisher's linear discriminant analysis."""

from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.models import eigen
from bss.models.moments import project, require_finite


@dataclass(frozen=True)
class Discriminant:
    """Directions that part the classes best, along which each class has unit variance."""

    labels: np.ndarray  # (classes,), sorted
    mean: np.ndarray  # (variables,)
    axes: np.ndarray  # (directions, variables), with fewer directions than classes
    separations: np.ndarray  # (directions,), variance between the classes over that within
    centres: np.ndarray  # (classes, directions)
    priors: np.ndarray  # (classes,)

    def scores(self, data: np.ndarray) -> np.ndarray:
        """Return (rows, directions) for (rows, variables)."""
        return project(np.asarray(data, float), self.mean, self.axes)

    def probabilities(self, data: np.ndarray) -> np.ndarray:
        """Return (rows, classes), taking the classes to be Gaussians of one covariance."""
        odds = self.centres @ self.scores(data).T
        odds += (np.log(self.priors) - np.vecdot(self.centres, self.centres) / 2)[:, None]
        odds = np.exp(odds - odds.max(axis=0))
        return (odds / odds.sum(axis=0)).T

    def predict(self, data: np.ndarray) -> np.ndarray:
        """Return each row's most probable label."""
        return self.labels[self.probabilities(data).argmax(axis=1)]


def lda(data: np.ndarray, labels: np.ndarray, *, shrinkage: float = 0.0) -> Discriminant:
    """Fit (rows, variables) with one label for each row.

    shrinkage: from 0 to 1, how far to move the covariance within classes towards its diagonal.
        A little helps when there are few rows for each variable.
    """
    names, index, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(index) != len(data) or not 2 <= len(names) < len(data):
        raise BssError(
            f"LDA needs a label for each row, two classes and more rows than classes, not "
            f"{len(index)} labels of {len(names)} classes for {len(data)} rows."
        )
    if not 0 <= shrinkage <= 1:
        raise BssError(f"Shrinkage runs from 0 to 1, not {shrinkage}.")
    within = np.take(data, np.argsort(index, kind="stable"), axis=0).astype(float, copy=False)
    require_finite(np.vdot(within, within))
    means = np.empty((len(names), data.shape[1]))
    for number, group in enumerate(np.split(within, np.cumsum(sizes)[:-1])):
        means[number] = np.ones(len(group)) @ group / len(group)
        group -= means[number]
    priors = sizes / len(data)
    mean = priors @ means

    spread = np.sqrt(np.einsum("rv,rv->v", within, within) / (len(data) - len(names)))
    scale = np.where(spread > 1e-12 * np.abs(means).max(axis=0), spread, np.inf)
    within /= scale * np.sqrt(len(data) - len(names))
    variances, basis = eigen.of_root(within, min(within.shape))
    basis, variances = basis[variances > 1e-8], variances[variances > 1e-8]
    inside = ((1 - shrinkage) * variances + shrinkage) ** -0.5
    outside = shrinkage**-0.5 if shrinkage else 0  # directions in which no class varies

    def sphere(rows: np.ndarray) -> np.ndarray:
        return (rows @ basis.T * (inside - outside)) @ basis + outside * rows

    between = sphere((means - mean) / scale) * np.sqrt(priors)[:, None]
    separations, directions = eigen.of_root(between, min(len(names) - 1, data.shape[1]))
    axes = sphere(directions) / scale
    return Discriminant(names, mean, axes, separations, (means - mean) @ axes.T, priors)
