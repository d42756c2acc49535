"""Extended infomax (Lee, Girolami and Sejnowski, 1999), by quasi-Newton steps.

Each output has the density exp(-y^2 / 2) cosh(y)^-s, with s = 1 for peaked sources and -1 for
flat ones. Unlike FastICA's, the outputs are free to be slightly correlated.
"""

import numpy as np

from bss.models.ica import Unmixing

_LEAST_CURVATURE = 0.01


def infomax(
    white: np.ndarray, start: np.ndarray, *, iterations: int = 200, tolerance: float = 1e-4
) -> Unmixing:
    """Maximise the likelihood of white signals, (components, samples), from a square matrix.

    tolerance: stop when no entry of the relative gradient is larger.
    """
    count, samples = white.shape
    matrix = np.linalg.qr(start)[0]
    y = matrix @ white
    for done in range(iterations):
        tanh = np.tanh(y)
        bend, power = 1 - np.vecdot(tanh, tanh) / samples, np.vecdot(y, y) / samples
        signs = np.where(bend * power > np.vecdot(tanh, y) / samples, 1.0, -1.0)
        gradient = (y + signs[:, None] * tanh) @ y.T / samples - np.eye(count)
        if np.abs(gradient).max() < tolerance:
            return Unmixing(matrix, done, True)
        curvature = (1 + signs[:, None] * (1 - tanh * tanh)) @ (y * y).T / samples
        step = _newton(gradient, curvature)
        before = _loss(matrix, y, signs)
        for _ in range(12):
            move = np.eye(count) - step
            moved = move @ y
            if _loss(move @ matrix, moved, signs) < before:
                break
            step /= 2
        matrix, y = move @ matrix, moved
    return Unmixing(matrix, iterations, False)


def _loss(matrix: np.ndarray, y: np.ndarray, signs: np.ndarray) -> float:
    size = np.abs(y)
    log_cosh = (size + np.log1p(np.exp(-2 * size))).sum(axis=1)
    return (np.vdot(y, y) / 2 + signs @ log_cosh) / y.shape[1] - np.linalg.slogdet(matrix)[1]


def _newton(gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """Solve [[h_ij, 1], [1, h_ji]] for each pair, after making it positive definite."""
    lowest = (curvature + curvature.T - np.hypot(curvature - curvature.T, 2)) / 2
    h = curvature + np.maximum(_LEAST_CURVATURE - lowest, 0)
    step = (h.T * gradient - gradient.T) / (h * h.T - 1)
    np.fill_diagonal(step, np.diag(gradient) / (np.diag(curvature) + 1))
    return step
