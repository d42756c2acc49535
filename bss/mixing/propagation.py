"""From a dry source to the microphones: standing still, swaying, or from all around."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from bss.mixing.shoebox import SOUND_SPEED
from bss.signal.base import Signal
from bss.signal.views import Spans, padded

_LANES = 4  # transforms that scipy does at once, in little more than the time of one
_LARGEST_BLOCK = 1 << 21  # samples of all outputs together, unless one transform is larger
_RAYS = 5  # directions in which the sound of the echoes leaves the mouth
_ECHO, _DIRECT = 0.002, 0.001  # seconds: an echo's share of a response, and the direct sound's
_NOISE_DIRECTIONS = 8
_LATE, _TAIL = 0.025, 0.09  # seconds: where a response is diffuse, and how much of that is used
_SEAM = 0.02  # seconds over which the end of a noise fades into its start


class Convolved:
    """A (samples, inputs) signal through (inputs, taps, outputs) filters, by overlap-save.

    diagonal: (taps, outputs) filters for as many further inputs, which each reach one output.
    """

    def __init__(
        self, signal: Signal, filters: np.ndarray, *, diagonal: np.ndarray | None = None
    ) -> None:
        length, taps = signal.shape[0], filters.shape[1]
        self.shape = (length, filters.shape[2])
        self._signal, self._taps = signal, taps
        self._size = fft.next_fast_len(min(max(4 * taps, 1 << 14), length + taps + 1), real=True)
        self._hop = self._size - taps
        frames = min(_LANES, _LARGEST_BLOCK // (self._size * self.shape[1]))
        self._block_size = self._hop * max(1, frames)
        self._spectra = self._transform(filters.swapaxes(1, 2))
        self._diagonal = None if diagonal is None else self._transform(diagonal.T)
        self._last: tuple[int, np.ndarray | None] = (-1, None)

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        out, size = np.zeros((max(stop - start, 0), self.shape[1]), np.float32), self._block_size
        # Blocks lie on a fixed grid, so that a sample does not depend on how the view is sliced.
        for first in range(start // size * size, stop, size):
            kept, wet = self._last
            if kept != first:
                wet = self._block(first, min(first + size, self.shape[0]))
                self._last = first, wet
            if wet is not None:
                low, high = max(first, start), min(first + size, stop)
                out[low - start : high - start] = wet[low - first : high - first]
        return out

    def _transform(self, waves: np.ndarray) -> np.ndarray:
        return fft.rfft(np.ascontiguousarray(waves, np.float32), self._size)

    def _block(self, start: int, stop: int) -> np.ndarray | None:
        """Return at least these samples of the result, or None if they are silent."""
        frames, inputs = -(-(stop - start) // self._hop), len(self._spectra)
        dry = padded(self._signal, start - self._taps, start + frames * self._hop)
        if not dry.any():
            return None
        spectra = self._transform(sliding_window_view(dry, self._size, axis=0)[:: self._hop])
        total = spectra[:, :1] * self._spectra[0]  # (frames, outputs, bins)
        for k in range(1, inputs):
            total += spectra[:, k, None] * self._spectra[k]
        if self._diagonal is not None:
            total += spectra[:, inputs:] * self._diagonal
        wet = fft.irfft(total, self._size)[..., self._taps :]
        return np.stack(list(wet.swapaxes(0, 1)), axis=-1).reshape(-1, self.shape[1])


def arrivals(response: np.ndarray) -> np.ndarray:
    """Return the tap at which the direct sound arrives in each column of a response."""
    return np.argmax(np.abs(response) > 0.3 * np.abs(response).max(0), axis=0)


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
    from bss.mixing.head import moving  # slow to import, and a still source does not need it

    taps, mics = response.shape
    first = arrivals(response)
    since = (np.arange(taps)[:, None] - first) / rate - _DIRECT
    echo_rays = rng.integers(_RAYS, size=int(taps / rate / _ECHO) + 1)
    ray = np.where(since < 0, _RAYS, echo_rays[(since.clip(0) / _ECHO).astype(int)])
    parts = response * (ray == np.arange(_RAYS + 1)[:, None, None])

    directions = rng.standard_normal((_RAYS + 1, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # The further apart the microphones, the more the direct paths to them differ.
    spread = min(1, 0.05 + np.ptp(first) / rate * SOUND_SPEED)
    direct = directions[-1] + spread * rng.standard_normal((mics, 3)) / np.sqrt(3)
    rays = moving(voice, rate, np.vstack([directions[:-1], direct]), metres, _RAYS + 1, rng)
    return Convolved(rays, parts[:-1], diagonal=parts[-1])


@dataclass(frozen=True)
class _Looped:
    """A (samples, 1) recording repeated, from another start in each column.

    Its last `seam` samples fade into its first at constant power, since a jump would click.
    """

    sound: Signal
    starts: np.ndarray
    length: int
    seam: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.length, len(self.starts)

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.length)
        period = self.sound.shape[0] - self.seam
        out = np.empty((len(self.starts), stop - start), np.float32)
        for row, at in zip(out, (self.starts + start) % period, strict=True):
            once = min(len(row), period)
            head = min(once, period - at)
            row[:] = np.resize(
                np.append(self._read(at, head), self._read(0, once - head)), len(row)
            )
        return out.T

    def _read(self, start: int, count: int) -> np.ndarray:
        wave = self.sound[start : start + count][:, 0].astype(np.float32)
        if (faded := min(count, self.seam - start)) > 0:
            end = self.sound.shape[0] - self.seam + start
            angle = np.pi / 2 * np.arange(start, start + faded) / self.seam
            wave[:faded] *= np.sin(angle)
            wave[:faded] += self.sound[end : end + faded][:, 0] * np.cos(angle)
        return wave


def diffuse(
    noise: Signal,
    responses: Sequence[np.ndarray],
    length: int,
    rate: float,
    rng: np.random.Generator,
    *,
    directions: int = _NOISE_DIRECTIONS,
) -> Signal:
    """Return (length, microphones) noise from all around, at an arbitrary level.

    Different stretches of the (samples, 1) noise pass through the late echoes of the room's
    (taps, microphones) responses. Without echoes, each microphone hears its own blend of them.
    """
    mics, taps = responses[0].shape[1], max(1, round(_TAIL * rate))
    filters = np.zeros((directions, taps, mics))
    for k, own in enumerate(filters):
        response = responses[k % len(responses)]
        start = np.abs(response[:, 0]).argmax() + round(_LATE * rate * (1 + k // len(responses)))
        tail = response[start : start + taps]
        if np.sum(tail**2) > 1e-5 * np.sum(response**2):
            own[: len(tail)] = tail / np.linalg.norm(tail)
        else:
            own[0] = rng.standard_normal(mics) / np.sqrt(mics)
    starts = rng.integers(noise.shape[0], size=directions)
    looped = _Looped(noise, starts, taps + length, min(round(_SEAM * rate), noise.shape[0] // 2))
    # The noise began before the recording did, so its echoes are there from the first sample.
    return Spans(Convolved(looped, filters), [(taps, taps + length)])
