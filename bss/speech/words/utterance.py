"""Finding a word amid silence or noise, and bringing it to a fixed length and level.

Stored word models depend on the arithmetic here (docs/format.md).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bss.speech.vocoder.frames import CENTRES, NOMINAL, WIDTH, Frames, cosines, to_values

MOMENTS = 16  # the instants at which a word is sampled
VARIABLES = MOMENTS * WIDTH
RANGE = 35  # dB below its peak that still belong to a word
GAP = 25  # frames of quiet that end a word
_STEADY = 15  # frames at one level that may be noise
_EMPHASIS = (np.gradient(CENTRES) * (CENTRES > 130)).astype(np.float32)
_FLOOR = 3e-6

# A word's mean spectrum says more about the talker and the microphone than about the word.
# All of its level and broad shape is taken out, and 0.4 of its detail.
_BROAD = np.pad(cosines(4), ((0, 0), (0, 1)))
_PERSONAL = 0.4 * np.eye(WIDTH) + 0.6 * _BROAD.T @ _BROAD


def _noise_level(level: np.ndarray) -> float:
    """Return the noise's level beside the word, given each frame's in dB below the loudest.

    Silence or fainter noise may lie further out, so the quietest frames alone do not tell it.
    """
    heard = np.sort(level[level > -RANGE - 10])
    quiet = heard[len(heard) // 8] if len(heard) else -RANGE
    if len(level) < _STEADY:
        return quiet
    stretches = sliding_window_view(level, _STEADY)
    means = stretches.mean(axis=1)
    means[(stretches.std(axis=1) > 1.5) | (means > -8)] = -np.inf
    # A held sound of the word is steady too, but only noise is so on both sides of the peak.
    both = min(side.max(initial=-np.inf) for side in np.split(means, [level.argmax()]))
    return max(quiet, both - 1.5)


def energy_and_level(frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """Return (frames,) smoothed energies above 130 Hz, and those in dB from the loudest."""
    energy = np.convolve(frames.power @ _EMPHASIS, [0.25, 0.5, 0.25])[1:-1]
    return energy, 10 * np.log10(energy / (energy.max() + 1e-38) + 1e-12)


def bursts(chosen: np.ndarray, gap: int) -> list[np.ndarray]:
    """Split ascending frame numbers wherever two are more than `gap` apart."""
    return np.split(chosen, np.flatnonzero(np.diff(chosen) > gap) + 1)


def prominence(energy: np.ndarray) -> float:
    """Return loudness summed over frames: a click may be louder than a word, but not as long."""
    return float(np.sum(energy**0.25))


def presence(frames: Frames) -> np.ndarray:
    """Return (frames,) weights from 0 to 1: how surely each belongs to the most prominent word."""
    energy, level = energy_and_level(frames)
    threshold = min(max(_noise_level(level) + 2, -RANGE), -6)
    weight = ((level - threshold) / min(12, -threshold / 2)).clip(0, 1)
    sure = np.flatnonzero(weight > 0.3)
    if not len(sure):
        return np.ones(len(frames))
    word = max(bursts(sure, GAP), key=lambda burst: prominence(energy[burst]))
    weight[: max(0, word[0] - 3)] = weight[word[-1] + 4 :] = 0
    return weight


def extent(frames: Frames) -> slice:
    """Return the frames from the most prominent word's start to its end."""
    inside = np.flatnonzero(presence(frames))
    return slice(int(inside[0]), int(inside[-1]) + 1)


def trimmed(frames: Frames) -> Frames:
    """Return the word with at most 0.3 s on either side, at a level that is safe in float32."""
    span = extent(frames)
    word = frames[max(0, span.start - 30) : span.stop + 30]
    return word.scaled(1 / (float(word.power.max()) + 1e-37))


def word_values(frames: Frames) -> np.ndarray:
    """Return a word's envelope and voicing over equal shares of its length, then that length.

    Shaped (VARIABLES + 1,). The last is 8 log(1 + frames), with frames weighted by `presence`.
    """
    weight = presence(frames)
    frames, weight = frames[weight > 0], weight[weight > 0]
    frames = frames.scaled(NOMINAL * weight.sum() / (frames.energy @ weight + 1e-30))
    values = to_values(Frames(frames.power + np.float32(_FLOOR), frames.voicing, frames.pitch))
    place = (np.cumsum(weight) - weight / 2) / weight.sum() * MOMENTS - 0.5
    shares = weight * np.exp(-(((place - np.arange(MOMENTS)[:, None]) / 0.7) ** 2).clip(0, 60))
    word = shares @ values / shares.sum(axis=1, keepdims=True)
    word = word - word.mean(axis=0) @ _PERSONAL
    return np.append(word, 8 * np.log1p(weight.sum())).astype(np.float32)
