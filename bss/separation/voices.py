"""Telling voices apart, well enough to know a talker again in another seat."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from bss.dsp.stft import stft, window_size

Array = np.ndarray
_PITCHES = (65, 400)  # Hz
_EDGES = np.geomspace(500, 4300, 21) - 400  # Hz
_QUANTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Voice:
    pitch: Array  # quartiles, in octaves
    timbre: Array  # low cepstrum of the mean spectrum, in dB, less its level and tilt


def voice(wave: Array, rate: float) -> Voice:
    """Describe the louder frames of one separated source."""
    size = window_size(0.064, rate)
    power = np.abs(stft(wave[:, None] / (np.abs(wave).max() + 1e-30), size, size // 2)[:, 0].T) ** 2
    loudness = power.sum(1)
    power = power[loudness >= 0.05 * np.sum(loudness**2) / (loudness.sum() + 1e-30)] + 1e-12

    hertz = fft.rfftfreq(size, 1 / rate)
    likeness = fft.irfft(np.sqrt(power) * ((hertz > 60) & (hertz < 1500)), size)
    shortest, longest = (max(1, round(rate / pitch)) for pitch in _PITCHES[::-1])
    likeness = likeness[:, shortest:longest] / (likeness[:, :1] + 1e-30)
    clear = likeness.max(1) >= np.median(likeness.max(1))
    pitch = np.log2(rate / (shortest + likeness[clear].argmax(1)))

    edges = np.minimum(_EDGES * size / rate, power.shape[1] - 1).astype(int)
    bands = 10 * np.log10(np.add.reduceat(power, edges, 1)[:, :-1])
    return Voice(np.quantile(pitch, _QUANTILES), fft.dct(bands.mean(0), norm="ortho")[2:10])


def distance(one: Voice, other: Voice) -> float:
    """Return how unlike two voices are: mostly under 1 for one talker, and over 1 for two."""
    pitch = np.abs(one.pitch - other.pitch).mean() / 0.25
    return float(np.hypot(pitch, np.linalg.norm(one.timbre - other.timbre) / 12))
