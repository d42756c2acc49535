"""From frames to 8 kHz samples: minimum-phase harmonics plus shaped noise."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from scipy import fft

from bss.kernels.jit import kernel
from bss.speech.vocoder.analysis import envelope
from bss.speech.vocoder.frames import HOP, RATE, Frames, hertz, join, triangles

_GRID = 25  # Hz between the points at which the spectrum is worked out; noise uses every other
_POINTS = RATE // 2 // _GRID + 1
_HIGHEST = 3950  # Hz
_MARGIN = 6  # frames on either side that can reach a frame's samples
_BATCH = 400  # frames whose work stays in the cache
_NOISES = 1021
_TINY = np.float32(1e-36)


def synthesise(parts: Iterable[Frames], samples: int) -> Iterator[np.ndarray]:
    """Yield `samples` float32 samples in all for consecutive runs of frames, however divided."""
    held, start, phase = None, -_MARGIN, 0.0
    for part in _with_margins(parts):
        held = part if held is None else join(held, part)
        while len(held) > 2 * _MARGIN:
            count = min(_BATCH, len(held) - 2 * _MARGIN)
            wave, phases = _render(held[: count + 2 * _MARGIN], start, phase)
            yield wave[_MARGIN * HOP :][: min(count * HOP, samples - (start + _MARGIN) * HOP)]
            held, start, phase = held[count:], start + count, phases[count]


def _with_margins(parts: Iterable[Frames]) -> Iterator[Frames]:
    """Yield the parts, with the first and last frames repeated _MARGIN times."""
    for index, part in enumerate(parts):
        if not index:
            yield part[np.zeros(_MARGIN, int)]
        yield part
    yield part[np.full(_MARGIN, -1)]


@cache
def _tables() -> tuple[np.ndarray, ...]:
    """Return what rendering needs.

    That is two (BANDS, _POINTS) maps from log amplitudes, to the grid and to the minimum phase
    (by folding the cepstrum); noise spectra; their window; and their bins in cycles per sample.
    """
    frequencies = np.arange(_POINTS) * _GRID
    spread = triangles(frequencies)
    fold = np.r_[1, np.full(_POINTS - 2, 2), 1, np.zeros(_POINTS - 2)]
    minimum_phase = fft.rfft(fft.irfft(spread) * fold).imag.astype(np.float32)
    window = np.sin(np.pi * np.arange(2 * HOP) / (2 * HOP)).astype(np.float32)
    noises = _flat_noise(window).astype(np.complex64)
    return spread, minimum_phase, noises, window, (frequencies[::2] / RATE).astype(np.float32)


def _flat_noise(window: np.ndarray) -> np.ndarray:
    """Return the spectra of a loop of noise whose every frame is nearly flat.

    Plain noise would add its own peaks to the envelope. Flattening and overlapping in turn
    (Griffin and Lim, 1984) takes them out.
    """
    # The legacy generator is the one whose numbers numpy promises never to change.
    wave = np.random.RandomState(0).standard_normal((_NOISES, HOP))
    for _ in range(10):
        spectra = fft.rfft(np.hstack([wave, np.roll(wave, -1, axis=0)]) * window)
        spectra *= np.sqrt(HOP) / np.abs(spectra)
        bursts = fft.irfft(spectra) * window
        wave = bursts[:, :HOP] + np.roll(bursts[:, HOP:], 1, axis=0)
    return spectra


def _render(frames: Frames, start: int, phase: float) -> tuple[np.ndarray, np.ndarray]:
    """Render, analyse the result, and render again with the envelope's error taken out.

    start: the first frame's number. phase: the fundamental's there, in turns.
    Returns (frames * HOP,) samples, and the (frames,) phases in turns.
    """
    spread, minimum_phase, noises, window, tilt = _tables()
    f0 = hertz(frames.pitch.astype(float))
    angles, phases = _angles(f0 / RATE, phase)
    carrier = np.cos(angles), np.sin(angles)
    level = 0.5 * np.log(frames.power + _TINY)
    shifts = _at_harmonics(level @ minimum_phase, f0)
    rotation = np.cos(shifts), np.sin(shifts)
    noise = noises[np.arange(start, start + len(frames)) % _NOISES]
    noise *= np.sqrt(1 - ((frames.voicing[:, None] - tilt) / 0.6).clip(0, 1))

    def render(level: np.ndarray) -> np.ndarray:
        size = np.exp(level @ spread)
        wave = _harmonics(_at_harmonics(size, f0), *rotation, *carrier, f0, frames.voicing)
        bursts = fft.irfft(noise * size[:, ::2]) * window
        wave += bursts[:, HOP:]
        wave[:-1] += bursts[1:, :HOP]
        return wave.ravel()

    measured = envelope(render(level), np.rint(frames.pitch).astype(np.int64))
    error = (level - 0.5 * np.log(measured + _TINY)).clip(-1.15, 1.15)
    return render(level + error) * (frames.power[:, 0] > 0).repeat(HOP), phases


@kernel
def _angles(speed: np.ndarray, phase: float) -> tuple[np.ndarray, np.ndarray]:
    """Integrate a (frames,) frequency in cycles per sample, from `phase` in turns.

    Returns (frames, HOP) phases in radians, and those at the (frames,) centres in turns.
    """
    angles, phases = np.empty((len(speed), HOP), np.float32), np.empty(len(speed))
    for t in range(len(speed)):
        phases[t] = phase
        bend = (speed[min(t + 1, len(speed) - 1)] - speed[t]) / (2 * HOP)
        for n in range(HOP):
            angles[t, n] = 2 * np.pi * (phase + n * (speed[t] + n * bend))
        phase = (phase + HOP * (speed[t] + HOP * bend)) % 1
    return angles, phases


@kernel
def _at_harmonics(grid: np.ndarray, f0: np.ndarray) -> np.ndarray:
    """Return (frames, _POINTS) at the (frames, harmonics) of f0 in Hz; 0 above the highest."""
    out = np.zeros((len(grid), int(_HIGHEST / f0.min())), np.float32)
    for t in range(len(grid)):
        for h in range(min(int(_HIGHEST / f0[t]), out.shape[1])):
            place = np.float32((h + 1) * f0[t] / _GRID)
            low = np.uint32(place)
            out[t, h] = grid[t, low] + (place - np.float32(low)) * (grid[t, low + 1] - grid[t, low])
    return out


@kernel
def _harmonics(
    size: np.ndarray,
    real: np.ndarray,
    imaginary: np.ndarray,
    cosine: np.ndarray,
    sine: np.ndarray,
    f0: np.ndarray,
    voicing: np.ndarray,
) -> np.ndarray:
    """Return (frames, HOP) samples Re sum_h g[h] z^h, with g moving linearly between frames.

    g = size (real + i imaginary), each (frames, harmonics). `size` is first scaled in place to the
    voiced share of each harmonic's power. z = cosine + i sine, (frames, HOP). f0 is in Hz.
    """
    frames, most = size.shape
    for t in range(frames):
        step, start = np.float32(f0[t] / RATE), voicing[t]
        for h in range(most):
            share = (start - np.float32(h + 1) * step) * np.float32(1 / 0.6)
            size[t, h] *= np.sqrt(
                np.float32(4) * step * min(max(share, np.float32(0)), np.float32(1))
            )
    out, other = np.zeros((frames, HOP), np.float32), np.empty(HOP, np.float32)
    ramp = (np.arange(HOP) / HOP).astype(np.float32)
    for t in range(frames):
        u, row, c, s = min(t + 1, frames - 1), out[t], cosine[t], sine[t]
        other[:] = 0
        for h in range(min(most, int(_HIGHEST / min(f0[t], f0[u]))) - 1, -1, -1):
            a, b = size[t, h] * real[t, h], size[t, h] * imaginary[t, h]
            da, db = size[u, h] * real[u, h] - a, size[u, h] * imaginary[u, h] - b
            for n in range(HOP):
                x, y = row[n] + a + da * ramp[n], other[n] + b + db * ramp[n]
                row[n], other[n] = x * c[n] - y * s[n], x * s[n] + y * c[n]
    return out
