"""From 8 kHz samples to frames: pitch, voicing and the spectral envelope."""

from functools import cache

import numpy as np
from scipy import fft

from bss.kernels.jit import kernel
from bss.speech.vocoder.frames import (
    HOP,
    PITCH_LEVELS,
    RATE,
    Frames,
    frame_count,
    hertz,
    triangles,
)

ENVELOPE_SIZE = 400
_PITCH_SIZE, _PITCH_WINDOW = 768, 360
_BATCH = 256  # frames whose spectra stay in the cache
_PITCHES = hertz(np.arange(PITCH_LEVELS))
_TRANSITION = 0.015  # the cost of moving the pitch by one level in one frame


def analyse(wave: np.ndarray) -> Frames:
    """Return the frames of (samples,) audio at 8 kHz. Every frame has a pitch, voiced or not."""
    wave = (wave - wave.mean(dtype=float)).astype(np.float32)
    # Squared spectra of very loud or quiet audio would leave the range of float32.
    peak = float(np.abs(wave).max()) or 1.0
    wave /= peak
    levels, voicing = _pitch(wave)
    return Frames(envelope(wave, levels), voicing, levels.astype(np.float32)).scaled(peak**2)


def envelope(wave: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return (frames, BANDS) power densities in which the pitch leaves no trace.

    The window is three periods long, and power is averaged over 2/3 of the pitch
    (after Morise, Speech Communication 2015).
    wave: (samples,) at 8 kHz. levels: (frames,), the pitch in whole levels.
    """
    windows, widths, bands = _envelope_tables()
    parts = []
    for first in range(0, len(levels), _BATCH):
        some = levels[first : first + _BATCH]
        spectra = fft.rfft(_windowed(wave, first, windows, some, ENVELOPE_SIZE))
        parts.append(_smooth_power(spectra.view(np.float32), widths[some]) @ bands)
    return np.concatenate(parts)


@cache
def _envelope_tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pitch level's window and smoothing width in bins, and (bins, BANDS) weights."""
    lengths = (3 * RATE / _PITCHES).clip(2 * HOP, ENVELOPE_SIZE)
    place = (np.arange(ENVELOPE_SIZE) - ENVELOPE_SIZE // 2) / lengths[:, None]
    windows = np.cos(np.pi * place.clip(-0.5, 0.5)) ** 2 * (np.abs(place) < 0.5)
    windows /= np.linalg.norm(windows, axis=1, keepdims=True)
    bands = triangles(fft.rfftfreq(ENVELOPE_SIZE, 1 / RATE)).T
    widths = 2 / 3 * _PITCHES * ENVELOPE_SIZE / RATE
    return windows.astype(np.float32), widths, np.ascontiguousarray(bands / bands.sum(axis=0))


@kernel
def _windowed(
    wave: np.ndarray, first: int, windows: np.ndarray, which: np.ndarray, size: int
) -> np.ndarray:
    """Return (len(which), size) frames from `first` on: frame t through windows[which[t]]."""
    out, length = np.zeros((len(which), size), np.float32), windows.shape[1]
    for t in range(len(which)):
        origin = (first + t) * HOP - length // 2
        low, high = max(0, -origin), min(length, len(wave) - origin)
        piece, window, row = wave[origin + low :], windows[which[t], low:], out[t, low:]
        for n in range(high - low):
            row[n] = piece[n] * window[n]
    return out


@kernel
def _smooth_power(spectra: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return (frames, bins) power, averaged over (frames,) widths in bins.

    spectra: (frames, 2 bins), real and imaginary parts in turn. They are mirrored at the ends.
    """
    bins, edge = spectra.shape[1] // 2, 12
    out = np.empty((len(spectra), bins), np.float32)
    power = np.empty(bins + 2 * edge, np.float32)
    for t in range(len(spectra)):
        spectrum, row, middle = spectra[t], out[t], power[edge:]
        for k in range(bins):
            middle[k] = spectrum[2 * k] ** 2 + spectrum[2 * k + 1] ** 2
        for k in range(1, edge + 1):
            power[edge - k], middle[bins - 1 + k] = middle[k], middle[bins - 1 - k]
        for k in range(bins):
            row[k] = middle[k] * np.float32(1 / widths[t])
        for shift in range(1, int(widths[t] / 2 + 1.5)):
            weight = np.float32(min(1.0, widths[t] / 2 + 0.5 - shift) / widths[t])
            below, above = power[edge - shift :], power[edge + shift :]
            for k in range(bins):
                row[k] += weight * (below[k] + above[k])
    return out


@cache
def _pitch_tables() -> tuple[np.ndarray, ...]:
    """Return the window, a (bins,) weighting, and two sets of cosine combs.

    The first, (bins, 2 PITCH_LEVELS), has teeth at each pitch's harmonics, then at its octave's.
    The second, (PITCH_LEVELS, bins), turns a power spectrum into the autocorrelation at one period.
    """
    window, f = np.hanning(_PITCH_WINDOW), fft.rfftfreq(_PITCH_SIZE, 1 / RATE)
    tilt = (f > 50) / (1 + (f / 2000) ** 2)
    combs = np.cos(np.pi * np.outer(f, np.r_[2 / _PITCHES, 1 / _PITCHES]))
    taper = np.correlate(window, window / (window @ window), "full")
    periodic = (
        combs.T[:PITCH_LEVELS] / taper[(len(window) - 0.5 + RATE / _PITCHES).astype(int), None]
    )
    tables = window[None], tilt, combs, periodic
    return tuple(np.ascontiguousarray(table, np.float32) for table in tables)


def _pitch(wave: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (frames,) pitch levels, and voicing as normalised autocorrelation at the period.

    Magnitude spectra are matched with a comb for each pitch, less the comb an octave above.
    """
    window, tilt, combs, periodic = _pitch_tables()
    count = frame_count(len(wave))
    size = np.empty((count, len(tilt)), np.float32)
    for first in range(0, count, _BATCH):
        part = size[first : first + _BATCH]
        frames = _windowed(wave, first, window, np.zeros(len(part), np.int64), _PITCH_SIZE)
        np.multiply(np.abs(fft.rfft(frames)), tilt, out=part)
    power = np.vecdot(size, size) + 1e-20
    weights = np.sqrt(power / (power + 0.03 * power.mean())) / (size.sum(axis=1) + 1e-10)
    levels = _viterbi(size @ combs, weights)
    voicing = np.vecdot(np.square(size, out=size), periodic[levels]) / power
    return levels, voicing.clip(0, 1)


@kernel
def _viterbi(matches: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (frames,) levels j that minimise sum_t w[t] c[t, j] + _TRANSITION |j[t] - j[t-1]|.

    matches: (frames, 2 PITCH_LEVELS), m for each pitch and then o for its octave,
    with c = 0.4 max(o, 0) - m. weights: (frames,), w.
    A transition cost that is linear in the move needs only one sweep up and one down.
    """
    totals = np.zeros((len(matches) + 1, PITCH_LEVELS))
    for t in range(len(matches)):
        before, now, match = totals[t], totals[t + 1], matches[t]
        best = before[0]
        for j in range(PITCH_LEVELS):
            best = min(best, before[j] - _TRANSITION * j)
            now[j] = best + _TRANSITION * j
        best = now[-1] + _TRANSITION * PITCH_LEVELS
        for j in range(PITCH_LEVELS - 1, -1, -1):
            best = min(best, now[j] + _TRANSITION * j)
            own = 0.4 * max(match[PITCH_LEVELS + j], 0.0) - match[j]
            now[j] = best - _TRANSITION * j + weights[t] * own
    path, after, transition = np.empty(len(matches), np.int64), 0, 0.0
    for t in range(len(matches) - 1, -1, -1):
        best = 1e30
        for j in range(PITCH_LEVELS):
            cost = totals[t + 1, j] + transition * abs(j - after)
            if cost < best:
                best, path[t] = cost, j
        after, transition = path[t], _TRANSITION
    return path
