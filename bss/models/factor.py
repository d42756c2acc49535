"""Extracting factors, by maximum likelihood or by principal axes.

Both work on the correlation scale and return loadings in the data's own units.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize

from bss.errors import BssError
from bss.kernels.threads import serial_blas
from bss.models import eigen
from bss.models.generative import LatentGaussian, free_loadings
from bss.models.moments import Moments, as_moments, require_finite

LEAST_UNIQUE = 0.005  # of a variable's variance; the convention that R's factanal follows


@dataclass(frozen=True)
class Factors(LatentGaussian):
    """Unrotated factors, the strongest first, each with a positive sum of standard loadings."""

    heywood: np.ndarray  # (variables,), true where the unique variance was held at its floor
    history: tuple[float, ...]  # the criterion after each iteration
    converged: bool


def degrees_of_freedom(variables: int, factors: int) -> int:
    """Return how many more correlations there are than loadings to explain them."""
    return variables * (variables - 1) // 2 - free_loadings(variables, factors)


def most_factors(variables: int) -> int:
    """Return the most factors that the correlations of so many variables can determine."""
    return max(k for k in range(variables) if degrees_of_freedom(variables, k) >= 0)


@serial_blas
def maximum_likelihood(
    data: np.ndarray | Moments,
    factors: int,
    *,
    start: np.ndarray | None = None,
    iterations: int = 1000,
    tolerance: float = 1e-11,
    floor: float = LEAST_UNIQUE,
) -> Factors:
    """Fit a (rows, variables) table, or its moments. `history` is the log-likelihood per row.

    For given unique variances the best loadings are an eigenproblem (Jöreskog, Psychometrika
    1967), so only the logarithms of those variances are searched, by L-BFGS-B.

    start: unique variances to begin from, such as an earlier fit's `unique`.
    tolerance: stop when the log-likelihood per row rises by less.
    floor: the least share of a variable's variance that stays unique.
    """
    problem = _standardise(data, factors)
    search = _Search(problem)
    unique = problem.start if start is None else start / problem.scale**2
    # Setting each unique variance to what the loadings leave is quickest, until it slows.
    while len(search.history) < iterations and not search.slowed():
        search.cost(np.log(np.clip(unique, floor, 1)))
        search.record()
        unique = problem.diagonal - np.vecdot(search.loadings, search.loadings)
        if search.gain(1) < tolerance and not search.slowed():
            return _finish(problem, search.loadings, search.unique, floor, search.history, True)

    def step(_: np.ndarray) -> None:
        search.record()
        if search.gain(2) < tolerance:
            raise StopIteration

    if left := iterations - len(search.history):
        minimize(
            search.cost,
            np.log(np.clip(unique, floor, 1)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(np.log(floor), 0),
            callback=step,
            options={"maxiter": left, "ftol": 0, "gtol": 1e-8, "maxls": 8},
        )
    converged = len(search.history) < iterations
    return _finish(problem, search.loadings, search.unique, floor, search.history, converged)


def principal_axes(
    data: np.ndarray | Moments,
    factors: int,
    *,
    iterations: int = 5000,
    tolerance: float = 1e-7,
    floor: float = LEAST_UNIQUE,
) -> Factors:
    """Fit by iterated principal axes, which assumes no distribution.

    `history` is the largest change of a communality, and the fit stops when that is small.
    """
    stats = as_moments(data)
    problem, correlation = _standardise(stats, factors), stats.correlation
    unique, history = np.clip(problem.start, floor, 1), []
    for _ in range(iterations):
        values, axes = eigen.of_covariance(correlation - np.diag(unique), factors)
        loadings = axes.T * np.sqrt(values)
        before, unique = unique, np.maximum(problem.diagonal - np.vecdot(loadings, loadings), floor)
        history.append(float(np.abs(unique - before).max()))
        if history[-1] < tolerance:
            break
    # In a Heywood case the axes explain more variance than the variable has.
    loadings /= np.sqrt(np.maximum(np.vecdot(loadings, loadings) / (1 - floor), 1))[:, None]
    return _finish(problem, loadings, unique, floor, history, history[-1] < tolerance)


@dataclass(frozen=True)
class _Problem:
    """A table on the correlation scale."""

    mean: np.ndarray
    scale: np.ndarray
    diagonal: np.ndarray  # 1, or 0 for a constant variable
    start: np.ndarray  # a first guess at the unique variances
    # The leading eigenpairs once each variable is divided by a spread, given axes near them.
    decompose: Callable[[np.ndarray, np.ndarray | None], eigen.Eigen]


class _Search:
    """The likelihood as a function of the unique variances, and the best point seen so far."""

    loadings: np.ndarray
    unique: np.ndarray

    def __init__(self, problem: _Problem) -> None:
        self.problem = problem
        self.history: list[float] = []
        self._lowest = np.inf
        self._axes: np.ndarray | None = None

    def cost(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Return log det C + trace(R / C) for the best C with these variances, and its slope."""
        unique, spread, diagonal = np.exp(logs), np.exp(logs / 2), self.problem.diagonal
        values, self._axes = self.problem.decompose(spread, self._axes)
        values = np.maximum(values, 1)
        loadings = self._axes.T * np.sqrt(values - 1) * spread[:, None]
        value = np.sum(logs + diagonal / unique) + np.sum(np.log(values) + 1 - values)
        if value < self._lowest:
            self._lowest, self.unique, self.loadings = value, unique, loadings
        return value, 1 + (np.vecdot(loadings, loadings) - diagonal) / unique

    def record(self) -> None:
        self.history.append(-(self._lowest + np.log(2 * np.pi * self.problem.scale**2).sum()) / 2)

    def gain(self, steps: int) -> float:
        """Return the rise in log-likelihood over the last steps."""
        return self.history[-1] - self.history[-1 - steps] if len(self.history) > steps else np.inf

    def slowed(self) -> bool:
        return self.gain(1) >= 0.1 * self.gain(2) if len(self.history) > 2 else False


