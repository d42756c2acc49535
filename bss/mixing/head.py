"""The head of a talker who sits, but not still: it wanders and turns."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from bss.kernels.jit import kernel
from bss.mixing.shoebox import SOUND_SPEED
from bss.signal.base import Signal
from bss.signal.views import padded
from bss.signal.warp import sinc_table

_PATH_RATE = 50  # Hz at which a head's path is drawn
_SHIFT, _NOD = 4.0, 0.4  # seconds over which a head's slow and quick movements change
_TREBLE = 700  # Hz above which a voice is directional
_TAPS = 16


@dataclass(frozen=True)
class Rays:
    """A (samples, 1) voice as it leaves a moving head in several directions, (samples, rays).

    With the head at p(t), the ray in direction u is u . p(t) / c early.
    """

    voice: Signal
    rate: float
    directions: np.ndarray  # u: (rays, 3)
    position: np.ndarray  # p: (3, path steps), in metres
    treble: np.ndarray  # (gains, path steps); rays past the last gain share it

    @property
    def shape(self) -> tuple[int, int]:
        return self.voice.shape[0], len(self.directions)

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        pace = _PATH_RATE / self.rate
        steps = slice(int(start * pace), int(stop * pace) + 2)
        advances = self.directions @ self.position[:, steps] * (self.rate / SOUND_SPEED)
        smoothing = 1 + 2 * round(self.rate / _TREBLE / 4)
        margin = int(np.abs(advances).max()) + _TAPS + smoothing
        wave = padded(self.voice, start - margin, stop + margin)[:, 0].copy()
        rays = np.zeros((len(advances), stop - start), np.float32)
        if wave.any():
            bass, table = uniform_filter1d(wave, smoothing), sinc_table(_TAPS, 1)
            times = np.arange(start, stop) * pace - steps.start
            for k, ray in enumerate(rays):
                treble = self.treble[min(k, len(self.treble) - 1), steps]
                _read_along(ray, wave, bass, times, margin + advances[k], treble, table)
        return rays.T


def moving(
    voice: Signal,
    rate: float,
    directions: np.ndarray,
    metres: float,
    gains: int,
    rng: np.random.Generator,
) -> Rays:
    """Draw a head's path, with an RMS of `metres` on each axis, and so many gains of the treble."""
    steps = int(voice.shape[0] * (_PATH_RATE / rate)) + 2
    position = _wander(rng, 3, steps) * np.float32(metres)
    treble = np.exp(_wander(rng, gains, steps) * np.float32(min(0.3, 6 * metres)))
    return Rays(voice, rate, directions, position, treble)


def _wander(rng: np.random.Generator, count: int, steps: int) -> np.ndarray:
    """Return (count, steps) smooth Gaussian paths of unit variance: slow shifts, with nods."""
    size = fft.next_fast_len(steps + round(8 * _SHIFT * _PATH_RATE), real=True)
    radians = 2 * np.pi * fft.rfftfreq(size, 1 / _PATH_RATE)
    density = sum(
        share * seconds * np.exp(-((radians * seconds) ** 2))
        for share, seconds in ((0.75, _SHIFT), (0.25, _NOD))
    )
    shaping, paths = np.sqrt(density / np.mean(density)), np.empty((count, steps), np.float32)
    for path in paths:
        path[:] = fft.irfft(fft.rfft(rng.standard_normal(size)) * shaping, size)[:steps]
    return paths


@kernel
def _read_along(
    out: np.ndarray,
    wave: np.ndarray,
    bass: np.ndarray,
    times: np.ndarray,
    advances: np.ndarray,
    gains: np.ndarray,
    table: np.ndarray,
) -> None:
    """Set out[n] = bass(m) + gains(t) (wave(m) - bass(m)), with t = times[n], m = n + advances(t).

    The wave is interpolated by the nearest row of the sinc table, and the others linearly.
    """
    for n in range(len(out)):
        step = np.uint64(times[n])
        after, share = step + np.uint64(1), times[n] - step
        place = n + advances[step] + share * (advances[after] - advances[step])
        gain = gains[step] + share * (gains[after] - gains[step])
        whole = np.uint64(place)
        phase = np.uint64((place - whole) * (len(table) - 1) + 0.5)
        first, total = whole - np.uint64(_TAPS // 2 - 1), np.float32(0)
        for tap in range(_TAPS):
            total += wave[first + np.uint64(tap)] * table[phase, tap]
        low = bass[whole] + (place - whole) * (bass[whole + np.uint64(1)] - bass[whole])
        out[n] = low + gain * (total - low)
