"""Sharpening a nearly right demixing matrix on the spectrogram (Pham and Cardoso, 2001).

FastICA forces its outputs to be uncorrelated, which real sources never quite are. Here each output
y_i is Gaussian with a variance r_i(f, t) of its own in every cell, and the likelihood is highest at

    E[Re(y_i conj(y_j)) / r_i] = 0 for all i != j,

so each output is cleared of what it shares with the others in the cells where it is silent.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from bss.kernels.jit import kernel
from bss.kernels.threads import spread

_SMOOTHING = 15  # bins over which |y|^2 is averaged into r; they span several harmonics
_FLOOR = 1e-6  # the least r, relative to the mean power, which bounds the weight of one cell
_NOISE_MARGIN = 100  # the coarse pass takes all within 20 dB of the noise for equally silent
_AGREEMENT = 0.01  # rows that differ by less than 40 dB are the same solution
_DISTINCT = 2.0  # diversity; two steady noises of one spectrum reach about 1.15
_STEPS = 6  # of Newton's method at the most, since it starts near the solution
_GROUPS = 8  # of frames, summed apart so that the number of threads does not matter


def refine(demixing: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Improve a (sources, channels) matrix that whitens spectra, (bins, channels, frames).

    Sensor noise fills the silent cells, and fitting it would trade a little hiss for a lot of
    crosstalk. So a coarse pass sees nothing near the noise, which leaves it close to the Wiener
    matrix, and a fine pass that sees everything is kept only where it merely adds digits.
    """
    outputs = np.tensordot(demixing.astype(np.float32), spectra.transpose(1, 2, 0), 1)
    cells = np.ascontiguousarray(np.stack([outputs.real, outputs.imag], axis=2))
    cells /= np.sqrt(2 * np.mean(cells * cells))
    coarse = _newton(cells, np.eye(len(cells)), _FLOOR + _NOISE_MARGIN * _pause_power(cells))
    fine = _newton(cells, coarse, np.full(len(cells), _FLOOR))
    agrees = np.linalg.norm(fine - coarse, axis=1, keepdims=True) < _AGREEMENT
    return np.where(agrees, fine, coarse) @ demixing


def _pause_power(cells: np.ndarray) -> np.ndarray:
    """Return each output's lowest decile of power over time, in the median bin that holds any."""
    few = cells[:, :: max(1, cells.shape[1] // 200)]
    power = uniform_filter1d(np.square(few).sum(axis=2), 2 * _SMOOTHING)
    occupied = power.mean(axis=(0, 1)) > 1e-5
    return np.median(np.quantile(power[:, :, occupied], 0.1, axis=1), axis=1)


def _newton(cells: np.ndarray, matrix: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Raise the likelihood of y = matrix @ cells by relative Newton steps, pair by pair.

    With the leak g and the diversity w of `_weighted_moments`:
        step_ij = (w_ji g_ij - g_ji) / (w_ij w_ji - 1),   matrix <- (I - step) matrix
    """
    for _ in range(_STEPS):
        leak, diversity = _weighted_moments(cells, matrix, floor)
        both = diversity * diversity.T
        # Outputs that rise and fall together say nothing about each other: leave them be.
        step = (both > _DISTINCT**2) * (diversity.T * leak - leak.T) / np.maximum(both - 1, 1)
        size = np.linalg.norm(step, 2)
        matrix = matrix - step @ matrix / max(1, 2 * size)
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        if size < _AGREEMENT**2:  # the next step would be far smaller again
            break
    return matrix


def _weighted_moments(
    cells: np.ndarray, matrix: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leak E[y_i y_j / r_i] and the diversity E[y_j^2 / r_i], over E[y_i^2 / r_i].

    cells: float32 (sources, frames, real and imaginary, bins), and y = matrix @ cells.
    floor: (sources,), which is added to the power of y_i, smoothed over frequency, to give r_i.
    Both results are (sources, sources).
    """
    sums = np.zeros((_GROUPS, 2, len(cells), len(cells)))
    spread(_accumulate, _GROUPS, cells, matrix.astype(np.float32), floor.astype(np.float32), sums)
    leak, diversity = sums.sum(axis=0)
    own = np.diag(diversity)[:, None]
    return leak / own, diversity / own


@kernel
def _accumulate(
    start: int, stop: int, cells: np.ndarray, matrix: np.ndarray, floor: np.ndarray, out: np.ndarray
) -> None:
    count, frames, _, bins = cells.shape
    reach = _SMOOTHING // 2
    y = np.empty((count, 2, bins), np.float32)
    power, weight = np.empty(bins + 2 * reach, np.float32), np.empty(bins, np.float32)
    for group in range(start, stop):
        for t in range(frames * group // _GROUPS, frames * (group + 1) // _GROUPS):
            for i in range(count):
                for part in range(2):
                    for f in range(bins):
                        y[i, part, f] = 0
                    for j in range(count):
                        for f in range(bins):
                            y[i, part, f] += matrix[i, j] * cells[j, t, part, f]
            for i in range(count):
                for f in range(bins):
                    power[reach + f] = y[i, 0, f] * y[i, 0, f] + y[i, 1, f] * y[i, 1, f]
                for f in range(reach):  # mirrored at both ends
                    power[reach - 1 - f] = power[reach + f]
                    power[reach + bins + f] = power[reach + bins - 1 - f]
                for f in range(bins):
                    near = np.float32(0)
                    for step in range(_SMOOTHING):
                        near += power[f + step]
                    weight[f] = np.float32(1) / (near / np.float32(_SMOOTHING) + floor[i])
                for j in range(count):
                    leak = diversity = np.float32(0)
                    for f in range(bins):
                        real, imaginary = y[j, 0, f], y[j, 1, f]
                        leak += weight[f] * (y[i, 0, f] * real + y[i, 1, f] * imaginary)
                        diversity += weight[f] * (real * real + imaginary * imaginary)
                    out[group, 0, i, j] += leak
                    out[group, 1, i, j] += diversity