def _standardise(data: np.ndarray | Moments, factors: int) -> _Problem:
    width = len(data.mean) if isinstance(data, Moments) else data.shape[1]
    if not 0 <= factors <= width:
        raise BssError(f"{width} variables can have 0 to {width} factors, not {factors}.")
    if not isinstance(data, Moments) and len(data) < width:
        return _standardise_wide(data, factors)
    stats = as_moments(data)
    correlation, varies = stats.correlation, stats.deviations > 0
    start = np.full(width, 0.5)
    if width <= 250:
        unexplained = 1 / np.abs(np.diag(np.linalg.inv(correlation + 1e-9 * np.eye(width))))
        start = np.where(unexplained > 1e-7, (1 - factors / (2 * width)) * unexplained, start)
    return _Problem(
        stats.mean,
        _scale(stats.deviations),
        varies * 1.0,
        start * varies,
        lambda by, near: eigen.of_covariance(correlation / by / by[:, None], factors, near),
    )


def _standardise_wide(data: np.ndarray, factors: int) -> _Problem:
    """With fewer rows than variables, the table is smaller than its correlation matrix."""
    require_finite(data.sum())
    mean = data.mean(axis=0, dtype=float)
    varies = np.ptp(data, axis=0) > 0
    root = (data - mean) * varies
    scale = _scale(np.sqrt(np.einsum("rv,rv->v", root, root) / len(data)))
    root /= scale * np.sqrt(len(data))

    def decompose(by: np.ndarray, near: np.ndarray | None) -> eigen.Eigen:
        values, axes = eigen.of_root(root / by, min(factors, len(root)), near)
        missing = factors - len(values)
        return np.pad(values, (0, missing)), np.pad(axes, ((0, missing), (0, 0)))

    return _Problem(mean, scale, varies * 1.0, varies * 0.5, decompose)


def _scale(deviations: np.ndarray) -> np.ndarray:
    """A constant variable is given a spread well below any real one."""
    return np.where(deviations > 0, deviations, 1e-3 * deviations[deviations > 0].min(initial=1))


def _finish(
    problem: _Problem,
    loadings: np.ndarray,
    unique: np.ndarray,
    floor: float,
    history: list[float],
    converged: bool,
) -> Factors:
    signs = np.where(loadings.sum(axis=0) < 0, -1, 1)
    return Factors(
        problem.mean,
        loadings * signs * problem.scale[:, None],
        unique * problem.scale**2,
        heywood=(unique < 1.01 * floor) & (problem.diagonal > 0),
        history=tuple(map(float, history)),
        converged=bool(converged),
    )
