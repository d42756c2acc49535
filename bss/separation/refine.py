"""Sharpening a nearly right demixing matrix on the spectrogram.

FastICA forces its outputs to be uncorrelated, which real sources never quite are. Here each
output is instead cleared of whatever it shares with the others in the cells where it is silent.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from bss.models.moments import BLOCK_VALUES

_SMOOTHING = 15  # bins
_FLOOR = 1e-6  # of an output's mean power
_NOISE_MARGIN = 100
_SWEEPS = 6
_SETTLED = 1e-4  # the next Newton step would be far smaller again
_AGREEMENT = 0.01
_DISTINCT = 2.0  # two steady noises of one spectrum reach a diversity of about 1.15


def refine(spectra: np.ndarray) -> np.ndarray:
    """Return the matrix that improves white outputs, given as (sources, frames, bins).

    Sensor noise fills the silent cells, and fitting it would trade a little hiss for a lot of
    crosstalk. So a first pass sees nothing near the noise, which leaves it close to the Wiener
    matrix, and a second pass that sees everything is kept only where it merely adds digits.
    """
    cells = np.ascontiguousarray(spectra).view(np.float32)
    cells = cells / np.sqrt(2 * np.mean(cells * cells))
    identity = np.eye(len(cells))
    coarse = _descend(cells, identity, _FLOOR + _NOISE_MARGIN * _background(cells))
    fine = _descend(cells, coarse, np.full(len(cells), _FLOOR))
    agrees = np.linalg.norm(fine - coarse, axis=1, keepdims=True) < _AGREEMENT
    return np.where(agrees, fine, coarse)


def _background(cells: np.ndarray) -> np.ndarray:
    """Return each output's power in its pauses, in a typical bin that holds anything."""
    few = cells[:, :: max(1, cells.shape[1] // 200)]
    power = uniform_filter1d(few[..., 0::2] ** 2 + few[..., 1::2] ** 2, 2 * _SMOOTHING)
    occupied = power.mean(axis=(0, 1)) > 1e-5
    return np.median(np.quantile(power[:, :, occupied], 0.1, axis=1), axis=1)


def _descend(cells: np.ndarray, matrix: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Take Newton steps on the Gaussian likelihood, pair by pair (Pham and Cardoso, 2001)."""
    for _ in range(_SWEEPS):
        leak, diversity = _weighted_moments(cells, matrix, floor.astype(np.float32)[:, None])
        both = diversity * diversity.T
        # Outputs that rise and fall together say nothing about each other: leave them be.
        step = (both > _DISTINCT**2) * (diversity.T * leak - leak.T) / np.maximum(both - 1, 1)
        size = np.linalg.norm(step, 2)
        matrix = matrix - step @ matrix / max(1, 2 * size)
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        if size < _SETTLED:
            break
    return matrix


def _weighted_moments(
    cells: np.ndarray, matrix: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return E[y_i y_j / r_i] and E[y_j^2 / r_i], over E[y_i^2 / r_i], for y = matrix @ cells.

    r_i is the power of y_i, smoothed over frequency. The floor is added to it.
    """
    count, frames, width = cells.shape
    leak, diversity = np.zeros((2, count, count))
    batch = max(1, 2 * BLOCK_VALUES // (count * width))
    for start in range(0, frames, batch):
        y = matrix.astype(np.float32) @ cells[:, start : start + batch].reshape(count, -1)
        real, imaginary = y[:, 0::2].copy(), y[:, 1::2].copy()
        power = real * real + imaginary * imaginary
        smooth = uniform_filter1d(power.reshape(count, -1, width // 2), _SMOOTHING)
        weight = 1 / (np.abs(smooth).reshape(count, -1) + floor)
        leak += (weight * real) @ real.T + (weight * imaginary) @ imaginary.T
        diversity += weight @ power.T
    own = np.diag(diversity)[:, None]
    return leak / own, diversity / own
