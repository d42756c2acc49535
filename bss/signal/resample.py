"""Changing the sample rate and the length."""

import numpy as np
import soxr


def resample(audio: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """Return (samples, channels) audio at another rate, with no delay."""
    return audio if rate == new_rate else soxr.resample(audio, rate, new_rate)


def fit_length(audio: np.ndarray, samples: int) -> np.ndarray:
    """Cut (samples, channels) audio to a length, or pad its end with silence."""
    missing = samples - len(audio)
    return np.pad(audio, ((0, missing), (0, 0))) if missing > 0 else audio[:samples]
