"""One pass over a long recording that notes where its sound comes from, about once a second.

A cell's signature is the mean, over its frames, of how the microphones differ in phase and level
in each bin. Every seat in a room has its own, and talkers at once give a blend of theirs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from bss.separation.long.voices import pitches
from bss.signal.base import Progress, Signal
from bss.signal.stft import hann, window_size

Array = np.ndarray
_FRAME = 0.128  # seconds
_FRAMES = 8  # in a cell
_MOST_CELLS = 1 << 13  # past two hours cells grow instead, so memory does not
_BAND = (200, 4200)  # Hz
_MOST_CHANNELS = 4
_GLIMPSES = 256  # frames that set the noise floor and the usual direction of sound
_BLOCK_VALUES = 1 << 20
_PRESENCE = 0.5  # a feature that all sound shares keeps opposite signatures from cancelling


@dataclass(frozen=True)
class Scan:
    """Consecutive cells of `size` samples. The last takes in what is left over, unheard."""

    size: int
    signatures: Array  # float16, (cells, features), of length near 1, or 0 if there is only noise
    levels: Array  # (cells, channels): RMS
    pitch: Array  # of each cell's clearest frames, in octaves

    def __getitem__(self, cells: slice | Array) -> Array:
        return self.signatures[cells].astype(np.float32)


def spaced(count: int, most: int) -> list[int]:
    """Return up to `most` of the numbers below `count`, evenly spread, from 0."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def scan(signal: Signal, rate: float, progress: Progress) -> Scan:
    """Read a float32 signal once."""
    length, channels = signal.shape
    frame = min(window_size(_FRAME, rate), length // _FRAMES)
    frames = max(_FRAMES, -(-length // (frame * _MOST_CELLS)))
    size, heard = frame * frames, spaced(channels, _MOST_CHANNELS)
    low, high = (round(min(edge / rate, edge / 9000) * frame) for edge in _BAND)
    bins = slice(low, high + 1, len(heard) - 1)

    def spectra(audio: Array) -> Array:
        """Return (channels, frames, bins)."""
        return fft.rfft(audio.T[heard].reshape(len(heard), -1, frame) * hann(frame))

    def band(x: Array) -> Array:
        return np.ascontiguousarray(x[..., bins].transpose(2, 0, 1))

    starts = np.array(spaced(length // frame, _GLIMPSES)) * frame
    balance = _balance(np.concatenate([band(spectra(signal[at : at + frame])) for at in starts], 2))
    count, step = length // size, max(1, _BLOCK_VALUES // (size * channels))
    signatures = np.empty((count, 3 * len(balance) * (len(heard) - 1) + 1), np.float16)
    levels, pitch = np.empty((count, channels)), np.empty(count)
    for first in range(0, count, step):
        cells = slice(first, min(first + step, count))
        audio = signal[cells.start * size : cells.stop * size]
        x = spectra(audio)
        signatures[cells, 1:] = _signatures((balance @ band(x)).astype(np.complex64), frames)
        octaves, clarity = (each.reshape(-1, frames) for each in pitches(x[0], frame / rate))
        pitch[cells] = np.median(np.take_along_axis(octaves, clarity.argsort()[:, -3:], 1), 1)
        glimpses = audio.reshape(-1, size, channels)[:, :: max(1, size // 1000)]
        levels[cells] = np.sqrt(np.mean(np.square(glimpses, dtype=float), 1))
        progress(cells.stop / count)
    energy = np.einsum("cf,cf->c", signatures[:, 1:], signatures[:, 1:], dtype=np.float32)
    signatures[:, 0] = _PRESENCE * np.sqrt(energy)
    usual = np.quantile(energy[energy > 0], 0.75) if energy.any() else 1
    signatures *= ((1 + _PRESENCE**2) * (energy + 0.3 * usual))[:, None] ** -0.5
    return Scan(size, signatures, levels, pitch)


def _balance(x: Array) -> Array:
    """Return the matrix for each bin that spreads out its directions and puts its noise at 1.

    Without it, close microphones would hear every seat as nearly the same.
    """
    sounding = x.any((0, 1))
    if not sounding.any():
        return np.tile(np.eye(x.shape[1]), (len(x), 1, 1))
    x = x[..., sounding].astype(complex)
    gains = 1 / (np.sqrt(np.mean(abs(x) ** 2, (0, 2))) + 1e-9 * abs(x).max())
    x *= gains[:, None]
    power = np.sum(abs(x) ** 2, 1, keepdims=True)
    values, vectors = np.linalg.eigh(
        x / (power + power.mean(2, keepdims=True) + 1e-30) @ x.conj().mT
    )
    scale = (values / (values[:, -1:] + 1e-30) + 0.03) ** -0.5
    whitener = vectors * scale[:, None] @ vectors.conj().mT
    power = np.sum(abs(whitener @ x) ** 2, 1)
    floor = 10 * np.quantile(power, 0.05, 1) + 3e-3 * power.mean(1) + 1e-7 * power.mean()
    return whitener * gains / np.sqrt(floor)[:, None, None]


def _signatures(x: Array, frames: int) -> Array:
    """Return (cells, features) from balanced spectra: the Stokes parameters of each pair."""
    power = x.real**2 + x.imag**2
    weight = 1 / (power[:, 1:] + power[:, :-1] + 1)
    cross = 2 * x[:, 1:] * x[:, :-1].conj()
    parts = np.stack([cross.real, cross.imag, power[:, 1:] - power[:, :-1]]) * weight
    cells = parts.reshape(-1, x.shape[2] // frames, frames) @ np.ones(frames, np.float32)
    return cells.T / (frames * np.sqrt(len(cells) / 3))
