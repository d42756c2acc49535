"""Whether a recording was mixed by one matrix or by a room.

Gains alone never shift one channel's phase against another's. With x = A s and A real,
Im(x_i conj(x_j)) holds only products of different sources, so its sign is a coin toss in every
time-frequency cell, however many sources there are and whatever noise or coding is added.
A delay or an echo makes one sign persist, over time in a bin or over nearby bins in a frame.
"""

from functools import lru_cache

import numpy as np
import scipy.fft

from bss.signal.stft import hann, window_size

_FRAME = 0.064  # seconds
_FRAMES = 96
_BAND = (60, 6000)  # Hz
_NEGLIGIBLE = 0.003  # a phase shift, in radians, that costs one matrix nothing audible


def one_matrix_explains(audio: np.ndarray, rate: float) -> bool:
    """Return whether (samples, channels) audio has no delay or echo between its channels."""
    size = window_size(min(_FRAME, len(audio) / rate / 24), rate)
    starts = _loud_frames(audio, size)
    low, high = (round(edge * size / rate) for edge in _BAND)

    @lru_cache(4)
    def spectrum(channel: int) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(audio[:, channel], size)[starts]
        cells = scipy.fft.rfft(frames * hann(size))[:, max(low, 2) : high]
        peak = np.abs(cells).max()
        return cells / peak if peak > 0 else cells

    # The first channel may be no microphone at all, but time code or a line feed.
    last = audio.shape[1] - 1
    pairs = [*((0, c) for c in range(last, 0, -1)), *((1, c) for c in range(last, 1, -1)[:3])]
    return not any(_persists(_leads(spectrum(a), spectrum(b))) for a, b in pairs)


def _loud_frames(audio: np.ndarray, size: int) -> np.ndarray:
    """Return the start of the loudest frame in each of up to _FRAMES equal parts."""
    count = len(audio) // size
    glimpses = audio[: count * size].reshape(count, size, -1)[:, :: max(size // 16, 1)]
    level = np.einsum("fsc,fsc->f", glimpses, glimpses, dtype=float)
    part = np.arange(count) * min(_FRAMES, count) // count
    order = np.lexsort((-level, part))
    return order[np.flatnonzero(np.diff(part, prepend=-1))] * size


def _leads(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return near 1 or -1 for which channel leads in each cell, and near 0 in faint cells."""
    cross = one.imag * other.real - one.real * other.imag
    power = one.real**2 + one.imag**2 + other.real**2 + other.imag**2
    faint = 0.03 * power.mean(axis=0) + 1e-4 * power.mean() + 1e-20
    return cross / (np.abs(cross) + _NEGLIGIBLE * power + 1e-20) * power / (power + faint)


def _persists(leads: np.ndarray) -> bool:
    """Return whether signs, (frames, bins), agree over time or over frequency beyond chance."""
    return _persists_in_time(leads) or _persists_in_frequency(leads)


def _persists_in_time(leads: np.ndarray) -> bool:
    # Each bin sums the products of all pairs of frames, less those near enough to share a note.
    agreement = leads.sum(axis=0) ** 2 - np.einsum("tf,tf->f", leads, leads)
    for lag in (1, 2, 3):
        agreement -= 2 * np.einsum("tf,tf->f", leads[lag:], leads[:-lag])
    most = np.square(np.abs(leads).sum(axis=0)).sum()
    # Bins vote, so the few in which two instruments play in unison cannot decide.
    return bool(agreement.sum() > max(0.008 * most, 5 * np.linalg.norm(agreement)))


def _persists_in_frequency(leads: np.ndarray) -> bool:
    # Nearer bins overlap under the window. A long delay makes the agreement negative.
    most = np.square(leads).sum()
    for lag in (4, 5, 7):
        agreement = np.einsum("tf,tf->f", leads[:, lag:], leads[:, :-lag])
        if abs(agreement.sum()) > max(0.06 * most, 6 * np.linalg.norm(agreement)):
            return True
    return False
