"""Telling voices apart, well enough to know a talker again in another seat."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from bss.signal.stft import stft, window_size

Array = np.ndarray
_PITCHES = (65, 400)  # Hz
_HARMONICS = 1500  # Hz
_LAG_RATE = 8000  # Hz; about how finely periods are told apart
_EDGES = np.geomspace(470, 5900, 29) - 400  # Hz
_TERMS = np.arange(1, 21)
_QUARTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Voice:
    pitch: Array  # quartiles, in octaves
    timbre: Array  # mean cepstrum in dB, less the level, scaled so that its terms vary alike


def pitches(spectra: Array, window: float) -> tuple[Array, Array]:
    """Return the pitch of (frames, bins) spectra in octaves, and how clear it is, from 0 to 1."""
    size = fft.next_fast_len(max(round(_LAG_RATE * window), 256), real=True)
    rate = size / window
    harmonics = np.abs(spectra[:, : round(_HARMONICS * window) + 1])
    harmonics[:, : round(60 * window)] = 0
    likeness = fft.irfft(harmonics, size)
    shortest, longest = (min(size // 2, round(rate / pitch)) for pitch in _PITCHES[::-1])
    peaks = likeness[:, shortest : longest + 1] / (likeness[:, :1] + 1e-35)
    return np.log2(rate / (shortest + peaks.argmax(1))), peaks.max(1)


def voice(wave: Array, rate: float) -> Voice:
    """Describe the louder frames of one separated source."""
    size = window_size(0.064, rate)
    spectra = np.abs(stft(wave[:, None] / (np.abs(wave).max() + 1e-30), size, size // 2)[:, 0].T)
    loudness = np.vecdot(spectra, spectra)
    spectra = spectra[loudness >= 0.02 * np.sum(loudness**2) / (loudness.sum() + 1e-30)]
    pitch, clarity = pitches(spectra, size / rate)
    edges = np.minimum(_EDGES * size / rate, spectra.shape[1] - 1).astype(int)
    bands = 10 * np.log10(np.add.reduceat(spectra**2 + 1e-12, edges, 1)[:, :-1])
    return Voice(
        np.quantile(pitch[clarity >= np.median(clarity)], _QUARTILES),
        fft.dct(bands.mean(0), norm="ortho")[_TERMS] * np.sqrt(_TERMS),
    )


def likeness(one: Voice, other: Voice) -> float:
    """Return the log odds that two voices are one talker's: about 2 if so, and -2 if not.

    The constants follow a logistic fit to 243 readers, each heard from two seats of a room.
    """
    timbre = np.sqrt(np.mean(np.square(one.timbre - other.timbre)))
    return float(max(6.4 - 0.5 * timbre - 1.5 * np.abs(one.pitch - other.pitch).mean(), -6))
