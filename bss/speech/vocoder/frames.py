"""Speech as 100 frames a second, and the variables that the models see in a frame.

Every constant here is part of the coded format (docs/format.md).
"""

from dataclasses import dataclass

import numpy as np

RATE = 8000
HOP = 80  # samples between frames; frame t is centred on sample t * HOP
FRAME_RATE = RATE // HOP
BANDS = 32
WIDTH = BANDS + 1  # variables in a frame: the bands, and voicing
NOMINAL = 0.0025  # the mean power at which the models expect speech
CENTRES = np.geomspace(760, 4600, BANDS) - 700  # Hz, even on the mel scale
PITCH_LEVELS, PER_OCTAVE, LOWEST_PITCH = 152, 48, 55.0

_FLOOR = 3e-4
_KNEE = _FLOOR**0.1
_REFERENCE = (0.0075 / (1 + (CENTRES / 500) ** 2)).astype(np.float32)


@dataclass(frozen=True)
class Frames:
    """What analysis finds and synthesis needs, as float32."""

    power: np.ndarray  # (frames, BANDS), a density: white noise has its variance in every band
    voicing: np.ndarray  # (frames,), from 0 for noise to 1 for a steady tone
    pitch: np.ndarray  # (frames,), in levels above the lowest pitch

    def __len__(self) -> int:
        return len(self.pitch)

    def __getitem__(self, which: slice | np.ndarray) -> "Frames":
        return Frames(self.power[which], self.voicing[which], self.pitch[which])

    @property
    def energy(self) -> np.ndarray:
        """Each frame's mean square sample."""
        return self.power @ _SHARES

    def scaled(self, gain: np.ndarray | float) -> "Frames":
        """Multiply the power by one gain, or by one for each frame."""
        power = self.power * np.asarray(gain, np.float32).reshape(-1, 1)
        return Frames(power, self.voicing, self.pitch)


def join(*parts: Frames) -> Frames:
    """Return the parts one after another."""
    columns = zip(*((part.power, part.voicing, part.pitch) for part in parts), strict=True)
    return Frames(*map(np.concatenate, columns))


def frame_count(samples: int) -> int:
    """Return the frames that cover so many samples at 8 kHz."""
    return -(-samples // HOP)


def fill(rows: np.ndarray, multiple: int) -> np.ndarray:
    """Repeat the last row until the number of rows is a multiple."""
    return np.concatenate([rows, rows[-1:].repeat(-len(rows) % multiple, axis=0)])


def hertz(pitch: np.ndarray) -> np.ndarray:
    """Return LOWEST_PITCH 2^(pitch / PER_OCTAVE) for a pitch in levels."""
    return LOWEST_PITCH * np.exp2(pitch / PER_OCTAVE)


def triangles(frequencies: np.ndarray) -> np.ndarray:
    """Return the (BANDS, frequencies) weights that interpolate between the bands' centres."""
    return np.array([np.interp(frequencies, CENTRES, row) for row in np.eye(BANDS)], np.float32)


def cosines(count: int) -> np.ndarray:
    """Return the (count, BANDS) smoothest orthonormal shapes across the bands."""
    shapes = np.cos(np.pi * np.outer(np.arange(count), np.arange(BANDS) + 0.5) / BANDS)
    return shapes / np.linalg.norm(shapes, axis=1, keepdims=True)


def _weights() -> np.ndarray:
    """Return the (BANDS, BANDS) perceptual weighting: less at the extremes, and for broad tilts."""
    each = np.where(CENTRES < 130, 0.4, 1) * (0.5 + CENTRES / 2000) ** -0.25
    return each[:, None] * (np.eye(BANDS) - cosines(3).T * [0.3, 0.2, 0.1] @ cosines(3))


_SHARES = triangles(np.arange(10, RATE / 2, 20)).mean(axis=1)
_WEIGHT = _weights().astype(np.float32)
_UNWEIGHT = np.linalg.inv(_weights()).astype(np.float32)
_BLUR = np.exp(-(np.subtract.outer(np.arange(BANDS), np.arange(BANDS)) ** 2) / 18)
_DETAIL = (np.eye(BANDS) - _BLUR / _BLUR.sum(axis=0)).astype(np.float32)
_LOW_BANDS = (np.arange(BANDS) < 12).astype(np.float32) / 48


def to_values(frames: Frames) -> np.ndarray:
    """Return the (frames, WIDTH) variables of speech at the nominal level.

    A band's loudness is 10 ((power / reference + floor)^0.1 - floor^0.1), perceptually weighted.
    The last variable is the voicing, faded out where the low bands are quiet.
    """
    loudness = 10 * (np.exp(0.1 * np.log(frames.power / _REFERENCE + _FLOOR)) - _KNEE)
    voicing = 3 * frames.voicing * (loudness @ _LOW_BANDS).clip(0, 1)
    return np.column_stack([loudness @ _WEIGHT, voicing])


def from_values(values: np.ndarray, pitch: np.ndarray, sharpen: float = 0.0) -> Frames:
    """Undo `to_values` for (frames, WIDTH) values and a (frames,) pitch in levels.

    sharpen: the gain of a post-filter that gives formants back the contrast that coding takes.
    """
    loudness = (values[:, :BANDS] @ (_UNWEIGHT + sharpen * _UNWEIGHT @ _DETAIL)).clip(0, 40)
    power = (np.exp(10 * np.log(0.1 * loudness + _KNEE)) - 0.9 * _FLOOR) * _REFERENCE
    voicing = (values[:, BANDS] / 3 / (loudness @ _LOW_BANDS).clip(0.1, 1)).clip(0, 1)
    return Frames(power, voicing, pitch)
