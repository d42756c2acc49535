"""Factors of raw samples: the experiment that shows why the codec works on envelopes."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bss.models.factor import maximum_likelihood
from bss.models.pca import pca
from bss.speech.coding.entropy import Writer, zigzag
from bss.speech.coding.mixture import TOP, score_rows, step_size
from bss.speech.coding.model import Model

_ROWS = 1500
_STEP = 8  # a score's deviation is about three of these


def raw_axes(clips: Sequence[np.ndarray], size: int, factors: int, method: str) -> np.ndarray:
    """Return orthonormal (factors, size) axes, fitted to blocks from anywhere in the clips."""
    wave = np.concatenate([*(clip / (clip.std() or 1) for clip in clips), np.zeros(size + _ROWS)])
    starts = np.random.default_rng(0).choice(len(wave) - size, _ROWS, replace=False)
    rows = sliding_window_view(wave, size)[starts]
    if method == "pca":
        return pca(rows, factors).axes
    return np.linalg.qr(maximum_likelihood(rows, factors, iterations=3).loadings)[0].T


def raw_round_trip(clip: np.ndarray, axes: np.ndarray, model: Model) -> tuple[int, np.ndarray]:
    """Return the bytes that a clip's range-coded scores take, without the axes, and its sound."""
    size = axes.shape[1]
    exact = np.pad(clip, (0, -len(clip) % size)).reshape(-1, size) @ axes.T
    step = (np.sqrt(np.mean(exact**2)) or 1) * step_size(_STEP)
    scores, writer = np.rint(exact / step).clip(-TOP, TOP).astype(int), Writer()
    writer.put(model.mixture.score_table, score_rows(0 * scores, _STEP), zigzag(scores))
    return len(writer.finish()), (step * scores @ axes).ravel()[: len(clip)].astype(np.float32)
