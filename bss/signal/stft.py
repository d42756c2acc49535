"""The short-time Fourier transform, with a Hann window unless another is given.

Frame t is centred on sample t * hop, and the hop is a quarter of the window unless given.
`istft(stft(audio, size), size, len(audio))` is the audio again.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import fft

from bss.kernels.jit import kernel
from bss.kernels.threads import spread

Window = Callable[[int], np.ndarray]
_BATCH_SAMPLES = 1 << 17  # frames are transformed in batches that stay in cache


def window_size(seconds: float, rate: float) -> int:
    """Return a window length near a duration that transforms quickly and divides by 8."""
    return 8 * int(fft.next_fast_len(max(2, round(seconds * rate / 8)), real=True))


@cache
def hann(size: int) -> np.ndarray:
    return np.sin(np.pi * np.arange(size) / size).astype(np.float32) ** 2


@cache
def sine(size: int) -> np.ndarray:
    """Return the root of the Hann window, whose square adds up to 1 at half overlap."""
    return np.sqrt(hann(size))


def frame_count(length: int, hop: int) -> int:
    return -(-length // hop) + 1


def batches(start: int, stop: int, size: int, channels: int) -> list[tuple[int, int]]:
    """Split a range of frames into the (first, end) of each batch."""
    step = 4 * max(1, _BATCH_SAMPLES // (4 * size * channels))  # the FFT does four rows at once
    return [(first, min(first + step, stop)) for first in range(start, stop, step)]


@kernel
def _cut(waves: np.ndarray, window: np.ndarray, hop: int, first: int, out: np.ndarray) -> None:
    size = len(window)
    for channel in range(out.shape[0]):
        for frame in range(out.shape[1]):
            origin = (first + frame) * hop - size // 2
            low, high = max(0, -origin), min(size, waves.shape[1] - origin)
            if high - low < size:
                out[channel, frame] = 0
            piece, taper = waves[channel, origin + low :], window[low:]
            row = out[channel, frame, low:]
            for n in range(high - low):
                row[n] = piece[n] * taper[n]


def transform(waves: np.ndarray, window: np.ndarray, hop: int, first: int, end: int) -> np.ndarray:
    """Return frames first to end of (channels, samples) waves as (channels, frames, bins)."""
    frames = np.empty((len(waves), end - first, len(window)), np.float32)
    _cut(waves, window, hop, first, frames)
    return fft.rfft(frames)


@kernel
def _add(frames: np.ndarray, window: np.ndarray, hop: int, first: int, out: np.ndarray) -> None:
    for channel in range(frames.shape[0]):
        for frame in range(frames.shape[1]):
            row, piece = out[channel, (first + frame) * hop :], frames[channel, frame]
            for n in range(len(window)):
                row[n] += piece[n] * window[n]


def stft(audio: np.ndarray, size: int, hop: int | None = None, window: Window = hann) -> np.ndarray:
    """Return the complex64 spectra, (bins, channels, frames), of (samples, channels) audio."""
    hop = hop or size // 4
    waves = np.ascontiguousarray(audio.T, np.float32)
    out = np.empty((len(waves), frame_count(len(audio), hop), size // 2 + 1), np.complex64)

    def work(start: int, stop: int) -> None:
        for first, end in batches(start, stop, size, len(waves)):
            out[:, first:end] = transform(waves, window(size), hop, first, end)

    spread(work, out.shape[1])
    return out.transpose(2, 0, 1)


def _normalise(waves: np.ndarray, window: np.ndarray, hop: int) -> None:
    """Divide overlap-added (channels, a whole number of hops) waves by the windows' squares."""
    parts = np.square(window).reshape(-1, hop)
    hops, reach = waves.reshape(len(waves), -1, hop), len(parts) - 1
    frames = hops.shape[1] - reach
    hops[:, reach:frames] /= parts.sum(0)
    for edge in {*range(reach), *range(frames, frames + reach)}:
        hops[:, edge] /= parts[max(0, edge - frames + 1) : edge + 1].sum(0) + 1e-30


def overlap_add(
    read: Callable[[int, int, int], np.ndarray],
    channels: int,
    frames: int,
    window: np.ndarray,
    hop: int,
    length: int,
) -> np.ndarray:
    """Return (samples, channels) audio; read(channel, first, end) gives (1, frames, bins)."""
    size = len(window)
    waves = np.zeros((channels, (frames - 1) * hop + size), np.float32)

    def work(start: int, stop: int) -> None:
        for channel in range(start, stop):
            for first, end in batches(0, frames, size, 1):
                pieces = fft.irfft(read(channel, first, end), size)
                _add(pieces, window, hop, first, waves[channel : channel + 1])
            _normalise(waves[channel : channel + 1], window, hop)

    spread(work, channels)
    return waves[:, size // 2 : size // 2 + length].T


def istft(
    spectra: np.ndarray, size: int, length: int, hop: int | None = None, window: Window = hann
) -> np.ndarray:
    """Return `length` samples of float32 audio from (bins, channels, frames) spectra."""
    rows = spectra.astype(np.complex64, copy=False).transpose(1, 2, 0)
    return overlap_add(
        lambda channel, first, end: rows[channel : channel + 1, first:end],
        rows.shape[0],
        rows.shape[1],
        window(size),
        hop or size // 4,
        length,
    )
