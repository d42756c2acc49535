"""From a dry source to the microphones: standing still, swaying, or from all around."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from bss.kernels.jit import kernel
from bss.mixing.shoebox import SOUND_SPEED
from bss.signal.base import Signal
from bss.signal.warp import padded, sinc_table

_PATH_RATE = 50  # Hz at which a head's path is drawn
_SHIFT, _NOD = 4.0, 0.4  # seconds over which a head's slow and quick movements change
_RAYS = 5  # directions in which the sound of the echoes leaves the mouth
_ECHO, _DIRECT = 0.002, 0.001  # seconds: an echo's share of a response, and the direct sound's
_TREBLE = 700  # Hz above which a voice is directional
_TAPS = 16
_NOISE_DIRECTIONS = 8
_LATE, _TAIL = 0.025, 0.09  # seconds: where a response is diffuse, and how much of that is used


class Convolved:
    """A (samples, inputs) signal through (inputs, taps, outputs) filters, by overlap-save."""

    def __init__(self, signal: Signal, filters: np.ndarray) -> None:
        self.shape = (signal.shape[0], filters.shape[2])
        self._signal, self._taps = signal, filters.shape[1]
        self._size = fft.next_fast_len(max(4 * self._taps, 1 << 14), real=True)
        self._spectra = fft.rfft(filters.astype(np.float32).swapaxes(1, 2), self._size)

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        out, step = np.zeros((stop - start, self.shape[1]), np.float32), self._size - self._taps
        # Blocks lie on a fixed grid, so that a sample does not depend on how the view is sliced.
        for first in range(start // step * step, stop, step):
            dry = padded(self._signal, first - self._taps, first + step)
            if dry.any():
                spectra = fft.rfft(np.ascontiguousarray(dry.T))
                wet = fft.irfft(sum(map(np.multiply, spectra, self._spectra)), self._size)
                low, high = max(first, start), min(first + step, stop)
                kept = slice(low - first + self._taps, high - first + self._taps)
                out[low - start : high - start] = wet[:, kept].T
        return out


@kernel
def _read_along(
    wave: np.ndarray, bass: np.ndarray, places: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """Return bass + gains (wave - bass), both read at fractional places by a windowed sinc."""
    out, taps = np.empty(len(places), np.float32), table.shape[1]
    for n in range(len(places)):
        whole = int(places[n])
        phase = int((places[n] - whole) * (len(table) - 1) + 0.5)
        first, total = np.uint64(whole + 1 - taps // 2), np.float32(0)
        for tap in range(taps):
            total += wave[first + np.uint64(tap)] * table[phase, tap]
        low = bass[whole] + (places[n] - whole) * (bass[whole + 1] - bass[whole])
        out[n] = low + gains[n] * (total - low)
    return out


@dataclass(frozen=True)
class _Rays:
    """A voice as it leaves a moving head in several directions, (samples, rays)."""

    voice: Signal
    rate: float
    advances: np.ndarray  # (rays, path steps), in samples
    treble: np.ndarray  # (rays, path steps): gains

    @property
    def shape(self) -> tuple[int, int]:
        return self.voice.shape[0], len(self.advances)

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        first = int(start * _PATH_RATE / self.rate)
        steps = np.arange(first, int(stop * _PATH_RATE / self.rate) + 2)
        smoothing = 1 + 2 * round(self.rate / _TREBLE / 4)
        margin = int(np.abs(self.advances[:, steps]).max()) + _TAPS + smoothing
        wave = padded(self.voice, start - margin, stop + margin)[:, 0].copy()
        out = np.zeros((len(self.advances), stop - start), np.float32)
        if wave.any():
            bass, times = uniform_filter1d(wave, smoothing), np.arange(start, stop)
            knots, table = steps * self.rate / _PATH_RATE, sinc_table(_TAPS, 1)
            for row, advance, treble in zip(out, self.advances, self.treble, strict=True):
                places = times - (start - margin) + np.interp(times, knots, advance[steps])
                gains = np.interp(times, knots, treble[steps])
                row[:] = _read_along(wave, bass, places, gains, table)
        return out.T


def _wander(rng: np.random.Generator, count: int, steps: int) -> np.ndarray:
    """Return (count, steps) smooth Gaussian paths of unit variance: slow shifts, with nods."""
    size = fft.next_fast_len(steps + round(8 * _SHIFT * _PATH_RATE), real=True)
    turns = 2 * np.pi * fft.rfftfreq(size, 1 / _PATH_RATE)
    density = sum(
        share * seconds * np.exp(-((turns * seconds) ** 2))
        for share, seconds in ((0.75, _SHIFT), (0.25, _NOD))
    )
    shaping = np.sqrt(density / np.mean(density))
    return fft.irfft(fft.rfft(rng.standard_normal((count, size))) * shaping, size)[:, :steps]


def swaying(
    voice: Signal, response: np.ndarray, metres: float, rate: float, rng: np.random.Generator
) -> Convolved:
    """Return a (samples, 1) voice at each microphone, while the head wanders and turns.

    Each echo of the (taps, microphones) response left the mouth in some direction u. With the head
    at p(t) it arrives u . p(t) / c early, and turning changes its treble. So no fixed filter can
    cancel the voice, as none can a person's.

    metres: the RMS of each coordinate of p.
    """
    if not metres:
        return Convolved(voice, response[None])
    taps, mics = response.shape
    arrivals = np.argmax(np.abs(response) > 0.3 * np.abs(response).max(0), axis=0)
    since = (np.arange(taps)[:, None] - arrivals) / rate - _DIRECT
    echo_rays = rng.integers(_RAYS, size=int(taps / rate / _ECHO) + 1)
    ray = np.where(since < 0, _RAYS + np.arange(mics), echo_rays[(since / _ECHO).astype(int)])

    directions = rng.standard_normal((_RAYS + 1, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # The further apart the microphones, the more the direct paths to them differ.
    spread = min(1, 0.05 + np.ptp(arrivals) / rate * SOUND_SPEED)
    direct = directions[-1] + spread * rng.standard_normal((mics, 3)) / np.sqrt(3)
    steps = int(voice.shape[0] * _PATH_RATE / rate) + 2
    head = _wander(rng, 3, steps) * metres * rate / SOUND_SPEED
    facing = np.exp(_wander(rng, _RAYS + 1, steps) * min(0.3, 6 * metres))
    treble = facing[np.minimum(np.arange(_RAYS + mics), _RAYS)]
    rays = _Rays(voice, rate, np.vstack([directions[:-1], direct]) @ head, treble)
    return Convolved(rays, response * (ray == np.arange(_RAYS + mics)[:, None, None]))


@dataclass(frozen=True)
class _Looped:
    """A (samples, 1) recording repeated without end, from another start in each column."""

    sound: Signal
    starts: np.ndarray
    length: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.length, len(self.starts)

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.length)
        out = np.empty((len(self.starts), stop - start), np.float32)
        for row, offset in zip(out, self.starts + start, strict=True):
            done = 0
            while done < len(row):
                at = (offset + done) % self.sound.shape[0]
                piece = self.sound[at : at + len(row) - done][:, 0]
                row[done : done + len(piece)] = piece
                done += len(piece)
        return out.T


def diffuse(
    noise: Signal,
    responses: Sequence[np.ndarray],
    length: int,
    rate: float,
    rng: np.random.Generator,
    *,
    directions: int = _NOISE_DIRECTIONS,
) -> Convolved:
    """Return (length, microphones) noise from all around, at an arbitrary level.

    Different stretches of the (samples, 1) noise pass through the late echoes of the room's
    (taps, microphones) responses. Without echoes, each microphone hears its own blend of them.
    """
    mics, taps = responses[0].shape[1], round(_TAIL * rate)
    filters = np.zeros((directions, taps, mics))
    for k, own in enumerate(filters):
        response = responses[k % len(responses)]
        start = np.abs(response[:, 0]).argmax() + round(_LATE * rate * (1 + k // len(responses)))
        tail = response[start : start + taps]
        if np.sum(tail**2) > 1e-5 * np.sum(response**2):
            own[: len(tail)] = tail / np.linalg.norm(tail)
        else:
            own[0] = rng.standard_normal(mics) / np.sqrt(mics)
    return Convolved(_Looped(noise, rng.integers(noise.shape[0], size=directions), length), filters)
