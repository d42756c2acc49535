"""Whether a mix is instantaneous (one matrix) or convolutive (a room).

Gains alone never shift one channel's phase against another's. With x = A s and A real, the
quadrature spectrum Im(x_i conj(x_j)) holds only products of different sources, so its sign is
random in every time-frequency cell, however many sources there are and whatever noise or coding is
added. A delay or an echo makes the sign persist, over time in a bin or over nearby bins in a frame.

The limits are set by hand, and benchmarks/choice.py counts how often they decide rightly.
"""

from functools import lru_cache

import numpy as np
import scipy.fft

from bss.separation.levels import usual_power
from bss.separation.matrix.fit import MatrixFit, fit_matrix, may_hold_tones
from bss.signal.stft import hann, window_size

_WINDOW = 0.064  # seconds; several times the delay across an array
_FRAMES = 320  # enough for the signs to average out, at a cost that does not grow with the length
_BAND = (60, 6000)  # Hz; outside it there is rumble, and little that channels share
_NEGLIGIBLE = 0.003  # a phase shift, in radians, that leaves crosstalk 50 dB down
_PAUSE = 0.01  # of the usual power; a fainter frame says nothing
_BEYOND_CHANCE = 5  # standard errors of the signs' agreement


def fit_if_instantaneous(
    audio: np.ndarray, rate: float, *, sources: int | None = None, iterations: int | None = None
) -> MatrixFit | None:
    """Return FastICA's fit to (samples, channels) audio, or None if the mix is convolutive.

    The options are those of `fit_matrix`.
    """
    in_phase = one_matrix_explains(audio, rate)
    # Test tones keep a fixed phase to one another, as a delay would, so only a fit shows them.
    if not in_phase and not may_hold_tones(audio):
        return None
    fit = fit_matrix(audio, rate, sources=sources, iterations=iterations)
    return fit if in_phase or fit.tones else None


def one_matrix_explains(audio: np.ndarray, rate: float) -> bool:
    """Return whether (samples, channels) audio has no delay or echo between its channels."""
    size = window_size(min(_WINDOW, len(audio) / rate / 24), rate)
    starts = _loud_frames(audio, size)
    low, high = (round(edge * size / rate) for edge in _BAND)
    band = slice(np.clip(low, 2, size // 4), high)  # never empty, however low the rate

    @lru_cache(4)
    def spectrum(channel: int) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(audio[:, channel], size)[starts]
        cells = scipy.fft.rfft(frames * hann(size))[:, band]
        peak = np.abs(cells).max()
        return cells / peak if peak > 0 else cells

    # The first channel may be no microphone at all, but time code or a line feed.
    last = audio.shape[1] - 1
    pairs = [*((0, c) for c in range(last, 0, -1)), *((1, c) for c in range(last, 1, -1)[:3])]
    signs = (_quadrature_signs(spectrum(i), spectrum(j)) for i, j in pairs)
    return not any(_persists_in_time(each) or _persists_in_frequency(each) for each in signs)


def _loud_frames(audio: np.ndarray, size: int) -> np.ndarray:
    """Return the first sample of the loudest frame in each of up to _FRAMES parts of the sound."""
    count = len(audio) // size
    decimated = audio[: count * size].reshape(count, size, -1)[:, :: max(size // 16, 1)]
    energy = np.einsum("fsc,fsc->f", decimated, decimated, dtype=float)
    sounding = np.flatnonzero(energy >= min(_PAUSE * usual_power(energy[:, None])[0], energy.max()))
    part = np.arange(len(sounding)) * min(_FRAMES, len(sounding)) // len(sounding)
    order = sounding[np.lexsort((-energy[sounding], part))]
    return order[np.flatnonzero(np.diff(part, prepend=-1))] * size


def _quadrature_signs(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return a soft sign s of q = Im(one conj(other)), for two spectra shaped (frames, bins).

    s = q / (|q| + _NEGLIGIBLE p) * p / (p + faint), with p = |one|^2 + |other|^2.
    A cell is faint 15 dB below its bin's mean, or 40 dB below the mean of all.
    """
    quadrature = one.imag * other.real - one.real * other.imag
    power = one.real**2 + one.imag**2 + other.real**2 + other.imag**2
    faint = 0.03 * power.mean(axis=0) + 1e-4 * power.mean() + 1e-20
    return quadrature / (np.abs(quadrature) + _NEGLIGIBLE * power + 1e-20) * power / (power + faint)


def _persists_in_time(signs: np.ndarray) -> bool:
    """Test each bin's sum of s[t] s[u] over |t - u| > 3, as nearer frames may share a note."""
    agreement = signs.sum(axis=0) ** 2 - np.einsum("tf,tf->f", signs, signs)
    for lag in (1, 2, 3):
        agreement -= 2 * np.einsum("tf,tf->f", signs[lag:], signs[:-lag])
    # Bins vote, so the few in which two instruments play in unison cannot decide.
    return bool(agreement.sum() > _BEYOND_CHANCE * np.linalg.norm(agreement))


def _persists_in_frequency(signs: np.ndarray) -> bool:
    """Test each bin's sum over frames of s[f] s[f + lag], at lags beyond the window's main lobe."""
    for lag in (4, 5, 7):
        agreement = np.einsum("tf,tf->f", signs[:, lag:], signs[:, :-lag])
        # A long delay turns the phase by half a cycle within the lag, so either sign counts.
        if abs(agreement.sum()) > _BEYOND_CHANCE * np.linalg.norm(agreement):
            return True
    return False
