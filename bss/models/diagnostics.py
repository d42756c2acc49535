"""The checks around a factor analysis. Each takes a correlation matrix of full rank."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import chdtrc

from bss.models.factor import degrees_of_freedom
from bss.models.generative import LatentGaussian


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    degrees_of_freedom: int
    p: float | None  # None without a degree of freedom


@dataclass(frozen=True)
class Adequacy:
    """The Kaiser-Meyer-Olkin measure: near 1 where correlations are shared, poor below 0.5."""

    overall: float
    variables: np.ndarray


@dataclass(frozen=True)
class Fit:
    """How well factors reproduce the correlations."""

    residuals: np.ndarray  # observed less modelled correlations
    rms_residual: float  # off the diagonal
    chi_square: ChiSquare  # a small p means that more factors are needed
    rmsea: float | None  # under 0.05 is a close fit


def kmo(correlation: np.ndarray) -> Adequacy:
    """Weigh the correlations against the partial correlations (Kaiser and Rice, 1974)."""
    precision = np.linalg.inv(correlation)
    partial = precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    off = 1 - np.eye(len(correlation))
    # The tiny term makes variables with no correlation at all 0.5, which is their limit.
    plain, own = (np.sum(off * m**2, axis=0) + 1e-30 for m in (correlation, partial))
    return Adequacy(float(plain.sum() / (plain + own).sum()), plain / (plain + own))


def sphericity(correlation: np.ndarray, rows: int) -> ChiSquare:
    """Bartlett's test. A small p means that the variables are correlated at all."""
    return _chi_square(-np.linalg.slogdet(correlation)[1], rows, len(correlation), 0)


def count_by_kaiser(correlation: np.ndarray) -> int:
    """Return how many eigenvalues exceed 1."""
    return int(np.sum(np.linalg.eigvalsh(correlation) > 1 + 1e-12))


def chance_eigenvalues(variables: int, rows: int, *, draws: int = 200, seed: int = 0) -> np.ndarray:
    """Return the 95th percentile of each eigenvalue of independent variables' correlations."""
    rng = np.random.default_rng(seed)
    values = []
    for _ in range(draws):
        # Bartlett's decomposition draws the scatter matrix without drawing its rows.
        root = np.tril(rng.standard_normal((variables, variables)), -1)
        np.fill_diagonal(root, np.sqrt(rng.chisquare(rows - 1 - np.arange(variables))))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        values.append(np.linalg.eigvalsh(root @ root.T)[::-1])
    return np.quantile(values, 0.95, axis=0)


def count_by_parallel_analysis(correlation: np.ndarray, chance: np.ndarray) -> int:
    """Return how many leading eigenvalues exceed `chance_eigenvalues` (Horn, 1965)."""
    return int(np.cumprod(np.linalg.eigvalsh(correlation)[::-1] > chance).sum())


def goodness_of_fit(correlation: np.ndarray, model: LatentGaussian, rows: int) -> Fit:
    """Judge a model that was fitted to this correlation matrix, of so many rows."""
    variables, factors = model.loadings.shape
    ratio = np.linalg.solve(model.covariance, correlation)
    discrepancy = ratio.trace() - np.linalg.slogdet(ratio)[1] - variables
    test = _chi_square(discrepancy, rows, variables, factors)
    rmsea = None
    if test.degrees_of_freedom > 0:
        rmsea = (max(test.statistic / test.degrees_of_freedom - 1, 0) / (rows - 1)) ** 0.5
    residuals = correlation - model.covariance
    spread = np.sqrt(np.mean(residuals[np.triu_indices(variables, 1)] ** 2))
    return Fit(residuals, float(spread), test, rmsea)


def cronbach_alpha(covariance: np.ndarray) -> float:
    """Return the reliability of the sum of two or more items."""
    items = len(covariance)
    return float(items / (items - 1) * (1 - covariance.trace() / covariance.sum()))


def congruence(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return Tucker's coefficient between each factor of `one` and its match in `other`.

    Both are (variables, factors) loadings. From 0.95 up, two factors count as the same.
    """
    return np.diag(_cosines(one, matched(one, other)))


def matched(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the factors of `other` in the order of those they resemble in `one`."""
    return other[:, linear_sum_assignment(-_cosines(one, other))[1]]


def _cosines(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    lengths = np.outer(np.linalg.norm(one, axis=0), np.linalg.norm(other, axis=0))
    return np.abs(one.T @ other) / np.where(lengths > 0, lengths, 1)


def _chi_square(discrepancy: float, rows: int, variables: int, factors: int) -> ChiSquare:
    """The likelihood-ratio test with Bartlett's correction for small samples."""
    statistic = max(
        0.0, float((rows - 1 - (2 * variables + 5) / 6 - 2 * factors / 3) * discrepancy)
    )
    freedom = degrees_of_freedom(variables, factors)
    return ChiSquare(statistic, freedom, float(chdtrc(freedom, statistic)) if freedom > 0 else None)
