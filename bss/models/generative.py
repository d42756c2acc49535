"""Gaussian models of the form x = mean + loadings @ z + e, with z standard and e independent.

Factor analysis lets each variable have its own noise, probabilistic PCA gives all the same,
and the full Gaussian is probabilistic PCA with one factor fewer than there are variables.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bss.models.moments import Moments, project
from bss.models.pca import Principal, pca_of_moments

Scoring = Literal["regression", "bartlett"]


@dataclass(frozen=True)
class LatentGaussian:
    """A Gaussian whose covariance is loadings @ loadings.T + diag(unique)."""

    mean: np.ndarray  # (variables,)
    loadings: np.ndarray  # (variables, factors)
    unique: np.ndarray  # (variables,), the variance of e

    @property
    def communalities(self) -> np.ndarray:
        """The variance of each variable that the factors explain."""
        return np.vecdot(self.loadings, self.loadings)

    @property
    def covariance(self) -> np.ndarray:
        return self.loadings @ self.loadings.T + np.diag(self.unique)

    @property
    def precision(self) -> np.ndarray:
        explained = (self.loadings / self.unique[:, None]) @ self.score_weights()
        return np.diag(1 / self.unique) - explained

    def score_weights(self, scoring: Scoring = "regression") -> np.ndarray:
        """Return the (factors, variables) matrix that estimates z from a centred row.

        Regression scores are the posterior mean, which errs least. Bartlett's are unbiased.
        """
        if scoring == "bartlett":
            spread = np.sqrt(self.unique)
            return np.linalg.pinv(self.loadings / spread[:, None]) / spread
        return np.linalg.solve(self._information, self.loadings.T / self.unique)

    def scores(self, data: np.ndarray, scoring: Scoring = "regression") -> np.ndarray:
        """Return (rows, factors) for float (rows, variables)."""
        return project(data, self.mean, self.score_weights(scoring))

    def log_likelihood(self, data: np.ndarray) -> np.ndarray:
        """Return each row's log density."""
        centred = data - self.mean
        z = centred @ self.score_weights().T
        centred -= z @ self.loadings.T
        distance = np.square(centred, out=centred) @ (1 / self.unique) + np.vecdot(z, z)
        return -(distance + self._volume) / 2

    def mean_log_likelihood(self, stats: Moments) -> float:
        """Return the mean log density of the rows that have these moments."""
        shift, spread = stats.mean - self.mean, np.sqrt(np.diag(self.covariance))
        scatter, scale = stats.covariance + np.outer(shift, shift), np.outer(spread, spread)
        distance = np.linalg.solve(self.covariance / scale, scatter / scale).trace()
        return float(-(distance + self._volume) / 2)

    def sample(self, rows: int, rng: np.random.Generator | np.random.RandomState) -> np.ndarray:
        """Draw (rows, variables) from the model."""
        variables, factors = self.loadings.shape
        noise = rng.standard_normal((rows, variables)) * np.sqrt(self.unique)
        return self.mean + rng.standard_normal((rows, factors)) @ self.loadings.T + noise

    @property
    def _volume(self) -> float:
        return np.log(2 * np.pi * self.unique).sum() + np.linalg.slogdet(self._information)[1]

    @property
    def _information(self) -> np.ndarray:
        return np.eye(self.loadings.shape[1]) + (self.loadings.T / self.unique) @ self.loadings


def ppca(principal: Principal) -> LatentGaussian:
    """Return the most likely model with these leading axes and equal noise on every variable.

    Tipping and Bishop (JRSS B 1999), equations (7) and (8).
    """
    count, width = principal.axes.shape
    left = (principal.total - principal.variances.sum()) / max(width - count, 1)
    noise = max(left, 1e-12 * principal.total / width, 1e-300)
    loadings = principal.axes.T * np.sqrt(np.maximum(principal.variances - noise, 0))
    return LatentGaussian(principal.mean, loadings, np.full(width, noise))


def full_gaussian(stats: Moments) -> LatentGaussian:
    """Return the Gaussian that has exactly this mean and covariance."""
    scale = np.where(stats.deviations > 0, stats.deviations, 1)
    model = ppca(pca_of_moments(stats.standardised, len(scale) - 1))
    return LatentGaussian(stats.mean, model.loadings * scale[:, None], model.unique * scale**2)


def free_loadings(variables: int, factors: int) -> int:
    """Return how many loadings can be chosen freely, since a rotation changes nothing."""
    return variables * factors - factors * (factors - 1) // 2
